"""How much of a day a cell believes: one rule for wild readings, outages, odd days and new regimes.

What happens once is played down, and what repeats is believed. A miss counts up to a few typical errors,
or as far as yesterday or last week showed the same. A day weighs the less, the more is left unexplained:

    weight = 1 / (1 + (max(size − 1.6, 0) / 0.9)²),   size = the mean unexplained residual

So no extreme stretch enters a running mean. When odd days go on, the shapes jump to them, as the level
does to a shift, and they jump back after one day that fits the former ones.
"""

import numpy as np

from streamfesn.compiled import Record, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn.cell import HALF, ONE, TINY, ZERO, Real, agreed, clip, f32, ratio_of
from streamfesn.traffic.models.fesn.noise import set_error, tolerance
from streamfesn.traffic.models.fesn.shapes import KIND_MEMORY, keep_for_next_week, last_week

BELIEVED = f32(2.5)  # typical errors: two standard deviations of a normal error
_NOVEL = f32(2.5)  # of the mean: how far the first weekend may be from the workdays
_CONFIRMED = f32(1)  # of the mean: the most that a repeat makes believed
_WILD = f32(5)  # of the mean: a larger miss is a fault of the counter, however often it comes
_ORDINARY, _HALF_WEIGHT = f32(1.6), f32(0.9)  # see above; a day's size is 1 on average
_LARGEST = f32(6)  # of a residual in a day's size, so that a few wild hours leave the others their weight
_ODD = f32(2.6)  # the size of a day that may begin a new regime
_RESCALED = f32(3)  # a day whose roots differ by this factor is a matter for the level
_ALIKE = f32(0.6)  # the share that two such days must have in common to be one
_UNLIKE_DAYS = 3  # odd days that are a new regime even if they have nothing in common
_RETURN_DAYS = 45  # after which the former shapes are forgotten: longer than Ramadan
_LARGEST_JUMP = f32(2)  # of the mean, in one hour: more is a wild reading
_FIXED_POINT = f32(2500)  # so that two bytes hold a whole day's traffic in one hour
_DAYS_AFTER = f32(3)  # what the shapes are worth after a jump
_REPEAT_KEEP = f32(0.85)  # an hour: a repeat shows within a few hours, and is forgotten as soon
_REPEAT_RIDGE = f32(70)  # some ten times what noise sums to

REVIEW = np.dtype(  # of today, once it is over
    [
        (name, "f4", (DAY,))
        for name in (
            "ratio",  # negative if missing
            "judged",  # 1 if the hour was read, and had been before; otherwise 0
            "miss",  # from the guess at the day's degree; 0 unless judged
            "before",  # yesterday's
            "believed",  # the part of the miss that is learned
            "target",  # the ratio that the shapes move toward; negative if missing
            "foretold",  # the part of its departure from the shape that recent days gave
            "departure",  # what the recent memories move toward
            "moved",  # by the mean day
            "scratch",
        )
    ]
)


@step
def limits(cell: Record, day: Record) -> tuple[Real, Real]:
    """How much of a miss is believed unconfirmed: so many typical errors, or on a new kind of day so much."""
    seen = cell.kind_days[day.weekend[day.weekday]]
    return BELIEVED * tolerance(cell) + f32(2) / max(seen * seen, ONE), _NOVEL * max(ONE - seen, ZERO)


@step
def believed_of(miss: Real, always: Real, unless_wild: Real) -> Real:
    return clip(miss, max(always, unless_wild if miss < _WILD else ZERO))


@step
def believe(cell: Record, day: Record, plan: Record, review: Record) -> Real:
    """Fill in the believed misses of today, the first day of `plan`, and return the day's weight."""
    limit, novel = limits(cell, day)
    size = hours = ZERO
    for at in range(DAY):
        miss, before = review.miss[at], review.before
        left, right = before[abs(at - 1)], before[DAY - 1 - abs(DAY - 2 - at)]  # mirrored at midnight
        near = max(abs(agreed(miss, left)), abs(agreed(miss, right)))
        again = min(abs(agreed(miss, before[at])), near)  # a lone spike is not confirmed by another
        again = min(max(again, abs(agreed(miss, last_week(cell, day.weekday, at)))), _CONFIRMED)
        review.believed[at] = believed_of(miss, limit * plan.unit[at], max(again, novel))
        unexplained = max(abs(miss) - max(again, novel), min(abs(miss), plan.unit[at]))
        size += min(unexplained / plan.unit[at], _LARGEST)
        hours += review.judged[at]
    return weight_of(size / (max(hours, ONE) * tolerance(cell)))


@step
def weight_of(size: Real) -> Real:
    excess = max(size - _ORDINARY, ZERO) / _HALF_WEIGHT
    return ONE / (ONE + excess * excess)


@step
def track_repeats(cell: Record, at: int, residual: Real) -> None:
    """Compare the residual of today's hour `at` with yesterday's."""
    before = ZERO
    if cell.root[at] >= 0:
        before = clip((ratio_of(cell.root[at], cell.level) - cell.guess[at]) / cell.unit[at], f32(10))
    cell.repeated = _REPEAT_KEEP * cell.repeated + before * clip(residual, f32(10)) + TINY
    cell.repeatable = _REPEAT_KEEP * cell.repeatable + before * before + TINY


