"""Lines of delimited text as rows of fields, on the standard library alone."""

import csv
from collections.abc import Iterator, Sequence

from streamfesn.errors import InputError
from streamfesn.files import fields

MAX_FIELD_LINES = 8  # a quoted field of more lines is a quote that was never closed


def separator_of(lines: Sequence[str]) -> str:
    """The one that frees most dates and numbers. Spaces also occur within fields, so they come last."""
    sample = [line[:400] for line in lines if line.strip()]
    sample = sample[len(sample) // 2 :][:24]

    def freed(separator: str) -> int:
        rows = [row for line in sample for _, row in split_rows([line], separator, 1) if len(row) > 1]
        parts = [field.strip() for row in rows for field in row]
        typed = sum(len(field) for field in parts if fields.is_number(field) or fields.has_date(field))
        return typed if 2 * len(rows) >= len(sample) else 0

    scores = {separator: freed(separator) for separator in "\t;|,"}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    return " " if freed(" ") else max(",;\t", key="".join(sample).count)


def split_rows(lines: Sequence[str], separator: str, first: int) -> Iterator[tuple[int, list[str]]]:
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
