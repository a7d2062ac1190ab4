"""The cells' capacities, their outlooks against them, and how those have held."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic.alerts.settings import AlertSettings
from streamfesn.traffic.alerts.silence import HOUR
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.outlook.calls import CALL, COUNTS, calls_of, count_calls
from streamfesn.traffic.plan import Plan


def listed_capacities(
    names: Sequence[str], plan: Plan, by_name: dict[str, float], default: float | None
) -> NDArray[np.float64]:
    """Each one's own, else the default, else NaN. A cell's default says nothing of a sum of cells."""
    sums = () if plan.mean else plan.groups
    return np.array([by_name.get(name, None if name in sums else default) for name in names], np.float64)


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
