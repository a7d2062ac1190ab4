"""One capture down the columns of a file, as oscilloscopes and circuit simulators write it."""

import re
from typing import NamedTuple

import numpy as np

from streamfesn.errors import InputError
from streamfesn.files import fields
from streamfesn.files.numbers import Form
from streamfesn.files.skips import Skips
from streamfesn.files.sources.grids import Grid
from streamfesn.files.waveforms.samples import (
    Block,
    first_numbers,
    numeric_columns,
    read_block,
    refuse_unreadable,
)
from streamfesn.files.waveforms.scope_header import (
    AXIS,
    INDEX,
    SEGMENT,
    is_channel,
    names_and_units,
    pick_channels,
    scale_of,
    stated_timing,
)
from streamfesn.files.waveforms.time_axis import Floats, even_rate, first_break, keeps_step, rises_like_time
from streamfesn.wire.limits import MAX_SAMPLES
from streamfesn.wire.records import Waveform

_SETTINGS_ROWS = 40  # scopes write up to about 25
_OVERRANGE = 9.9e37  # SCPI's number for infinity
_SPOILT = re.compile(r"(?i)#?err(or)?!?|invalid|[-+]?\d*[.,]\d*\D{1,2}\d+(e[-+]?\d+)?")  # as 0.0O12, no name
_OWN_STEP, _OTHER_STEP = 1.02, 10  # the factor by which times may miss a step: the file's own, or a flag's


class ScopeExport(NamedTuple):
    channels: list[str]
    probes: list[str]  # the channels that were read
    samples: Floats  # [probes, samples]
    times: Floats | None  # seconds; None if the file tells neither times nor a step
    rate_hz: float | None  # None also if the steps are uneven

    def waveform(self, id: str) -> Waveform:
        """Uneven steps are interpolated at their median, or finer so that no fewer samples result."""
        samples, rate_hz = self.samples, self.rate_hz
        if rate_hz is None and (times := self.times) is not None:
            span, steps = times[-1] - times[0], np.diff(times)
            count = int(np.clip(round(span / np.median(steps[steps > 0])) + 1, len(times), MAX_SAMPLES))
            even = np.linspace(times[0], times[-1], count)
            samples = np.array([np.interp(even, times, probe) for probe in samples])
            samples[~np.isfinite(self.samples).all(axis=1), 0] = np.nan  # new times may pass the bad one by
            rate_hz = float((count - 1) / span)
        return Waveform(id, samples.ravel(), rate_hz, probes=tuple(self.probes) if len(samples) > 1 else ())


def read_export(grid: Grid, channel: str | None, rate_hz: float | None, skips: Skips) -> ScopeExport:
    """`rate_hz` only helps to tell a rising channel from the time."""
    start, leftmost = first_numbers(grid.head)
    columns = [n for n in numeric_columns(grid.head, start) if n >= leftmost]
    start = _below_settings(grid.head, start, columns)
    while start and _is_sample_row(grid.head[start - 1], columns):
        start -= 1
    names, units = names_and_units(grid.head[:start], columns)
    origin, step = stated_timing(grid.head, start, leftmost)
    block = read_block(grid, start, columns)
    axes = [
        k for k, name in enumerate(names) if AXIS(name) or AXIS(units[k]) or INDEX(name) or INDEX(units[k])
    ]
    if not axes and not is_channel(names[0]):
        axes = _unnamed_axes(block.values, step, rate_hz, channel)
    for k in (segments := SEGMENT.among(names)):
        if np.nanmax(block.values[:, k]) > np.nanmin(block.values[:, k]):
            raise InputError(f"the column {names[k]!r} numbers several captures; save one capture to a file")
    signals = [k for k in range(len(columns)) if k not in axes and k not in segments]
    if not signals:
        raise InputError("it has times and no channel")
    channels = [names[k] for k in signals]
    if len(set(channels) - {""}) < len(signals):
        channels = [str(n + 1) for n in range(len(signals))]
    picks = pick_channels(channel, channels)
    probes = [signals[n] for n in picks]
    axis = _common_axis(block.values, [k for k in axes if not INDEX(names[k])] or axes, probes)

    rows = _sample_rows(block, probes, axis, [name or str(k + 1) for k, name in enumerate(names)], skips)
    headings = [f"{name} {unit}" for name, unit in zip(names, units, strict=True)]
    block.values[np.abs(block.values) >= _OVERRANGE] *= np.inf
    samples = np.array([block.values[rows, k] * scale_of(headings[k], "v|volts?|a|amps?") for k in probes])
    export = ScopeExport(channels, [channels[n] for n in picks], samples, None, None)
    if axis is not None and fields.folded(names[axis]).startswith("freq"):
        return export

    ticks = np.arange(rows.sum(), dtype=float) if axis is None else block.values[rows, axis]
    ticks[~(np.abs(ticks) < 1e19)] = np.nan
    if (stray := first_break(ticks)) is not None:
        line = block.lines[rows][stray]
        raise InputError(f"the time is missing, goes back or jumps at row {line}; save one capture to a file")
    scale = 1.0 if axis is None else scale_of(headings[axis], "s|sec|seconds?")
    counts = scale == 1 and (ticks == ticks.round()).all() and np.median(np.diff(ticks)) == 1
    if counts and not step:
        return export
    times = origin + ticks * step if counts and step else ticks * scale
    if not times[-1] - times[0] > 1e-18:
        raise InputError("its times span no time")
    return export._replace(times=times, rate_hz=even_rate(times, step))


