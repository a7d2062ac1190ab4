"""Records out: the JSON payloads of forecasts, readings and responses."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, TypeAlias

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.formats.records import Readings, Waveform

Floats: TypeAlias = NDArray[np.floating[Any]]
Bounds: TypeAlias = tuple[float | None, float | None]  # a stream's minimum and maximum

DIGITS = 5  # far finer than any forecast's error, and a third of the bytes of a full float
_encode = msgspec.json.Encoder().encode


class _Forecast(Struct, gc=False):
    cell: str
    origin: str
    yhat: list[float]
    lower: list[float]
    upper: list[float]


class _Reading(Struct, gc=False):
    cell: str
    ts: str
    value: float


@lru_cache(maxsize=4096)
def iso(ts: int) -> str:
    """A time as every payload writes it: 2026-03-02T10:00:00Z."""
    return datetime.fromtimestamp(int(ts), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def forecast_payloads(
    names: Sequence[str],
    origin: NDArray[np.int64],
    yhat: Floats,
    lower: Floats,
    upper: Floats,
    bounds: Bounds = (None, None),
) -> list[bytes]:
    """One payload a cell, from arrays [cells, horizon]. Rounding never crosses `bounds`."""
    payloads: list[bytes] = []
    for start in range(0, len(names), 64):  # few enough that the Python floats stay in the cache
        part = slice(start, start + 64)
        curves = _rounded(np.array([yhat[part], lower[part], upper[part]], np.float64), bounds).tolist()
        payloads += map(_encode, map(_Forecast, names[part], map(iso, origin[part].tolist()), *curves))
    return payloads


def forecast_batch_payload(
    names: Sequence[str],
    origin: NDArray[np.int64],
    yhat: Floats,
    lower: Floats,
    upper: Floats,
    bounds: Bounds = (None, None),
) -> bytes:
    """A JSON array of the forecasts."""
    return b"[%b]" % b",".join(forecast_payloads(names, origin, yhat, lower, upper, bounds))


def readings_payload(readings: Readings) -> bytes:
    """An array for a stream's traffic topic. A missing value is null."""
    cells = map(readings.names.__getitem__, readings.cell.tolist())
    return _encode(list(map(_Reading, cells, map(iso, readings.ts.tolist()), readings.value.tolist())))


def response_payload(waveform: Waveform) -> bytes:
    fields = msgspec.structs.asdict(waveform) | {"samples": waveform.samples.tolist()}
    return _encode({key: value for key, value in fields.items() if value is not None})


def _rounded(values: NDArray[np.float64], bounds: Bounds) -> NDArray[np.float64]:
    """To DIGITS significant digits. The mapping is monotonic, so an interval keeps its order."""
    with np.errstate(all="ignore"):
        places = (DIGITS - 1 - np.floor(np.log10(np.abs(values)))).clip(-22, 22)  # exact powers of ten
        up, down = 10 ** np.maximum(places, 0), 10 ** np.maximum(-places, 0)
        rounded: NDArray[np.float64] = np.rint(values * up / down) / up * down
    return rounded if bounds == (None, None) else np.clip(rounded, bounds[0], bounds[1])
