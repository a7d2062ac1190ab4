"""When a congestion alert fires and resolves, and how the outlooks behind it have held."""

import numpy as np

from streamfesn.compiled import Array
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic.alerts.alert import Alert, figure, moment
from streamfesn.traffic.alerts.capacities import Capacities
from streamfesn.traffic.alerts.settings import AlertSettings
from streamfesn.traffic.alerts.silence import DAY, HOUR
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.outlook.calls import CALL, COUNTS, calls_of, count_calls
from streamfesn.traffic.outlook.outlooks import OUTLOOK
from streamfesn.traffic.plan import Plan


class CongestionWatch:
    def __init__(self, settings: AlertSettings) -> None:
        self._settings = settings
        self.cells = Table(congested=Column(np.bool_))
        self.capacities, self.calls = Capacities(settings.capacity), CallRecord()
        self._made = Table(outlook=Column(OUTLOOK))  # of cells with a capacity, for the message and the page

    def set_capacities(self, by_name: dict[str, float], plan: Plan) -> None:
        self.capacities.set_list(by_name, plan)
        self._made.reset(np.arange(len(self._made)))

    def look_up_again(self, rows: Array) -> None:
        """Call when these rows change their names, or start afresh."""
        self.capacities.look_up_again(rows)
        self._made.reset(rows)

    def outlooks(self, fleet: Fleet, rows: Array) -> Array | None:
        """The OUTLOOKs that stand. A cell without a capacity gets only NaN for its chance; None if all do."""
        capacity = self.capacities.of(fleet, rows)
        if not (limited := capacity > 0).any():
            return None
        self._made.grow(len(fleet.names))
        outlooks = self._made["outlook"].take(rows)
        stale = (outlooks["origin"] != fleet.forecast_origins[rows]) | (outlooks["capacity"] != capacity)
        if len(stale := (stale & limited).nonzero()[0]):
            outlooks[stale] = self._make(fleet, rows[stale], capacity[stale])
        outlooks["congestion"][~limited] = np.nan
        return outlooks

    def _make(self, fleet: Fleet, rows: Array, capacity: Array) -> Array:
        self._made.grow(len(fleet.names))
        outlooks = fleet.outlooks(rows, capacity, self._settings.quiet)
        self._made["outlook"].put(rows, outlooks)
        return outlooks

    def urgencies(self, fleet: Fleet, rows: Array) -> Array:
        """Ranks cells with a forecast by their chance of congestion, then by load. NaN if no capacity."""
        if (outlooks := self.outlooks(fleet, rows)) is None:
            return np.full(len(rows), np.nan)
        urgencies: Array = (
            1000 * outlooks["congestion"] + np.arctan2(outlooks["peak"], outlooks["capacity"]) / np.pi
        )
        return urgencies

    def look_ahead(self, fleet: Fleet, rows: Array, now: float) -> list[Alert]:
        """Judge the congestion of cells that have a new forecast."""
        capacity, was = self.capacities.of(fleet, rows), self.cells["congested"][rows]
        if not len(judged := (was | (capacity > 0)).nonzero()[0]):
            return []
        judged = judged[fleet.forecast_origins[rows[judged]] >= 0]
        rows, was = rows[judged], was[judged]
        outlooks = self._make(fleet, rows, capacity[judged])
        self.calls.follow(fleet, rows, outlooks, self._settings)
        likely = self._settings.congestion_probability
        bar = np.where(was, likely / 2, likely)  # hysteresis
        if not len(turns := ((outlooks["congestion"] >= bar) != was).nonzero()[0]):
            return []
        turns = turns[(now - outlooks["origin"][turns] <= DAY) & (was[turns] | ~outlooks["young"][turns])]
        self.cells["congested"][rows[turns]] = ~was[turns]
        alerts = []
        figures = outlooks[["origin", "peak", "capacity", "congestion", "when"]][turns].tolist()
        for i, (origin, peak, limit, chance, when) in zip(turns.tolist(), figures, strict=True):
            alert = Alert(fleet.names[rows[i]], "congestion", "resolved", origin)
            if limit > 0:
                alert.probability, alert.peak, alert.capacity = chance, figure(peak), limit
            if not was[i]:
                alert.state, alert.when = "firing", moment(when)
            alerts.append(alert)
        return alerts

    def expire(self, fleet: Fleet, now: float) -> list[Alert]:
        rows = np.flatnonzero(self.cells["congested"])
        rows = rows[now - fleet.origins[rows] > DAY + fleet.settings.horizon * HOUR]
        self.cells["congested"][rows] = False
        return [
            Alert(fleet.names[row], "congestion", "resolved", int(now), "expired") for row in rows.tolist()
        ]


class CallRecord:
    """Follows one published outlook of each cell to its end, and then takes the next."""

    def __init__(self) -> None:
        self._calls = Table(call=Column(CALL))  # an origin of 0 is none
        self.counts = np.zeros(1, COUNTS)

    def follow(self, fleet: Fleet, rows: Array, outlooks: Array, settings: AlertSettings) -> None:
        """Note the new `outlooks` of these distinct rows."""
        self._calls.grow(len(fleet.names))
        calls, horizon = self._calls["call"], fleet.settings.horizon
        if not len(over := (outlooks["origin"] > calls["origin"][rows] + HOUR * horizon).nonzero()[0]):
            return
        rows = rows[over]
        came = fleet.values_at(rows[:, None], calls["origin"][rows, None] + HOUR * np.arange(1, horizon + 1))
        count_calls(calls[rows], came, settings.quiet_share, settings.congestion_probability, self.counts)
        calls[rows] = calls_of(outlooks[over])

    def reset(self, rows: Array) -> None:
        self._calls.reset(rows)

    def state(self) -> State:
        return {"calls": self._calls.state(), "counts": self.counts}

    def restore(self, state: State) -> None:
        self._calls.restore(state["calls"])
        self.counts = state["counts"]
