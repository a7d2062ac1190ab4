"""One named stream of traffic: from readings, through hours, to forecasts and alerts."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array
from streamfesn.engine.settings import StreamSettings
from streamfesn.errors import InputError
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic.alerts.alert import Alert
from streamfesn.traffic.alerts.alerts import Alerts
from streamfesn.traffic.alerts.silence import is_live
from streamfesn.traffic.fleet import Learned, Outcome
from streamfesn.traffic.planned import Hours, PlannedFleet
from streamfesn.traffic.rollup.fate import REFUSALS, Fate
from streamfesn.traffic.rollup.grid import hour_start
from streamfesn.traffic.rollup.rollup import RolledUp, Rollup
from streamfesn.traffic.wanted import Wanted, last_times
from streamfesn.wire.decode import Arrivals, Rejection
from streamfesn.wire.encode import iso
from streamfesn.wire.times import hour_offset

OUTCOMES = ("accepted", "duplicate", "corrected", "missing", "too_old", "rejected")

_FAST_CLOCK = 24 * 3600  # a held reading this far in the future shows that the server's clock was wrong

# A reading's end is a Fleet's Outcome, or a Rollup's Fate offset by _FATE, or one of two of its own.
_FATE = len(Outcome)
_NO_ROOM = _FATE + len(Fate)
_IS_GROUP = _NO_ROOM + 1
_COUNTED_AS = {
    Outcome.ACCEPTED: "accepted",
    Outcome.DUPLICATE: "duplicate",
    Outcome.CORRECTED: "corrected",
    Outcome.MISSING: "missing",
    Outcome.HELD: "accepted",
    _FATE + Fate.PART: "accepted",
    _FATE + Fate.DUPLICATE: "duplicate",
    _FATE + Fate.CORRECTED: "corrected",
    _FATE + Fate.MISSING: "missing",
}
_REFUSED_AS = {
    Outcome.TOO_OLD: ("too_old", "it is older than the history kept for the cell"),
    Outcome.INVALID: ("value", "its value is outside the stream's `minimum` and `maximum`"),
    **{_FATE + fate: refusal for fate, refusal in REFUSALS.items()},
    _NO_ROOM: ("limit", "the stream has `max_cells` cells already"),
    _IS_GROUP: ("name", "that is the name of a group, whose hours are made from its cells"),
}


class Taken(NamedTuple):
    changed: NDArray[np.int64]
    emptied: NDArray[np.int64]  # their only hours proved to be parts, so their forecasts are void
    alerts: list[Alert]
    rejections: list[Rejection]


class Stream:
    def __init__(self, name: str, settings: StreamSettings) -> None:
        self.name = name
        self.settings = settings
        self.fleet = PlannedFleet(settings.forecast, settings.plan)
        self.rollup = Rollup(*_rollup_settings(settings))
        self.alerts = Alerts(settings.alerts)
        self.alerts.set_capacities(settings.capacities, settings.plan)
        self.readings = Counter(dict.fromkeys(OUTCOMES, 0))
        self.incomplete_hours = 0  # given up, for want of a part
        self._cells = Table(
            changed=Column(np.int64),  # the batch that last changed the cell's forecast
            heard=Column(np.float64),  # the arrival of its last reading
        )

    def take(self, arrivals: Arrivals, batch: int) -> Taken:
        readings = arrivals.readings
        rows = self._rows(readings.names)[readings.cell]
        is_group = (rows >= 0) & self.fleet.is_group(rows)
        ends = np.where(is_group, np.uint8(_IS_GROUP), np.uint8(_NO_ROOM))
        housed = np.flatnonzero((rows >= 0) & ~is_group)
        self._cells.grow(len(self.fleet.names))
        self._cells["heard"][rows[housed]] = arrivals.arrival[housed]

        fed, whole = housed[~arrivals.whole[housed]], housed[arrivals.whole[housed]]
        rolled = self.rollup.add(rows[fed], readings.ts[fed], readings.value[fed], arrivals.off[fed])
        ends[fed], ends[whole] = rolled.fate + _FATE, _FATE + Fate.HOUR
        self.incomplete_hours += rolled.abandoned
        if len(rolled.erased_rows):
            self.fleet.erase(rolled.erased_rows, rolled.erased_ts)

        source, ts, values, off = _hours(arrivals, rolled, fed, whole)
        parts: list[Hours] = []
        latest = int(arrivals.arrival.max()) + _FAST_CLOCK
        self.fleet.wanted = self._wanted(rows[source], ts, values, arrivals.arrival[source])
        self.fleet.follow(rows[source], ts, values, off, latest, then=parts.append)
        if self.fleet.wanted:
            self.fleet.forecast_skipped()
        given = ends[source] == _FATE + Fate.HOUR  # and not only marked
        for part in parts:
            if part.source is not None:
                own = given[part.source]
                ends[source[part.source[own]]] = part.learned.outcome[own]

        missed = np.flatnonzero(rolled.missed >= 0)
        heard = fed[missed]
        alerts = self.alerts.hear(self.fleet, rows[heard], rolled.missed[missed], arrivals.arrival[heard])
        changed, raised = self._observe(parts, arrivals, source)
        return self._taken(changed, batch, alerts + raised, self._account(arrivals, ends))

    def _wanted(self, rows: Array, ts: Array, values: Array, arrival: Array) -> Wanted | None:
        """Of hours too old for alerts, only each cell's last and the audited ones are forecast from."""
        old = ~is_live(ts, arrival) & ~np.isnan(values)
        if not old.any() or np.ptp(ts[old]) < 3600:
            return None
        since = last_times(self.fleet.names, self.fleet.plan, rows[old], ts[old])
        return Wanted(since, outlooks=True, drift=True)

    def _observe(self, parts: list[Hours], arrivals: Arrivals, source: Array) -> tuple[Array, list[Alert]]:
        """The rows that have a new forecast, and the alerts. A group's hour arrives with its batch."""
        now, arrival, capacity = arrivals.arrival.max(), [], []
        for part in parts:
            own = None if part.source is None else source[part.source]
            arrival.append(np.full(len(part.rows), now) if own is None else arrivals.arrival[own])
            capacity.append(np.full(len(part.rows), np.nan) if own is None else arrivals.capacity[own])
        rows, ts, values, learned = _joined(parts)
        learned = learned._replace(changed=self._settled(learned.changed))
        return learned.changed, self.alerts.observe(
            self.fleet, rows, ts, values, np.concatenate(arrival), np.concatenate(capacity), learned
        )

    @property
    def pending(self) -> int:
        """How many cells wait for `work`."""
        return self.fleet.pending

    def work(self, batch: int, now: float) -> Taken:
        """One slice of learning cells again."""
        changed = self._relearn()
        return self._taken(changed, batch, self.alerts.judge_again(self.fleet, changed, now), [])

    def _relearn(self) -> NDArray[np.int64]:
        return self.fleet.work(rewritten=lambda rows: self.alerts.drop_habits(self.fleet, rows))

    def _settled(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Those of `rows`, and any others, whose forecasts are new and up to date after a slice of work."""
        if not self.pending:
            return rows
        renewed = self._relearn()
        return np.union1d(renewed, rows[~self.fleet.is_pending(rows)])

    def _taken(
        self, changed: NDArray[np.int64], batch: int, alerts: list[Alert], rejections: list[Rejection]
    ) -> Taken:
        self._cells.grow(len(self.fleet.names))
        self._cells["changed"][changed] = batch
        return Taken(changed, changed[self.fleet.forecast_origins[changed] < 0], alerts, rejections)

    def changed_since(self, batch: int) -> NDArray[np.int64]:
        return np.flatnonzero(self._cells["changed"] > batch)

    def retired(self, now: float) -> NDArray[np.int64]:
        """Cells gone for good, by the fleet's time and by the server's: either clock alone may jump.

        Groups that have left the plan go too.
        """
        heard = self._cells["heard"]
        unheard = np.flatnonzero((heard > 0) & (heard < now - self.settings.forecast.retire_days * 86400))
        if len(unheard):
            unheard = unheard[np.isin(unheard, self.fleet.stale()) | (self.fleet.origins[unheard] < 0)]
        return np.concatenate([unheard, self.fleet.dropped_groups()])

    def tick(self, now: float) -> list[Alert]:
        return self.alerts.tick(self.fleet, now, self.fleet.is_off)

    def rename(self, row: int, name: str, batch: int, now: float) -> Taken:
        """Carry a cell's past to `name`. Its alerts resolve, and fire under that name if they still hold."""
        self.fleet.check_rename(row, name)
        old = self.fleet.names[row]
        for file, cells in self.settings.listed().items():
            if old in cells and name not in cells:
                raise InputError(f"the {file} file has {old!r} but not {name!r}; edit it and reload first")
        rows = np.array([row])
        alerts = self.alerts.rename(self.fleet, rows, now)
        if (renamed := self.fleet.rename(row, name)) != row:
            self.alerts.reset(self.fleet, rows, now)
            self.rollup.reset(rows)
            self._cells.reset(rows)
            self.alerts.drop_habits(self.fleet, np.array([renamed]))
        changed = self._settled(np.array([renamed]))
        return self._taken(changed, batch, alerts + self.alerts.judge_again(self.fleet, changed, now), [])

    def reset(self, rows: NDArray[np.int64], now: float) -> list[Alert]:
        """Unlearn `rows`, and return the alerts that this resolves."""
        resolved = self.alerts.reset(self.fleet, rows, now)
        self.rollup.reset(rows)
        self.fleet.reset(rows)
        return resolved

    def forget(self, rows: NDArray[np.int64]) -> None:
        self.fleet.forget(rows)
        self._cells.reset(rows)

    def reconfigure(self, settings: StreamSettings) -> None:
        self.fleet = self.fleet.reconfigured(settings.forecast, settings.plan)
        self.rollup = self.rollup.reconfigured(*_rollup_settings(settings))
        before = self.alerts.capacities(self.fleet)
        self.alerts = self.alerts.reconfigured(settings.alerts)
        self.alerts.set_capacities(settings.capacities, settings.plan)
        same = np.isclose(self.alerts.capacities(self.fleet), before, rtol=0, atol=0, equal_nan=True)
        self.fleet.forecast_again(np.flatnonzero(~same))  # so that outlooks and alerts follow at once
        self.settings = settings

    def state(self) -> State:
        return {
            "fleet": self.fleet.state(),
            "rollup": self.rollup.state(),
            "alerts": self.alerts.state(),
            "readings": dict(self.readings),
            "incomplete_hours": self.incomplete_hours,
            "cells": self._cells.state(),
        }

    @classmethod
    def from_state(cls, name: str, settings: StreamSettings, state: State) -> Self:
        stream = cls(name, settings)
        stream.fleet = PlannedFleet.from_state(state["fleet"])
        stream.rollup = Rollup.from_state(state["rollup"])
        stream.alerts = Alerts.from_state(state["alerts"])
        stream.alerts.set_capacities(settings.capacities, settings.plan)
        stream.readings.update(state["readings"])
        stream.incomplete_hours = state["incomplete_hours"]
        stream._cells.restore(state["cells"])
        return stream

    def _rows(self, names: list[str]) -> NDArray[np.int64]:
        """The row of each name; -1 for a new cell that there is no room for."""
        room = max(self.settings.max_cells - len(self.fleet), 0)
        if len(names) <= room:
            return self.fleet.rows(names)
        self.fleet.rows([name for name in names if self.fleet.find(name) is None][:room])
        return np.array([-1 if row is None else row for row in map(self.fleet.find, names)], np.int64)

    def _account(self, arrivals: Arrivals, ends: NDArray[np.uint8]) -> list[Rejection]:
        """Count the readings that were used, and give a rejection for each message and cause of the rest."""
        rejections = []
        for end, count in enumerate(np.bincount(ends).tolist()):
            if end in _COUNTED_AS:
                self.readings[_COUNTED_AS[end]] += count
            elif count:
                kind, cause = _REFUSED_AS[end]
                refused = np.flatnonzero(ends == end)
                sources, firsts, counts = np.unique(
                    arrivals.source[refused], return_index=True, return_counts=True
                )
                for source, first, n in zip(sources.tolist(), refused[firsts], counts.tolist(), strict=True):
                    cell = arrivals.readings.names[arrivals.readings.cell[first]]
                    more = f" (and {n - 1} more)" if n > 1 else ""
                    reason = f"cell {cell!r} at {iso(int(arrivals.readings.ts[first]))}{more}: {cause}"
                    rejections.append(Rejection(source, kind, reason, self.name, n))
        return rejections


def _hours(arrivals: Arrivals, rolled: RolledUp, fed: Array, whole: Array) -> Sequence[Array]:
    """The readings, times, values and marks of all hours. Whole ones keep their place in the order."""
    columns = fed[rolled.source], rolled.ts, rolled.value, rolled.off
    if not len(whole):
        return columns
    readings = arrivals.readings
    passed = whole, hour_start(readings.ts[whole]), readings.value[whole], arrivals.off[whole]
    order = np.argsort(np.r_[columns[0], whole], kind="stable")
    return [np.concatenate(both)[order] for both in zip(columns, passed, strict=True)]


def _joined(parts: list[Hours]) -> tuple[Array, Array, Array, Learned]:
    """The rows, times, values and results of them all."""
    if len(parts) == 1:
        return parts[0].rows, parts[0].ts, parts[0].values, parts[0].learned
    columns = zip(*((part.rows, part.ts, part.values, *part.learned) for part in parts), strict=True)
    rows, ts, values, outcome, expected, surprise, changed = map(np.concatenate, columns)
    return rows, ts, values, Learned(outcome, expected, surprise, np.unique(changed))


def _rollup_settings(settings: StreamSettings) -> tuple[int | None, str, str, int]:
    feed = settings.feed
    return feed.period_minutes, feed.how, feed.stamp, hour_offset(ZoneInfo(settings.forecast.timezone))
