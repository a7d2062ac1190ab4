"""One pass over the body of a traffic table.

Names and times repeat, so each distinct one is kept and parsed once, and a row holds only their numbers.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files.sources.grids import LINE, Grid, as_text
from streamfesn.files.sources.number_columns import Numbers, parse_numbers
from streamfesn.files.traffic.columns import Layout

_FINE_EPOCH = r"^1[0-9]{9}(([0-9]{3}){1,3}|\.[0-9]+)$"  # its first ten digits are the seconds


class _Distinct:
    """Numbers the distinct rows of some columns, over many batches."""

    def __init__(self, columns: Sequence[int | None]) -> None:
        self._columns = list(dict.fromkeys(str(column) for column in columns if column is not None))
        self._rows: list[pl.DataFrame] = []
        self._codes: list[NDArray[np.int32]] = []
        self._count = 0

    def add(self, batch: pl.DataFrame) -> None:
        rows, codes = self._factors(batch)
        # Joined to "", the texts are copied and no longer hold on to the whole batch.
        self._rows.append(pl.DataFrame([text.fill_null("") + "" for text in as_text(rows)]))
        self._codes.append(codes + self._count)
        self._count += len(rows)

    def finish(self) -> tuple[pl.DataFrame, NDArray[np.int32]]:
        rows, codes = self._factors(pl.concat(self._rows))
        codes = np.concatenate([codes[part] for part in self._codes])
        self._rows, self._codes = [], []
        return rows, codes

    def _factors(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, NDArray[np.int32]]:
        frame = frame.select(self._columns).with_row_index("first")
        first = frame.select(pl.col("first").first().over(self._columns)).to_series().to_numpy()
        new = first == np.arange(len(first))
        return frame.drop("first").filter(new), (np.cumsum(new, dtype=np.int32) - 1)[first]


class Scan:
    """`numbers` has a row a line and a column a value column."""

    def __init__(self, grid: Grid, layout: Layout) -> None:
        keys = [n for n in (*layout.cell, layout.site, layout.counter, layout.capacity) if n is not None]
        times = [n for n in (*layout.time, layout.end, layout.period) if n is not None]
        wanted = [*keys, *times, *layout.values]
        # An unquoted 1,234 spills into the next column, and pushes the row past its header.
        past = max(*wanted, *(n for n, name in enumerate(layout.names) if name)) + 1
        spill = [layout.values[-1] + 1, past] if grid.separator == "," and not grid.named else []
        cells, stamps = _Distinct(keys), _Distinct(times)
        parts: list[tuple[NDArray[Any], ...]] = []
        batches = grid.batches(layout.body, sorted({*wanted, *spill}))
        if layout.carried:
            batches = _filled_down(
                batches, layout.carried, [n for n in (*keys, *layout.time) if n != layout.capacity]
            )
        for batch in batches:
            if batch[str(times[0])].has_nulls():
                batch = batch.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
            stamps.add(batch.with_columns(_whole_seconds(batch[str(n)]) for n in set(times)))
            if keys:
                cells.add(batch)
            numbers = parse_numbers(batch[[str(n) for n in layout.values]])
            split = np.zeros(len(batch), bool)
            if spill and batch[str(past)].null_count() < len(batch):
                digits, beyond = (batch[str(n)].fill_null("") for n in spill)
                split = (digits.str.contains(r"^\d") & beyond.str.contains(r"\S")).to_numpy()
            parts.append((batch[LINE].to_numpy(writable=True), split, *numbers))
        if not parts:
            raise InputError("there are no readings below its header")
        self.lines, self.split, *columns = map(np.concatenate, zip(*parts, strict=True))
        self.numbers = Numbers(*columns)
        del parts
        self.stamps, self.stamp = stamps.finish()
        self.cells, self.cell = (
            cells.finish() if keys else (pl.DataFrame(), np.zeros(len(self.lines), np.int32))
        )

    def keep(self, rows: NDArray[np.bool_]) -> None:
        self.lines, self.numbers = self.lines[rows], Numbers._make(column[rows] for column in self.numbers)
        self.stamp, self.cell = self.stamp[rows], self.cell[rows]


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
