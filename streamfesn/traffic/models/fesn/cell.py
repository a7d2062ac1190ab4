"""What a cell knows of itself, and the first guess that this gives for the hours ahead.

Everything is in square roots of the traffic, which even out the noise of night and day. The shapes
are ratios to the cell's level. The first guess is the usual day plus a weighted sum of opinions on how
this hour will differ from it; each cell learns its own weights.
"""

from typing import Any, TypeAlias

import numpy as np

from streamfesn.compiled import Array, Record, step
from streamfesn.traffic.calendar import DAY, WEEK, WEEKEND
from streamfesn.traffic.history import kept_value
from streamfesn.traffic.settings import RULES, UNITS

OPINIONS = 8
KIND, SLOT, BLOCK, MID, FAST, YESTERDAY, GROWTH, LAST_WEEK = range(OPINIONS)
BLOCK_HOURS = 6
LANES = 32  # hours worked on together: a day and its two neighbours, rounded up to whole vectors
WEEKS = 3  # past weeks that are looked up in the history

Real: TypeAlias = Any  # single or double precision, as the arguments are
f32 = np.float32
ONE, ZERO = f32(1), f32(0)
TINY = f32(1e-18)  # keeps divisors from zero, and fading sums from the slow denormal numbers
LEAST_ERROR = f32(2e-4)  # of the mean: even a perfectly regular cell has an interval
_KIND_SHRINK, _SLOT_SHRINK, _BLOCK_SHRINK = f32(1), f32(3), f32(12)  # n readings count n / (n + this)
_SLOT_SHARE = f32(0.6)  # of an hour of the week's own habit, in the shape that defines the level
_UNSURE = f32(0.5)  # an hour seen n times on this kind of day errs by 1 + this / (n + 0.5)
_NIGHT = f32(0.1)  # of the mean: the noise of an empty hour is that of this much traffic

