"""Forecasts and readings in InfluxDB's line protocol, with times in nanoseconds."""

import re
from collections.abc import Sequence

import numpy as np

from streamfesn.compiled import Array
from streamfesn.traffic.fleet import Forecasts
from streamfesn.wire.encode import Bounds
from streamfesn.wire.figures import pieces
from streamfesn.wire.lines import Picked, every_digit, hours_ahead, lines, picked

# The protocol has no way to write a line break, and databases differ on a backslash that could escape.
_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f]|\\(?=[\\,= \"]|\Z)|%(?=[01][0-9A-F]|7F|5C|25)")
_SPECIAL = re.compile(r"[,= ]")


def forecast_lines(stream: str, names: Sequence[str], forecasts: Forecasts, bounds: Bounds) -> memoryview:
    origin, yhat, lower, upper = forecasts
    series = Picked(_series(stream, names), np.arange(len(names))[:, None])
    times = hours_ahead(origin, yhat.shape[1], _time)
    return lines([series, b"yhat=", yhat, b",lower=", lower, b",upper=", upper, times], bounds)


def actual_lines(stream: str, names: Sequence[str], ts: Array, values: Array) -> memoryview:
    """From times and values (cells, hours), of which NaN is left out."""
    known = ~np.isnan(values)
    if not known.any():
        return memoryview(b"")
    series = Picked(_series(stream, names), np.nonzero(known)[0])
    actuals = Picked(every_digit(values[known]), np.arange(np.count_nonzero(known)))
    return lines([series, b"actual=", actuals, picked(ts[known], _time)])


def _series(stream: str, names: Sequence[str]) -> Array:
    return pieces([f"streamfesn,cell={_tag(name)},stream={stream} ".encode() for name in names])


def _tag(name: str) -> str:
    return _SPECIAL.sub(
        lambda found: f"\\{found[0]}", _UNWRITABLE.sub(lambda found: f"%{ord(found[0]):02X}", name)
    )


def _time(ts: int) -> str:
    return f" {ts}000000000\n"
