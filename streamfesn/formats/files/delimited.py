"""CSV, TSV and text in columns, as a grid: the separator is found, and the rest is read a block at a time."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import TextIO

import polars as pl

from streamfesn.errors import InputError
from streamfesn.formats.files import fields
from streamfesn.formats.files.grids import HEAD_ROWS, LINE, TITLE_ROWS, Grid, head_of
from streamfesn.formats.files.sources import Source

MAX_LINE = 16 << 20  # characters: a column for each of 100,000 cells takes about 2 million
MAX_FIELD_LINES = 8  # a quoted field of more lines is a quote that was never closed
BLOCK = 8 << 20  # characters read at once: enough to keep polars busy, and small beside the result


def text_grid(source: Source, encoding: str | None) -> Grid:
    with source.text(encoding) as file:
        lines = next(blocks(file, 1 << 16)).lstrip("\ufeff").split("\n")[:-1]
        while len(lines) < 4 * TITLE_ROWS and (line := _line(file)):
            lines.append(line.rstrip("\n"))
    lines = lines[:HEAD_ROWS]
    separator = _separator(lines)
    numbered = dict(_split(lines, separator, 1))  # a row stands at its first line, so indices count lines
    head = head_of(numbered.get(line + 1, []) for line in range(len(lines)))

    def batches(skip: int, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        with source.text(encoding) as file:
            for _ in range(skip):
                _line(file)
            first = skip + 1
            for block in blocks(file, BLOCK):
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


def _separator(lines: Sequence[str]) -> str:
    """The one that frees most dates and numbers. Spaces also occur within fields, so they come last."""
    sample = [line[:400] for line in lines if line.strip()]
    sample = sample[len(sample) // 2 :][:24]

    def freed(separator: str) -> int:
        rows = [row for line in sample for _, row in _split([line], separator, 1) if len(row) > 1]
        parts = [field.strip() for row in rows for field in row]
        typed = sum(len(field) for field in parts if fields.is_number(field) or fields.has_date(field))
        return typed if 2 * len(rows) >= len(sample) else 0

    scores = {separator: freed(separator) for separator in "\t;|,"}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    return " " if freed(" ") else max(",;\t", key="".join(sample).count)


def _split(lines: Sequence[str], separator: str, first: int) -> Iterator[tuple[int, list[str]]]:
    """Each row and the number of its line, by the standard library's lenient rules."""
    if separator == " ":
        yield from enumerate(map(str.split, lines), first)
        return
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    done = 0
    try:
        for row in reader:
            if reader.line_num - done > 1 and (
                reader.line_num - done > MAX_FIELD_LINES
                or any(f.count(separator) and "\n" in f for f in row[-1:])
            ):
                raise csv.Error("a quote is never closed")
            yield first + done, row
            done = reader.line_num
    except csv.Error as error:
        raise InputError(f"line {first + done} is not CSV: {error}") from None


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
    numbers, rows = zip(*_split(block.split("\n")[:-1], separator, first), strict=True)
    regular = io.StringIO()
    csv.writer(regular, lineterminator="\n").writerows(rows)
    return parse(regular.getvalue(), ",").insert_column(0, pl.Series(LINE, numbers, pl.UInt32))
