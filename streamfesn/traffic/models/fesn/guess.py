"""The first guess of a day: the cell's mean day, plus a weighted sum of TERMS for how this one will differ.

    guess = day + Σₖ weightₖ · termₖ

Each cell learns its own weights, by a ridge regression toward common ones that forgets over four weeks.
"""

import numpy as np

from streamfesn.compiled import Record, disjoint_step, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn.cell import FLOOR, LANES, ONE, TERMS, TINY, ZERO, Real, clip, f32
from streamfesn.traffic.models.fesn.noise import error_on, unit_of
from streamfesn.traffic.models.fesn.shapes import (
    MID_MEMORY,
    day_rate,
    kind_factor,
    last_week,
    share_off,
)
from streamfesn.traffic.settings import MAX_HORIZON

KIND, WEEKDAY, BROAD_WEEKDAY, MID, TREND, YESTERDAY, GROWTH, LAST_WEEK = range(len(TERMS))
_COUNT = len(TERMS)
_COMMON_WEIGHTS = np.array([0.8, 0.5, 0.35, 0.4, 0.0, 0.05, 0.0, 0.0], f32)  # about the mean of real cells'
_RIDGE = f32(300)  # hours that those are worth
_MEMORY = f32(28)  # days: some eighty hours for each weight
_LARGEST_TERM = f32(20)  # typical errors: an hour with a larger one counts as if scaled down to this
_ODD_HOUR = f32(3)  # typical errors, beyond which last week's departure was a single event
_LEAST_OWN = f32(0.6)  # of a weekday's habit, that a holiday takes from a Sunday
_SWEEPS = 12  # of Gauss-Seidel a day, from the last solution
_EVE = f32(0.6)  # how far the evening before a holiday is like a Friday's
_EVENING = np.clip((np.arange(DAY) - 16) / 6, 0, 1).astype(f32)  # from five o'clock, wholly from ten
_REACH = 3  # hours each way over which a weekday's habit is smoothed
_BROAD = (np.array([2, 3, 4, 4, 4, 3, 2]) / 22).astype(f32)
_TRIANGLE = np.array(
    [[max(k, j) * (max(k, j) + 1) // 2 + min(k, j) for j in range(_COUNT)] for k in range(_COUNT)]
)

PLAN_HOURS = DAY + MAX_HORIZON + LANES
PLAN = np.dtype(  # consecutive days, from the start of today
    [
        ("padded", "f4", (DAY + 2 * _REACH,)),  # scratch
        ("size", "f4", (DAY,)),  # the last planned day's shape over the mean day
        ("terms", "f4", (_COUNT, PLAN_HOURS)),
        *((name, "f4", (PLAN_HOURS,)) for name in ("day", "shape", "guess", "contrast", "unit")),
        *(
            (name, "f4", (PLAN_HOURS,))
            for name in ("degree", "holiday", "workday", "unseen", "fleet_weekday", "fleet_shape")
        ),
    ]
)


@step
def start_weights(cell: Record) -> None:
    for k in range(_COUNT):
        cell.weights[k] = _COMMON_WEIGHTS[k]
    cell.carry = ONE


@disjoint_step
def plan_day(cell: Record, recent: Record, day: Record, ahead: int, degree: Real, plan: Record) -> None:
    """Fill in the day that lies `ahead` of today. The guess is for a degree of 0, the rest for `degree`."""
    first, weights, terms = np.uint64(DAY * ahead), cell.weights, plan.terms
    weekday, other, off = day.weekday, day.other, day.weekend[day.weekday]
    in_mean, by_kind, by_weekday = share_off(cell), kind_factor(cell, off), cell.weekday_share[weekday]
    to_other, by_other = kind_factor(cell, day.weekend[other]) - by_kind, cell.weekday_share[other]
    own = min(max(weights[WEEKDAY] + weights[BROAD_WEEKDAY], _LEAST_OWN), ONE)
    eve = _EVE * own * cell.weekday_share[day.evening] * f32(day.evening != day.like)
    error, growth = error_on(cell, off), cell.growth * f32(max(ahead, 1))
    days_on = f32(min(max(ahead, 1), 3))  # that the trend runs
    like, evening = day.like, day.evening
    kind_weight, weekday_weight, broad_weight = weights[KIND], weights[WEEKDAY], weights[BROAD_WEEKDAY]
    for at in range(DAY):
        i = first + np.uint64(at)
        apart = cell.kind[1, at] - cell.kind[0, at]
        mean = cell.kind[0, at] + in_mean * apart
        kind, habit = by_kind * apart, by_weekday * cell.weekday[weekday, at]
        contrast = kind_weight * to_other * apart + own * (by_other * cell.weekday[other, at] - habit)
        tonight = eve * _EVENING[at] * (cell.weekday[evening, at] - cell.weekday[like, at])
        plan.day[i], plan.contrast[i], plan.guess[i] = mean, contrast, mean + tonight
        terms[KIND, i], terms[WEEKDAY, i], plan.padded[_REACH + at] = kind, habit, habit
    for at in range(_REACH):
        plan.padded[at], plan.padded[_REACH + DAY + at] = plan.padded[_REACH], plan.padded[_REACH + DAY - 1]
    for at in range(DAY):
        i, broad = first + np.uint64(at), ZERO
        for near in range(2 * _REACH + 1):
            broad += _BROAD[near] * plan.padded[at + near]
        terms[BROAD_WEEKDAY, i] = broad
        guess = plan.guess[i] + kind_weight * terms[KIND, i]
        guess += weekday_weight * terms[WEEKDAY, i] + broad_weight * broad
        shape = max(guess + degree * plan.contrast[i], ZERO)
        size = (shape + FLOOR) / (plan.day[i] + FLOOR)
        plan.guess[i], plan.shape[i], plan.size[at] = guess, shape, size
        plan.unit[i] = unit_of(error, cell.noise[at], size)
    for at in range(DAY):
        i, size = first + np.uint64(at), plan.size[at]
        terms[MID, i], terms[TREND, i] = recent.mid[at] * size, recent.trend[at] * size * days_on
        terms[YESTERDAY, i], terms[GROWTH, i] = recent.yesterday[at] * size, growth * plan.shape[i]
        then = last_week(cell, weekday, at)
        terms[LAST_WEEK, i] = then / (ONE + (then / (_ODD_HOUR * plan.unit[i])) ** 4)
    for at in range(DAY):
        i = first + np.uint64(at)
        guess = plan.guess[i]
        for k in range(MID, _COUNT):
            guess += weights[k] * terms[k, i]
        plan.guess[i] = guess


@step
def fit_weights(cell: Record, plan: Record, review: Record, day_weight: Real) -> None:
    """Take today, the first day of `plan`: whose hours weigh one over their error, for the median."""
    keep = ONE - ONE / _MEMORY
    for k in range(_COUNT):
        cell.moment[k] = keep * cell.moment[k] + TINY
    for k in range(len(cell.gram)):
        cell.gram[k] = keep * cell.gram[k] + TINY
    for at in range(DAY):
        target, largest = review.believed[at], plan.unit[at] * _LARGEST_TERM
        for k in range(_COUNT):
            target += cell.weights[k] * plan.terms[k, at]
            largest = max(largest, abs(plan.terms[k, at]))
        weight = day_weight * review.judged[at] / max(abs(review.miss[at]) / plan.unit[at], ONE)
        weight *= (_LARGEST_TERM / largest) ** 2
        for k in range(_COUNT):
            factor = weight * plan.terms[k, at]
            cell.moment[k] += factor * target
            for j in range(k + 1):
                cell.gram[_TRIANGLE[k, j]] += factor * plan.terms[j, at]


@step
def solve_weights(cell: Record) -> None:
    for _ in range(_SWEEPS):
        for k in range(_COUNT):
            common = _COMMON_WEIGHTS[k] + f32(k == KIND) * cell.distinct * (ONE - _COMMON_WEIGHTS[KIND])
            pull = cell.moment[k] + _RIDGE * (common - cell.weights[k])
            for j in range(_COUNT):
                pull -= cell.gram[_TRIANGLE[k, j]] * cell.weights[j]
            cell.weights[k] = clip(cell.weights[k] + pull / (cell.gram[_TRIANGLE[k, k]] + _RIDGE), f32(1.5))


@step
def shapes_carry(cell: Record, today: Record, later: Record) -> Real:
    """The share of today's departure that the shapes will pass into a later day's guess."""
    off, later_off = today.weekend[today.weekday], later.weekend[later.weekday]
    taken, days = day_rate(cell, ONE), cell.kind_days[later_off]
    if days == 0:
        return taken if off != later_off else ONE
    by_kind = cell.weights[KIND] * (days + ONE) / (days + f32(2) - cell.distinct)
    return (ONE - by_kind) * taken + by_kind * f32(off == later_off) / (days + ONE)


@step
def carry_of(cell: Record, today: Record) -> Real:
    """The share of today's miss that will pass into the next such day's guess, the level apart."""
    taken = day_rate(cell, ONE)
    carry = shapes_carry(cell, today, today) + cell.weights[YESTERDAY] * (ONE - taken)
    carry += cell.weights[MID] * max(ONE / MID_MEMORY - taken, ZERO)
    return min(max(carry, ZERO), ONE)
