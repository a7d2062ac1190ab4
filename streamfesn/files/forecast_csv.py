"""Forecasts and outlooks as CSV, with the very figures that the daemon publishes."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache, partial
from zoneinfo import ZoneInfo

import numpy as np

from streamfesn.compiled import Array
from streamfesn.files.csv_out import csv_lines
from streamfesn.traffic.fleet import Forecasts
from streamfesn.wire.encode import Bounds, iso
from streamfesn.wire.figures import pieces
from streamfesn.wire.lines import Part, Picked, hours_ahead, lines, picked

FORECAST_COLUMNS = ("cell", "ts", "yhat", "lower", "upper")
SCORED_COLUMNS = ("cell", "origin", "h", "yhat", "lower", "upper", "ts", "actual")
OUTLOOK_COLUMNS = (
    *("cell", "origin", "peak", "peak_lower", "peak_upper", "peak_ts", "total", "total_lower", "total_upper"),
    *("capacity", "congestion", "quiet_start", "quiet_end"),
)
TIME_COLUMNS = ("ts", "origin", "peak_ts", "quiet_start", "quiet_end")

_CHANCES = pieces([*(b"%r" % (n / 1000) for n in range(1001)), b""])


def header(columns: Sequence[str]) -> bytes:
    return f"{','.join(columns)}\n".encode()


def name_fields(names: Sequence[str]) -> Array:
    return pieces([line.encode() for line in csv_lines(zip(names))])


def forecast_rows(cells: Picked, forecasts: Forecasts, timezone: str, bounds: Bounds) -> memoryview:
    """FORECAST_COLUMNS."""
    times = hours_ahead(forecasts.origin, forecasts.yhat.shape[1], partial(_local, timezone))
    return _rows([Picked(cells.texts, cells.which[:, None]), times, *forecasts[1:]], bounds)


def scored_rows(cells: Picked, forecasts: Forecasts, actuals: Picked, bounds: Bounds) -> memoryview:
    """SCORED_COLUMNS."""
    horizon = forecasts.yhat.shape[1]
    first = Picked(cells.texts, cells.which[:, None]), picked(forecasts.origin[:, None], iso)
    steps, times = picked(np.arange(1, horizon + 1), str), hours_ahead(forecasts.origin, horizon, iso)
    return _rows([*first, steps, *forecasts[1:], times, actuals], bounds)


def outlook_rows(cells: Picked, outlooks: Array, timezone: str) -> memoryview:
    """OUTLOOK_COLUMNS."""
    columns: dict[str, Part] = {
        name: picked(outlooks[name], partial(_local, timezone)) if name in TIME_COLUMNS else outlooks[name]
        for name in OUTLOOK_COLUMNS[1:]
    }
    columns["capacity"] = picked(outlooks["capacity"], lambda value: repr(value) if value > 0 else "")
    columns["congestion"] = Picked(_CHANCES, np.nan_to_num(1000 * outlooks["congestion"], nan=1001).round())
    return _rows([cells, *columns.values()], (None, None))


def _rows(columns: Sequence[Part], bounds: Bounds) -> memoryview:
    parts = [part for column in columns for part in (column, b",")]
    return lines([*parts[:-1], b"\n"], bounds)


@lru_cache(maxsize=4096)
def _local(timezone: str, ts: int) -> str:
    return datetime.fromtimestamp(ts, ZoneInfo(timezone)).isoformat() if ts >= 0 else ""
