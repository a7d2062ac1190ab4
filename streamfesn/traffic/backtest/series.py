"""What really came: the readings that a backtest scores against."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array, kernel

HOUR = 3600


class Series:
    """Each row's readings in time order, one row after another. A reading's index here is its *place*."""

    def __init__(
        self, names: list[str], rows: Array, ts: Array, values: Array, announced: Array, last: int | None
    ) -> None:
        """The readings come sorted by time. Each row's `last` hours are scored."""
        order = np.argsort(rows.astype(np.min_scalar_type(len(names))), kind="stable")  # a radix sort
        self.names, self.ts, self.values = names, ts[order], values[order]
        self.truths = np.where(announced[order], np.nan, self.values) if announced.any() else self.values
        self.bounds = np.r_[0, np.cumsum(np.bincount(rows, minlength=len(names)))]
        self.ends: NDArray[np.int64] = self.ts[self.bounds[1:] - 1]  # each row's last hour
        self.starts = np.zeros_like(self.ends) if last is None else self.ends - min(last, 2**32) * HOUR

    def places(self, rows: Array, ts: Array) -> NDArray[np.int64]:
        places = np.empty(len(rows), np.int64)
        _find(self.ts, self.bounds, rows, ts, places)
        return places

    def around(self, column: Array, places: Array, rows: Array, first: int, hours: int, fill: float) -> Array:
        """A `column` by place, at the `hours` from `first` hours after each of `places`; else `fill`."""
        found = np.full((len(places), hours), fill, column.dtype)
        _gather(self.ts, self.bounds, column, places, rows, first, found)
        return found

    @cached_property
    def targets(self) -> tuple[Array, Array]:
        """The values of the readings that are forecast, and for each place its index among those."""
        is_target = self.ts > np.repeat(self.starts, np.diff(self.bounds))
        return self.values[is_target], np.cumsum(is_target) - 1


@kernel
def _find(all_ts: Array, bounds: Array, rows: Array, ts: Array, places: Array) -> None:
    for i in range(len(rows)):
        low, high = bounds[rows[i]], bounds[rows[i] + 1] - 1
        # There is at most a reading an hour, so without gaps these two meet.
        low, high = (
            max(low, high - (all_ts[high] - ts[i]) // HOUR),
            min(high, low + (ts[i] - all_ts[low]) // HOUR),
        )
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if all_ts[middle] < ts[i] else (low, middle)
        places[i] = low


@kernel
def _gather(
    ts: Array, bounds: Array, column: Array, places: Array, rows: Array, first: int, found: Array
) -> None:
    for i in range(len(places)):
        start, stop = places[i] + min(first, 1), places[i] + max(first + found.shape[1], 0)
        for place in range(max(start, bounds[rows[i]]), min(stop, bounds[rows[i] + 1])):
            step = (ts[place] - ts[places[i]]) // HOUR - first
            if 0 <= step < found.shape[1]:
                found[i, step] = column[place]
