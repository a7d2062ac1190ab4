"""How large a cell's misses typically are, and how they hang together from hour to hour.

    unit = error · noiseₕ · √(shapeₕ / dayₕ) · (1 + 0.5 / (n + 0.5))

is the typical error of an hour h on a kind of day seen n times. `error` and `noise` move by the ratio of
the believed misses to their unit, so that one wild reading cannot swell them.
"""

import numpy as np

from streamfesn.compiled import Record, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn.cell import HALF, ONE, TINY, ZERO, Real, clip, f32

LEAST_ERROR = f32(2e-4)  # even a perfectly regular cell has an interval
_MOST_ERROR = f32(2)  # the mean miss of a cell that is nearly always empty
_FIRST_ERROR = f32(0.3)  # of a cell's first day
_LEAST_GUESS = f32(0.05)  # for what days differ by, however smooth
_FIRST_DAYS = f32(0.1)  # what that guess is worth
_UNSURE = f32(0.5)  # a mean of n days errs by about 1 / 2n more than the true shape
_ERROR_MEMORY = f32(7)  # days: a week, so that no weekday stands out
_CHANGED = f32(1.5)  # the factor by which noise seldom moves two days' mean residual
_SMOOTH = f32(1)  # see `tolerance`
_NOISE_MEMORY = f32(30)  # days, since each hour has one miss a day
_CORRELATION_MEMORY = f32(21)  # days: some 500 residuals pin a correlation to within 0.05
_LEAN_MEMORY = f32(12)  # hours
_LARGEST_RESIDUAL = f32(3.5)  # that counts in the typical error
RESIDUAL = f32(1.5)  # typical errors of a miss that say something about the next hours


@step
def start_noise(cell: Record) -> None:
    cell.error, cell.error_days, cell.hourly, cell.rough = _FIRST_ERROR, _FIRST_DAYS, HALF, HALF
    cell.last_size = ONE
    for at in range(DAY):
        cell.noise[at] = ONE


@step
def guess_error(cell: Record) -> None:
    """Until a miss has been measured, take the error from how ragged the first day was."""
    ragged = hours = ZERO
    for at in range(1, DAY - 1):
        if cell.error_days <= _FIRST_DAYS and min(cell.seen[at - 1], cell.seen[at], cell.seen[at + 1]) > 0:
            ragged += abs(HALF * (cell.kind[0, at - 1] + cell.kind[0, at + 1]) - cell.kind[0, at])
            hours += ONE
    if hours > DAY / 3:
        cell.error = min(_LEAST_GUESS + ragged / hours, _FIRST_ERROR)


@step
def error_on(cell: Record, off: int) -> Real:
    return cell.error * (ONE + _UNSURE / (cell.kind_days[off] + HALF))


@step
def unit_of(error: Real, noise: Real, size: Real) -> Real:
    return max(error * noise * np.sqrt(size), LEAST_ERROR)


@step
def tolerance(cell: Record) -> Real:
    """From 1 up. Where each hour's miss is like the last, a whole day is one draw, and strays further."""
    return ONE + _SMOOTH * max(cell.hourly, ZERO) ** 4


@step
def track(cell: Record, residual: Real) -> None:
    """Take an hour's residual into the running means."""
    bounded = clip(residual, RESIDUAL)
    cell.lean += (bounded - cell.lean) / _LEAN_MEMORY + TINY
    cell.rough += (abs(bounded) - cell.rough) / _LEAN_MEMORY + TINY


@step
def measure_noise(cell: Record, plan: Record, review: Record, weight: Real, share: Real) -> None:
    """Take the believed misses of today, the first day of `plan`, of which this `share` counts."""
    residuals, judged = review.scratch, review.judged
    hours = size = power = hourly = daily = lean = total = ZERO
    before = ZERO
    for at in range(DAY):
        residuals[at] = clip(review.believed[at] / plan.unit[at], _LARGEST_RESIDUAL)
        bounded = clip(residuals[at], RESIDUAL)
        hours, size = hours + judged[at], size + abs(residuals[at])
        power, hourly, daily = power + bounded * bounded, hourly + bounded * before, daily + bounded * lean
        total += bounded
        before, lean = bounded, lean + (bounded - lean) / f32(8)
    # An odd day counts half at least, or the error could never grow; unless it missed all to one side.
    weight = share * max(weight, HALF * (ONE - (total / (RESIDUAL * hours + TINY)) ** 4))
    if hours * weight < f32(0.1):
        return
    days, size_today = weight * hours / f32(DAY), size / hours
    twice = max(min(size_today, cell.last_size), ONE / (max(size_today, cell.last_size) + TINY))
    if (
        twice > _CHANGED * tolerance(cell) and hours > DAY / 2
    ):  # two days agree that the error is not what it was
        cell.error_days = min(cell.error_days, _ERROR_MEMORY / twice**2)
    cell.last_size = size_today
    cell.error_days = min(cell.error_days + days, _ERROR_MEMORY)
    set_error(cell, cell.error * (ONE + (size / hours - ONE) * days / cell.error_days))
    if power > 0:
        rate = days / min(f32(cell.age / DAY), _CORRELATION_MEMORY)
        cell.hourly += rate * (clip(f32(1.04) * hourly / power, ONE) - cell.hourly)
        cell.daily += rate * (daily / power - cell.daily)

    # Each hour's share of the error, with half as much from its neighbours.
    rate, mean = weight / min(f32(cell.age / DAY) + f32(6), _NOISE_MEMORY), max(size / hours, f32(0.3))
    total = ZERO
    for at in range(DAY):
        excess = ZERO
        for apart in range(-1, 2):
            near = (at + DAY + apart) % DAY
            excess += judged[near] * (min(abs(residuals[near]) / mean, f32(3)) - ONE) / f32(1 + abs(apart))
        cell.noise[at] = max(cell.noise[at] * (ONE + rate * excess), f32(0.05))
        total += cell.noise[at]
    for at in range(DAY):
        cell.noise[at] *= f32(DAY) / total


@step
def set_error(cell: Record, error: Real) -> None:
    cell.error = min(max(error, LEAST_ERROR), _MOST_ERROR)