@step
def repetition(cell: Record) -> Real:
    """From 0 to 1: how far the last hours have repeated large misses of the day before."""
    return min(max(cell.repeated / (cell.repeatable + _REPEAT_RIDGE), ZERO), ONE)


@step
def jump_shapes(cell: Record, day: Record, plan: Record, review: Record) -> bool:
    """Jump, if today calls for it. Returns whether it did."""
    if cell.today > cell.shapes_jumped + _RETURN_DAYS:
        cell.former_error = 0
    is_odd = cell.level_jumped != cell.today and _misfit(cell, day, plan, review) > _ODD * tolerance(cell)
    cell.odd_days = cell.odd_days + 1 if is_odd else 0
    off = day.weekend[day.weekday]
    if is_odd and cell.former_error > 0 and _fits_former(cell, off, review):
        for at in range(DAY):
            for kind in range(2):
                cell.kind[kind, at] = f32(cell.former_kind[kind, at]) / _FIXED_POINT
        cell.kind_days[0] = cell.kind_days[1] = min(HALF * KIND_MEMORY, f32(cell.age / DAY / 7))
        cell.error, cell.former_error = cell.former_error, 0
    elif cell.odd_days >= _UNLIKE_DAYS or (cell.odd_days > 1 and _alike(plan, review) > _ALIKE):
        _jump(cell, off, plan, review)
        for at in range(DAY):  # it may yet prove to be this weekday's habit
            keep_for_next_week(cell, day.weekday, at, review.miss[at])
    else:
        return False
    cell.odd_days = cell.repeated = cell.repeatable = 0
    for at in range(DAY):
        cell.recent.mid[at] = cell.recent.trend[at] = cell.recent.yesterday[at] = 0
    return True


@step
def _misfit(cell: Record, day: Record, plan: Record, review: Record) -> Real:
    """The size of today's misses beyond last week's, or if less, of those a change of level would leave."""
    ratios = misses = hours = ZERO
    for at in range(DAY):
        ratios, misses = ratios + review.judged[at] * review.ratio[at], misses + review.miss[at]
        hours += review.judged[at]
    factor = ratios / max(ratios - misses, TINY)
    if cell.shifted_hours > 0 or not ONE / _RESCALED < factor < _RESCALED:
        return ZERO
    plain = rescaled = ZERO
    for at in range(DAY):
        miss, unit = review.miss[at], plan.unit[at]
        plain += min(abs(miss - agreed(miss, last_week(cell, day.weekday, at))) / unit, _LARGEST)
        left = review.judged[at] * (review.ratio[at] / (factor + TINY) - (review.ratio[at] - miss))
        rescaled += min(abs(left) / unit, _LARGEST)
    return min(plain, rescaled) / max(hours, f32(DAY / 2))


@step
def _alike(plan: Record, review: Record) -> Real:
    both = today = before = TINY
    for at in range(DAY):
        x, y = (
            clip(review.before[at] / plan.unit[at], f32(20)),
            clip(review.miss[at] / plan.unit[at], f32(20)),
        )
        both, today, before = both + x * y, today + y * y, before + x * x
    return both / max(today, before)


@step
def _fits_former(cell: Record, off: int, review: Record) -> bool:
    from_former = from_guess = ZERO
    for at in range(DAY):
        from_former += review.judged[at] * abs(
            review.ratio[at] - f32(cell.former_kind[off, at]) / _FIXED_POINT
        )
        from_guess += abs(review.miss[at])
    return bool(from_former < HALF * from_guess)


@step
def _jump(cell: Record, off: int, plan: Record, review: Record) -> None:
    """Move the shapes by what the last two days have in common, and the error to what they do not."""
    if cell.former_error == 0:
        for at in range(DAY):
            for kind in range(2):
                cell.former_kind[kind, at] = np.uint16(
                    min(cell.kind[kind, at], f32(DAY)) * _FIXED_POINT + HALF
                )
        cell.former_error = cell.error
    cell.shapes_jumped = cell.today
    apart, own, other = ZERO, TINY, TINY
    for at in range(DAY):
        own, other = own + cell.kind[off, at], other + cell.kind[1 - off, at]
    for at in range(DAY):
        x, y = clip(review.before[at], _LARGEST_JUMP), clip(review.miss[at], _LARGEST_JUMP)
        apart += abs(x - y) / f32(DAY)
        shift = clip(HALF * (x + y), f32(1.5) * abs(agreed(x, y)) + plan.unit[at])
        shift = max(shift + plan.guess[at] - plan.shape[at], -cell.kind[off, at])
        cell.kind[off, at] += shift
        cell.kind[1 - off, at] += shift * min(other / own, ONE)  # a quiet kind of day moves in proportion
    cell.kind_days[off] = min(cell.kind_days[off], _DAYS_AFTER)
    cell.kind_days[1 - off] = min(cell.kind_days[1 - off], ONE)
    for weekday in range(7):
        cell.weekday_days[weekday] = min(cell.weekday_days[weekday], _DAYS_AFTER)
    set_error(cell, max(cell.error, f32(0.7) * apart))  # two days differ by √2 errors
    cell.error_days = min(cell.error_days, ONE)
