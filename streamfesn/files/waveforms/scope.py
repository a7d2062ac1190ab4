"""One waveform down the columns of a file, as oscilloscopes and circuit simulators write it."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files import fields
from streamfesn.files.headings import Heading
from streamfesn.files.numbers import Form
from streamfesn.files.skips import Skips
from streamfesn.files.sources.grids import Grid
from streamfesn.files.waveforms.grid import (
    first_numbers,
    numeric_columns,
    read_block,
    refuse_unreadable,
)
from streamfesn.wire.limits import MAX_SAMPLES

AXIS = Heading(
    r"(time|t|x|xaxis|zeit|temps|tiempo|时间)(in)?([munμ]?s|sec|seconds?)?|in[munμ]?s|seconds?|source"
)
_INDEX = Heading(r"index|sequence|samples?|points?|n[or]?|i")
_STEP = Heading(
    r"(sampl(e|ing)|x|t|time)?(interval|inc(rement)?|period|step)|(signal|h)?resolution|dt|deltat"
)
_RATE = Heading(r"sampl(e|ing)(rate|frequency)|ratehz")
_START = Heading(r"start|t0|xstart|xorigin|xzero")
_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9}
_QUANTITY = re.compile(r"(?:\w+:)?\s*([-+]?[\d.,]+(?:[eE][-+]?\d+)?)\s*([pnuµμmkMG]?)[A-Za-z/]*")
_SPELT_PREFIXES = {"pico": "p", "nano": "n", "micro": "u", "milli": "m"}
_SETTINGS_ROWS = 40  # scopes write up to about 25
_EVEN = 0.25  # of a step: how far rounding may put a time from its place on an even grid


class Capture(NamedTuple):
    channels: list[str]
    channel: str
    samples: NDArray[np.float64]
    times: NDArray[np.float64] | None  # seconds; None if the file tells neither times nor a step
    rate_hz: float | None  # None also if the steps are uneven

    def evenly_sampled(self) -> tuple[NDArray[np.float64], float | None]:
        """Uneven steps are interpolated at their median, or finer so that no fewer samples result."""
        if self.rate_hz or self.times is None:
            return self.samples, self.rate_hz
        span, steps = self.times[-1] - self.times[0], np.diff(self.times)
        count = int(np.clip(round(span / np.median(steps[steps > 0])) + 1, len(self.times), MAX_SAMPLES))
        even = np.linspace(self.times[0], self.times[-1], count)
        return np.interp(even, self.times, self.samples), float((count - 1) / span)


def read_capture(grid: Grid, channel: str | None, skips: Skips) -> Capture:
    start, leftmost = first_numbers(grid.head)
    columns = [n for n in numeric_columns(grid.head, start) if n >= leftmost]
    start = _below_settings(grid.head, start, columns)
    names, units = _headings(grid.head[:start], columns)
    settings = _settings(grid.head, start, leftmost)
    block = read_block(grid, start, columns)
    axes = [k for k in range(len(columns)) if AXIS(names[k]) or AXIS(units[k]) or _INDEX(names[k])]
    step = _step(settings)
    if not axes and len(columns) > 1 and not (step and not (np.diff(block.values[:, 0]) > 0).all()):
        axes = [0]
    axis = next((k for k in axes if not _INDEX(names[k])), axes[0] if axes else None)
    # wrdata writes the time again before each vector.
    signals = [
        k
        for k in range(len(columns))
        if k not in axes
        and (axis is None or not np.array_equal(block.values[:, k], block.values[:, axis], True))
    ]
    if not signals:
        raise InputError("it has times and no channel")
    channels = [names[k] or str(number) for number, k in enumerate(signals, 1)]
    choice = -1 if channel is None else _pick_channel(channel, channels)
    signal = signals[choice]

    rows = block.forms[:, signal if axis is None else axis] < Form.MISSING
    present = np.flatnonzero(rows & (block.forms[:, signal] < Form.MISSING))
    if len(present) < 2:
        raise InputError(f"channel {channels[choice]!r} has no samples")
    inside = (np.arange(len(rows)) >= present[0]) & (np.arange(len(rows)) <= present[-1])
    if axis is not None:  # a listing repeats its header on each page
        inside &= (block.forms < Form.MISSING).any(axis=1)
    if (left := (block.forms != Form.MISSING).any(axis=1) & ~rows & ~inside).any():
        skips.add("Rows skipped as no sample", left.sum(), f"row {block.lines[left.argmax()]}")
    used = [signal] if axis is None else [axis, signal]
    refuse_unreadable(
        block._replace(forms=block.forms[:, used]), inside, [names[k] or str(k + 1) for k in used]
    )
    rows = inside & (rows | (block.forms[:, signal] < Form.MISSING) | (axis is None and len(columns) > 1))
    samples = block.values[rows, signal] * _scale(names[signal], units[signal], "v|volts?|a|amps?")

    ticks = np.flatnonzero(rows).astype(float) if axis is None else block.values[rows, axis]
    ticks[~(np.abs(ticks) < 1e19)] = np.nan
    if len(back := np.flatnonzero(~(np.diff(ticks) >= 0))) or not ticks[-1] > ticks[0]:
        line = block.lines[rows][back[0] + 1 if len(back) else -1]
        raise InputError(f"the time is missing or does not advance at row {line}; save one capture to a file")
    scale = 1.0 if axis is None else _scale(names[axis], units[axis], "s|sec|seconds?")
    counts = axis is None or (
        scale == 1 and (ticks == ticks.round()).all() and np.median(np.diff(ticks)) == 1
    )
    if counts and not step:
        return Capture(channels, channels[choice], samples, None, None)
    times = (_setting(settings, _START) or 0) + ticks * step if counts and step else ticks * scale
    if not times[-1] - times[0] > 1e-18:
        raise InputError("its times span no time")
    return Capture(channels, channels[choice], samples, times, _even_rate(times, step))


def _below_settings(head: list[list[str]], start: int, columns: list[int]) -> int:
    """Settings above the samples may have their keys to the left and their values in the same columns."""
    keyed = [n for n in range(start, len(head)) if columns and any(head[n][: columns[0]])]
    if not keyed or 2 * len(keyed) > len(head) - start or keyed[-1] >= start + _SETTINGS_ROWS:
        return start
    beside = len(columns) > 1 and all(fields.is_number(head[n][columns[0]]) for n in keyed)
    return start if beside else keyed[-1] + 1


def states_a_step(head: list[list[str]], start: int) -> bool:
    """Whether the rows above `start` give a sample interval or rate, as a scope's do."""
    return _step(_settings(head, start, 0)) is not None


