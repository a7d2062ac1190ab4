"""The CSV that we write. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

import csv
import itertools
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import TextIO

from streamfesn.files.fields import guarded
from streamfesn.terminal import printable
from streamfesn.wire.records import Readings

_ROWS_AT_ONCE = 200_000  # a few megabytes of text
_LINES_AT_ONCE = 50  # each may hold a capture


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers stay numbers, and None is an empty field."""
    left = itertools.chain([header], rows)
    while lines := csv_lines(itertools.islice(left, _LINES_AT_ONCE)):
        write_text(file, "\n".join(lines) + "\n")


def write_text(file: TextIO, text: str) -> None:
    """A file gets names as they are, and a terminal gets them escaped."""
    file.write(printable(text) if file.isatty() else text)


def csv_lines(rows: Iterable[Sequence[object]]) -> list[str]:
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append)).writerows(
        [guarded(field) if isinstance(field, str) else field for field in row] for row in rows
    )
    return [line[:-2] for line in lines]  # only with CRLF line ends does `csv` quote a lone CR


def write_readings(file: TextIO, readings: Readings) -> None:
    """Write `cell,ts,value`, for millions of rows."""
    import polars as pl  # the daemon writes CSV too, and does without it

    frame = pl.DataFrame(
        {
            "cell": pl.Series(list(map(guarded, readings.names)), dtype=pl.String).gather(readings.cell),
            "ts": (readings.ts * 1000).astype("datetime64[ms]"),
            "value": pl.Series(readings.value, nan_to_null=True),
        }
    )
    write_csv(file, frame.columns, [])
    for part in frame.iter_slices(_ROWS_AT_ONCE):
        write_text(file, part.write_csv(include_header=False, datetime_format="%Y-%m-%dT%H:%M:%SZ"))
