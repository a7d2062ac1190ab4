"""A table with its times across the header, as a pivot table has them, seen as one with a reading a row."""

import itertools
from collections.abc import Iterator, Sequence

import polars as pl

from streamfesn.files import fields
from streamfesn.files.sources.grids import HEAD_ROWS, LINE, TITLE_ROWS, Grid, as_text, head_of

_MANY_TIMES = 6  # side by side; a row of readings has up to four: a start and an end, local and in UTC
_KEY_COLUMNS = 12  # that may stand left of the times


def times_across(head: list[list[str]]) -> tuple[int, list[int]] | None:
    """The row that names columns by dates or by times of day, and those columns."""

    def is_time(field: str) -> bool:
        return fields.has_date(field) or fields.is_clock(field)

    for n, row in enumerate(head[:TITLE_ROWS]):
        if sum(map(is_time, row[: _KEY_COLUMNS + _MANY_TIMES])) >= _MANY_TIMES:
            times = [column for column, field in enumerate(row) if is_time(field)]
            below = head[n + 1 :][:TITLE_ROWS]
            if any(fields.is_number(lower[column]) for lower in below for column in times):
                return n, times
    return None


def unpivoted(grid: Grid) -> Grid:
    """Its columns are those left of the times, then `time` and `value`. Other grids are left as they are."""
    if not (found := times_across(grid.head)):
        return grid
    header, times = found
    titles, keys = grid.head[header], range(times[0])
    stamps = {str(n): titles[n] for n in times}

    def batches(skip: int, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        for batch in grid.batches(header + 1, [*keys, *times]):
            texts = pl.DataFrame(map(as_text, batch.drop(LINE))).with_columns(batch[LINE])
            readings = texts.unpivot(index=[LINE, *map(str, keys)])
            readings = readings.with_columns(pl.col("variable").replace_strict(stamps))
            yield readings.rename({"variable": str(len(keys)), "value": str(len(keys) + 1)})

    names = [*(titles[n] or "cell" * (n == keys[-1]) for n in keys), "time", "value"]
    rows = [row for row in grid.head[header + 1 :] if any(row[n] for n in times)][: HEAD_ROWS // _MANY_TIMES]
    readings = ([*row[: len(keys)], titles[n], row[n]] for n in times for row in rows)
    return grid._replace(head=head_of(itertools.chain([names], readings)), batches=batches, named=True)
