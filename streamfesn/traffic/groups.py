"""Groups of cells, each one more series whose hours are made from its members' kept hours.

An hour is made once every member that still reports has brought it, or the fleet has gone past it. A member
without a reading counts with what is typical of it, and the hour is made again if the reading comes. When
the members change, the group's past is made again from the present ones, so that the change is no step.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from streamfesn.compiled import Array, Record, kernel, step
from streamfesn.state.table import Column, Table
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.history import (
    KEPT_HOURS,
    MARKED,
    NEVER,
    History,
    hidden_reason,
    kept_value,
    standing_value,
)
from streamfesn.traffic.plan import Plan
from streamfesn.traffic.typical import typical_value
from streamfesn.traffic.windows import Timetable, factor_at, reason_at

_ANNOUNCED = 0.1  # of a group's traffic: if members with more are in a window, the group's hour is too
_GUESSED = 0.25  # if members with more lack a reading, the hour can show no anomaly
_SETTLING = 2 * DAY  # nor for this long after the members change: a new cell may only take over traffic
_AGES = (0, DAY, WEEK)  # of a new member, at which it shows more of what is typical of it
_SLICE, _HOUR_COST = 2_000_000, 30  # in members' hours looked up; and the cost of learning one of a group's

PROGRESS = np.dtype(  # of each row of the fleet
    [
        ("first", "i8"),  # a cell's first hour; 0 if it has none
        ("stale_from", "i8"),  # the span of a group's hours that are to be made
        ("stale_to", "i8"),  # 0 if there is none
        ("changed", "i8"),  # the hour at which a group's members last changed
    ]
)
HOUR = np.dtype([("row", "i8"), ("ts", "i8"), ("value", "f8"), ("hidden", "u4"), ("doubtful", "u4")])


class Roster(NamedTuple):
    """The groups, for kernels."""

    rows: Array  # of each group
    bounds: Array  # group g has the members from bounds[g] to bounds[g + 1]
    members: Array  # their rows; -1 for a cell that the fleet does not have
    groups: Array  # the groups of one cell after another
    spans: Array  # (rows, 2): each cell's part of `groups`
    number: Array  # of each row's group; -1 for a cell


class Groups:
    def __init__(self, plan: Plan, history: History) -> None:
        self._history, self._mean = history, plan.mean
        self._numbers = {name: number for number, name in enumerate(plan.groups)}
        self._bounds = np.cumsum([0, *map(len, plan.groups.values())])
        self._places: defaultdict[str, list[int]] = defaultdict(list)  # of a cell, among the members
        for place, cell in enumerate(cell for cells in plan.groups.values() for cell in cells):
            self._places[cell].append(place)
        ends = np.cumsum([len(places) for places in self._places.values()]).tolist()
        self._spans = dict(zip(self._places, zip([0, *ends], ends, strict=False), strict=True))
        places = [place for places in self._places.values() for place in places]
        self._groups = np.searchsorted(self._bounds, places, side="right") - 1
        self._members = np.full(len(places), -1)
        self._group_rows = np.full(len(plan.groups), -1)
        self._rows = Table(span=Column(np.int64, (2,)), number=Column(np.int64, fill=-1))
        self._hours = np.empty(_SLICE // _HOUR_COST + 2 * KEPT_HOURS if plan.groups else 0, HOUR)

    def __bool__(self) -> bool:
        return bool(self._numbers)

    @property
    def roster(self) -> Roster:
        own = self._rows["span"], self._rows["number"]
        return Roster(self._group_rows, self._bounds, self._members, self._groups, *own)

    def name(self, rows: Array, names: list[str]) -> None:
        """Note which cells or groups these rows hold."""
        self._rows.grow(int(rows.max(initial=-1)) + 1)
        for row, name in zip(rows.tolist(), names, strict=True) if self else ():
            self._rows["span"][row] = self._spans.get(name, (0, 0))
            self._members[self._places.get(name, [])] = row
            self._rows["number"][row] = number = self._numbers.get(name, -1)
            if number >= 0:
                self._group_rows[number] = row

    def leave(self, rows: Array) -> None:
        """Note that these rows hold their cells no longer."""
        self._members[np.isin(self._members, rows)] = -1
        self._rows["span"][rows] = 0

    def of(self, rows: Array) -> Array:
        """The rows of the groups that these cells are in."""
        found = [self._groups[first:stop] for first, stop in self._rows["span"][rows].tolist() if stop]
        return self._group_rows[np.unique(np.concatenate(found))] if found else rows[:0]

    def touch(self, progress: Array, rows: Array, hours: Array) -> None:
        """Note that these cells' hours have come or changed."""
        _touch(self.roster, progress, self._history.table["book"], rows, hours)

    def make(self, progress: Array, timetable: Timetable) -> tuple[Array, bool]:
        """A slice of the groups' HOURs that are due, and whether more are. A value of NaN voids its hour."""
        kept, watermark = self._history.arrays, self._history.hour
        count, more = _make(self.roster, progress, timetable, *kept, watermark, self._mean, self._hours)
        return self._hours[:count], more


def restate(progress: Array, rows: Array, changed: int | None) -> None:
    """Have all the hours of these groups made again. `changed` is the hour at which their members did."""
    progress["stale_from"][rows], progress["stale_to"][rows] = 0, NEVER
    if changed is not None:
        progress["changed"][rows] = changed


