"""One pass over the body of a traffic table.

Names and times repeat, so each distinct one is kept and parsed once, and a row holds only their numbers.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files.sources.grids import LINE, Grid, as_text
from streamfesn.files.sources.number_columns import Numbers, parse_numbers
from streamfesn.files.traffic.columns import TrafficLayout

_FINE_EPOCH = r"^1[0-9]{9}(([0-9]{3}){1,3}|\.[0-9]+)$"  # its first ten digits are the seconds


class _Growing:
    """An array that grows in place. Parts that were joined at the end would take twice the memory."""

    def __init__(self, dtype: type) -> None:
        self._dtype, self._bytes = dtype, bytearray()

    def add(self, part: NDArray[Any]) -> None:
        self._bytes += np.ascontiguousarray(part, self._dtype).ravel().data

    def finish(self) -> NDArray[Any]:
        return np.frombuffer(self._bytes, self._dtype)


class _Distinct:
    """Numbers the distinct rows of some columns, over many batches."""

    def __init__(self, columns: Sequence[int]) -> None:
        self.columns = list(dict.fromkeys(columns))
        self.codes = _Growing(np.int32)
        self._rows: list[pl.DataFrame] = []
        self._count = 0

    def add(self, batch: pl.DataFrame) -> None:
        rows, codes = self._factors(batch)
        self.codes.add(codes + self._count)
        self.add_rows(rows)

    def add_rows(self, rows: pl.DataFrame) -> None:
        # Joined to "", the texts are copied and no longer hold on to the whole batch.
        self._rows.append(pl.DataFrame([text.fill_null("") + "" for text in as_text(rows)]))
        self._count += len(rows)

    def finish(self) -> tuple[pl.DataFrame, NDArray[np.int32]]:
        rows, merged = self._factors(pl.concat(self._rows))
        return rows, merged[self.codes.finish()] if len(rows) < self._count else self.codes.finish()

    def _factors(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, NDArray[np.int32]]:
        names = list(map(str, self.columns))
        frame = frame.select(names).with_row_index("first")
        first = frame.select(pl.col("first").first().over(names)).to_series().to_numpy()
        new = first == np.arange(len(first))
        return frame.drop("first").filter(new), (np.cumsum(new, dtype=np.int32) - 1)[first]


class Scan(Struct):
    """A table's body. `stamp` and `cell` number each row's among the distinct `stamps` and `cells`."""

    lines: NDArray[np.uint32]
    split: NDArray[np.bool_]  # an unquoted 1,234 spilt into the next column, and the row past its header
    numbers: Numbers
    stamps: pl.DataFrame
    stamp: NDArray[np.int32]
    cells: pl.DataFrame
    cell: NDArray[np.int32]

    def keep(self, rows: NDArray[np.bool_]) -> None:
        self.lines, self.numbers = self.lines[rows], Numbers._make(column[rows] for column in self.numbers)
        self.stamp, self.cell = self.stamp[rows], self.cell[rows]


class Scanner:
    def __init__(self, grid: Grid, layout: TrafficLayout) -> None:
        self._grid, self._layout = grid, layout
        keys = [n for n in (*layout.cell, layout.site, layout.counter, layout.capacity) if n is not None]
        times = [n for n in (*layout.time, layout.end, layout.period) if n is not None]
        self._cells, self._stamps = _Distinct(keys), _Distinct(times)
        self._wanted = [*keys, *times, *layout.values]
        self._width = max(*self._wanted, *(n for n, name in enumerate(layout.names) if name)) + 1
        self._columns = [_Growing(dtype) for dtype in (np.uint32, np.bool_, np.float64, np.uint8, np.uint8)]

    def scan(self) -> Scan:
        skip = self._read_large()
        if skip is not None:
            self._read(skip)
        lines, split, *numbers = (column.finish() for column in self._columns)
        if not len(lines):
            raise InputError("there are no readings below its header")
        cells = (
            self._cells.finish() if self._cells.columns else (pl.DataFrame(), np.zeros(len(lines), np.int32))
        )
        by_row = Numbers._make(column.reshape(len(lines), -1) for column in numbers)
        return Scan(lines, split, by_row, *self._stamps.finish(), *cells)

    def _add(self, lines: NDArray[Any], split: NDArray[np.bool_], numbers: Numbers) -> None:
        for column, part in zip(self._columns, (lines, split, *numbers), strict=True):
            column.add(part)

    def _read(self, skip: int) -> None:
        grid, layout, times = self._grid, self._layout, self._stamps.columns
        spill = [layout.values[-1] + 1, self._width] if grid.separator == "," and not grid.named else []
        batches = grid.batches(skip, sorted({*self._wanted, *spill}))
        if layout.carried:
            keys = [n for n in (*self._cells.columns, *layout.time) if n != layout.capacity]
            batches = _filled_down(batches, layout.carried, keys)
        for batch in batches:
            if batch[str(times[0])].has_nulls():
                batch = batch.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
            self._stamps.add(batch.with_columns(_whole_seconds(batch[str(n)]) for n in times))
            if self._cells.columns:
                self._cells.add(batch)
            split = np.zeros(len(batch), bool)
            if spill and batch[str(self._width)].null_count() < len(batch):
                digits, beyond = (batch[str(n)].fill_null("") for n in spill)
                split = (digits.str.contains(r"^\d") & beyond.str.contains(r"\S")).to_numpy()
            self._add(batch[LINE].to_numpy(), split, parse_numbers(batch[[str(n) for n in layout.values]]))

    def _read_large(self) -> int | None:
        """Read as far as the compiled pass goes. Returns the rows above what is left, if anything is."""
        grid, layout = self._grid, self._layout
        if not (grid.blocks and grid.separator) or layout.carried:
            return layout.body
        from streamfesn.files.sources.numbering import Numbering

        groups = [group for group in (self._stamps, self._cells) if group.columns]
        numbering = Numbering(grid.separator, [group.columns for group in groups], layout.values, self._width)
        done, read = layout.body, None
        for block in grid.blocks(done):
            if not (read := numbering.read(block)):
                break
            rows = len(read.keys[0])
            self._add(np.arange(done + 1, done + rows + 1), np.zeros(rows, bool), read.numbers)
            for group, codes in zip(groups, read.keys, strict=True):
                group.codes.add(codes)
            done += rows
        for n, group in enumerate(groups if done > layout.body else ()):
            distinct = numbering.distinct(n)
            group.add_rows(distinct if n else distinct.with_columns(map(_whole_seconds, distinct)))
        return None if read else done


def _filled_down(
    batches: Iterator[pl.DataFrame], carried: Sequence[int], keys: Sequence[int]
) -> Iterator[pl.DataFrame]:
    """Only a row with keys of its own inherits the others, so totals and footers stay what they are."""
    own = pl.any_horizontal(pl.col(str(n)) != "" for n in keys if n not in carried).fill_null(False)
    above = dict.fromkeys(map(str, carried), "")
    for batch in batches:
        for name in above:
            filled = batch[name].replace("", None).forward_fill().fill_null(above[name])
            above[name] = filled[-1] if len(filled) else above[name]
            batch = batch.with_columns(pl.when(own).then(filled).otherwise(name).alias(name))
        yield batch


def _whole_seconds(times: pl.Series) -> pl.Series:
    """Without their fractions of a second, a collector's times repeat."""
    if times.dtype == pl.Datetime:
        return times.dt.truncate("1s")
    if times.dtype != pl.String:
        return times
    if times.head(9).str.contains(r"^[^.]*:\d\d:\d\d\.\d*[1-9]").any():
        return times.str.replace(r"\.\d+", "")
    if times.head(9).str.contains(_FINE_EPOCH).any():
        return times.str.head(10).zip_with(times.str.contains(_FINE_EPOCH).fill_null(False), times)
    return times
