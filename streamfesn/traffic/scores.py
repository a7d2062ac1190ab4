"""The published forecasts, and how they fare against the readings that follow."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streamfesn.compiled import Array, Record, kernel, step
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.history import FRESH, UNLEARNED, History, kept_value
from streamfesn.traffic.settings import ForecastSettings

YHAT, LOWER, UPPER = range(3)  # the rows of a forecast (3, horizon)
_POINTS, _ERROR, _NAIVE, _INSIDE = range(4)  # the rows of the sums by horizon
_MEMORY = WEEK  # hours, of every running score
_YOUNG = 2 * DAY  # readings before a cell's surprises mean anything
_WORST = (
    10.0  # an error counts as at most this many times the cell's level, so one cell cannot swamp the rest
)

_CELL = np.dtype(
    [
        ("audited", "i8"),  # the origin of the forecast being scored
        ("readings", "f8"),
        ("level", "f8"),
        ("compared", "f8"),
        ("error", "f8"),
        ("naive_error", "f8"),
    ]
)

_ENDED = np.dtype([("row", "i8"), ("origin", "i8"), ("hour", "i8")])  # in hours: of the forecast, and now


class Audits(NamedTuple):
    """Audited forecasts whose hours have all passed, of cells that had seen a week when they were made."""

    ended: Array
    forecasts: Array


class RunningScores(NamedTuple):
    """Recent scores by horizon; NaN before any. Errors are absolute, over the cell's level."""

    error: Array
    naive_error: Array  # of "same hour yesterday", at the same points
    coverage: Array
    drifts: int


