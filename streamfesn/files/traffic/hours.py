"""A history's readings, in order of time, as complete hours."""

from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files.skips import Skips
from streamfesn.files.traffic.raw import Raw, sorted_order
from streamfesn.traffic.rollup.fate import Fate
from streamfesn.wire.encode import iso
from streamfesn.wire.records import Readings
from streamfesn.wire.times import hour_offset

_HOUR = 3600
_FEW_READINGS = 3  # fewer cannot show that a cell is hourly in a file whose other cells are not
_FEW_OF_ALL = 0.1  # of the readings: more that need a choice of roll-up are the file's habit, not odd cells
_CHOICES = {
    Fate.UNEVEN: "the readings come at uneven times; give --rollup mean if they are rates or levels, "
    "sum if they are amounts, or counter if they are running totals",
    Fate.UNCLEAR: "the readings are shorter than an hour, and could be amounts or levels; "
    "give --rollup sum, mean or max",
}


def rolled_up(
    raw: Raw, names: list[str], how: str, zone: str, skips: Skips
) -> tuple[Readings, NDArray[np.int64]]:
    """The complete hours, and each cell's period in seconds."""
    periods = np.full(len(names), _HOUR)
    stamps, parts = raw.stamps, []
    counts = np.diff(np.searchsorted(raw.stamp, np.arange(len(stamps) + 1, dtype=raw.stamp.dtype)))
    styles = np.unique(stamps[counts > 0][["minutes", "ends"]]).tolist()
    for minutes, ends in styles:
        own = (stamps["minutes"] == minutes) & (stamps["ends"] == ends) & (counts > 0)
        some = raw.some(own.repeat(counts)) if len(styles) > 1 else raw
        readings = Readings(names, some.cell, stamps["ts"][own].repeat(counts[own]), some.value)
        offsets = np.unique(stamps["ts"][own] % _HOUR)
        if minutes in (0, 60) and how != "counter" and len(offsets) == 1 and offsets[0] % 900 == 0:
            readings.ts = readings.ts - _HOUR if ends else readings.ts
            parts.append(readings)  # they are hours already, so no compiled code is loaded
        else:
            settings = minutes or None, how, "end" if ends else "start", hour_offset(ZoneInfo(zone))
            parts += _roll(readings, settings, periods, skips)
    hours = parts[0]
    if len(parts) > 1:
        cell, ts, value = map(np.concatenate, zip(*((x.cell, x.ts, x.value) for x in parts), strict=True))
        hours = Readings(names, cell, ts, value)
    if np.isnan(hours.value).any():
        hours = _some(hours, ~np.isnan(hours.value))
    if len(parts) > 1 or parts[0] is not readings:
        keys = hours.ts * len(names) + hours.cell
        if (keys[1:] <= keys[:-1]).any():
            order, again = sorted_order(keys)
            hours = _some(hours, np.delete(order, again - 1))
    return hours, periods


def _some(readings: Readings, which: NDArray[Any]) -> Readings:
    return Readings(readings.names, readings.cell[which], readings.ts[which], readings.value[which])


def _roll(
    readings: Readings, settings: tuple[int | None, str, str, int], periods: NDArray[np.int64], skips: Skips
) -> list[Readings]:
    """The cells that keep to a period, and then those that are polled."""
    from streamfesn.traffic.rollup.rollup import Rollup

    polled, counts = Rollup(*settings).polled_cells(readings.cell, readings.ts), np.bincount(readings.cell)
    spacing = np.zeros((2, len(counts)), np.int64)
    spacing[0, readings.cell[::-1]], spacing[1, readings.cell] = readings.ts[::-1], readings.ts
    parts = []
    for is_polled in np.unique(polled[counts > 0]):
        own = _some(readings, polled[readings.cell] == is_polled) if polled.any() else readings
        rollup, cells = Rollup(*settings), np.flatnonzero((polled == is_polled) & (counts > 0))
        hours = rollup.add_all(own.cell, own.ts, own.value, bool(is_polled))  # so none is erased later
        rolled = Readings(own.names, hours.rows.astype(np.int32), hours.ts, hours.value)
        if is_polled or settings[1] == "counter":
            periods[cells] = (spacing[1] - spacing[0])[cells] // np.maximum(counts[cells] - 1, 1)
        else:
            periods[cells] = 60 * (settings[0] or rollup.periods()[cells])
        if settings[0] is None and np.median(periods[cells]) < _HOUR:
            whole = (counts[rolled.cell] >= _FEW_READINGS) | (periods[rolled.cell] < _HOUR)
            rolled = _some(rolled, whole)
        for fate, choice in _CHOICES.items():
            if np.count_nonzero(hours.fate == fate) > _FEW_OF_ALL * len(readings):
                raise InputError(choice)
        if (astray := hours.fate >= Fate.OFF_GRID).any():
            first = f"{own.names[own.cell[astray.argmax()]]!r} at {iso(int(own.ts[astray.argmax()]))}"
            skips.add("Readings skipped as out of step with their cell's period", astray.sum(), first)
        skips.add("Incomplete hours left out", hours.abandoned + len(hours.ts) - len(rolled), "")
        parts.append(rolled)
    return parts
