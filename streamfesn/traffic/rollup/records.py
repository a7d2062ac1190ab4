"""The records that the roll-up's compiled steps share, and the log of what they decide."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from streamfesn.compiled import exact_step
from streamfesn.traffic.rollup.states import COUNTED

HOUR = 3600
SAME = 30  # stamps less than half the shortest period apart mark the same period
JITTER = 290  # how far an hourly stamp may wander: less than the five minutes of a common period
CAPACITY = 160  # parts kept for a cell: at least 30 hours of quarters, or two hours of minutes
LEAP = 14 * 24 * HOUR  # a stamp this far behind the newest shows a backfill, or a clock that was set back
FIRST_STAMP, LAST_STAMP = 24 * HOUR, 2**32 - 24 * HOUR  # 1970 to 2106, as 32 bits hold them
MOST_ERASED = 2048  # hours: more than a fleet keeps
UNLIKELY = 24  # parts all lost or kept just so: at best one chance in 2**24, and a fleet has many cells
SUM, MEAN, MAX, COUNTER = range(4)

signed = cast(Callable[[Any], int], np.int64)  # for stored stamps, whose differences would wrap round


CELL = np.dtype(
    [
        ("values", "f8", 3),  # of the latest readings, newest first, in case they prove to be parts
        ("stamps", "u4", 3),
        ("latest", "u4"),  # the stamp before this one, however close
        ("first", "u4"),  # the span of the hours given from one reading each
        ("last", "u4"),
        ("store", "i4"),  # its STORE, counted from 1; 0 if it never needed one
        ("grid", "i2"),  # its hours start this many seconds after the UTC hour
        ("phase", "i2"),  # its hourly stamps come this many seconds after that
        ("parts", "u1"),  # in an hour; 0 while the cell is hourly
        ("state", "u1"),  # a Period
        ("seen", "u1", COUNTED),  # times, of each Sign
        ("strayed", "u1"),  # 0 without a recent stray; else 1 and the hours given from its own on
    ]
)

POLL = np.dtype(  # the hour that a polled cell is in
    [
        ("value", "f8"),  # the newest reading, not yet in `total`
        ("total", "f8"),
        ("spacing", "f8"),  # the usual gap between readings, in seconds
        ("spread", "f8"),  # and by how much gaps miss it
        ("stamp", "u4"),
        ("before", "u4"),
        ("hour", "u4"),
        ("covered", "u2"),  # seconds of it
        ("regular", "u2"),  # even gaps of a minute or more, in a row
    ]
)

STORE = np.dtype(  # the recent readings of a cell that is not hourly, sorted by stamp
    [
        ("poll", POLL),
        ("values", "f8", CAPACITY),
        ("stamps", "u4", CAPACITY),
        ("touched", "u4", CAPACITY),  # the clock when its hour last had a reading
        ("given", "u1", CAPACITY),  # of how many parts its hour was given; 0 if it was not
        ("missed", "u1", CAPACITY),  # its hour has been counted as incomplete
        ("count", "i4"),
        ("clock", "u4"),
        ("in_order", "u4"),  # readings in a row that each came after the one before
        ("first", "u4"),  # the oldest hour that was completed from parts
        ("dropped", "u4"),  # the newest of them whose parts are no longer kept
        ("whole", "u4"),  # the hour that the reading before this one gave by itself
    ]
)

JOB = np.dtype(  # the settings of one call, and how far it has come
    [(name, "i8") for name in ("parts", "how", "auto", "polled", "end", "offset", "closing")]
    + [(name, "i8") for name in ("source", "row", "missed", "events", "stores", "abandoned")]
    + [("left", "i8")]  # the state that the current cell is leaving, or -1
)

EVENT = np.dtype(
    [("value", "f8"), ("hour", "u4"), ("row", "i4"), ("source", "i4"), ("erases", "?"), ("off", "?")], True
)


@exact_step
def give(job: Any, log: Any, hour: int, value: float) -> None:
    """Log a complete hour of the current cell."""
    event = log[job.events]
    event.value, event.hour, event.row, event.source, event.erases = value, hour, job.row, job.source, False
    event.off = False
    job.events += 1


@exact_step
def erase(job: Any, log: Any, hour: int) -> None:
    """Log that an hour given earlier was not complete after all."""
    give(job, log, hour, np.nan)
    log[job.events - 1].erases = True


@exact_step
def miss(job: Any, hour: int) -> None:
    """Count an hour that is over and had readings, but not enough."""
    job.abandoned += 1
    job.missed = hour


@exact_step
def erase_span(job: Any, log: Any, first: int, last: int) -> None:
    for hour in range(max(first, last - MOST_ERASED * HOUR), last + 1, HOUR):
        erase(job, log, hour)


@exact_step
def widen(cell: Any, hour: int) -> None:
    """Stretch the cell's span over `hour`. Its end comes back from a leap, which would hold it for good."""
    cell.first = min(cell.first, hour) if cell.first else hour
    cell.last = hour if hour < cell.last - LEAP else max(cell.last, hour)


@exact_step
def hour_of(job: Any, ts: int) -> int:
    """The start of the zone's hour that holds `ts`."""
    return int(ts - (ts - job.offset) % HOUR)


@exact_step
def misfit(seconds: int, period: int) -> int:
    """How far `seconds` is from the nearest whole number of periods, signed."""
    return (seconds + period // 2) % period - period // 2
