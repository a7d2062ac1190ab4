"""What tables of waveforms and scope exports share: finding where the numbers start, and reading them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files import fields
from streamfesn.files.numbers import Form, shown_mark
from streamfesn.files.sources.grids import LINE, Grid, as_text
from streamfesn.files.sources.number_columns import Numbers, parse_numbers

_LEADING_COLUMNS = 8  # a label, an id or a scope's settings may stand left of the numbers


class Block(NamedTuple):
    """Columns of a grid, from some row down."""

    lines: NDArray[np.uint32]
    written: NDArray[np.bool_]  # the row has something in a column of numbers, if only NaN
    values: NDArray[np.float64]  # [rows, columns]
    forms: NDArray[np.uint8]
    texts: dict[int, list[str]]


def first_numbers(head: list[list[str]]) -> tuple[int, int]:
    """The row and the column at which a long column of numbers starts."""
    rows = [n for n, row in enumerate(head) if any(row)]
    columns = range(min(len(head[0]) if head else 0, _LEADING_COLUMNS))
    numeric = [[fields.is_number(head[n][column]) for n in rows] for column in columns]
    if not (most := max(map(sum, numeric), default=0)):
        raise InputError("there are no numbers in it")
    column = next(column for column in columns if sum(numeric[column]) >= 0.9 * most - (most > 1))
    flags = numeric[column]
    last = len(flags) - flags[::-1].index(True)
    return next(rows[n] for n in range(last) if flags[n] and fields.mostly(flags[n:last][:6])), column


def numeric_columns(head: list[list[str]], body: int) -> list[int]:
    """The columns in which most filled fields are numbers."""
    rows = [row for row in head[body:] if any(row)]
    sample = rows[:: -(-len(rows) // 12) or 1]
    return [
        column
        for column in range(len(head[0]))
        if fields.mostly(fields.is_number(row[column]) for row in sample if not fields.is_gap(row[column]))
        or (
            len(rows) < 4
            and any(row[column] for row in rows)
            and all(fields.is_gap(row[column]) for row in rows)
        )
    ]


def read_block(grid: Grid, body: int, numbers: Sequence[int], texts: Sequence[int] = ()) -> Block:
    """A lone mark in a sample is decimal, unless the file's other numbers show that it parts thousands."""
    if not numbers:
        raise InputError("no column holds samples")
    parts = []
    words: dict[int, list[str]] = {column: [] for column in texts}
    for batch in grid.batches(body, sorted({*numbers, *texts})):
        samples = batch[[str(n) for n in numbers]]
        filled = samples.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        parts.append((batch[LINE].to_numpy(), filled.to_numpy(), *parse_numbers(samples)))
        for column in words:
            words[column] += map(fields.tidy, as_text(batch[str(column)]).fill_null(""))
    if not parts:
        raise InputError("there are no samples below its header")
    lines, written, *columns = map(np.concatenate, zip(*parts, strict=True))
    read = Numbers(*columns)
    if (mark := shown_mark(read.shown_forms())) and mark != "both":
        read.settle(mark)
    return Block(lines, written, np.ascontiguousarray(read.values), read.forms, words)


def refuse_unreadable(block: Block, rows: NDArray[np.bool_], names: Sequence[str]) -> None:
    if (bad := (block.forms == Form.UNREADABLE) & rows[:, None]).any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        raise InputError(f"row {block.lines[row]}, column {names[column]!r} is not a number")
