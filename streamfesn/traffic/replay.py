"""Replays a history through a fleet in time order, as the daemon would have met it live."""

from collections.abc import Callable
from itertools import pairwise
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array, kernel
from streamfesn.errors import InputError
from streamfesn.traffic.history import LARGEST
from streamfesn.traffic.plan import Plan
from streamfesn.traffic.planned import Hours, PlannedFleet
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.traffic.wanted import Wanted, last_times

Progress = Callable[[float], None]  # is given the share that is done

_BLOCK = 16_384  # readings learned in one call: enough to hide its cost, with forecasts that fit the cache
_DAY = 86400


class HourlyTable(Protocol):
    """Hourly readings as columns, one for each cell and hour, as `read_traffic` returns them."""

    names: list[str]
    cell: NDArray[np.int32]  # index into `names`
    ts: NDArray[np.int64]
    value: NDArray[np.float64]


class Replay:
    """The readings within the bounds, by time. `names` are by the fleet's rows: groups, then cells."""

    def __init__(self, history: HourlyTable, settings: ForecastSettings, plan: Plan) -> None:
        self.settings, self.plan = settings, plan
        low = max(settings.minimum, -LARGEST)
        high = LARGEST if settings.maximum is None else min(settings.maximum, LARGEST)
        cell, ts, value = history.cell, history.ts, history.value
        self.rejected = 0
        if not (len(value) and low <= value.min() and value.max() <= high):
            usable = (value >= low) & (value <= high)
            self.rejected = int(np.count_nonzero(~usable & ~np.isnan(value)))
            cell, ts, value = cell[usable], ts[usable], value[usable]
        if not len(value):
            raise InputError(
                f"there is no reading to replay; {self.rejected} lie outside `minimum` and `maximum`"
            )
        if (ts[1:] < ts[:-1]).any():
            order = _in_time(ts)
            cell, ts, value = cell.take(order), ts.take(order), value.take(order)

        firsts = np.full(len(history.names), len(cell))
        _find_firsts(cell, firsts)
        codes = np.argsort(firsts)[: np.count_nonzero(firsts < len(cell))]
        cells = [history.names[code] for code in codes.tolist()]
        if both := plan.groups.keys() & cells:
            raise InputError(f"the group {min(both)!r} has the name of a cell")
        rows = np.zeros(len(firsts), np.int64)
        rows[codes] = len(plan.groups) + np.arange(len(codes))
        self.names, self.rows, self.ts, self.values = [*plan.groups, *cells], rows.take(cell), ts, value
        self._debuts = np.searchsorted(ts, ts[firsts[codes]])

    def to_the_end(self, on_progress: Progress | None = None, *, outlooks: bool = True) -> PlannedFleet:
        """The fleet with each row's last forecast. Few others are made."""
        ends = last_times(self.names, self.plan, self.rows, self.ts)
        fleet = self.run(ends, lambda fleet, hours: None, on_progress, outlooks=outlooks)
        fleet.forecast_skipped()
        fleet.catch_up()
        return fleet

    def run(
        self,
        wanted_from: NDArray[np.int64],
        then: Callable[[PlannedFleet, Hours], None],
        on_progress: Progress | None = None,
        *,
        with_forecasts: bool = False,
        outlooks: bool = False,
    ) -> PlannedFleet:
        """Show `then` each part, whose forecasts count from each row's time `wanted_from` on.

        For `outlooks` of the parts' forecasts no part spans two days, so they are those of its own time.
        """
        fleet, ts = PlannedFleet(self.settings, self.plan), self.ts
        fleet.wanted = Wanted(wanted_from, outlooks)

        def settle(hours: Hours) -> None:
            if hours.source is None:  # of a group, only the forecast that stands at the end is published
                fleet.catch_up()
                if hours.forecasts is not None:
                    newest = fleet.forecast_origins[hours.rows] == hours.ts
                    hours.forecasts[~newest] = np.nan
                    hours.forecasts[newest] = np.stack(fleet.standing(hours.rows[newest])[1:], axis=1)
            then(fleet, hours)

        # A block also ends where a new cell comes: the fleet must not know of one before its time.
        cuts = np.r_[0 : len(ts) : _BLOCK, self._debuts, len(ts)]
        if outlooks and with_forecasts:
            cuts = np.r_[cuts, np.searchsorted(ts, np.arange(ts[0] - ts[0] % _DAY, ts[-1] + 1, _DAY))]
        for first, stop in pairwise(np.unique(cuts).tolist()):
            known = len(self.plan.groups) + np.searchsorted(self._debuts, first, side="right")
            fleet.rows(self.names[len(fleet) : known])
            block = self.rows[first:stop], ts[first:stop], self.values[first:stop]
            fleet.follow(*block, with_forecasts=with_forecasts, then=settle)
            fleet.catch_up()
            if on_progress:
                on_progress(stop / len(ts))
        return fleet


def _in_time(ts: Array) -> Array:
    """A stable order. As two-byte numbers, two years of quarter hours are sorted by counting."""
    since = ts - ts.min()
    quarters = since // 900
    keys = quarters if (900 * quarters == since).all() else since
    return np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")


@kernel
def _find_firsts(cell: Array, firsts: Array) -> None:
    for i in range(len(cell) - 1, -1, -1):
        firsts[cell[i]] = i
