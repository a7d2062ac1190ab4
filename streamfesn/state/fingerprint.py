"""Digests of the package's own files, by which compiled code and learned state are known to be current."""

import hashlib
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


@cache
def fingerprint(*parts: str) -> str:
    """A digest of the code and data in these files and folders of the package; with none, of all of it."""
    digest = hashlib.sha256()
    for root in [_PACKAGE / part for part in parts] or [_PACKAGE]:
        for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
            if path.suffix in (".py", ".json") or path == root:
                digest.update(f"{path.relative_to(_PACKAGE)}\0".encode() + path.read_bytes())
    return digest.hexdigest()[:16]
