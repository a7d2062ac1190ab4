"""The last hours of every cell of a backtest, packed small enough for one report to hold them all."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from streamfesn.traffic.backtest.run import Scored
from streamfesn.traffic.backtest.series import HOUR, Series

_ALL_HOURS = 2_000_000  # of all cells together, which is 21 MB of the file
_FEWEST_HOURS, _MOST_HOURS = 48, 168  # of one
_NO_VALUE = 2**16 - 1


class CellChart(Struct, array_like=True):
    cell: str
    end: int  # its last hour
    least: float
    unit: float
    capacity: float
    packed: bytes  # the readings, yhat, lower and upper by the hour, as 16-bit units above the least


class CellCharts:
    """Keeps, for each hour, the earliest forecast that was made within the day before it."""

    def __init__(self, cells: int) -> None:
        self._hours = int(np.clip(_ALL_HOURS // cells, _FEWEST_HOURS, _MOST_HOURS))
        self._made = np.full((cells, self._hours, 3), np.nan, np.float32)
        self._capacities = np.full(cells, np.nan)
        self._series: Series | None = None

    def add(self, scored: Scored) -> None:
        self._series, (origins, *made) = scored.series, scored.forecasts
        if scored.outlooks is not None:
            self._capacities[scored.rows] = scored.outlooks["capacity"]
        steps = min(made[0].shape[1], 24)
        slots = self._hours - (scored.series.ends[scored.rows] - origins) // HOUR  # of each first step
        if not len(near := np.flatnonzero(slots > -steps)):
            return
        rows, slots = scored.rows[near], slots[near]
        for step in reversed(range(steps)):
            new = np.flatnonzero((slots + step >= 0) & (slots + step < self._hours))
            new = new[np.isnan(self._made[rows[new], slots[new] + step, 0])]
            self._made[rows[new], slots[new] + step] = np.column_stack(
                [each[near[new], step] for each in made]
            )

    def __iter__(self) -> Iterator[CellChart]:
        if (series := self._series) is None:
            return
        rows = np.flatnonzero(np.diff(series.bounds))
        came = series.around(
            series.values, series.bounds[rows + 1] - 1, rows, 1 - self._hours, self._hours, np.nan
        )
        for row, readings in zip(rows.tolist(), came, strict=True):
            columns = np.vstack([readings, self._made[row].T])
            columns = columns[:, np.isnan(columns).all(axis=0).argmin() :]
            least = float(np.nanmin(columns))
            unit = float(np.nanmax(columns) - least) / (_NO_VALUE - 1) or 1.0
            packed = np.nan_to_num(np.rint((columns - least) / unit), nan=_NO_VALUE).astype("<u2").tobytes()
            yield CellChart(
                series.names[row], int(series.ends[row]), least, unit, float(self._capacities[row]), packed
            )
