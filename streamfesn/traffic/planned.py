"""A fleet that follows a plan: its groups are more rows, and its announced hours are not learned."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamfesn.compiled import Array
from streamfesn.errors import InputError
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic import groups, windows
from streamfesn.traffic.fleet import Fleet, Learned
from streamfesn.traffic.history import EVENT, LARGEST, MARKED, NEVER, NEW_FORECAST, OFF
from streamfesn.traffic.membership import memberships
from streamfesn.traffic.outcome import Outcome
from streamfesn.traffic.plan import Plan
from streamfesn.traffic.settings import ForecastSettings

_REVIEWED_AT_ONCE = 2000  # cells whose kept hours are held against edited windows in one slice
_KEPT = np.isin(np.arange(len(Outcome)), (Outcome.ACCEPTED, Outcome.CORRECTED))


class Hours(NamedTuple):
    """Hours that the fleet has taken together, and what became of them."""

    source: NDArray[np.int64] | None  # their places among the readings given; None for groups' hours
    rows: NDArray[np.int64]
    ts: NDArray[np.int64]
    values: NDArray[np.float64]
    hidden: NDArray[np.uint8]  # not 0 if the hour is announced, and so was neither learned nor scored
    learned: Learned
    forecasts: NDArray[np.float32] | None  # as from `Fleet.learn`, if wanted; NaN where none was made


class PlannedFleet(Fleet):
    """Readings go through `follow`. `take` and `learn` know nothing of the plan."""

    def __init__(self, settings: ForecastSettings | None = None, plan: Plan | None = None) -> None:
        super().__init__(settings)
        self._cells = Table(
            progress=Column(groups.PROGRESS),
            factor=Column(np.float32, fill=1),  # of its past events
            unreviewed=Column(np.bool_),  # its windows have changed since its kept hours came
        )
        self._unreviewed, self._groups_are_due = 0, False
        self._moved = 0  # kept hours that windows have hidden or given back, since what is shared was learned
        self._memberships: dict[str, list[str]] | None = None  # until an alert needs them
        self._index(Plan())
        self.replan(plan or Plan())

    def is_off(self, rows: Array, ts: int) -> NDArray[np.bool_]:
        """Whether a window has these cells off in the hour from `ts`. A group is, if any cell is."""
        off = self._windows.reasons(rows, np.full(len(rows), ts)) & OFF > 0
        roster = self._groups.roster
        if self._windows and (is_group := roster.number[rows] >= 0).any():
            members_off = np.zeros(len(roster.members), np.bool_)
            members_off[roster.members >= 0] = self.is_off(roster.members[roster.members >= 0], ts)
            so_far = np.r_[0, members_off.cumsum()][roster.bounds]
            off[is_group] = np.diff(so_far)[roster.number[rows[is_group]]] > 0
        return off

    def require_cells(self, *names: str) -> None:
        for name in names:
            if (row := self.find(name)) is not None and self.is_group(np.array([row]))[0]:
                raise InputError(f"{name!r} is a group; change the groups file, and reload")

    def groups_of(self, name: str | None) -> list[str]:
        """Those that a cell or a group lies in, the largest first."""
        if self._memberships is None:
            self._memberships = memberships(self.plan)
        return self._memberships.get(name or "", [])

    def dropped_groups(self) -> NDArray[np.int64]:
        """The rows of groups that the plan no longer has, for their owner to `forget`."""
        return np.flatnonzero((self._history.table["book"]["group"] > 0) & (self._groups.roster.number < 0))

    def check(self, plan: Plan, settings: ForecastSettings) -> None:
        if plan.groups and not plan.mean and (settings.maximum is not None or settings.minimum < 0):
            raise InputError(
                "groups are sums, which could lie outside `minimum` and `maximum`; "
                'leave those out, or set rollup = "mean"'
            )
        for name in plan.groups:
            if (row := self.find(name)) is not None and not self.is_group(np.array([row]))[0]:
                raise InputError(f"the group {name!r} has the name of a cell")

    def replan(self, plan: Plan) -> None:
        """Follow another plan. It applies to the kept hours too, as `work` goes on."""
        self.check(plan, self.settings)
        if plan == self.plan:
            return
        before, old_windows = self.plan, self._windows
        self._index(plan)
        rows = self.rows(list(plan.groups))
        self._history.table["book"]["group"][rows] = True
        edited = [
            before.mean != plan.mean or before.groups.get(g) != cells for g, cells in plan.groups.items()
        ]
        self._restate(rows[np.array(edited, bool)])
        self._review(self._windows.differ(old_windows, self.names))

    def follow(
        self,
        rows: Array,
        ts: Array,
        values: Array,
        off: Array | None = None,
        latest: int = NEVER,
        *,
        with_forecasts: bool = False,
        then: Callable[[Hours], None],
    ) -> None:
        """`take` readings of cells, of which some may be marked `off`, and the groups' hours that they make.

        `then` is given each part as it is taken. `with_forecasts` does pending work first, as `learn` does.
        """
        order, cuts = np.arange(len(ts)), [0, len(ts)]
        if self._groups or self._windows.has_events:  # an hour's groups and factors precede the next hour
            order = np.argsort(ts // 3600, kind="stable")
            cuts[1:1] = (np.flatnonzero(np.diff(ts[order] // 3600)) + 1).tolist()
        hidden = self._windows.reasons(rows, ts)
        if off is not None:
            hidden |= off * np.uint8(MARKED)
        for first, stop in pairwise(cuts):
            some = order[first:stop] if self._groups or self._windows.has_events else np.s_[:]
            if with_forecasts:
                self.catch_up()
            part = rows[some], ts[some], values[some], hidden[some]
            then(hours := self._take_hours(order[some], *part, latest, with_forecasts))
            self._note(hours)
            if self._groups:
                then(self._make_groups(with_forecasts))

    def _take_hours(
        self,
        source: Array | None,
        rows: Array,
        ts: Array,
        values: Array,
        hidden: Array,
        latest: int,
        keep: bool,
    ) -> Hours:
        keep = keep and (self.wanted is None or bool((ts >= self.wanted.since[rows]).any()))
        made = np.full((len(ts), 3, self.settings.horizon), np.nan, np.float32) if keep else None
        learned = self.take(rows, ts, values, latest, made, hidden)
        return Hours(source, rows, ts, values, hidden, learned, made)

    def _note(self, hours: Hours) -> None:
        if self._groups:
            kept = _KEPT[hours.learned.outcome]
            self._groups.touch(self._cells["progress"], hours.rows[kept], hours.ts[kept] // 3600)
        if self._windows.has_events and len(rows := hours.rows[hours.hidden & EVENT > 0]):
            windows.measure_events(*self._history.arrays, rows, self._cells["factor"])

    def _make_groups(self, with_forecasts: bool) -> Hours:
        timetable = self._windows.timetable(np.array([self.watermark]))
        made, self._groups_are_due = self._groups.make(self._cells["progress"], timetable)
        if (void := np.isnan(made["value"])).any():
            self._history.erase(made["row"][void], made["ts"][void])
            made = made[~void]
        columns = made["row"].copy(), made["ts"].copy(), made["value"].copy(), made["hidden"].astype(np.uint8)
        hours = self._take_hours(None, *columns, NEVER, with_forecasts)
        hours.learned.surprise[made["doubtful"] > 0] = np.nan
        return hours

    @property
    def pending(self) -> int:
        return super().pending + self._unreviewed + self._groups_are_due

    def work(self, rewritten: Callable[[Array], None] = lambda rows: None) -> NDArray[np.int64]:
        """`rewritten` is given the rows whose kept hours the plan has changed."""
        if self._unreviewed:
            rewritten(self._apply_windows(np.flatnonzero(self._cells["unreviewed"])[:_REVIEWED_AT_ONCE]))
        elif self._groups_are_due:
            changed = self._make_groups(with_forecasts=False).learned.changed
            rewritten(changed[waits := self.is_pending(changed)])
            return changed[~waits]
        return super().work() if not self._unreviewed and not self._groups_are_due else np.zeros(0, np.int64)

    def forecast_again(self, rows: Array) -> None:
        """Have `work` renew the forecasts of these distinct rows."""
        self._history.postpone(rows[self.origins[rows] >= 0], NEW_FORECAST)

    def forecast_skipped(self) -> None:
        """Want every forecast from now on, and have `work` make the last ones that were skipped after all.

        That happens where a cell's last reading is refused, or a group's members end in held leaps.
        """
        self.wanted = None
        self.forecast_again(np.flatnonzero(self.forecast_origins < self.origins))

    def _apply_windows(self, rows: Array) -> Array:
        """Returns the rows of which any hour was hidden, or given back."""
        history, cells = self._history, self._cells
        cells["unreviewed"][rows] = False
        self._unreviewed -= len(rows)
        rows = rows[(self.origins[rows] >= 0) & ~self.is_group(rows)]
        timetable = self._windows.timetable(self.origins[rows])
        covered, since = np.zeros(len(rows), np.bool_), np.empty(len(rows), np.int64)
        windows.covers_history(timetable, self.origins, rows, covered)
        history.make_room_aside(rows[covered])
        self._moved += windows.apply_to_history(timetable, *history.arrays, rows, since)
        windows.measure_events(*history.arrays, rows, cells["factor"])
        history.postpone(rows, np.minimum(since, NEW_FORECAST))
        self.forecast_again(self._groups.of(rows))
        rows = rows[since < NEW_FORECAST]
        self._restate(self._groups.of(rows), same_members=True)
        if not self._unreviewed and self._moved >= len(self):  # an hour a cell shows in the fleet's intervals
            self._learner.relearn()
            self._moved = 0
        return rows

    def _restate(self, rows: Array, same_members: bool = False) -> None:
        groups.restate(self._cells["progress"], rows, None if same_members else self._history.hour)
        self._groups_are_due |= len(rows) > 0 and self._history.hour >= 0

    def _review(self, rows: Array) -> None:
        self._cells["unreviewed"][rows[self.origins[rows] >= 0]] = True
        self._unreviewed = int(np.count_nonzero(self._cells["unreviewed"]))

    def _scale(self, fresh: Array, forecasts: Array) -> None:
        cells = self._cells["factor"], self._board.levels
        bounds = float(self.settings.minimum), float(self.settings.maximum or LARGEST)
        timetable = self._windows.timetable(fresh["ts"])
        groups.scale_for_events(self._groups.roster, timetable, *cells, fresh, *bounds, forecasts)

    def _index(self, plan: Plan) -> None:
        self.plan = plan
        self._memberships = None
        self._windows = windows.Windows(plan, self.settings.timezone)
        self._groups = groups.Groups(plan, self._history)
        self._board.adjust = self._scale if self._windows.has_events else None
        self._named(np.arange(len(self.names)), self.names)

    def _named(self, rows: Array, names: Sequence[str]) -> None:
        self._cells.grow(len(self.names))
        self._windows.name(rows, list(names))
        self._groups.name(rows, list(names))

    def erase(self, rows: ArrayLike, ts: ArrayLike) -> NDArray[np.int64]:
        changed = super().erase(rows, ts)
        self._restate(self._groups.of(changed), same_members=True)
        return changed

    def reset(self, rows: ArrayLike) -> None:
        index = np.asarray(rows, np.int64)
        planned = index[self._groups.roster.number[index] >= 0]
        super().reset(index)
        self._cells.reset(index)
        self._history.table["book"]["group"][planned] = True
        self._restate(np.union1d(planned, self._groups.of(index)))
        self._review(index[:0])

    def forget(self, rows: ArrayLike) -> None:
        index = np.asarray(rows, np.int64)
        super().forget(index)
        self._groups.leave(index)

    def rename(self, row: int, name: str) -> int:
        index = np.array([row])
        former = self._groups.of(index)
        renamed = super().rename(row, name)
        self._groups.leave(index)
        index[0] = renamed
        self._named(index, [name])
        self._restate(former)
        self._restate(self._groups.of(index))
        self._review(index)
        return renamed

    def state(self) -> State:
        planned = {"plan": msgspec.to_builtins(self.plan), "cells": self._cells.state()}
        return super().state() | {
            "planned": planned | {"groups_are_due": self._groups_are_due, "moved": self._moved}
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        if planned := state.get("planned"):  # a plain fleet has none
            self._cells.restore(planned["cells"])
            self._groups_are_due, self._moved = planned["groups_are_due"], planned["moved"]
        self._index(msgspec.convert(planned["plan"], Plan) if planned else Plan())
        moved = state["settings"]["timezone"] != self.settings.timezone and self._windows
        self._review(np.arange(len(self.names) if moved else 0))

    def reconfigured(self, settings: ForecastSettings, plan: Plan | None = None) -> Self:
        self.check(plan or self.plan, settings)
        fleet = super().reconfigured(settings)
        fleet.replan(plan or self.plan)
        return fleet