class Scoreboard:
    """Keeps each cell's newest forecast, and one older one that is scored step by step to its end."""

    def __init__(self, settings: ForecastSettings) -> None:
        forecast = Column(np.float32, (3, settings.horizon), np.nan)
        self.table = Table(
            origin=Column(np.int64, fill=-1), newest=forecast, audited=forecast, cell=Column(_CELL)
        )
        self.adjust: Callable[[Array, Array], None] | None = None  # changes forecasts before they are kept
        self._sums = np.zeros((4, settings.horizon))
        self._days = np.zeros((4, 3))  # the last few, each as its number, its points and their error
        self._audits = Audits(np.zeros(0, _ENDED), np.zeros((0, 3, settings.horizon), np.float32))
        self._minimum = float(settings.minimum)
        # A normal interval of this level reaches this many mean absolute errors each way.
        self._reach = NormalDist().inv_cdf(0.5 + settings.level / 2) * np.sqrt(np.pi / 2).item()

    def post(
        self, history: History, fresh: Array, forecasts: Array, expected: Array, surprise: Array
    ) -> Audits:
        """Score the `fresh` readings, then keep the `forecasts` made from them. The next call overwrites."""
        if len(self._audits.ended) < len(fresh):
            self._audits = Audits(np.empty(len(fresh), _ENDED), np.empty(forecasts.shape, np.float32))
        if self.adjust:
            self.adjust(fresh, forecasts)
        table, kept = self.table, history.table
        own = table["origin"], table["newest"], table["audited"], table["cell"], self._sums, self._days
        past = kept["values"], kept["origin"], kept["book"]
        ended, old = self._audits
        count = _post(
            *own, *past, fresh, forecasts, self._minimum, self._reach, expected, surprise, ended, old
        )
        return Audits(ended[:count], old[:count])

    def keep_audited(self, fresh: Array) -> None:
        """Of the `fresh` readings marked `skip`, unmark those at which an audit starts."""
        cells = self.table["cell"]
        before = cells["audited"][fresh["row"]]
        _keep_audited(cells, fresh, self._sums.shape[1])
        cells["audited"][fresh["row"]] = before

    def replace(self, history: History, rows: Array, forecasts: Array) -> None:
        """Keep `forecasts` that were made again from these cells' newest hours."""
        again, unused = np.zeros(len(rows), FRESH), np.zeros(0)
        again["row"], again["ts"], again["value"] = rows, history.table["origin"][rows], np.nan
        again["hour"] = again["ts"] // 3600
        self.post(history, again, forecasts, unused, unused)

    def review(self, hour: int, passed: int) -> float | None:
        """Let the scores fade by the hours `passed`, and return the mean error of the day before `hour`."""
        # A long horizon is scored less often, so it is remembered for longer.
        self._sums *= np.exp(-min(passed, _MEMORY) / max(_MEMORY, 3 * self._sums.shape[1]))
        day, points, error = self._days[(hour // DAY - 1) % len(self._days)]
        return float(error / points) if day == hour // DAY - 1 and points >= DAY / 2 else None

    @property
    def levels(self) -> Array:
        """Each row's mean reading of late, above the minimum."""
        levels: Array = self.table["cell"]["level"]
        return levels

    def by_horizon(self, drifts: int) -> RunningScores:
        points = np.where(self._sums[_POINTS] > 0, self._sums[_POINTS], np.nan)
        error, naive_error, coverage = self._sums[_ERROR:] / points
        return RunningScores(error, naive_error, coverage, drifts)

    def by_cell(self) -> tuple[Array, Array]:
        cells = self.table["cell"]
        known = cells["compared"] > 0
        return np.where(known, cells["error"], np.nan), np.where(known, cells["naive_error"], np.nan)

    def state(self) -> State:
        return {"table": self.table.state(), "sums": self._sums, "days": self._days}

    def restore(self, state: State) -> None:
        """A state of another horizon gives the steps that both have."""
        table, self._days = state["table"], state["days"]
        if state["sums"].shape == self._sums.shape:
            self.table.restore(table)
            self._sums = state["sums"]
            return
        self.table.grow(len(table["cell"]))
        self.table["cell"][:] = table["cell"]
        both = np.s_[..., : min(self._sums.shape[1], state["sums"].shape[1])]
        self._sums[both] = state["sums"][both]
        for name in ("newest", "audited"):
            self.table[name][both] = table[name][both]
        if self._sums.shape[1] < state["sums"].shape[1]:  # or else no forecast is whole
            self.table["origin"][:] = table["origin"]


@kernel
def _post(
    standing: Array,
    newest: Array,
    audited: Array,
    cells: Array,
    sums: Array,
    days: Array,
    rings: Array,
    origins: Array,
    books: Array,
    fresh: Array,
    forecasts: Array,
    minimum: float,
    reach: float,
    expected: Array,
    surprise: Array,
    ended: Array,
    ended_forecasts: Array,
) -> int:
    horizon, count = newest.shape[2], 0
    for i in range(len(fresh)):
        new = fresh[i]
        row, cell = new.row, cells[new.row]
        ahead, is_reading = new.hour - standing[row] // 3600, not np.isnan(new.value)
        if is_reading and new.index >= 0 and 0 < ahead <= horizon:
            expected[new.index] = newest[row, YHAT, ahead - 1]
            if cell.readings >= _YOUNG:
                surprise[new.index] = reach * _excess(newest[row], ahead - 1, new.value, minimum)
        if is_reading:
            cell.readings += 1
            size = min(new.value - minimum, _WORST * cell.level) if cell.level > 0 else new.value - minimum
            cell.level += (size - cell.level) / min(cell.readings, _MEMORY)

        ahead = new.hour - cell.audited
        if is_reading and 0 < ahead <= horizon and cell.readings > 1 and cell.level > 0:
            naive = new.yesterday
            if ahead > DAY:  # yesterday had not come yet
                naive = kept_value(
                    rings[row], origins[row] // 3600, new.hour - DAY * ((ahead + DAY - 1) // DAY)
                )
            day = days[new.hour // DAY % len(days)]
            if day[0] != new.hour // DAY:
                day[0], day[1], day[2] = new.hour // DAY, 0, 0
            _audit(cell, sums, day, audited[row], ahead - 1, new.value, naive)
        if books[row].since == UNLEARNED or new.skip:
            continue
        standing[row] = new.ts
        _copy(forecasts[i], newest[row])
        if ahead > horizon and cell.readings > WEEK + horizon:
            ended[count].row, ended[count].origin, ended[count].hour = row, cell.audited, new.hour
            _copy(audited[row], ended_forecasts[count])
            count += 1
        if _starts_audit(cell, new.hour, horizon):
            cell.audited = new.hour
            _copy(forecasts[i], audited[row])
    return count


@kernel
def _keep_audited(cells: Array, fresh: Array, horizon: int) -> None:
    for i in range(len(fresh)):
        new = fresh[i]
        if _starts_audit(cells[new.row], new.hour, horizon):
            cells[new.row].audited, new.skip = new.hour, False


@step
def _starts_audit(cell: Record, hour: int, horizon: int) -> bool:
    """A cycle one hour longer than the horizon walks round the clock."""
    return not 0 < hour - cell.audited <= horizon


@step
def _copy(forecast: Array, to: Array) -> None:
    for k in range(3):
        for h in range(forecast.shape[1]):
            to[k, h] = forecast[k, h]


@step
def _excess(forecast: Array, h: int, value: float, minimum: float) -> float:
    """How far the value is from the forecast, in roots, over the interval's wider side."""
    centre = np.sqrt(max(forecast[YHAT, h] - minimum, 0.0))
    below = centre - np.sqrt(max(forecast[LOWER, h] - minimum, 0.0))
    above = np.sqrt(max(forecast[UPPER, h] - minimum, 0.0)) - centre
    root = np.sqrt(max(value - minimum, 0.0))
    return float((root - centre) / max(below, above, 1e-3 * max(root, centre), 1e-30))


@step
def _audit(
    cell: Record, sums: Array, day: Array, forecast: Array, h: int, value: float, naive: float
) -> None:
    error, naive_error = abs(value - forecast[YHAT, h]), abs(value - naive)
    if np.isnan(error + naive_error):
        return
    cell.compared += 1
    cell.error += (error - cell.error) / min(cell.compared, _MEMORY)
    cell.naive_error += (naive_error - cell.naive_error) / min(cell.compared, _MEMORY)
    day[1] += 1
    day[2] += min(error / cell.level, _WORST)
    sums[_POINTS, h] += 1
    sums[_ERROR, h] += min(error / cell.level, _WORST)
    sums[_NAIVE, h] += min(naive_error / cell.level, _WORST)
    sums[_INSIDE, h] += forecast[LOWER, h] <= value <= forecast[UPPER, h]
