"""Readings as the files give them, before they are hours."""

from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.wire.encode import iso

STAMP = (
    "ts",  # as written
    "minutes",  # the declared period; 0 if there is none
    "ends",  # 1 if the time marks the period's end
    "fold",  # seconds to the other instant of a local time that happened twice, else 0
)


class Raw(Struct):
    cell: NDArray[np.int32]
    stamp: NDArray[np.int32]  # its place in `stamps`
    value: NDArray[np.float64]  # NaN if missing or unusable
    stamps: NDArray[Any]  # with the fields of STAMP: times are few beside readings

    def each(self, field: str) -> NDArray[np.int64]:
        """That field of each reading's stamp."""
        column: NDArray[np.int64] = self.stamps[field][self.stamp]
        return column

    def some(self, rows: NDArray[Any] | slice) -> "Raw":
        return Raw(self.cell[rows], self.stamp[rows], self.value[rows], self.stamps)

    def describe(self, names: list[str], place: Any) -> str:
        return f"{names[self.cell[place]]!r} at {iso(int(self.stamps['ts'][self.stamp[place]]))}"


def sorted_order(keys: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The stable order of the keys, and the places in it of those that equal the one before."""
    order = pl.Series(keys).arg_sort().to_numpy()
    return order, np.flatnonzero(np.diff(keys[order]) == 0) + 1
