"""A group's hours from its members' kept ones, in which a member without a reading counts as is typical."""

import numpy as np

from streamfesn.compiled import Array, Record, step
from streamfesn.traffic.history import MARKED, hidden_reason, kept_value, standing_value
from streamfesn.traffic.typical import typical_value
from streamfesn.traffic.windows import Timetable, reason_at

_ANNOUNCED = 0.1  # of a group's traffic: if members with more are in a window, the group's hour is too
_GUESSED = 0.25  # if members with more lack a reading, the hour can show no anomaly

SUMS = np.dtype(  # of one hour
    [
        ("total", "f8"),
        ("guessed", "f8"),  # the part of it that stands in for members without a reading,
        ("announced", "f8"),  # and for those in a window
        ("aside", "f8"),  # what those really carried, beyond that
        ("known", "i4"),  # members in the total
        ("heard", "i4"),  # members with a reading, hidden or not
    ]
)


@step
def any_has(rows: Array, ts: int, rings: Array, origins: Array, books: Array, asides: Array) -> bool:
    for i in range(len(rows)):
        row = rows[i]
        if row >= 0 and not np.isnan(
            standing_value(rings[row], books[row], asides, origins[row] // 3600, ts // 3600)
        ):
            return True
    return False


@step
def add_up(
    members: Array,
    timetable: Timetable,
    rings: Array,
    origins: Array,
    books: Array,
    asides: Array,
    ts: int,
    span: Array,
) -> None:
    """Fill in the SUMS of the hours from `ts` on. It goes member by member, as their hours lie in memory."""
    first, present = ts // 3600, 0
    for sums in span:
        sums.total = sums.guessed = sums.announced = sums.aside = 0.0
        sums.known = sums.heard = 0
    for row in members:
        if row >= 0 and origins[row] >= 0:
            ring, book, origin, present = rings[row], books[row], origins[row] // 3600, present + 1
            for k in range(len(span)):
                sums, value = span[k], kept_value(ring, origin, first + k)
                if np.isnan(value):
                    sums.heard += hidden_reason(book, asides, origin, first + k) > 0
                else:
                    sums.total, sums.known, sums.heard = sums.total + value, sums.known + 1, sums.heard + 1

    start, stop = len(span), 0  # of the hours that some members have, and others lack
    for k in range(len(span)):
        if span[k].heard and span[k].known < present:
            start, stop = min(start, k), k + 1
    for row in members:
        if row >= 0 and origins[row] >= 0:
            ring, book, origin = rings[row], books[row], origins[row] // 3600
            for k in range(start, stop):
                if span[k].heard and np.isnan(kept_value(ring, origin, first + k)):
                    announced = reason_at(timetable, row, ts + 3600 * k) > 0
                    _stand_in(ring, book, asides, origin, first + k, announced, span[k])


@step
def _stand_in(
    ring: Array, book: Record, asides: Array, origin: int, hour: int, announced: bool, sums: Record
) -> None:
    value = typical_value(ring, origin, hour)
    if np.isnan(value):
        return
    if hidden_reason(book, asides, origin, hour):
        sums.announced += value
        sums.aside += standing_value(ring, book, asides, origin, hour) - value
    elif announced:
        sums.announced += value
    else:
        sums.guessed += value
    sums.total += value
    sums.known += 1


@step
def group_hour(sums: Record, mean: bool) -> tuple[float, int, bool]:
    """Its value, the reason to hide it, and whether too much of it is guessed to show an anomaly."""
    hidden = MARKED if sums.announced > _ANNOUNCED * sums.total else 0
    value = (sums.total + (sums.aside if hidden else 0.0)) / (max(sums.known, 1) if mean else 1)
    return value, hidden, sums.guessed > _GUESSED * sums.total
