"""One pass over the body of a traffic table.

Names and times repeat, so each distinct one is kept and parsed once, and a row holds only their numbers.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files.sources.grids import LINE, Grid, as_text, read_ahead
from streamfesn.files.sources.number_columns import Numbers, parse_numbers
from streamfesn.files.traffic.columns import TrafficLayout

_FINE_EPOCH = r"^1[0-9]{9}(([0-9]{3}){1,3}|\.[0-9]+)$"  # its first ten digits are the seconds
_SAMPLE = 64  # rows
_BETWEEN = "\uffff"  # parts the fields of a key: Unicode sets it aside, so no text has it


class Scan(Struct):
    """A table's body. `stamp` and `cell` number each row's among the distinct `stamps` and `cells`."""

    stamps: pl.DataFrame
    cells: pl.DataFrame
    lines: NDArray[np.uint32]
    stamp: NDArray[np.int32]
    cell: NDArray[np.int32]
    split: NDArray[np.bool_]  # an unquoted 1,234 spilt into the next column, and the row past its header
    numbers: Numbers

    def keep(self, rows: NDArray[np.bool_]) -> None:
        self.lines, self.numbers = self.lines[rows], Numbers._make(column[rows] for column in self.numbers)
        self.stamp, self.cell = self.stamp[rows], self.cell[rows]


class _Distinct:
    """Numbers the distinct rows of some columns, in the order in which they come."""

    def __init__(self, columns: Sequence[int]) -> None:
        self.names = list(dict.fromkeys(map(str, columns)))
        self._categories = pl.Categories.random()
        self._keys = pl.Series(dtype=pl.Categorical(self._categories))  # categories last while a series does

    def numbers(self, batch: pl.DataFrame) -> NDArray[np.int32]:
        if not self.names:
            return np.zeros(len(batch), np.int32)
        first, *others = (as_text(batch[name]).fill_null("") for name in self.names)
        keys = pl.select(pl.concat_str(first, *others, separator=_BETWEEN)).to_series() if others else first
        if len(keys.head(_SAMPLE).rle()) > _SAMPLE / 8:
            return self._numbered(keys)
        lengths, values = keys.rle().struct.unnest()  # a sorted file has long runs in one of its keys
        return self._numbered(values).repeat(lengths.to_numpy())

    def _numbered(self, keys: pl.Series) -> NDArray[np.int32]:
        return keys.cast(self._keys.dtype).to_physical().to_numpy().view(np.int32)

    def rows(self) -> pl.DataFrame:
        if not self.names:
            return pl.DataFrame()
        fields = self._categories.to_series().str.splitn(_BETWEEN, len(self.names))
        return fields.struct.rename_fields(self.names).struct.unnest()


def scan_body(grid: Grid, layout: TrafficLayout) -> Scan:
    keys = [
        n for n in (*layout.cell, layout.site, layout.counter, layout.unit, layout.capacity) if n is not None
    ]
    times = [n for n in (*layout.time, layout.end, layout.period) if n is not None]
    cells, stamps, wanted = _Distinct(keys), _Distinct(times), {*keys, *times, *layout.values}
    width = max(*wanted, *(n for n, name in enumerate(layout.names) if name)) + 1
    spill = [layout.values[-1] + 1, width] if grid.separator == "," and not grid.named else []
    batches = grid.batches(layout.body, sorted({*wanted, *spill}))
    if layout.carried:
        own = {*keys, *layout.time} - {layout.unit, layout.capacity, *layout.carried}
        batches = _filled_down(batches, layout.carried, [str(n) for n in own])
    dtypes = "u4", "i4", "i4", "?", "f8", "u1", "u1"
    columns = [bytearray() for _ in dtypes]  # they grow in place: parts would take twice the memory to join
    values = [str(n) for n in layout.values]
    for batch, numbers in read_ahead((batch, parse_numbers(batch[values])) for batch in read_ahead(batches)):
        split = np.zeros(len(batch), bool)
        if spill and batch[str(width)].null_count() < len(batch):
            digits, beyond = (batch[str(n)].fill_null("") for n in spill)
            split = (digits.str.contains(r"^\d") & beyond.str.contains(r"\S")).to_numpy()
        stamp = stamps.numbers(pl.DataFrame([_whole_seconds(batch[name]) for name in stamps.names]))
        parts = batch[LINE].to_numpy(), stamp, cells.numbers(batch), split, *numbers
        for column, part, dtype in zip(columns, parts, dtypes, strict=True):
            column += np.ascontiguousarray(part, dtype).ravel().data
    lines, stamp, cell, split, *by_field = (
        np.frombuffer(*pair) for pair in zip(columns, dtypes, strict=True)
    )
    if not len(lines):
        raise InputError("there are no readings below its header")
    numbers = Numbers._make(column.reshape(len(lines), -1) for column in by_field)
    return Scan(stamps.rows(), cells.rows(), lines, stamp, cell, split, numbers)


def _filled_down(
    batches: Iterator[pl.DataFrame], carried: Sequence[int], own: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """Only a row with keys of its `own` inherits the others, so totals and footers stay what they are."""
    inherits = pl.any_horizontal(pl.col(own) != "").fill_null(False)
    above = dict.fromkeys(map(str, carried), "")
    for batch in batches:
        for name in above:
            filled = batch[name].replace("", None).forward_fill().fill_null(above[name])
            above[name] = filled[-1] if len(filled) else above[name]
            batch = batch.with_columns(pl.when(inherits).then(filled).otherwise(name).alias(name))
        yield batch


def _whole_seconds(times: pl.Series) -> pl.Series:
    """Without their fractions of a second, a collector's times repeat."""
    if times.dtype == pl.Datetime:
        return times.dt.truncate("1s")
    if times.dtype != pl.String:
        return times
    first = [text for text in times.head(9) if text]
    if any(re.match(r"[^.]*:\d\d:\d\d\.\d*[1-9]", text) for text in first):
        return times.str.replace(r"\.\d+", "")
    if any(re.match(_FINE_EPOCH, text) for text in first):
        return times.str.head(10).zip_with(times.str.contains(_FINE_EPOCH).fill_null(False), times)
    return times
