"""Forecasts as a CSV file, with the very figures that the daemon would publish."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array, kernel
from streamfesn.files.csv_out import csv_line
from streamfesn.wire.encode import Bounds, iso
from streamfesn.wire.figures import LONGEST, ONE, Limits, limits, pieces, write_figure, write_piece

_NEWLINE = ord("\n")


class ForecastFile:
    """Writes `cell,origin,h,yhat,lower,upper` in a thread, while the next forecasts are made."""

    def __init__(self, path: Path, names: Sequence[str], bounds: Bounds) -> None:
        self._file = path.open("wb")
        self._file.write(b"cell,origin,h,yhat,lower,upper\n")
        self._names = pieces([f"{csv_line([name])},".encode() for name in names])
        self._bounds = limits(bounds)
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def add(self, cells: NDArray[np.int32], forecasts: Sequence[Array]) -> None:
        """`cells` are indices into the names; `forecasts` are their origins, yhat, lower and upper."""
        self._finish_writing()
        self._writing = self._writer.submit(
            self._write, cells, forecasts[0], np.array(forecasts[1:], np.float32)
        )

    def close(self) -> None:
        with self._file, self._writer:
            self._finish_writing()

    def _finish_writing(self) -> None:
        if self._writing:
            self._writing.result()

    def _write(self, cells: Array, origins: Array, curves: Array) -> None:
        distinct, hours = np.unique(origins, return_inverse=True)
        times = pieces([f"{iso(ts)},".encode() for ts in distinct.tolist()])
        steps = pieces([b"%d," % h for h in range(1, curves.shape[2] + 1)])
        text = np.empty(curves[0].size * (self._names.shape[1] + 4 * LONGEST), np.uint8)
        size = _write_rows(self._names, cells, times, hours, steps, curves, self._bounds, text)
        self._file.write(text[:size].data)


@kernel
def _write_rows(
    names: Array,
    cells: Array,
    times: Array,
    hours: Array,
    steps: Array,
    curves: Array,
    bounds: Limits,
    text: Array,
) -> int:
    at, power = 0, ONE
    for i in range(len(cells)):
        for ahead in range(curves.shape[2]):
            at = write_piece(names, cells[i], text, at)
            at = write_piece(times, hours[i], text, at)
            at = write_piece(steps, ahead, text, at)
            for curve in range(3):
                at, power = write_figure(curves[curve, i, ahead], power, bounds, text, at)
            text[at - 1] = _NEWLINE
    return at
