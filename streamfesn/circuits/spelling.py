"""A label is its class in any spelling."""

import unicodedata
from collections.abc import Iterable


def label_key(label: str) -> str:
    """What `NF`, `nf` and `NF.` have in common."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def usual_spelling(label: str, good: str, classes: Iterable[str]) -> str:
    known, key = [good, *classes], label_key(label)
    if label in known and key != label_key(good):
        return label
    return next((name for name in known if label_key(name) == key), label)
