"""Times as payloads give them, epochs in any usual unit and ISO 8601 text, as seconds since 1970."""

import math
import re
from datetime import UTC, datetime, tzinfo

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamfesn.errors import InputError

# 1e11 is the year 5138 in seconds and 1973 in milliseconds, so size alone tells the unit.
_MOST_SECONDS = 1e11
_PER_SECOND = (1, 10**3, 10**6, 10**9)
_AGE_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AGE = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", re.ASCII)
_EPOCH_TEXT = re.compile(r"\d{9,19}(\.\d*)?", re.ASCII)


def epoch_unit(epoch: float) -> int:
    """How many of the epoch's units make a second: 1, or that of milli-, micro- or nanoseconds."""
    return next((unit for unit in _PER_SECOND if abs(epoch) < _MOST_SECONDS * unit), _PER_SECOND[-1])


def epoch_seconds(epochs: ArrayLike) -> NDArray[np.int64]:
    """Finite epochs, each in its own unit, as whole seconds."""
    numbers = np.asarray(epochs, np.float64)
    bounds = _MOST_SECONDS * np.array(_PER_SECOND[:-1])
    units = np.array(_PER_SECOND)[np.searchsorted(bounds, np.abs(numbers), side="right")]
    seconds: NDArray[np.int64] = np.rint(numbers / units).clip(-_MOST_SECONDS, _MOST_SECONDS).astype(np.int64)
    return seconds


def seconds(time: object, zone: tzinfo = UTC) -> int:
    """An epoch or ISO 8601 text as whole seconds. Text without an offset is a time in `zone`."""
    if isinstance(time, str):
        text = time.strip()
        if not _EPOCH_TEXT.fullmatch(text):
            return _iso_seconds(text, zone)
        time = float(text)
    if isinstance(time, bool) or not isinstance(time, int | float) or not abs(time) < 1e20:
        raise InputError(f"the time {time!r:.60} is neither ISO 8601 text nor an epoch")
    return round(time / epoch_unit(time))


def moment(text: str, now: float, zone: tzinfo = UTC) -> float:
    """A time as `seconds` reads it, or an age such as 90s, 30m, 8h, 7d or 2w."""
    if age := _AGE.fullmatch(text.strip().lower()):
        return max(now - float(age[1]) * _AGE_UNITS[age[2]], 0)
    try:
        return seconds(text, zone)
    except InputError as error:
        raise InputError(f"{error}; an age such as 8h or 7d will do too") from None


def _iso_seconds(text: str, zone: tzinfo) -> int:
    try:
        moment = datetime.fromisoformat(text.upper().removesuffix(" UTC") + "Z" * text.endswith(" UTC"))
    except ValueError:
        raise InputError(f"the time {text!r:.60} is not ISO 8601, as 2026-03-02T10:00:00Z is") from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise InputError(f"a clock change in {zone} repeats or skips {text!r:.60}: add its offset")
    return math.floor(moment.timestamp() + 0.5)


def hour_offset(zone: tzinfo) -> int:
    """The seconds after a UTC hour at which the zone's hours start: 1800 in India.

    It is taken at a fixed date, so that a cell's hours never move.
    """
    return int(datetime(2026, 1, 1, tzinfo=zone).timestamp()) % 3600
