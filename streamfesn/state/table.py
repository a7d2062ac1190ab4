"""Per-cell state as rows of arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamfesn.state.archive import State


class Column(NamedTuple):
    dtype: DTypeLike
    shape: tuple[int, ...] = ()
    fill: float = 0


class Table:
    """Named columns with one row a cell. Growing replaces the arrays, so hold none across `grow`."""

    def __init__(self, **columns: Column) -> None:
        self._columns = columns
        self._storage = {name: np.zeros((0, *c.shape), c.dtype) for name, c in columns.items()}
        self._used = dict(self._storage)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._used[name]

    def grow(self, size: int) -> None:
        """Make sure of `size` rows. Spare rows stay untouched, so they cost no memory."""
        if size <= self._size:
            return
        for name, column in self._columns.items():
            if size > len(self._storage[name]):
                self._storage[name] = np.zeros((max(size, 2 * self._size), *column.shape), column.dtype)
                self._storage[name][: self._size] = self._used[name]
            self._used[name] = self._storage[name][:size]
            self._used[name][self._size :] = column.fill
        self._size = size

    def reset(self, rows: NDArray[np.int64]) -> None:
        """Return `rows` to the state of a new cell."""
        rows = rows[rows < self._size]
        for name, column in self._columns.items():
            self._used[name][rows] = column.fill

    def state(self) -> State:
        return dict(self._used)

    def restore(self, state: State) -> None:
        """Adopt the arrays of `state`, without copying them."""
        self._storage = {name: state[name] for name in self._columns}
        self._used = dict(self._storage)
        self._size = len(next(iter(self._used.values())))
