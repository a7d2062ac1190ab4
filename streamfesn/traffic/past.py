"""One cell's past forecasts. None are kept, so they are made again from a copy of its hours."""

from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.history import EVENT, OFF
from streamfesn.traffic.plan import EVERY_CELL, Plan
from streamfesn.traffic.planned import Hours, PlannedFleet
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.traffic.windows import Windows


class PastForecasts(NamedTuple):
    ahead: int  # each was made this many hours before its time: a day, or a shorter horizon
    ts: NDArray[np.int64]
    yhat: NDArray[np.float32]
    lower: NDArray[np.float32]
    upper: NDArray[np.float32]


class CellPast(NamedTuple):
    """It shares nothing that its fleet changes, so any thread may use it."""

    name: str
    settings: ForecastSettings
    plan: Plan
    ts: NDArray[np.int64]
    values: NDArray[np.float64]
    hidden: NDArray[np.uint8]

    @classmethod
    def of(cls, fleet: PlannedFleet, row: int) -> Self:
        return cls(fleet.names[row], fleet.settings, fleet.plan, *fleet.history(row), fleet.hidden(row))

    def groups(self) -> list[str]:
        return [group for group, cells in self.plan.groups.items() if self.name in cells]

    def forecasts(self) -> PastForecasts:
        """Alone, the cell lacks what its fleet has learned, so these differ somewhat from those published."""
        ahead = min(DAY, self.settings.horizon)
        made = np.full((len(self.ts), 3), np.nan, np.float32)

        def keep(hours: Hours) -> None:
            assert hours.forecasts is not None
            made[hours.source] = hours.forecasts[:, :, ahead - 1]

        if len(self.ts):
            fleet = PlannedFleet(self.settings, self._plan_of(self.name))
            rows = np.repeat(fleet.rows([self.name]), len(self.ts))
            fleet.follow(rows, self.ts, self.values, self.hidden > 0, with_forecasts=True, then=keep)
        ts = self.ts + 3600 * ahead
        passed = (ts <= self.ts.max(initial=0)) & ~np.isnan(made[:, 0])
        return PastForecasts(ahead, ts[passed], *made[passed].T)

    def announced(self) -> dict[str, NDArray[np.int64]]:
        """The kept and coming hours that are `off`, and those of an `event`. A group has its cells'."""
        coming = self.ts[-1:].repeat(self.settings.horizon)
        ts = np.r_[self.ts, coming + 3600 * np.arange(1, len(coming) + 1)]
        windows = Windows(
            self._plan_of(self.name, *self.plan.groups.get(self.name, ())), self.settings.timezone
        )
        windows.name(np.zeros(1, np.int64), [self.name])
        reasons = windows.reasons(np.zeros_like(ts), ts)
        reasons[np.flatnonzero((self.hidden > 0) & (reasons[: len(self.ts)] == 0))] = (
            OFF  # the reading said so
        )
        return {"off": ts[reasons & OFF > 0], "event": ts[reasons & EVENT > 0]}

    def _plan_of(self, *cells: str) -> Plan:
        """The windows of these cells, as this one's."""
        names = {EVERY_CELL, *cells}
        names |= {group for group, members in self.plan.groups.items() if not names.isdisjoint(members)}
        return Plan(windows=[replace(w, cell=self.name) for w in self.plan.windows if w.cell in names])
