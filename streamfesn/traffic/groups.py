"""Groups of cells, each one more series whose hours are made from its members' kept hours.

An hour is made once every member that still reports has brought it, or the fleet has gone past it. A member
without a reading counts with what is typical of it, and the hour is made again if the reading comes. When
the members change, the group's past is made again from the present ones, so that the change is no step.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from streamfesn.compiled import Array, kernel
from streamfesn.state.table import Column, Table
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.group_sums import SUMS, add_up, any_has, group_hour
from streamfesn.traffic.history import (
    EVENT,
    KEPT_HOURS,
    NEVER,
    History,
)
from streamfesn.traffic.plan import Plan
from streamfesn.traffic.windows import Timetable, factor_at, may_cover

_SETTLING = 2 * DAY  # without anomalies, after the members change: a new cell may only take over traffic
_AGES = (0, DAY, WEEK)  # of a new member, at which it shows more of what is typical of it
_SLICE, _HOUR_COST = 20_000_000, 500  # in members' hours looked up; and the cost of learning one of a group's

PROGRESS = np.dtype(  # of each row of the fleet
    [
        ("first", "i8"),  # a cell's first hour; 0 until it reports to a stream with groups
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
        _touch(self.roster, progress, *self._history.arrays, rows, hours)

    def make(self, progress: Array, timetable: Timetable) -> tuple[Array, bool]:
        """A slice of the groups' HOURs that are due, and whether more are. A value of NaN voids its hour."""
        kept, watermark = self._history.arrays, self._history.hour
        count, more = _make(
            self.roster,
            progress,
            timetable,
            *kept,
            watermark,
            self._mean,
            np.empty(KEPT_HOURS, SUMS),
            self._hours,
        )
        return self._hours[:count], more


def restate(progress: Array, rows: Array, changed: int | None) -> None:
    """Have all the hours of these groups made again. `changed` is the hour at which their members did."""
    progress["stale_from"][rows], progress["stale_to"][rows] = 0, NEVER
    if changed is not None:
        progress["changed"][rows] = changed


@kernel
def _touch(
    roster: Roster,
    progress: Array,
    rings: Array,
    origins: Array,
    books: Array,
    asides: Array,
    rows: Array,
    hours: Array,
) -> None:
    for i in range(len(rows)):
        row, hour, cell = rows[i], hours[i], progress[rows[i]]
        is_new = has_aged = False
        if cell.first == 0:  # it may have reported before the stream had any group
            cell.first = hour - KEPT_HOURS + 1
            while cell.first < hour and not any_has(
                rows[i : i + 1], 3600 * cell.first, rings, origins, books, asides
            ):
                cell.first += 1
            is_new = hour - cell.first < _SETTLING
        cell.first = min(cell.first, hour)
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
    sums: Array,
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
        kept = rings, origins, books, asides
        for age in range(KEPT_HOURS if group.stale_from == 0 and origins[own] >= 0 else 0):
            ts = origins[own] - 3600 * age  # only former members may have had this hour
            if any_has(roster.rows[number : number + 1], ts, *kept) and not any_has(members, ts, *kept):
                hours[count].row, hours[count].ts, hours[count].value = own, ts, np.nan
                count, cost = count + 1, cost + _HOUR_COST
        first = max(min(group.stale_from, origins[own] // 3600 + 1), due - KEPT_HOURS + 1, 1)
        span = sums[: max(due + 1 - first, 0)]
        add_up(members, timetable, *kept, 3600 * first + newest % 3600, span)
        for k in range(len(span)):
            made = hours[count]
            made.row, made.ts = own, 3600 * (first + k) + newest % 3600
            made.value, made.hidden, made.doubtful = group_hour(span[k], mean)
            made.doubtful |= first + k <= group.changed + _SETTLING
            count += span[k].known > 0
            cost += len(members) + _HOUR_COST * (span[k].known > 0)
        if due == group.stale_to:
            group.stale_to = 0
        else:
            group.stale_from = max(group.stale_from, due + 1)
    return count, False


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
        members = (
            roster.members[roster.bounds[number] : roster.bounds[number + 1]]
            if number >= 0
            else roster.members[:0]
        )
        first, last = fresh[i].ts + 3600, fresh[i].ts + 3600 * forecasts.shape[2]
        due = number < 0 and may_cover(timetable, row, first, last, EVENT)
        for member in members:
            due = due or (member >= 0 and may_cover(timetable, member, first, last, EVENT))
        for h in range(forecasts.shape[2] if due else 0):
            ts = first + 3600 * h
            if number < 0:
                factor = factor_at(timetable, row, ts, factors[row])
            else:
                more = total = 0.0
                for member in members:
                    if member >= 0:
                        more += levels[member] * (factor_at(timetable, member, ts, factors[member]) - 1)
                        total += levels[member]
                factor = 1 + more / total if total > 0 else 1.0
            for band in range(3 if factor != 1 else 0):
                forecasts[i, band, h] = min(low + (forecasts[i, band, h] - low) * factor, high)
