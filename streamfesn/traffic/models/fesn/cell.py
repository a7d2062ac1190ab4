"""What a cell knows of itself. It depends on the cell's own readings and the calendar alone.

Traffic is taken in square roots, which even out the noise of night and day. A *ratio* is a root over the
cell's level, and the usual day's ratios average one. A *miss* is a ratio less the first guess of it, and
a *residual* is a miss in typical errors. All hours and days here are local ones.
"""

from typing import Any, TypeAlias

import numpy as np

from streamfesn.compiled import step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.settings import RULES, UNITS

Real: TypeAlias = Any  # single or double precision, as the arguments are
signed: Any = np.int64  # numba would make a float of a signed and an unsigned integer
f32 = np.float32  # constants are single, since one double would halve the width of a whole vector loop
ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)
TINY = f32(1e-18)  # keeps divisors from zero, and fading sums from the slow denormal numbers
TODAY = signed(0)  # days ahead; for a literal, numba would compile each step once more
MISSING = f32(-1)  # in place of a root
FLOOR = f32(0.1)  # added to a ratio that scales something, since an empty hour has noise too
_LARGEST_RATIO = f32(1e3)  # any larger one is as wild, and its square would overflow

LANES = 32  # hours worked on together: a day and its two neighbours, rounded up to whole vectors
TERMS = ("kind", "weekday", "broad_weekday", "mid", "trend", "yesterday", "growth", "last_week")
VOTES = 3  # hours for which a cell keeps its vote, so that cells a little behind it can still read one

VOTE = np.dtype(  # what a cell tells the fleet of one hour: see days_off.py
    [
        ("hour", "i4"),  # since 1970
        ("estimate", "f4"),  # of the day's degree
        ("variance", "f4"),
        ("observance", "f4"),
        ("last_degree", "f4"),  # of the last workday
        ("lean", "f4"),
    ]
)
RECENT = np.dtype(  # how recent days have departed from the shapes, by hour of the day
    [
        ("mid", "f4", (DAY,)),  # over the last week or so
        ("yesterday", "f4", (DAY,)),
        ("trend", "f4", (DAY,)),  # its change from day to day
    ]
)
CELL = np.dtype(
    [
        ("hour", "i4"),  # of the newest reading, since 1970
        ("today", "i4"),  # its index into the calendar's days
        ("age", "i4"),  # readings
        # level.py
        ("level", "f4"),  # at the start of today; 0 until there is traffic
        ("level_days", "f4"),  # behind it
        ("drift", "f4"),  # the share by which today's hours have moved it, for the time being
        ("usual_level", "f4"),  # over the last week or so
        ("long_level", "f4"),  # and over the last month
        ("growth", "f4"),  # its relative change from one day to the next
        ("former_level", "f4"),  # before its last jump; 0 if there is none to return to
        ("shifted_hours", "i4"),  # for which a shift has been seen
        ("level_jumped", "i4"),  # the day of that jump
        # shapes.py
        ("kind", "f4", (2, DAY)),  # the shape of a workday, and of a day off
        ("kind_days", "f4", (2,)),  # behind each
        ("distinct", "f4"),  # from 0 to 1: how surely they differ
        ("weekday", "f4", (7, DAY)),  # how each weekday differs from its kind
        ("weekday_days", "f4", (7,)),
        ("weekday_share", "f4", (7,)),  # how much of that is habit, not noise
        ("recent", RECENT),
        ("last_week", "i1", (7, DAY)),  # the last of each weekday's departures, packed
        ("seen", "u1", (DAY,)),  # days on which each hour has been read, up to a few
        # noise.py
        ("error", "f4"),  # the first guess's mean absolute miss
        ("error_days", "f4"),
        ("last_size", "f4"),  # yesterday's mean absolute residual
        ("noise", "f4", (DAY,)),  # each hour's over it
        ("hourly", "f4"),  # the residuals' correlation with the hour before
        ("daily", "f4"),  # and with the half day before
        ("zeros", "f4"),  # the share of readings that are zero
        ("lean", "f4"),  # the mean residual of the last hours
        ("rough", "f4"),  # and their mean size
        # regimes.py
        ("odd_days", "i4"),  # in a row
        ("repeated", "f4"),  # recent sums of a residual times that of a day before,
        ("repeatable", "f4"),  # and of the latter's square
        ("former_kind", "u2", (2, DAY)),  # before the shapes' last jump, in fixed point
        ("former_error", "f4"),  # 0 if there is nothing to return to
        ("shapes_jumped", "i4"),  # the day of that jump
        # guess.py
        ("weights", "f4", (len(TERMS),)),
        ("moment", "f4", (len(TERMS),)),
        ("gram", "f4", (len(TERMS) * (len(TERMS) + 1) // 2,)),  # its lower triangle
        ("carry", "f4"),  # the share of today's miss that will pass into tomorrow's guess
        # days_off.py
        ("along", "f4"),  # today's sums of a residual times the contrast,
        ("across", "f4"),  # and of the contrast's square
        ("expected", "f4"),  # today's degree before any of its hours
        ("degrees", "f4", (7,)),  # that of the last of each weekday, unless it was a holiday
        ("observance", "f4"),  # the mean degree of holidays
        ("holidays", "f4"),  # behind it
        ("votes", VOTE, (VOTES,)),
        ("residuals", "i1", (LANES,)),  # by the hour since 1970, in fixed point
        # learning.py: the timeline of yesterday's hours, then today's
        ("root", "f4", (2 * DAY,)),
        ("guess", "f4", (2 * DAY,)),  # today's as on an ordinary day; yesterday's with its degree
        ("shape", "f4", (2 * DAY,)),  # by the calendar alone
        ("unit", "f4", (DAY,)),  # today's typical errors
        ("contrast", "f4", (DAY,)),  # what a degree of one adds to today's guess
        ("reservoir", "f4", (RULES * UNITS,)),
    ]
)


@step
def clip(value: Real, limit: Real) -> Real:
    return min(max(value, -limit), limit)


@step
def ratio_of(root: Real, level: Real) -> Real:
    return min(root, _LARGEST_RATIO * level) / level


@step
def agreed(a: Real, b: Real) -> Real:
    """What two values agree on: the one nearer zero, or zero if their signs differ."""
    return max(min(a, b), min(max(a, b), ZERO))
