"""A sheet with its numbers and times as such: a frame, or a workbook."""

from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import Any

import polars as pl

from streamfesn.files.fields import unguarded
from streamfesn.files.forecast_csv import TIME_COLUMNS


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


def write_workbook(frame: pl.DataFrame, file: Any) -> None:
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