def _unnamed_axes(
    values: Floats, step: float | None, rate_hz: float | None, channel: str | None
) -> list[int]:
    """The first column, if it is the time; with its copies, as wrdata writes one before each vector."""
    first, width = values[:, 0], values.shape[1]
    if width == 1 or not rises_like_time(first):
        return []
    copies = [k for k in range(width) if np.array_equal(values[:, k], first, equal_nan=True)]
    if step:
        is_time = keeps_step(first, step, _OWN_STEP)
    elif rate_hz:
        is_time = keeps_step(first, 1 / rate_hz, _OTHER_STEP)
    else:  # to ask for as many channels as there are columns is to say that none is the time
        is_time = channel != str(width) or even_rate(first, None) is not None
    return copies if is_time or len(copies) > 1 else []


def _common_axis(values: Floats, axes: list[int], probes: list[int]) -> int | None:
    """A channel goes by the nearest time to its left."""
    if not axes:
        return None
    first, *others = sorted({max((k for k in axes if k < probe), default=axes[0]) for probe in probes})
    if not all(np.array_equal(values[:, k], values[:, first], equal_nan=True) for k in others):
        raise InputError("its channels have different times, so they are not one capture; give --channel")
    return first


def _sample_rows(
    block: Block, probes: list[int], axis: int | None, names: list[str], skips: Skips
) -> np.ndarray:
    """Which rows hold the capture. A lost sample keeps its row, and a listing's repeated headers do not."""
    numbers = block.forms < Form.MISSING
    sampled = np.asarray(numbers[:, probes].any(axis=1))
    timed = sampled if axis is None else numbers[:, axis]
    if len(present := np.flatnonzero(timed & sampled)) < 2:
        raise InputError(f"channel {names[probes[0]]!r} has no samples")
    inside = np.zeros(len(numbers), np.bool_)
    inside[present[0] : present[-1] + 1] = True
    if axis is not None:
        inside &= numbers.any(axis=1)
    left = ~inside & block.written
    left[: present[0]] = True
    if left.any():
        skips.add("Rows skipped as no sample", left.sum(), f"row {block.lines[left.argmax()]}")
    checked = inside | timed  # words below the capture are a footer, unless they have a time
    checked[: present[0]] = True
    used = probes if axis is None else [axis, *probes]
    refuse_unreadable(block._replace(forms=block.forms[:, used]), checked, [names[k] for k in used])
    double_spaced = axis is None and not (sampled[1:] & sampled[:-1]).any()
    rows: np.ndarray = inside & (timed | sampled | (axis is None and not double_spaced))
    return rows


def _is_sample_row(row: list[str], columns: list[int]) -> bool:
    """Above the first number: whether it holds samples that were lost or spoilt, and no names or settings."""
    texts = [row[n] for n in columns]
    pairs = [(fields.is_gap(x) or re.match(fields.INFINITY, x) or _SPOILT.fullmatch(x), x) for x in texts]
    has_fraction = any(re.search(r"\d[.,]\d", x) for x in texts)  # unlike channels that are called 1 and 2
    return (
        sum(map(bool, row)) == sum(map(bool, texts))
        and any(lost and (x or has_fraction) and not fields.is_unit(x) for lost, x in pairs)
        and all(lost or fields.is_number(x) for lost, x in pairs)
    )


def _below_settings(head: list[list[str]], start: int, columns: list[int]) -> int:
    """Settings above the samples may have their keys to the left and their values in the same columns."""
    keyed = [n for n in range(start, len(head)) if columns and any(head[n][: columns[0]])]
    if not keyed or 2 * len(keyed) > len(head) - start or keyed[-1] >= start + _SETTINGS_ROWS:
        return start
    beside = len(columns) > 1 and all(fields.is_number(head[n][columns[0]]) for n in keyed)
    return start if beside else keyed[-1] + 1
