"""What stands above a scope's samples: the channels' names, their units, and the settings."""

import re

from streamfesn.errors import InputError
from streamfesn.files import fields
from streamfesn.files.headings import Heading
from streamfesn.files.numbers import PREFIXES

AXIS = Heading(
    r"(rel(ative)?)?(time|t|x|xaxis|zeit|temps|tiempo|时间)(in)?([munμ]?s|sec|seconds?)?"
    r"|in[munμ]?s|seconds?|source"
)
INDEX = Heading(r"index|sequence|samples?|points?|n[or]?|i|freq(uency)?")  # they place a sample, not in time
SEGMENT = Heading(r"(seg(ment)?|frame|record|acq(uisition)?|capture|sweep|run|shot)(no|num|number|id|index)?")
_STEP = Heading(
    r"(sampl(e|ing)|x|t|time)?(interval|inc(rement)?|period|step)|(signal|h)?resolution|dt|deltat"
)
_RATE = Heading(r"sampl(e|ing)(rate|frequency)|ratehz")
_START = Heading(r"start|t0|xstart|xorigin|xzero")
_CHANNEL = re.compile(
    r"(?i)(c|ch|chan|channel|kanal|ai|math|probe)[\s_]?\d{1,2}(?!\d).{0,8}"
    r"|(channel|kanal) [a-h]|math|[vi]\(\w.*\)|[vui]_?(in|out)(\W.*|\d)?"
)
_QUANTITY = re.compile(r"(?:\w+:)?\s*([-+]?[\d.,]+(?:[eE][-+]?\d+)?)\s*([pnuµμmkMG]?)[A-Za-z/]*")
_SPELT_PREFIXES = {"pico": "p", "nano": "n", "micro": "u", "milli": "m"}


def is_channel(name: str) -> bool:
    return _CHANNEL.fullmatch(name) is not None


def names_and_units(above: list[list[str]], columns: list[int]) -> tuple[list[str], list[str]]:
    """Of these columns, from whichever rows hold them. Either may be blank."""
    above, blank = [row for row in above if "".join(row).strip("-")], [""] * len(columns)
    words = above[-1][0].lstrip("#").split() if above and not any(above[-1][1:]) else []
    if len(words) == len(columns) > 1 and (AXIS(words[0]) or INDEX(words[0])) and ":" not in words[0]:
        return words, blank  # names parted by spaces, over numbers parted by tabs
    above = [row for row in above if any(row[1:]) or not row[0].startswith("#")]
    rows = [[row[n] for n in columns] for row in reversed(above)]
    channels = slice(len(columns) > 1, None)  # the first of several columns may be the time

    def holds_units(row: list[str]) -> bool:
        return any(row) and all(
            not x or fields.is_unit(x) or fields.folded(x) == "value" for x in row[channels]
        )

    def holds_names(row: list[str], depth: int) -> bool:
        names = row[channels]
        if not all(names) or holds_units(row):
            return False
        if all(map(is_channel, names)) or (len(columns) > 1 and any(map(AXIS, row))):
            return True
        alone = len(columns) > 1 or sum(map(bool, above[-1 - depth])) == 1  # else it is a setting's value
        nearest = depth == 0 or (depth == 1 and holds_units(rows[0]) and (not row[0] or len(columns) > 2))
        return alone and nearest and not any(map(fields.is_number, row))

    units = next(filter(holds_units, rows[:2]), blank)
    named = [row for depth, row in enumerate(rows) if holds_names(row, depth)]
    distinct = [row for row in named if len(set(row[channels])) == len(row[channels])]
    return next(iter(distinct + named), blank), units


def pick_channels(wanted: str | None, channels: list[str]) -> list[int]:
    """All of them, or those that `--channel` lists."""
    if wanted is None:
        return list(range(len(channels)))
    return list(dict.fromkeys(_pick(name, channels) for name in re.split(r",(?![^(]*\))", wanted)))


def _pick(wanted: str, channels: list[str]) -> int:
    """CH2, C2 and 2 all name the channel that the file calls by one of these, and B names Channel B."""

    def number(name: str) -> str | None:
        found = re.fullmatch(r"(?i)(?:c|ch|chan|channel)?\s?(\d+|[a-h])\s?(?:in )?\(?m?v?\)?", name.strip())
        return found and found[1].lower()

    numbers = [number(name) for name in channels]
    if wanted not in channels and number(wanted) and any(numbers):
        if number(wanted) not in numbers:
            raise InputError(f"--channel {wanted!r} does not name one of {fields.listed(channels)}")
        return numbers.index(number(wanted))
    return fields.pick("--channel", wanted, channels)


def scale_of(heading: str, base: str) -> float:
    """1e-3 for a column headed "Time (ms)", or with mV in its row of units."""
    text = heading.lower()
    for word, letter in _SPELT_PREFIXES.items():
        text = text.replace(word, letter)
    found = re.search(rf"(?:^|[\s(\[_/])([pnuµμm])(?:{base})[)\]]?(?:\s|$)", text)
    return PREFIXES[found[1]] if found else 1.0


def stated_timing(head: list[list[str]], start: int, leftmost: int = 0) -> tuple[float, float | None]:
    """The first sample's time and the step, in seconds, as the settings give them."""
    settings = _settings(head, start, leftmost)
    rate = _setting(settings, _RATE)
    step = _setting(settings, _STEP) or (1 / rate if rate else 0)
    return _setting(settings, _START) or 0, step if 1e-18 < step < 1e9 else None


def _settings(head: list[list[str]], start: int, leftmost: int) -> list[tuple[str, str]]:
    """Keys and what follows each: in its field, to the right, or below. Some stand beside the samples."""
    rows = head[:start] + [row[:leftmost] for row in head[start:] if any(row[:leftmost])]
    pairs = []
    for row, below in zip(rows, [*rows[1:], []], strict=False):
        for n, key in enumerate(row):
            if inline := re.fullmatch(r"([^=:]+)[=:]\s*(\S.*)", key):
                pairs.append((inline[1], inline[2]))
            elif key:
                beside = row[n + 1] if n + 1 < len(row) else ""
                pairs.append((key, beside if _QUANTITY.fullmatch(beside) or n >= len(below) else below[n]))
    return pairs


def _setting(settings: list[tuple[str, str]], heading: Heading) -> float | None:
    for key, text in settings:
        if heading(key) and (found := _QUANTITY.fullmatch(text)) and fields.is_number(found[1]):
            try:
                return float(found[1].replace(",", ".")) * PREFIXES.get(found[2], 1)
            except ValueError:
                continue
    return None
