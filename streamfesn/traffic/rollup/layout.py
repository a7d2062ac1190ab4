"""The records that the roll-up's compiled steps share, and the log of what they decide."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, cast

import numpy as np

from streamfesn.compiled import exact_step

HOUR = 3600
SAME = 30  # stamps less than half the shortest period apart mark the same period
JITTER = 290  # how far an hourly stamp may wander: less than the five minutes of a common period
CAPACITY = 160  # parts kept for a cell: at least 30 hours of quarters, or two hours of minutes
SUM, MEAN, MAX = range(3)

signed = cast(Callable[[Any], int], np.int64)  # for stored stamps, whose differences would wrap round


class Fate(IntEnum):
    """What became of a reading."""

    HOUR = 0  # it gave or completed an hour
    PART = 1  # kept as a part of an hour
    DUPLICATE = 2  # of a part
    CORRECTED = 3  # a part of an hour that is still incomplete
    MISSING = 4
    OFF_GRID = 5  # fits neither the cell's period nor, so far, another
    TOO_OLD = 6  # a part of an hour whose other parts are no longer kept


CELL = np.dtype(
    [
        ("values", "f8", 3),  # of the latest readings, newest first, in case they prove to be parts
        ("stamps", "u4", 3),
        ("latest", "u4"),  # the stamp before this one, however close
        ("first", "u4"),  # the span of the hours given from one reading each
        ("last", "u4"),
        ("store", "i4"),  # its STORE, counted from 1; 0 if it never needed one
        ("strays", "u4"),  # off-grid readings that it no longer remembers
        ("grid", "i2"),  # its hours start this many seconds after the UTC hour
        ("phase", "i2"),  # its hourly stamps come this many seconds after that
        ("parts", "u1"),  # in an hour; 0 while the cell is hourly
        ("trust", "u1"),  # the evidence that it is hourly
        ("doubt", "u1"),  # and that it is not
        ("rapid", "u1"),  # readings in a row that came seconds apart
    ]
)

STORE = np.dtype(  # the recent readings of a cell that reports in parts, sorted by stamp
    [
        ("values", "f8", CAPACITY),
        ("former", "f4", CAPACITY),  # the value before a correction, so that its resending is a duplicate
        ("stamps", "u4", CAPACITY),
        ("touched", "u4", CAPACITY),  # the clock when its hour last had a reading
        ("given", "u1", CAPACITY),  # of how many parts its hour was given; 0 if it was not
        ("count", "i4"),
        ("clock", "u4"),
        ("proof", "u4"),  # hours completed from parts
        ("first", "u4"),  # their span
        ("last", "u4"),
        ("dropped", "u4"),  # the newest of them whose parts are no longer kept
        ("whole", "u4"),  # the hour that the reading before this one gave by itself
        ("padding", "u4"),
    ]
)

JOB = np.dtype(  # the settings of one call, and how far it has come
    [
        (name, "i8")
        for name in ("parts", "how", "end", "offset", "source", "row", "events", "stores", "abandoned")
    ]
)

EVENT = np.dtype([("value", "f8"), ("hour", "u4"), ("row", "i4"), ("source", "i4"), ("erases", "?")], True)


@exact_step
def give(job: Any, log: Any, hour: int, value: float) -> None:
    """Log a complete hour of the current cell."""
    event = log[job.events]
    event.value, event.hour, event.row, event.source, event.erases = value, hour, job.row, job.source, False
    job.events += 1


@exact_step
def erase(job: Any, log: Any, hour: int) -> None:
    """Log that an hour given earlier was not complete after all."""
    give(job, log, hour, np.nan)
    log[job.events - 1].erases = True


@exact_step
def widen(span: Any, hour: int) -> None:
    """Stretch the span of a cell or a store over `hour`."""
    span.first = min(span.first, hour) if span.first else hour
    span.last = max(span.last, hour)


@exact_step
def misfit(seconds: int, period: int) -> int:
    """How far `seconds` is from the nearest whole number of periods, signed."""
    return (seconds + period // 2) % period - period // 2
