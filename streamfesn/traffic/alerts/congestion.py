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
from streamfesn.traffic.plan import Plan


class CongestionWatch:
    def __init__(self, settings: AlertSettings) -> None:
        self._settings = settings
        self.cells = Table(congested=Column(np.bool_))
        self.capacities, self.calls = Capacities(settings.capacity), CallRecord()
        self._ranks = Table(urgency=Column(np.float64, fill=np.nan))  # NaN until it is worked out

    def grow(self, fleet: Fleet) -> None:
        for table in (self.cells, self.capacities.cells, self._ranks):
            table.grow(len(fleet.names))

    def set_capacities(self, by_name: dict[str, float], plan: Plan) -> None:
        self.capacities.set_list(by_name, plan)
        self._ranks["urgency"][:] = np.nan

    def look_up_again(self, rows: Array) -> None:
        """Call when these rows' capacities may have changed."""
        self.capacities.look_up_again(rows)
        self._ranks.reset(rows)

    def outlooks(self, fleet: Fleet, rows: Array) -> Array:
        """The OUTLOOK of each of these cells, which must have a forecast."""
        return fleet.outlooks(rows, self.capacities.of(fleet, rows), self._settings.quiet)

    def urgencies(self, fleet: Fleet, rows: Array) -> Array:
        """Ranks cells with a forecast by their chance of congestion, then by load. NaN if no capacity."""
        self.grow(fleet)
        limited = rows[~np.isnan(self.capacities.of(fleet, rows))]
        if len(unknown := limited[np.isnan(self._ranks["urgency"][limited])]):
            self._rank(unknown, self.outlooks(fleet, unknown))
        return self._ranks["urgency"][rows]

    def _rank(self, rows: Array, outlooks: Array) -> None:
        load = np.arctan(outlooks["peak"] / outlooks["capacity"]) / np.pi
        self._ranks["urgency"][rows] = 1000 * outlooks["congestion"] + load

    def look_ahead(self, fleet: Fleet, rows: Array, now: float) -> list[Alert]:
        """Judge the congestion of cells that have a new forecast."""
        self.grow(fleet)
        capacity, was = self.capacities.of(fleet, rows), self.cells["congested"][rows]
        judged = (was | ~np.isnan(capacity)) & (fleet.forecast_origins[rows] >= 0)
        if not judged.any():
            return []
        rows, was = rows[judged], was[judged]
        outlooks = fleet.outlooks(rows, capacity[judged], self._settings.quiet)
        self._rank(rows, outlooks)
        self.calls.follow(fleet, rows, outlooks, self._settings)
        likely = self._settings.congestion_probability
        bar = np.where(was, likely / 2, likely)  # hysteresis
        turns = np.flatnonzero(((outlooks["congestion"] >= bar) != was) & (now - outlooks["origin"] <= DAY))
        turns = turns[was[turns] | ~outlooks["young"][turns]]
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
        if not len(over := np.flatnonzero(outlooks["origin"] > calls["origin"][rows] + HOUR * horizon)):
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
