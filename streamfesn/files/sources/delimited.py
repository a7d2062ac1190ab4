"""CSV, TSV and text in columns, as a grid: the separator is found, and the rest is read a block at a time."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import TextIO

import polars as pl

from streamfesn.errors import InputError
from streamfesn.files.sources.archives import Source
from streamfesn.files.sources.grids import HEAD_ROWS, LINE, TITLE_ROWS, Grid, head_of
from streamfesn.files.sources.rows import MAX_FIELD_LINES, separator_of, split_rows

MAX_LINE = 16 << 20  # characters: a column for each of 100,000 cells takes about 2 million
BLOCK = 8 << 20  # characters read at once: enough to keep polars busy, and small beside the result
_COLUMN_BLOCK = 500  # characters for each column of a wide table: every block has a cost by the column


def text_grid(source: Source, encoding: str | None) -> Grid:
    with source.text(encoding) as file:
        lines = next(blocks(file, 1 << 16)).lstrip("\ufeff").split("\n")[:-1]
        while len(lines) < 4 * TITLE_ROWS and (line := _line(file)):
            lines.append(line.rstrip("\n"))
    lines = lines[:HEAD_ROWS]
    separator = separator_of(lines)
    numbered = dict(split_rows(lines, separator, 1))  # a row stands at its first line, so indices count lines
    head = head_of(numbered.get(line + 1, []) for line in range(len(lines)))

    def batches(skip: int, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        with source.text(encoding) as file:
            for _ in range(skip):
                _line(file)
            first = skip + 1
            for block in blocks(file, max(BLOCK, _COLUMN_BLOCK * (len(columns) - 8))):
                count = block.count("\n")
                yield _parse_block(block.lstrip("\ufeff"), separator, columns, first, count)
                first += count

    return Grid("text", head, batches, separator)


def _line(file: TextIO) -> str:
    line = file.readline(MAX_LINE)
    if len(line) == MAX_LINE:
        raise InputError(f"a line is longer than the limit of {MAX_LINE:,} characters")
    return line


def blocks(file: TextIO, size: int) -> Iterator[str]:
    """Whole lines, never parted within quotes."""
    while block := file.read(size):
        block += _line(file)
        if '"' in block and block.count('"') % 2:
            for _ in range(MAX_FIELD_LINES):
                block += (line := _line(file))
                if line.count('"') % 2:
                    break
        yield block if block.endswith("\n") else block + "\n"


def _parse_block(block: str, separator: str, columns: Sequence[int], first: int, count: int) -> pl.DataFrame:
    schema = {str(column): pl.String for column in range(max(columns) + 1)}

    def parse(text: str, separator: str) -> pl.DataFrame:
        return pl.read_csv(
            b"\n" + text.encode(),  # so that no text can pass for a compressed stream
            skip_lines=1,
            has_header=False,
            separator=separator,
            schema=schema,
            columns=sorted(set(columns)),
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )

    if separator != " " and not ('"' in block and f'{separator} "' in block):
        try:
            if len(frame := parse(block, separator)) == count:
                return frame.with_row_index(LINE, first)
        except pl.exceptions.ComputeError:
            pass
    # polars takes only RFC 4180, a row a line. Anything looser is first written out that way.
    numbers, rows = zip(*split_rows(block.split("\n")[:-1], separator, first), strict=True)
    regular = io.StringIO()
    csv.writer(regular, lineterminator="\n").writerows(rows)
    return parse(regular.getvalue(), ",").insert_column(0, pl.Series(LINE, numbers, pl.UInt32))
