"""Numbers as people write them: either decimal mark, thousands separators, a prefix, a unit.

Whether 1,234 is over a thousand depends on the file's other numbers. So a text is read with its lone mark
as the decimal one, its `Form` is noted, and it is scaled up once the whole file has shown its habit.
"""

import re
from collections.abc import Collection
from enum import IntEnum
from typing import NamedTuple


class Form(IntEnum):
    PLAIN = 0  # 812
    POINT = 1  # 812.5 and 1,234,567: the decimal mark is the point
    COMMA = 2  # 812,5 and 1.234.567
    POINT_OR_GROUP = 3  # 1.234
    COMMA_OR_GROUP = 4  # 1,234
    MISSING = 5
    UNREADABLE = 6


class Unit(IntEnum):
    NONE = 0
    PERCENT = 1
    PREFIX = 2  # 1.2k
    MILLI_OR_MILLION = 3  # 1.2m, read as milli
    BYTES = 4
    BITS = 5
    BYTES_A_SECOND = 6
    BITS_A_SECOND = 7
    A_SECOND = 8  # of anything else
    OTHER = 9


class Spelling(NamedTuple):
    """How to get a text's value: its digits, less the marks that group them, times the factor."""

    form: Form
    start: int = 0
    length: int = 0
    mark: str = "."
    factor: float = 1.0
    unit: Unit = Unit.NONE


GROUPING = " '’"  # besides whichever of the point and the comma is not the decimal mark
PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9}
_LARGE = "kmgtp"  # before bytes and bits, which have no fractions, letter case says nothing
_BARE = {"K": 1e3, "T": 1e12, "P": 1e15, "Mil": 1e6, "Bil": 1e9, "Tri": 1e12, "万": 1e4, "亿": 1e8}
_DRESSED = re.compile(
    r"[\s']*(?P<before>[-+−(]?)(?P<digits>(?:\d[\d., '’]*|[.,]\d+)(?<![ '’])(?:[eE][-+]?\d+)?)"
    r"\s*(?P<suffix>[%％]|[^\W\d][^\d()']*?)?(?P<after>[-)]?)[\s']*",
)
_DATA = re.compile(r"(?i)([kmgtp](i?))?(b|o|bytes?|bits?|octets?)(ps|/s|/sec)?")
_OTHER = re.compile(
    r"(V|A|W|s|Hz|Sa/s|S/s|[Ee]rl(?:angs?)?|dBm?|users?|UEs?)|pps|ops|(?:p|req|ops|packets)/s"
)
_FORMS = (  # the first that fits, with its decimal mark
    (r"\d+", Form.PLAIN, "."),
    (r"[1-9]\d{0,2}\.\d{3}", Form.POINT_OR_GROUP, "."),
    (r"[1-9]\d{0,2},\d{3}", Form.COMMA_OR_GROUP, ","),
    (r"\d{1,3}([ '’]\d{3})+", Form.PLAIN, "."),
    (r"(\d*|\d{1,3}([ '’]\d{3})+)\.\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?", Form.POINT, "."),
    (r"(\d*|\d{1,3}([ '’]\d{3})+),\d*|[1-9]\d{0,2}(\.\d{3})+(,\d*)?", Form.COMMA, ","),
)
_UNREADABLE = Spelling(Form.UNREADABLE)


def spelling_of(text: str) -> Spelling:
    """It is the same for texts that differ only in their digits from 1 to 9. `text` is in NFKC."""
    if not (found := _DRESSED.fullmatch(text)) or not (suffix := _suffix(found["suffix"] or "")):
        return _UNREADABLE
    signs = found["before"] + found["after"]
    if signs not in ("", "+", "-", "−", "()"):  # accountants write (5) and 5-
        return _UNREADABLE
    mantissa, exponent, _ = found["digits"].lower().partition("e")
    for pattern, form, mark in _FORMS:
        if re.fullmatch(pattern, mantissa, re.ASCII) and not (exponent and form > Form.COMMA):
            factor = suffix[0] if signs in ("", "+") else -suffix[0]
            return Spelling(form, found.start("digits"), len(found["digits"]), mark, factor, suffix[1])
    return _UNREADABLE


def _suffix(text: str) -> tuple[float, Unit] | None:
    if text in ("", "%", "％"):
        return 1.0, Unit.PERCENT if text else Unit.NONE
    if factor := PREFIXES.get(text) or _BARE.get(text):
        return factor, Unit.MILLI_OR_MILLION if text == "m" else Unit.PREFIX
    if data := _DATA.fullmatch(text):
        prefix, binary, name, rate = data.groups()
        bits = name.lower().startswith("bit") or name == "b"
        power = _LARGE.index(prefix[0].lower()) + 1 if prefix else 0
        return (1024.0 if binary else 1000.0) ** power, Unit(Unit.BYTES + bits + 2 * bool(rate))
    for prefix in ("", text[0]):
        factor = (PREFIXES.get(prefix) or _BARE.get(prefix)) if prefix else 1.0
        if factor and (other := _OTHER.fullmatch(text.removeprefix(prefix))):
            return factor, Unit.OTHER if other[1] else Unit.A_SECOND
    return None


def value_of(text: str, spelling: Spelling) -> float:
    digits = text[spelling.start : spelling.start + spelling.length]
    grouping = GROUPING + ".,".replace(spelling.mark, "")
    return float(digits.translate(dict.fromkeys(map(ord, grouping))).replace(",", ".")) * spelling.factor


def shown_mark(forms: Collection[int]) -> str | None:
    """The decimal mark that numbers of these forms prove: "point", "comma", "both", or None."""
    point, comma = Form.POINT in forms, Form.COMMA in forms
    return "both" if point and comma else "point" if point else "comma" if comma else None


def grouped_form(mark: str) -> Form:
    """The doubtful form that this decimal mark makes a thousand times as large."""
    return Form.COMMA_OR_GROUP if mark == "point" else Form.POINT_OR_GROUP
