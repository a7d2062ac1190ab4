"""How a backtest's forecasts are scored against the readings that followed, and its result."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.compiled import routine
from streamfesn.traffic.backtest.series import HOUR, Series
from streamfesn.traffic.scores import LOWER, UPPER, YHAT

_BEST_RATIO = 1e-3  # one perfect cell must not make a geometric mean zero

_POINTS, _ERROR, _DAILY, _WEEKLY, _COVERED = range(5)


class ForecastScore(Struct, kw_only=True):
    """Errors over a set of forecast steps. A figure is None where there is nothing to compute it from."""

    points: int
    mae: float | None
    daily_mae: float | None  # of "same hour yesterday"
    weekly_mae: float | None  # of "same hour last week"
    vs_daily: float | None  # mae / daily_mae; over several cells, the geometric mean of that ratio
    vs_weekly: float | None
    coverage: float | None


class HorizonScore(ForecastScore):
    h: int


class CellScore(ForecastScore):
    cell: str


class ForecastScorer:
    """Sums the errors of the forecasts that it is shown."""

    def __init__(self, series: Series, horizon: int) -> None:
        self._names, self._bounds = series.names, series.bounds
        self._ts, self._value = series.ts, series.truths
        self._day_before = _same_hour_before(self._ts, self._value, self._bounds, 24)
        self._week_before = _same_hour_before(self._ts, self._value, self._bounds, 168)
        self._sums = np.zeros((len(self._names), horizon, 5))

    def add(self, places: NDArray[np.int64], rows: NDArray[np.int64], made: NDArray[np.float32]) -> None:
        """Score the forecasts (rows, 3, horizon) made from the readings at these `places`."""
        _add(
            *(places, rows, made, self._ts, self._value, self._bounds, self._day_before, self._week_before),
            self._sums,
        )

    def overall(self, rows: slice) -> ForecastScore:
        return ForecastScore(**_scores(self._sums[rows].sum(axis=1)[None])[0])

    def by_horizon(self, rows: slice) -> list[HorizonScore]:
        return [HorizonScore(h=h, **s) for h, s in enumerate(_scores(self._sums[rows].swapaxes(0, 1)), 1)]

    def by_row(self, rows: slice) -> list[CellScore]:
        """The worst against "same hour yesterday" first."""
        scores = _scores(self._sums[rows].sum(axis=1)[:, None])
        cells = [CellScore(cell=name, **s) for name, s in zip(self._names[rows], scores, strict=True)]
        return sorted(cells, key=lambda cell: (-(cell.vs_daily or 0), cell.cell))


def _scores(sums: NDArray[np.float64]) -> list[dict[str, Any]]:
    """The fields of a ForecastScore for each group of sums (groups, cells, 5)."""
    totals = sums.sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        means = totals / totals[:, [_POINTS]]
        columns = {"mae": means[:, _ERROR], "coverage": means[:, _COVERED]}
        for name, naive in (("daily", _DAILY), ("weekly", _WEEKLY)):
            comparable = sums[..., naive] > 0
            logs = np.log(np.maximum(sums[..., _ERROR] / sums[..., naive], _BEST_RATIO))
            columns[f"{name}_mae"] = means[:, naive]
            columns[f"vs_{name}"] = np.exp(logs.sum(axis=1, where=comparable) / comparable.sum(axis=1))
    lists = {name: np.ma.masked_invalid(column).tolist() for name, column in columns.items()}
    lists["points"] = totals[:, _POINTS].astype(int).tolist()
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


@routine
def _same_hour_before(
    ts: NDArray[np.int64], value: NDArray[np.float64], bounds: NDArray[np.int64], period: int
) -> NDArray[np.int64]:
    """For each reading, the cell's latest one a whole number of periods earlier; -1 if there is none."""
    before = np.empty(len(ts), np.int64)
    for cell in range(len(bounds) - 1):
        latest = np.full(period, -1)
        for i in range(bounds[cell], bounds[cell + 1]):
            phase = ts[i] // HOUR % period
            before[i] = latest[phase]
            if not np.isnan(value[i]):
                latest[phase] = i
    return before


@routine
def _add(
    origins: NDArray[np.int64],
    cells: NDArray[Any],
    made: NDArray[np.float32],
    ts: NDArray[np.int64],
    value: NDArray[np.float64],
    bounds: NDArray[np.int64],
    day_before: NDArray[np.int64],
    week_before: NDArray[np.int64],
    sums: NDArray[np.float64],
) -> None:
    horizon, yhat, lower, upper = made.shape[2], made[:, YHAT], made[:, LOWER], made[:, UPPER]
    for k, origin in enumerate(origins):
        cell = cells[k]
        stop = bounds[cell + 1]
        for target in range(origin + 1, stop):
            step = (ts[target] - ts[origin]) // HOUR - 1
            if step >= horizon:
                break
            if step < 0:
                continue
            daily, weekly = day_before[target], week_before[target]
            while daily > origin:  # the naive forecasts see no more than the model did
                daily = day_before[daily]
            if daily < 0 or np.isnan(value[target]):
                continue
            truth = value[target]
            sums[cell, step, _POINTS] += 1
            sums[cell, step, _ERROR] += abs(yhat[k, step] - truth)
            sums[cell, step, _DAILY] += abs(value[daily] - truth)
            sums[cell, step, _WEEKLY] += abs(value[weekly if weekly >= 0 else daily] - truth)
            sums[cell, step, _COVERED] += lower[k, step] <= np.float32(truth) <= upper[k, step]
