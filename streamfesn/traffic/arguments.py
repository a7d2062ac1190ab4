"""The arrays that a program gives a fleet, checked before anything is learned from them."""

from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike

from streamfesn.compiled import Array, kernel
from streamfesn.errors import InputError

_MOST_SECONDS = 10**11  # the year 5138; in milliseconds, 1973


def checked_readings(
    rows: ArrayLike, ts: ArrayLike, values: ArrayLike, origins: Array, zone: str
) -> tuple[Array, Array, Array]:
    """Rows, seconds and values, for cells whose newest times are `origins`."""
    rows, ts, values = np.array(rows, np.int64), _seconds(np.array(ts), zone), np.array(values, np.float64)
    if not rows.shape == ts.shape == values.shape == (rows.size,):
        raise InputError("rows, ts and values must be one-dimensional and of one length")
    if (i := _first_misfit(origins, rows, ts)) < 0:
        return rows, ts, values
    if ts[i] >= _MOST_SECONDS:
        raise InputError(f"the time {ts[i]} is no count of seconds since 1970: is it in a smaller unit?")
    raise InputError(
        f"the time {ts[i]} is not a whole number of hours from its cell's others: "
        "times are seconds since 1970, and shorter readings need rolling up to hours"
    )


def _seconds(ts: Array, zone: str) -> Array:
    if ts.dtype.kind in "iu" or (ts.dtype.kind == "f" and (np.abs(ts) < 2.0**63).all()):
        return ts.astype(np.int64, copy=False)
    if ts.dtype.kind == "M" and zone == "UTC":
        return ts.astype("datetime64[s]").astype(np.int64)
    if all(isinstance(time, datetime) and time.tzinfo for time in ts.flat):
        return np.array([time.timestamp() for time in ts.flat], np.int64)
    raise InputError("ts must be seconds since 1970, or datetimes with a time zone")


@kernel
def _first_misfit(origins: Array, rows: Array, ts: Array) -> int:
    """The first reading that is off its cell's hourly grid, or -1.

    A new cell's grid is that of its first reading, which its origin notes meanwhile as a number under -1.
    """
    for row in rows:
        if not 0 <= row < len(origins):
            raise IndexError("no such row")
    misfit = -1
    for i in range(len(rows)):
        if origins[rows[i]] == -1:
            origins[rows[i]] = ts[i] % 3600 - 2 * 3600
        if (ts[i] - origins[rows[i]]) % 3600 or ts[i] >= _MOST_SECONDS:
            misfit = i
            break
    for row in rows:
        origins[row] = max(origins[row], -1)
    return misfit
