"""The CSV that we write. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

import csv
import io
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TextIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamfesn.formats.files.fields import guarded
from streamfesn.formats.records import Readings

_ROWS_AT_ONCE = 200_000  # a few megabytes of text


class Names(NamedTuple):
    """A column of text, as indices into its distinct values."""

    names: Sequence[str]
    codes: NDArray[np.integer[Any]]


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a few rows. Numbers stay numbers, and None is an empty field."""
    for row in itertools.chain([header], rows):
        line = io.StringIO()
        csv.writer(line).writerow(guarded(field) if isinstance(field, str) else field for field in row)
        file.write(line.getvalue()[:-2] + "\n")  # only with CRLF line ends does `csv` quote a lone CR


def write_columns(file: TextIO, columns: Mapping[str, NDArray[Any] | Names], header: bool = True) -> None:
    """Write millions of rows from arrays of numbers, `Names`, and `datetime64` times (as ISO 8601 in UTC)."""
    if header:
        write_csv(file, list(columns), [])
    frame = pl.DataFrame({name: _series(column) for name, column in columns.items()})
    for part in frame.iter_slices(_ROWS_AT_ONCE):
        file.write(part.write_csv(include_header=False))


def write_readings(file: TextIO, readings: Readings) -> None:
    """Write `cell,ts,value`."""
    cells, times = Names(readings.names, readings.cell), readings.ts.astype("datetime64[s]")
    write_columns(file, {"cell": cells, "ts": times, "value": readings.value})


def _series(column: NDArray[Any] | Names) -> pl.Series:
    if isinstance(column, Names):
        return pl.Series([guarded(name) for name in column.names], dtype=pl.String).gather(column.codes)
    if column.dtype.kind == "M":
        times = pl.Series(column.astype("datetime64[ms]")).rle().struct.unnest()  # each run is spelt once
        runs = np.repeat(np.arange(len(times), dtype=np.uint32), times["len"].to_numpy())
        return times["value"].dt.strftime("%Y-%m-%dT%H:%M:%SZ").gather(runs)
    if column.dtype.kind in "OU":
        return pl.Series([guarded(text) for text in column.tolist()], dtype=pl.String)
    return pl.Series(column, nan_to_null=True)