def _step(settings: list[tuple[str, str]]) -> float | None:
    rate = _setting(settings, _RATE)
    step = _setting(settings, _STEP) or (1 / rate if rate else 0)
    return step if 1e-18 < step < 1e9 else None


def _pick_channel(wanted: str, channels: list[str]) -> int:
    """CH2, C2 and 2 all name the channel that the file calls by one of these, and B names Channel B."""

    def number(name: str) -> str | None:
        found = re.fullmatch(r"(?i)(?:c|ch|chan|channel)?\s?(\d+|[a-h])\s?(?:in )?\(?m?v?\)?", name)
        return found and found[1].lower()

    numbers = [number(name) for name in channels]
    if wanted not in channels and number(wanted) and any(numbers):
        if number(wanted) not in numbers:
            raise InputError(f"--channel {wanted!r} does not name one of {fields.listed(channels)}")
        return numbers.index(number(wanted))
    return fields.pick("--channel", wanted, channels)


def _headings(above: list[list[str]], columns: list[int]) -> tuple[list[str], list[str]]:
    """The names and the units of the columns, from the last rows above them. Either may be blank."""
    above = [row for row in above if "".join(row).strip("-")]
    words = above[-1][0].split() if above and not any(above[-1][1:]) else []
    if len(words) == len(columns) > 1 and any(map(AXIS, words)):
        return words, [""] * len(columns)  # names parted by spaces, over numbers parted by tabs
    rows = [[row[n] for n in columns] for row in above][-2:]
    blank = [""] * len(columns)
    if not rows or not (all(rows[-1][1:]) or all(map(fields.is_unit, filter(None, rows[-1])))):
        return blank, blank
    last = rows[-1]
    if not all(fields.is_unit(name) or fields.folded(name) == "value" for name in filter(None, last[1:])):
        return (last, blank) if AXIS(last[0]) or not any(map(fields.is_number, last)) else (blank, blank)
    if len(columns) == 1:
        return (
            (blank, last)
            if fields.is_unit(last[0])
            else (last if sum(map(bool, above[-1])) == 1 else blank, blank)
        )
    for row in reversed(above):
        names = [row[n] for n in columns]
        if names != last and any(map(AXIS, names)) and all(names[1:]):
            return names, last
    return last, last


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
                return float(found[1].replace(",", ".")) * _PREFIXES.get(found[2], 1)
            except ValueError:
                continue
    return None


def _scale(name: str, unit: str, base: str) -> float:
    """1e-3 for a column headed "Time (ms)", or with mV in its row of units."""
    text = f"{name} {unit}".lower()
    for word, letter in _SPELT_PREFIXES.items():
        text = text.replace(word, letter)
    found = re.search(rf"(?:^|[\s(\[_/])([pnuµμm])(?:{base})[)\]]?(?:\s|$)", text)
    return _PREFIXES[found[1]] if found else 1.0


def _even_rate(times: NDArray[np.float64], stated_step: float | None) -> float | None:
    """Times are often printed with few digits, so the step is that of the best line through them."""
    places = np.arange(len(times)) - (len(times) - 1) / 2
    step = float(places @ (times - times.mean()) / (places @ places))
    error = np.abs(times - times.mean() - places * step).max()
    rounding = np.diff(times)
    coarse = (rounding == 0).mean() > 0.05 and error <= rounding.max()  # fewer digits than the step needs
    if error > _EVEN * step and not coarse and not (stated_step and abs(step / stated_step - 1) < 0.01):
        return None
    return float(f"{1 / (stated_step if stated_step and abs(step / stated_step - 1) < 0.01 else step):.7g}")
