"""A sheet's CSV, written out as it is, or as a workbook or a Parquet file with the same figures."""

import sys
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl

from streamfesn.errors import InputError
from streamfesn.files.fields import unguarded
from streamfesn.files.forecast_csv import TIME_COLUMNS
from streamfesn.terminal import printable

_SUFFIXES = (".csv", ".xlsx", ".parquet")
_WORKBOOK_ROWS = 1_048_575  # below the header


def check_format(out: Path, rows: int = 0) -> None:
    suffix = out.suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"--out {out} must end in one of {', '.join(_SUFFIXES)}")
    if suffix == ".xlsx" and not find_spec("xlsxwriter"):
        raise InputError("writing a workbook needs the xlsx extra: pip install 'streamfesn[xlsx]'")
    if suffix == ".xlsx" and rows > _WORKBOOK_ROWS:
        raise InputError(f"a workbook holds {_WORKBOOK_ROWS:,} rows, not {rows:,}; write .csv or .parquet")


def write_sheet(csv: Iterable[bytes], out: Path | None, timezone: str) -> None:
    """To standard output without `out`. An earlier file is replaced whole or not at all."""
    if out is None:
        shown = (printable(chunk.decode()).encode() for chunk in csv)
        sys.stdout.buffer.writelines(shown if sys.stdout.isatty() else csv)
        return
    out, suffix = out.resolve(), out.suffix.lower()
    partial = out.with_name(f".{out.name}.partial")
    try:
        with partial.open("wb") as file:
            if suffix == ".csv":
                file.writelines(csv)
            elif suffix == ".parquet":
                as_frame(csv, timezone).write_parquet(file)
            else:
                frame = as_frame(csv, timezone)
                check_format(out.with_suffix(suffix), len(frame))
                _write_workbook(frame, file)
        partial.replace(out)
    finally:
        partial.unlink(missing_ok=True)


def as_frame(csv: Iterable[bytes], timezone: str) -> pl.DataFrame:
    """With the names as they were given, and times in the zone."""
    text = b"".join(csv)
    columns = text[: text.index(b"\n")].decode().split(",")
    times = [name for name in columns if name in TIME_COLUMNS]
    frame = pl.read_csv(text, schema={n: pl.String if n in ("cell", *times) else pl.Float64 for n in columns})
    guarded = frame["cell"].filter(frame["cell"].str.starts_with("'")).unique()
    return frame.with_columns(
        pl.col("cell").replace({name: unguarded(name) for name in guarded}),
        pl.col(times).str.to_datetime("%Y-%m-%dT%H:%M:%S%:z", time_unit="us", time_zone=timezone),
    )


def _write_workbook(frame: pl.DataFrame, file: Any) -> None:
    """A workbook has no zones, so its times are local, and each one's format shows its offset."""
    from xlsxwriter import Workbook

    with Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet("outlooks" if "peak" in frame.columns else "forecasts")
        shown = cache(lambda offset: book.add_format({"num_format": f'yyyy-mm-dd hh:mm "{offset}"'}))

        def write_time(row: int, column: int, time: datetime) -> None:
            sheet.write_datetime(row, column, time.replace(tzinfo=None), shown(time.isoformat()[19:]))

        writers = [sheet.write_string]
        writers += [write_time if name in TIME_COLUMNS else sheet.write_number for name in frame.columns[1:]]
        for column, write in enumerate(writers):
            sheet.set_column(column, column, 12 if write == sheet.write_number else 24)
        sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, len(frame), frame.width - 1)
        for row, values in enumerate(frame.iter_rows(), 1):
            for column, value in enumerate(values):
                if value is not None:
                    writers[column](row, column, value)