CELL = np.dtype(
    [
        ("hour", "i4"),  # of the newest reading
        ("age", "i4"),  # readings
        ("dead", "i4"),  # zeros since the level collapsed
        ("span", "i4"),  # hours into the present episode; 0 if there is none
        ("passed", "i4", (2,)),  # the first and last hour of the last long episode that passed
        ("shifted", "i4"),  # the hour at which the last shift began
        ("shift", "f4"),  # and its factor on the traffic
        ("level", "f4"),
        ("usual", "f4"),  # the level over the last week or so
        ("former", "f4"),  # the level before the last shift
        ("jump", "f4"),  # the product of all shifts
        ("settled", "f4"),  # readings behind the level
        ("mean", "f4"),  # of `day`
        ("error", "f4"),  # the first guess's mean absolute error, over the level
        ("calm", "f4"),  # the lowest that it has been of late
        ("checks", "f4"),  # readings behind the error
        ("growth", "f4"),  # from one day to the next
        ("this_week", "f4"),  # running means of the roots, and of those a week before them
        ("last_week", "f4"),
        ("departure", "f4"),  # the newest miss, relative to the first guess
        ("lean", "f4"),  # its mean over some hours
        ("offset", "f4"),  # its mean over the episode
        ("recent", "f4", (3,)),  # the newest residuals: clipped misses, in typical errors
        ("means", "f4", (3,)),  # their running means over 4, 12 and 48 hours
        ("power", "f4"),  # their mean square
        ("hourly", "f4"),  # their covariance with the hour before
        ("daily", "f4"),  # and with the half day before
        ("rough", "f4"),  # their size of late
        ("change", "f4"),  # the size of what the hour before does not explain
        ("contrast", "f4"),  # from 0 to 1: how surely its days off differ from its workdays
        ("zeros", "f4"),  # the share of readings that are zero
        ("trust", "f4", (OPINIONS,)),
        ("moment", "f4", (OPINIONS,)),
        ("gram", "f4", (OPINIONS, OPINIONS)),
        ("reservoir", "f4", (RULES * UNITS,)),
        ("day", "f4", (DAY,)),  # the shape of the day, with a memory of weeks
        ("mid", "f4", (DAY,)),  # of a week, with the weekly habits taken out
        ("fast", "f4", (DAY,)),  # of days, likewise
        ("last", "f4", (DAY,)),  # yesterday's roots over `jump`, likewise
        ("noise", "f4", (DAY,)),  # each hour's error over `error`
        ("miss", "f4", (DAY,)),  # yesterday's misses, unclipped
        ("guessed", "f4", (DAY,)),  # and its first guesses, as roots over `jump`, in case of a correction
        ("kind", "f4", (2 * DAY,)),  # the shape of a workday, then of a day off
        ("block", "f4", (WEEK // BLOCK_HOURS,)),  # how each quarter of a weekday differs from its kind
        ("slot", "f4", (WEEK,)),  # and each hour of the week
        ("day_n", "u1", (DAY,)),  # readings behind each of those
        ("kind_n", "u1", (2 * DAY,)),
        ("block_n", "u1", (WEEK // BLOCK_HOURS,)),
        ("slot_n", "u1", (WEEK,)),
    ]
)

# A cell's tables laid out along consecutive hours, so that the arithmetic on them is vectorised.
_LOOKED_UP = ("day", "mid", "fast", "last", "noise", "miss", "kind", "block", "slot")
_COUNTS = ("day_n", "kind_n", "block_n", "slot_n", "off")
OUTLOOK = np.dtype(
    [
        *((name, "f4", (LANES,)) for name in (*_LOOKED_UP, *_COUNTS)),
        ("past", "f4", (WEEKS, LANES)),  # the roots at the same local hour of past weeks; negative if none
        ("opinions", "f4", (OPINIONS, LANES)),
        ("scaled", "f4", (OPINIONS,)),  # those of lane 0, in typical errors
        ("shape", "f4", (LANES,)),  # by the calendar alone
        ("guess", "f4", (LANES,)),
        ("unit", "f4", (LANES,)),  # its typical error
    ]
)


@step
def clip(value: Real, limit: Real) -> Real:
    return min(max(value, -limit), limit)


@step
def kind_of(slot: int) -> int:
    return slot % DAY + (DAY if slot >= WEEKEND else 0)


@step
def look_up(
    cell: Record, ring: Array, origin: int, slots: Array, first: int, hours: int, minimum: float, view: Record
) -> None:
    """Fill the first lanes of `view` with the tables at `hours` hours from `first` on."""
    for lane in range(hours):
        hour = first + lane
        slot = np.uint32(slots[np.uint64(hour)])
        at, block = slot % np.uint32(DAY), slot // np.uint32(BLOCK_HOURS)
        kind = at + np.uint32(DAY if slot >= WEEKEND else 0)
        view.day[lane], view.day_n[lane] = cell.day[at], cell.day_n[at]
        view.mid[lane], view.fast[lane], view.last[lane] = cell.mid[at], cell.fast[at], cell.last[at]
        view.noise[lane], view.miss[lane], view.off[lane] = cell.noise[at], cell.miss[at], slot >= WEEKEND
        view.kind[lane], view.kind_n[lane] = cell.kind[kind], cell.kind_n[kind]
        view.block[lane], view.block_n[lane] = cell.block[block], cell.block_n[block]
        view.slot[lane], view.slot_n[lane] = cell.slot[slot], cell.slot_n[slot]
        for week in range(WEEKS):
            then, value = hour - WEEK * (week + 1), np.nan
            if 0 <= then <= cell.hour and not cell.passed[0] <= then <= cell.passed[1]:
                moved = (
                    np.int64(slot) - slots[np.uint64(then)]
                )  # one by a change of clocks, more by a holiday
                if abs(moved) <= 1 and then + moved <= cell.hour:
                    value = kept_value(ring, origin, then + moved)
            view.past[week, lane] = (value - minimum) * (cell.shift if then < cell.shifted else 1.0)
    for week in range(WEEKS):
        for lane in range(LANES):
            value = view.past[week, lane]
            view.past[week, lane] = np.sqrt(value) if value >= 0 else -ONE


@step
def first_guess(cell: Record, days: int, view: Record) -> None:
    """Fill in the opinions, the guess and its typical error. The lanes lie `days` after yesterday."""
    mean, error, floor = cell.mean, cell.error, _NIGHT * cell.mean + TINY
    growth = cell.growth * f32(days) / (mean + floor)
    since_yesterday = cell.jump / cell.level
    since_last_week = (cell.this_week + TINY) / ((cell.last_week + TINY) * cell.level)
    kind_shrink = _KIND_SHRINK * (ONE - cell.contrast) + TINY
    for i in range(LANES):
        day, seen = view.day[i], view.kind_n[i]
        by_kind = (view.kind[i] - day) * seen / (seen + kind_shrink)
        by_slot = view.slot[i] * view.slot_n[i] / (view.slot_n[i] + _SLOT_SHRINK)
        shape = max(day + by_kind + _SLOT_SHARE * by_slot, ZERO)
        unit = max(
            error * view.noise[i] * np.sqrt((shape + floor) / (day + floor)), LEAST_ERROR * mean + TINY
        )
        unit *= ONE + _UNSURE / (seen + f32(0.5))
        view.shape[i], view.unit[i], view.guess[i] = shape, unit, day
        view.opinions[KIND, i] = by_kind
        view.opinions[SLOT, i] = by_slot
        view.opinions[BLOCK, i] = view.block[i] * view.block_n[i] / (view.block_n[i] + _BLOCK_SHRINK)
        view.opinions[MID, i] = view.mid[i] - day
        view.opinions[FAST, i] = view.fast[i] - day
        view.opinions[YESTERDAY, i] = view.last[i] * since_yesterday - day
        view.opinions[GROWTH, i] = growth * (shape + floor)
        last_week = clip(view.past[0, i] * since_last_week - shape, f32(4) * unit)
        view.opinions[LAST_WEEK, i] = last_week if view.past[0, i] >= 0 else ZERO
    for k in range(OPINIONS):
        trust = cell.trust[k]
        for i in range(LANES):
            view.guess[i] += trust * view.opinions[k, i]
    for i in range(LANES):
        view.guess[i] = max(view.guess[i], ZERO)