@kernel
def _touch(roster: Roster, progress: Array, books: Array, rows: Array, hours: Array) -> None:
    for i in range(len(rows)):
        row, hour, cell = rows[i], hours[i], progress[rows[i]]
        is_new, has_aged = cell.first == 0, False
        cell.first = hour if is_new else min(cell.first, hour)
        for age in _AGES:
            has_aged |= books[row].previous < cell.first + age <= hour
        for k in range(roster.spans[row, 0], roster.spans[row, 1]):
            group = progress[roster.rows[roster.groups[k]]]
            group.stale_from = min(group.stale_from, hour) if group.stale_to else hour
            group.stale_to = max(group.stale_to, hour)
            if is_new or (has_aged and hour - cell.first < KEPT_HOURS):
                group.stale_from = 0
            if is_new:
                group.changed = max(group.changed, hour)


@kernel
def _make(
    roster: Roster,
    progress: Array,
    timetable: Timetable,
    rings: Array,
    origins: Array,
    books: Array,
    asides: Array,
    watermark: int,
    mean: bool,
    hours: Array,
) -> tuple[int, bool]:
    count = cost = 0
    for number in range(len(roster.rows)):
        group = progress[roster.rows[number]]
        if not group.stale_to:
            continue
        members = roster.members[roster.bounds[number] : roster.bounds[number + 1]]
        newest, complete = -1, NEVER
        for row in members:
            if row >= 0 and origins[row] >= 0:
                newest = max(newest, origins[row])
                complete = min(
                    complete, origins[row] // 3600 if origins[row] // 3600 >= watermark - 1 else NEVER
                )
        group.stale_to = max(min(group.stale_to, newest // 3600), 0)
        due = min(max(complete, watermark - 1), group.stale_to)
        if due >= group.stale_from and cost >= _SLICE:
            return count, True
        own = roster.rows[number]
        for age in range(KEPT_HOURS if group.stale_from == 0 and origins[own] >= 0 else 0):
            ts = origins[own] - 3600 * age  # only former members may have had this hour
            if _has(own, ts, rings, origins, books, asides) and not _any_has(
                members, ts, rings, origins, books, asides
            ):
                hours[count].row, hours[count].ts, hours[count].value = own, ts, np.nan
                count, cost = count + 1, cost + _HOUR_COST
        first = min(group.stale_from, origins[own] // 3600 + 1)
        for hour in range(max(first, due - KEPT_HOURS + 1, 1), due + 1):
            made = hours[count]
            made.row, made.ts = own, 3600 * hour + newest % 3600
            count += _combine(members, timetable, rings, origins, books, asides, mean, made)
            made.doubtful |= hour <= group.changed + _SETTLING
            cost += len(members) + _HOUR_COST
        if due == group.stale_to:
            group.stale_to = 0
        else:
            group.stale_from = max(group.stale_from, due + 1)
    return count, False


@step
def _has(row: int, ts: int, rings: Array, origins: Array, books: Array, asides: Array) -> bool:
    return not np.isnan(standing_value(rings[row], books[row], asides, origins[row] // 3600, ts // 3600))


@step
def _any_has(members: Array, ts: int, rings: Array, origins: Array, books: Array, asides: Array) -> bool:
    heard = False
    for row in members:
        heard = heard or (row >= 0 and _has(row, ts, rings, origins, books, asides))
    return heard


@step
def _combine(
    members: Array,
    timetable: Timetable,
    rings: Array,
    origins: Array,
    books: Array,
    asides: Array,
    mean: bool,
    made: Record,
) -> bool:
    """Fill in a group's hour. Returns whether any member has a reading for it."""
    if not _any_has(members, made.ts, rings, origins, books, asides):
        return False
    hour, known = made.ts // 3600, 0
    total = guessed = announced = aside = 0.0
    for row in members:
        if row < 0 or origins[row] < 0:
            continue
        origin = origins[row] // 3600
        value = kept_value(rings[row], origin, hour)
        if np.isnan(value):
            value = typical_value(rings[row], origin, hour)
            if np.isnan(value):
                continue
            if hidden_reason(books[row], asides, origin, hour):
                announced += value
                aside += asides[books[row].aside - 1].values[hour % KEPT_HOURS] - value
            elif reason_at(timetable, row, made.ts):
                announced += value
            else:
                guessed += value
        total, known = total + value, known + 1
    made.hidden = MARKED if announced > _ANNOUNCED * total else 0
    made.doubtful = guessed > _GUESSED * total
    made.value = (total + (aside if made.hidden else 0.0)) / (max(known, 1) if mean else 1)
    return known > 0


@kernel
def scale_for_events(
    roster: Roster,
    timetable: Timetable,
    factors: Array,
    levels: Array,
    fresh: Array,
    low: float,
    high: float,
    forecasts: Array,
) -> None:
    """Multiply each hour ahead by its event's factor: for a group, by its members', weighed by `levels`."""
    for i in range(len(fresh)):
        row, number = fresh[i].row, roster.number[fresh[i].row]
        for h in range(forecasts.shape[2]):
            ts = fresh[i].ts + 3600 * (h + 1)
            if number < 0:
                factor = factor_at(timetable, row, ts, factors[row])
            else:
                more = total = 0.0
                for member in roster.members[roster.bounds[number] : roster.bounds[number + 1]]:
                    if member >= 0:
                        more += levels[member] * (factor_at(timetable, member, ts, factors[member]) - 1)
                        total += levels[member]
                factor = 1 + more / total if total > 0 else 1.0
            for band in range(3 if factor != 1 else 0):
                forecasts[i, band, h] = min(low + (forecasts[i, band, h] - low) * factor, high)
