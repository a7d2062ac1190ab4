"""Announced windows as arrays: which hours of a cell they hide from the model, and how events scale it."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from streamfesn.compiled import Array, Record, kernel, step
from streamfesn.state.table import Column, Table
from streamfesn.traffic.calendar import DAY, LAST_HOUR
from streamfesn.traffic.history import EVENT, KEPT_HOURS, MARKED, OFF, UP_TO_DATE
from streamfesn.traffic.plan import EVERY_CELL, PERIODS, Plan, Window
from streamfesn.traffic.settings import MAX_HORIZON
from streamfesn.traffic.typical import typical_value

_ENTRY = np.dtype(
    [
        ("start", "i8"),  # by the local clock, if it repeats
        ("length", "i8"),
        ("period", "i8"),  # 0 if it does not repeat
        ("factor", "f4"),  # NaN for the cell's own
        ("reason", "i4"),  # OFF or EVENT
    ]
)
_PAGE = 2048  # hours whose offsets from UTC are worked out at a time


class Timetable(NamedTuple):
    """The windows, for kernels."""

    entries: Array  # those of every cell first, then each named cell's
    shared: int  # how many are of every cell
    spans: Array  # (rows, 2): each row's first entry, and the one after its last
    offsets: Array  # of the local clock from UTC, in seconds, by hour since 1970


class Windows:
    def __init__(self, plan: Plan, timezone: str) -> None:
        self._zone = ZoneInfo(timezone)
        self._by_cell: defaultdict[str, list[Window]] = defaultdict(list, {EVERY_CELL: []})
        for window in plan.windows:
            for cell in plan.groups.get(window.cell, [window.cell]):
                self._by_cell[cell].append(window)
        ends = np.cumsum([len(windows) for windows in self._by_cell.values()]).tolist()
        self._spans = dict(zip(self._by_cell, zip([0, *ends], ends, strict=False), strict=True))
        entries = [self._entry(window) for windows in self._by_cell.values() for window in windows]
        self._entries = np.array(entries, _ENTRY)
        self.has_events = bool((self._entries["reason"] == EVENT).any())
        self._repeats = bool(self._entries["period"].any())
        self._rows = Table(span=Column(np.int64, (2,)))
        self._offsets = np.zeros(LAST_HOUR + 2 * _PAGE, np.int32)  # pages never covered cost no memory
        self._covered: set[int] = set()

    def __bool__(self) -> bool:
        return len(self._entries) > 0

    def name(self, rows: Array, names: list[str]) -> None:
        """Note which cells these rows hold."""
        self._rows.grow(int(rows.max(initial=-1)) + 1)
        self._rows["span"][rows] = np.reshape([self._spans.get(name, (0, 0)) for name in names], (-1, 2))

    def differ(self, other: "Windows", names: list[str]) -> Array:
        """The rows for which `other` says something else."""
        mine, theirs = self._by_cell, other._by_cell
        everywhere = mine[EVERY_CELL] != theirs[EVERY_CELL] or (self._repeats and self._zone != other._zone)
        return np.flatnonzero([everywhere or mine.get(name) != theirs.get(name) for name in names])

    def timetable(self, ts: Array) -> Timetable:
        """Good for the kept hours before these times, and the horizon after them."""
        if self._repeats:
            for page in {*np.unique(ts // 3600 // _PAGE).tolist()} - self._covered:
                self._covered.add(page)
                hours = range(page * _PAGE - KEPT_HOURS, (page + 1) * _PAGE + MAX_HORIZON + 1)
                if hours.start >= 0 and hours.stop <= len(self._offsets):
                    self._offsets[hours.start : hours.stop] = [self._offset(3600 * h + 1800) for h in hours]
        return Timetable(self._entries, self._spans[EVERY_CELL][1], self._rows["span"], self._offsets)

    def reasons(self, rows: Array, ts: Array) -> Array:
        """For each of these cells' hours, OFF, EVENT, both or 0."""
        found = np.zeros(len(rows), np.uint8)
        if self:
            _find_reasons(self.timetable(ts), rows, ts, found)
        return found

    def _offset(self, ts: int) -> int:
        offset = datetime.fromtimestamp(ts, self._zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    def _entry(self, window: Window) -> tuple[int, int, int, float, int]:
        start, end, period = window.start, window.end, 0
        if window.repeat:
            start, end, period = start + self._offset(start), end + self._offset(end), PERIODS[window.repeat]
        return start, end - start, period, window.factor or np.nan, OFF if window.kind == "off" else EVENT


@step
def _covers(entry: Record, offsets: Array, ts: int) -> bool:
    since = ts + 3599 - entry.start  # from the window's start to the hour's last second
    if entry.period:
        since += offsets[min(max(ts // 3600, 0), LAST_HOUR)]
        since = since % entry.period if since >= 0 else since
    return bool(0 <= since < entry.length + 3599)


@step
def reason_at(timetable: Timetable, row: int, ts: int) -> int:
    reason = 0
    for first, stop in ((np.int64(0), timetable.shared), (timetable.spans[row, 0], timetable.spans[row, 1])):
        for k in range(first, stop):
            if _covers(timetable.entries[k], timetable.offsets, ts):
                reason |= timetable.entries[k].reason
    return reason


@step
def may_cover(timetable: Timetable, row: int, first_ts: int, last_ts: int, reasons: int) -> bool:
    """False if no window with one of these `reasons` touches a cell's hours from one time to another."""
    for first, stop in ((np.int64(0), timetable.shared), (timetable.spans[row, 0], timetable.spans[row, 1])):
        for k in range(first, stop):
            entry = timetable.entries[k]
            if entry.reason & reasons and (
                entry.period or first_ts - entry.length < entry.start < last_ts + 3600
            ):
                return True
    return False


@step
def factor_at(timetable: Timetable, row: int, ts: int, own: float) -> float:
    """The largest factor of the events that cover an hour; 1 if none does."""
    factor = 0.0
    for first, stop in ((np.int64(0), timetable.shared), (timetable.spans[row, 0], timetable.spans[row, 1])):
        for k in range(first, stop):
            entry = timetable.entries[k]
            if entry.reason == EVENT and _covers(entry, timetable.offsets, ts):
                factor = max(factor, own if np.isnan(entry.factor) else entry.factor)
    return factor if factor > 0 else 1.0


@kernel
def _find_reasons(timetable: Timetable, rows: Array, ts: Array, found: Array) -> None:
    for i in range(len(rows)):
        found[i] = reason_at(timetable, rows[i], ts[i])


@kernel
def covers_history(timetable: Timetable, origins: Array, rows: Array, covered: Array) -> None:
    """Mark the rows of which any kept hour lies in a window."""
    for i in range(len(rows)):
        newest = origins[rows[i]]
        near = may_cover(timetable, rows[i], newest - 3600 * KEPT_HOURS, newest, OFF | EVENT)
        for age in range(KEPT_HOURS if near else 0):
            if reason_at(timetable, rows[i], newest - 3600 * age):
                covered[i] = True
                break


@kernel
def apply_to_history(
    timetable: Timetable, rings: Array, origins: Array, books: Array, asides: Array, rows: Array, since: Array
) -> int:
    """Hide the kept hours that windows cover, and restore the others. `since` gets the first that moved.

    Returns how many moved, of those over a day old.
    """
    moved = 0
    for i in range(len(rows)):
        row, since[i] = rows[i], UP_TO_DATE
        if not books[row].aside:
            continue
        ring, aside = rings[row], asides[books[row].aside - 1]
        for age in range(KEPT_HOURS):
            ts = origins[row] - 3600 * age
            at = ts // 3600 % KEPT_HOURS
            was = aside.reasons[at]
            value = aside.values[at] if was else ring[at]
            if not np.isnan(value):
                reason = aside.reasons[at] = was & MARKED | reason_at(timetable, row, ts)
                ring[at], aside.values[at] = np.nan if reason else value, value
                if (reason > 0) != (was > 0):
                    since[i], moved = ts // 3600, moved + (age > DAY)
    return moved


@kernel
def measure_events(
    rings: Array, origins: Array, books: Array, asides: Array, rows: Array, factors: Array
) -> None:
    """Set each row's factor to its traffic in its kept event hours, over what is typical of them."""
    for row in rows:
        if not books[row].aside:
            continue
        aside, origin, came, typical = asides[books[row].aside - 1], origins[row] // 3600, 0.0, 0.0
        for hour in range(origin - KEPT_HOURS + 1, origin + 1):
            if aside.reasons[hour % KEPT_HOURS] == EVENT:
                came += aside.values[hour % KEPT_HOURS]
                typical += typical_value(rings[row], origin, hour)
        if came > 0 and typical > 0:
            factors[row] = came / typical
