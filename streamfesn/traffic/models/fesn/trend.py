"""The guess for a cell that changes steadily: each hour goes on from its last value as it has been going.

    trend = last + days ahead · change,   share = most / (1 + (Σ |Δ²| / (steady · Σ |Δ|))¹⁰)

where Δ is an hour's change over a day, and `change` the last two of those, evened out among the hours.
Noise makes the change from one day to the next differ from the change before it by 1.4 to 1.7 times its
own size. Where it has differed by much less all week, the cell is *steady*, and the trend takes over.
"""

import numpy as np

from streamfesn.compiled import Record, step
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.models.fesn.cell import ONE, TINY, ZERO, Real, clip, f32

_STEADY = f32(0.75)  # the ratio of those sizes at which the trend counts half
_MOST = f32(0.8)  # of the forecast that it makes, since two unlike guesses err less than either
_EVEN = f32(0.3)  # of an hour's change that is the whole day's
_LAST = f32(0.75)  # the weight of the last day's change; that of the day before has the rest
_FURTHEST = f32(0.15)  # of the level: a trend that leads further from the guess follows a wild reading
_LEAST_HOURS = 3 * DAY  # with three days running known


@step
def steadiness(past: Record) -> Real:
    """The trend's share in the forecast."""
    ratios, first = past.ratios, past.starts[0] + np.uint64(DAY + 1) - np.uint64(WEEK + 2 * DAY)
    change = bend = hours = TINY
    for i in range(first, first + np.uint64(WEEK)):
        oldest, middle, newest = ratios[i], ratios[i + np.uint64(DAY)], ratios[i + np.uint64(2 * DAY)]
        known = f32(min(oldest, middle, newest) >= 0)
        change, bend = (
            change + known * abs(newest - middle),
            bend + known * abs(newest - middle - middle + oldest),
        )
        hours += known
    return _MOST / (ONE + min(bend / (change * _STEADY), f32(10)) ** 10) if hours >= _LEAST_HOURS else ZERO


@step
def follow_trend(past: Record, steady: Real, before: int, change: Record, guess: Record) -> None:
    """Move the `guess` of the day after `before` hours ahead toward the trend. `change` is scratch."""
    ratios, days = past.ratios, f32(before // DAY + 1)
    for lane in range(np.uint64(DAY + 1)):
        last, middle, oldest = (
            ratios[past.starts[0] + lane],
            ratios[past.starts[1] + lane],
            ratios[past.starts[2] + lane],
        )
        known = min(last, middle, oldest) >= 0
        change[lane] = _LAST * (last - middle) + (ONE - _LAST) * (middle - oldest) if known else ZERO
    change[DAY + 1], mean = change[DAY], ZERO
    for lane in range(1, DAY + 1):
        mean += change[lane] / f32(DAY)
    for lane in range(1, DAY + 1):
        last = ratios[past.starts[0] + np.uint64(lane)]
        near = (change[lane - 1] + change[lane] + change[lane + 1]) / f32(3)
        trend = last + days * (near + _EVEN * (mean - near))
        guess[lane] += steady * clip(max(trend, ZERO) - guess[lane], _FURTHEST) if last >= 0 else ZERO
