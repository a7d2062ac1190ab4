"""CSV, TSV and text in columns, as a grid: the separator is found, and the rest is read a block at a time."""

import csv
import io
from collections.abc import Iterator, Sequence

import polars as pl

from streamfesn.errors import InputError
from streamfesn.files.sources.archives import Source
from streamfesn.files.sources.grids import HEAD_ROWS, LINE, TITLE_ROWS, Grid, head_of, read_ahead
from streamfesn.files.sources.rows import MAX_FIELD_LINES, separator_of, split_rows

MAX_LINE = 16 << 20  # characters: a column for each of 100,000 cells takes about 2 million
BLOCK = 8 << 20  # characters read at once: enough to keep polars busy, and small beside the result
_COLUMN_BLOCK = 500  # characters for each column of a wide table: every block has a cost by the column


def text_grid(source: Source, encoding: str | None) -> Grid:
    lines: list[str] = []
    for block in blocks(source, encoding, 1 << 16):
        lines = (lines + block.split("\n")[:-1])[:HEAD_ROWS]
        if len(lines) >= 4 * TITLE_ROWS:
            break
    separator = separator_of(lines)
    numbered = dict(split_rows(lines, separator, 1))  # a row stands at its first line, so indices count lines
    head = head_of(numbered.get(line + 1, []) for line in range(len(lines)))

    def batches(skip: int, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        first = skip + 1
        for block in read_ahead(blocks(source, encoding, max(BLOCK, _COLUMN_BLOCK * len(columns)))):
            if skip:
                *passed, block = block.split("\n", skip)
                skip -= len(passed)
            if block:
                batch, count = _parse_block(block, separator, columns, first)
                yield batch
                first += count

    return Grid("text", head, batches, separator)


def blocks(source: Source, encoding: str | None, size: int) -> Iterator[str]:
    """Whole lines, never parted within quotes."""
    rest = ""
    for piece in source.text(encoding, size):
        text = rest + piece
        end = _last_row_end(text)
        if end:
            yield text[:end]
        if len(rest := text[end:]) >= MAX_LINE:
            raise InputError(f"a line is longer than the limit of {MAX_LINE:,} characters")
    if rest:
        yield rest if rest.endswith("\n") else rest + "\n"


def _last_row_end(text: str) -> int:
    """Past the last line that leaves no quote open. One that stays open for long is just a character."""
    end = last = text.rfind("\n") + 1
    quotes = text.count('"', 0, end) if '"' in text else 0
    for _ in range(MAX_FIELD_LINES):
        if quotes % 2 == 0:
            return end
        start = text.rfind("\n", 0, end - 1) + 1
        quotes, end = quotes - text.count('"', start, end), start
    return last


def _parse_block(block: str, separator: str, columns: Sequence[int], first: int) -> tuple[pl.DataFrame, int]:
    """Its rows, and the number of its lines."""
    schema = {str(column): pl.String for column in range(max(columns) + 1)}

    def parse(text: str, separator: str) -> pl.DataFrame:
        return pl.read_csv(
            b"\n" + text.encode(),  # so that no text can pass for a compressed stream
            skip_lines=1,
            has_header=False,
            separator=separator,
            quote_char='"' if '"' in text else None,
            schema=schema,
            columns=sorted(set(columns)),
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )

    if separator != " " and not ('"' in block and f'{separator} "' in block):
        try:
            frame = parse(block, separator)
            if '"' not in block or len(frame) == block.count("\n"):
                return frame.with_row_index(LINE, first), len(frame)
        except pl.exceptions.ComputeError:
            pass
    # polars takes only RFC 4180, a row a line. Anything looser is first written out that way.
    lines, regular = block.split("\n")[:-1], io.StringIO()
    numbers, rows = zip(*split_rows(lines, separator, first), strict=True)
    csv.writer(regular, lineterminator="\n").writerows(rows)
    return parse(regular.getvalue(), ",").insert_column(0, pl.Series(LINE, numbers, pl.UInt32)), len(lines)
