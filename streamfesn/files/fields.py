"""What one field of a table looks like: a number, a gap, a date, a clock time, a unit, a name."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

from streamfesn.errors import InputError
from streamfesn.files.numbers import Form, spelling_of

# These patterns serve both `re` and polars, so they keep to the syntax that the two share.
GAP = r"(?i)^(|nil|null|none|nan|-nan|n/?a|n\.a\.?|/0|-+|—|–|\?|\\n|#[a-z/0_]+[!?]?|#+|missing|无)$"
INFINITY = r"(?i)^[-+−]?(∞|inf|infinity|ovld|overload|overrange)$"  # an instrument past its range
_MONTH = r"[a-zäéû]{3,10}\.?"
DATE = (
    r"(?:[a-z]{3,9},?\s+)??"  # a weekday
    rf"(?P<a>\d{{1,4}}|{_MONTH})(?:st|nd|rd|th)?[-/.\s年]\s*(?:de\s)?"
    rf"(?P<b>\d{{1,2}}|{_MONTH})(?:st|nd|rd|th)?[-/.,\s月]\s*(?:de\s)?"
    r"(?P<c>\d{1,4})(?:st|nd|rd|th|日|\.)?"
)
CLOCK = (
    r"(?P<half_first>[上下]午)?\s?"
    r"(?P<hour>\d{1,2})(?:[:.h时]\s?(?P<minute>\d{1,2})?)?(?:[:.分](?P<second>\d{1,2}(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap]\.?\s?m\.?)|uhr|hrs|h|[分秒])?"
)
ZONE = (
    r"\(?(?P<zone>[a-z]{1,5})?\s*(?:(?P<east>[+-]\d{1,2}):?(?P<east_minutes>\d\d)?(?::00)?)?\)?"
    r"\s*(?P<dst>dst)?(?:\[.*\]|\([a-z ]{6,}\))?"
)
STAMP = rf"(?i)^{DATE}(?:(?:t|[\s,_:@]+(?:at\s)?){CLOCK}\s*{ZONE})?$"
COMPACT = (
    r"(?i)^(20\d\d)(0\d|1[012])([0-3]\d)(?:[t_ ]?([012]?\d):?(\d\d)?:?(\d\d)?(?:\.\d+)?)?(\s?[z+\-dug].*)?$"
)
# How the names of months start in English, German, French and Spanish.
_MONTH_STARTS = (
    "jan ene", "feb fév fev", "mar mär mrz", "apr avr abr", "may mai", "jun juin",
    "jul juil", "aug aoû aou ago", "sep", "oct okt", "nov", "dec dez déc dic",
)  # fmt: skip
MONTHS = {start: number for number, starts in enumerate(_MONTH_STARTS, 1) for start in starts.split()}
MONTH_START = f"(?i)^({'|'.join(MONTHS)})"
SERIAL_DAYS = (36526, 73051)  # the years 2000 to 2099, as a spreadsheet counts days


class Ambiguous(InputError):
    """The file could be read in two ways. Another file of the same history may settle it."""


_NUMBER = re.compile(r"[-+−(]?(\d+([.,'’\s]\d+)*[.,]?|[.,]\d+)([eE][-+−]?\d+)?\s?[%)-]?")
_UNIT = re.compile(
    r"[(\[].*[)\]]|-+|%|[mµμunk]?(s|secs?|seconds?|v|volts?|a|amps?|amperes?)|sequence|minutes?|min|none"
    r"|[kmgt]?i?(b|bits?|bytes?)(ps|/s)?|erl|count|number|text|string|utc|y{2,4}\W.*|dd\W.*",
    re.IGNORECASE,
)
# Text that already starts with apostrophes before such a sign gets one more, so `unguarded` is exact.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum|summe|gesamt|average|合计|总计|汇总", re.IGNORECASE)
_remembered = functools.lru_cache(1 << 12)  # the head of a table is looked through many times


@_remembered
def is_number(field: str) -> bool:
    """A short number and one letter, such as 4G or 12A, is more likely a name."""
    if _NUMBER.fullmatch(field):
        return not has_date(field)
    field = unicodedata.normalize("NFKC", field)
    return spelling_of(field).form < Form.MISSING and not re.fullmatch(r"\d+[A-Za-z]|.*Hz", field)


def is_gap(field: str) -> bool:
    return re.match(GAP, field) is not None


@_remembered
def has_date(field: str) -> bool:
    """Whether it spells out a date. Numbers that may be dates are `may_count_time`'s."""
    if found := re.match(STAMP, field):
        parts = found.group("a", "b", "c")
        lengths = [len(part) for part in parts if part.isdigit()]
        named = all(part.isdigit() or re.match(MONTH_START, part) for part in parts)
        return (
            named
            and len(lengths) > 1
            and 3 not in lengths
            and (parts[0][:2] in ("19", "20") if lengths[0] == 4 and parts[0].isdigit() else lengths[-1] > 1)
        )
    return bool(re.match(r"\d{8}([T_ ]\d|\d+(Z|[+-]\d\d))", field) and re.match(COMPACT, field))


def may_count_time(field: str) -> bool:
    """Whether it could be an epoch, a spreadsheet's serial day, or digits such as 2026030210."""
    if not re.fullmatch(r"\d+([.,]\d+)?([eE]\+?\d+)?", field):
        return False
    number = float(field.replace(",", "."))
    epoch = any(9e8 <= number / unit < 4.2e9 for unit in (1, 1e3, 1e6, 1e9))
    return epoch or SERIAL_DAYS[0] <= number < SERIAL_DAYS[1] or bool(re.match(COMPACT, field))


def is_whole_epoch(field: str) -> bool:
    return len(field) > 9 and field.isdecimal() and may_count_time(field) and int(field) % 60 == 0


def is_clock(field: str) -> bool:
    return re.match(
        r"(?i)([上下]午\s?)?\d{1,2}([:h]\d\d|\s*[ap]\.?\s?m\.?$)", field
    ) is not None and not has_date(field)


def is_unit(field: str) -> bool:
    return _UNIT.fullmatch(field) is not None


def is_total(field: str) -> bool:
    return _TOTAL.fullmatch(field) is not None


def mostly(flags: Iterable[bool]) -> bool:
    votes = list(flags)
    return 2 * sum(votes) > len(votes)


def tidy(name: str) -> str:
    """One spelling for a name, however its accents and spaces were typed, and whatever invisible pads it."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").strip(" \t\r\n\0\ufeff\u200b\u3000")


def guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    """The name that `guarded` was given, so that our own files read back as they were."""
    if not text.startswith(("=", "'")):
        return text
    if constant := re.fullmatch(r'="([^"]*)"', text):  # how exporters keep a spreadsheet from making 007 a 7
        return constant[1]
    return text[1:] if text[0] == "'" and _FORMULA.match(text, 1) else text


def folded(name: str) -> str:
    """A name without case, spaces or punctuation, to compare by."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def listed(choices: Iterable[str], most: int = 12) -> str:
    names = [repr(choice[:80]) for choice in choices]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def pick(flag: str, wanted: str, names: Sequence[str]) -> int:
    """The position of the name that a flag gives, spelt exactly or loosely, or by its number from 1."""
    for spell in (str, str.casefold, folded):
        found = [index for index, name in enumerate(names) if spell(name) == spell(tidy(wanted))]
        if len(found) == 1:
            return found[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise InputError(f"{flag} {wanted!r} does not name one of {listed(filter(None, names), 40)}")
