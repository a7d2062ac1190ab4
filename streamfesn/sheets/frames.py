"""`streamfesn.forecast`, for pandas and polars."""

from collections.abc import Hashable, Mapping
from datetime import date
from os import PathLike
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from streamfesn.engine.settings import StreamSettings
from streamfesn.errors import InputError
from streamfesn.files.forecast_csv import TIME_COLUMNS
from streamfesn.files.options import FileOptions
from streamfesn.files.sources.grids import as_text
from streamfesn.files.traffic.reader import read_traffic
from streamfesn.sheets.rows import replayed_csv
from streamfesn.sheets.settings import changed, replay_of, with_settings
from streamfesn.sheets.typed import as_frame
from streamfesn.traffic.settings import ForecastSettings

Frame = TypeVar("Frame")
File = str | PathLike[str] | None

_NIXTLA = {"unique_id": "cell", "ds": "ts", "y": "value"}
_SETTINGS = {
    *ForecastSettings.__struct_fields__,
    *FileOptions.__struct_fields__,
    "quiet_share",
    "quiet_probability",
}


def forecast(
    frame: Frame,
    horizon: int = 24,
    *,
    outlook: bool = False,
    timezone: str | ZoneInfo | None = None,
    capacity: float | Mapping[Any, float] | None = None,
    capacity_file: File = None,
    groups_file: File = None,
    windows_file: File = None,
    **settings: Any,
) -> Frame:
    """The coming hours of every cell as `cell,ts,yhat,lower,upper`, or its `outlook`, in a frame of its kind.

    `frame` is read as a file would be. Nixtla's `unique_id,ds,y` gives `unique_id` and `ds` back. `timezone`
    is by default that of its times, else UTC; times without a zone give local times without one.
    `capacity` is one for all cells, or one by name. `settings` are the command's other flags, such as
    `level`, `country`, `holidays`, `rollup`, `quiet_share`, and the columns `cell`, `time` and `value`.
    """
    if unknown := settings.keys() - _SETTINGS:
        raise InputError(f"{min(unknown)!r} is no setting of forecast; see help(streamfesn.forecast)")
    table = _as_polars(frame)
    is_nixtla = _NIXTLA.keys() <= set(table.columns)
    if is_nixtla:
        settings = {"cell": "unique_id", "time": "ds", "value": "y"} | settings
    zones = [dtype.time_zone for dtype in table.dtypes if isinstance(dtype, pl.Datetime)]
    given = _plain(
        settings | {"horizon": horizon, "timezone": str(timezone or next(filter(None, zones), "UTC"))}
    )
    given |= {"capacity_file": capacity_file, "groups_file": groups_file, "windows_file": windows_file}
    given |= _plain({"capacity": None if hasattr(capacity, "items") else capacity})
    options = changed(FileOptions(), given)
    stream = with_settings(StreamSettings(), options, given)
    if capacity is not None and hasattr(capacity, "items"):
        stream.capacities.update(_by_name(capacity))

    readings = read_traffic(table, options)
    if capacity is not None:
        readings.capacities.clear()
    replay = replay_of(readings, stream)
    sheet = as_frame(replayed_csv(replay, stream, outlook), options.timezone)
    if zones and not any(zones):
        sheet = sheet.with_columns(
            pl.selectors.by_name(TIME_COLUMNS, require_all=False).dt.replace_time_zone(None)
        )
    sheet = sheet.with_columns(_typed_as(table, options.cell or "cell", sheet["cell"]))
    if is_nixtla:
        sheet = sheet.rename({own: theirs for theirs, own in _NIXTLA.items()}, strict=False)
    result: Any = sheet if isinstance(frame, pl.DataFrame | pl.LazyFrame) else _as_pandas(sheet)
    return result  # type: ignore[no-any-return]


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """With numpy's numbers and pandas's days as Python's own."""
    if "holidays" in settings and not isinstance(days := settings["holidays"], str):
        settings["holidays"] = [date(d.year, d.month, d.day) if isinstance(d, date) else d for d in days]
    return {key: value.item() if isinstance(value, np.generic) else value for key, value in settings.items()}


def _by_name(capacity: Any) -> dict[str, float]:
    found = {str(name): float(value) for name, value in capacity.items() if value is not None}
    if bad := [name for name, value in found.items() if value <= 0 or value == np.inf]:
        raise InputError(f"the capacity of {bad[0]!r} is not a positive number")
    return {name: value for name, value in found.items() if not np.isnan(value)}


def _typed_as(table: pl.DataFrame, column: str, names: pl.Series) -> pl.Series:
    """Cells that were numbers are numbers again, so that the result joins with the input."""
    if column in table.columns and table[column].dtype.is_numeric():
        numbers = names.cast(table[column].dtype, strict=False)
        if as_text(numbers).equals(names):
            return numbers
    return names


def _as_polars(frame: Any) -> pl.DataFrame:
    """Column by column, since polars's own way from pandas needs pyarrow."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if not type(frame).__module__.startswith("pandas") or not hasattr(frame, "reset_index"):
        raise InputError(f"forecast takes a pandas or polars frame, not a {type(frame).__name__}")
    if frame.ndim == 1:
        frame = frame.to_frame("value" if frame.name is None else frame.name)
    if frame.index.dtype.kind == "M" and frame.index.name is None:
        frame = frame.rename_axis("ts")
    if index := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(index)
    if len(set(map(str, frame.columns))) < frame.shape[1]:
        raise InputError("two of the frame's columns have one name")
    return pl.DataFrame([_column(column).alias(str(name)) for name, column in frame.items()])


def _column(column: Any) -> pl.Series:
    if zone := getattr(column.dtype, "tz", None):
        times = _column(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
        name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # a bare offset has none
        return times.dt.convert_time_zone(name or "UTC")
    if column.dtype.kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]"))
    if column.dtype.kind in "iuf":
        return pl.Series(column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy())
    codes, distinct = (column.map(str, na_action="ignore") if _is_nested(column) else column).factorize()
    return pl.Series([*map(str, distinct), None], dtype=pl.String).gather(codes)


def _is_nested(column: Any) -> bool:
    return not all(isinstance(value, Hashable) for value in column.head(100))


def _as_pandas(sheet: pl.DataFrame) -> Any:
    import pandas as pd

    frame = pd.DataFrame({column.name: column.to_numpy() for column in sheet})
    for name, dtype in sheet.schema.items():
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            frame[name] = frame[name].dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return frame
