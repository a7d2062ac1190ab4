"""Every kind of table seen as one thing: a grid of fields.

A grid shows its first rows as plain lists, for finding the layout, and then streams the wanted columns.
"""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import polars as pl

from streamfesn.files import fields

HEAD_ROWS, HEAD_FIELDS = 400, 20_000  # the head ends at whichever comes first...
TITLE_ROWS = 12  # ...but has at least this many rows
LINE = "line"  # the column of row numbers, from 1

_Part = TypeVar("_Part")
Batches = Callable[[int, Sequence[int]], Iterator[pl.DataFrame]]


class Grid(NamedTuple):
    kind: str
    head: list[list[str]]  # tidied, and all of one length
    batches: Batches  # (rows to skip, columns) -> frames of LINE and the columns, named by their positions
    separator: str | None = None  # of text
    sheet: str | None = None
    named: bool = False  # the first row is known to hold the names
    tags: Collection[str] = ()  # the columns that are Telegraf's tags
    titles: Sequence[str] = ()  # what its kind of file says of all its values

    def without_content(self) -> "Grid":
        """So that a file that has been read is no longer held in memory."""
        return self._replace(head=[], batches=lambda skip, columns: iter(()))


def head_of(rows: Iterator[Sequence[Any]]) -> list[list[str]]:
    head: list[list[str]] = []
    size = 0
    for row in itertools.islice(rows, HEAD_ROWS):
        head.append(["" if field is None else fields.tidy(str(field)) for field in row])
        size += len(row)
        if size > HEAD_FIELDS and sum(2 * len(kept) > len(row) for kept in head) > TITLE_ROWS:
            break
    width = max(map(len, head), default=0)
    return [row + [""] * (width - len(row)) for row in head]


def frames_grid(kind: str, frames: Callable[[], Iterator[pl.DataFrame]], named: bool = True) -> Grid:
    """A grid over frames. If their columns are `named`, the names are the head's first row."""
    start = next(frames()).head(HEAD_ROWS)
    head = head_of(itertools.chain([start.columns] * named, pl.DataFrame(map(as_text, start)).iter_rows()))

    def batches(skip: int, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        first = 1
        for frame in frames():
            wanted = pl.DataFrame([frame.to_series(n).alias(str(n)) for n in columns if n < frame.width])
            yield wanted.with_row_index(LINE, first).slice(max(skip - named + 1 - first, 0))
            first += len(frame)

    return Grid(kind, head, batches, named=named)


def read_ahead(parts: Iterator[_Part]) -> Iterator[_Part]:
    """Another thread makes the next part while this one is used."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, parts, None)
        while (part := coming.result()) is not None:
            coming = thread.submit(next, parts, None)
            yield part


def as_text(column: pl.Series) -> pl.Series:
    """A typed column as the text that a CSV file would hold."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series(column.name, dtype=pl.String).extend_constant(None, len(column))
    if column.dtype.is_temporal() and len(times := column.unique()) < len(column):  # they are slow to write
        return column.replace_strict(times, times.cast(pl.String), return_dtype=pl.String)
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text
