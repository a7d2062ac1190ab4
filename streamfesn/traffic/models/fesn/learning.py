"""How a cell learns: each hour is noted as it comes, and each day is learned whole once it is over.

Only then can it be told how odd the day was. Fresh, late and corrected hours all pass through `learn_hour`.
"""

from streamfesn.compiled import Array, Record, step
from streamfesn.reservoir.fesn import reservoir_step
from streamfesn.traffic.admission import LEAP
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.models.fesn import days_off, guess, level, noise, regimes, shapes
from streamfesn.traffic.models.fesn.cell import (
    HALF,
    LANES,
    MISSING,
    ONE,
    TINY,
    TODAY,
    ZERO,
    Real,
    clip,
    f32,
    ratio_of,
)
from streamfesn.traffic.models.fesn.inputs import describe_reading

_AS_OTHER = f32(0.4)  # the weight of a holiday among the Sundays, from which it differs somewhat
_AS_RECENT = f32(0.3)  # the least weight of a day off in the level and the recent departures


@step
def learn_hour(
    cell: Record, hour: int, local: int, root: Real, days: Array, network: Record, work: Record
) -> None:
    """Take the root of the reading at `hour` since 1970, which is the `local` hour of the calendar.

    A MISSING one only brings the cell to that day.
    """
    for skipped in range(max(cell.hour + 1, hour - LANES), hour):
        cell.residuals[skipped % LANES] = 0
    # After a break, hours are held as leaps and come with the next, so only some cells would see their votes.
    votes, cell.hour = cell.age == 0 or hour <= cell.hour + LEAP, hour
    if cell.level == 0:
        if root <= 0:
            return
        _start(cell, root)
    _turn_to(cell, local // DAY, days, work)
    if root < 0:
        return
    at = local % DAY
    now, cell.age = DAY + at, min(cell.age + 1, 2**30)
    cell.root[now] = root
    cell.zeros += (f32(root == 0) - cell.zeros) / f32(min(cell.age, WEEK)) + TINY
    cell.guess[now] *= ONE + cell.drift
    if cell.seen[at] == 0:
        cell.guess[now] = ratio_of(root, cell.level)
    elif level.jump_level(cell, days[cell.today], now):
        _forget_misses(cell, now)
    miss, unit = ratio_of(root, cell.level) - cell.guess[now], cell.unit[at]
    days_off.add_evidence(cell, at, miss)
    residual = (miss - cell.expected * cell.contrast[at]) / unit
    noise.track(cell, residual)
    regimes.track_repeats(cell, at, residual)
    level.drift(cell, clip(residual, regimes.BELIEVED) * unit * regimes.weight_of(f32(2) * abs(cell.lean)))
    if votes:
        days_off.cast_vote(cell, days[cell.today], at, clip(residual, noise.RESIDUAL))
    describe_reading(cell, at, residual, work.inputs.drives)
    reservoir_step(cell.reservoir, work.inputs.drives.all, network.w_in, network.w, network.leak, work.states)


@step
def _start(cell: Record, root: Real) -> None:
    cell.today = -1  # before any day of the calendar
    level.start_level(cell, root)
    noise.start_noise(cell)
    guess.start_weights(cell)
    days_off.start_days_off(cell)
    for at in range(DAY):
        cell.kind[0, at] = cell.kind[1, at] = ONE
    for i in range(2 * DAY):
        cell.root[i] = MISSING


@step
def _forget_misses(cell: Record, now: int) -> None:
    """After a jump, the last hours' misses say nothing about the next."""
    for i in range(now + 1):
        cell.guess[i] = ratio_of(max(cell.root[i], ZERO), cell.level)
        if i >= DAY:
            cell.guess[i] -= cell.expected * cell.contrast[i - DAY]
    cell.lean = cell.along = cell.across = cell.repeated = cell.repeatable = cell.odd_days = 0


@step
def _turn_to(cell: Record, today: int, days: Array, work: Record) -> None:
    """If a later day has begun, learn the one that is over and plan the new one."""
    if today <= cell.today:
        return
    plan = work.plan
    if cell.age > 0:
        _learn_day(cell, days[cell.today], plan, work.review)
        level.age_level(cell, today - cell.today - 1)
    for at in range(DAY):
        cell.root[at] = cell.root[DAY + at] if today == cell.today + 1 else MISSING
        cell.guess[at], cell.shape[at] = cell.guess[DAY + at], cell.shape[DAY + at]
    chance, mean = days_off.own_prior(cell, days[today])
    cell.today, cell.expected, cell.carry = (
        today,
        chance * mean,
        guess.carry_of(cell, days[today]),
    )
    cell.drift = cell.along = cell.across = 0
    guess.plan_day(cell, cell.recent, days[today], TODAY, cell.expected, plan)
    for at in range(DAY):
        cell.root[DAY + at], cell.guess[DAY + at], cell.shape[DAY + at] = (
            MISSING,
            plan.guess[at],
            plan.shape[at],
        )
        cell.unit[at], cell.contrast[at] = plan.unit[at], plan.contrast[at]


@step
def _learn_day(cell: Record, day: Record, plan: Record, review: Record) -> None:
    traffic = ZERO
    for at in range(DAY):
        root = cell.root[DAY + at]
        review.ratio[at] = ratio_of(root, cell.level) if root >= 0 else MISSING
        traffic += max(root, ZERO)
    if traffic == 0:  # the cell is off the air, and keeps its shapes for its return
        return
    before = cell.level
    shapes.meet_hours(cell, review.ratio)
    chance, mean = days_off.own_prior(cell, day)
    estimate, variance = days_off.own_estimate(cell, DAY - 1)
    degree = days_off.posterior(chance, mean, estimate, variance)
    habit = min(degree, cell.degrees[day.weekday]) if day.chance < 0.1 else ZERO  # as it was last week
    cell.degrees[day.weekday] = ZERO if day.holiday else degree
    degree -= habit
    guess.plan_day(cell, cell.recent, day, TODAY, degree, plan)
    for at in range(DAY):
        review.judged[at] = judged = f32(review.ratio[at] >= 0 and cell.seen[at] > 0)
        review.miss[at] = judged * (review.ratio[at] - plan.guess[at] - degree * plan.contrast[at])
        review.before[at] = (
            ratio_of(cell.root[at], cell.level) - cell.guess[at] if cell.root[at] >= 0 else ZERO
        )
        cell.guess[DAY + at] += degree * plan.contrast[at] if cell.seen[at] > 0 else ZERO

    if cell.age > 3 * DAY and regimes.jump_shapes(cell, day, plan, review):
        for at in range(DAY):
            cell.guess[DAY + at] = review.ratio[at]
    else:
        _smooth(cell, day, degree, plan, review)
        if day.holiday and day.chance > HALF:
            days_off.learn_holiday(cell, degree, variance)
    shapes.count_hours(cell, review.ratio)
    scale = shapes.normalise(cell)
    noise.guess_error(cell)
    shapes.judge_weekdays(cell)
    guess.solve_weights(cell)
    level.rescale_level(cell, scale)
    for at in range(DAY):  # the timeline stays what it was in roots
        cell.guess[DAY + at] *= before / cell.level
        cell.shape[DAY + at] /= scale


@step
def _smooth(cell: Record, day: Record, degree: Real, plan: Record, review: Record) -> None:
    """Move every running mean toward what is believed of today."""
    weight = regimes.believe(cell, day, plan, review)
    ordinary = max(ONE - degree, ZERO) ** 2  # how far today speaks for its weekday
    known = min(cell.kind_days[day.weekend[day.weekday]], ONE)  # a new kind of day is neither noise nor drift
    guess.fit_weights(cell, plan, review, weight * ordinary)
    noise.measure_noise(cell, plan, review, weight, known * max(ordinary, HALF))

    excess = size = hours = ZERO
    for at in range(DAY):
        believed = max(review.ratio[at] - review.miss[at] + review.believed[at], ZERO)
        review.target[at] = believed if review.ratio[at] >= 0 else MISSING
        excess += review.judged[at] * (believed - plan.shape[at])
        size, hours = size + review.judged[at] * plan.shape[at], hours + review.judged[at] / f32(DAY)
    as_recent = weight * known * max(ordinary, _AS_RECENT)
    grown = level.smooth_level(cell, excess / max(size, HALF * f32(DAY) * hours + TINY), as_recent * hours)

    as_other = day.like != day.weekday and degree > HALF
    in_mean, left = shapes.share_off(cell), known * (ONE - shapes.day_rate(cell, ONE))
    for at in range(DAY):
        judged, shape, target = review.judged[at], plan.shape[at], review.target[at] / (ONE + grown)
        guessed = (plan.guess[at] + degree * plan.contrast[at]) / (ONE + cell.carry * grown)
        review.foretold[at] = judged * known * cell.carry * (guessed - shape)
        review.departure[at] = target - shape if judged else cell.recent.mid[at] * plan.size[at]
        if target >= 0:
            review.target[at] = target if as_other else max(target - degree * plan.contrast[at], ZERO)
        shapes.keep_for_next_week(
            cell, day.weekday, at, judged * left * (review.ratio[at] / (ONE + grown) - shape)
        )
    weekday, as_habit = (day.like, _AS_OTHER) if as_other else (day.weekday, ordinary)
    shapes.smooth_shapes(cell, day, weekday, review.target, review.foretold, weight * as_habit)
    for at in range(DAY):
        mean = cell.kind[0, at] + in_mean * (cell.kind[1, at] - cell.kind[0, at])
        review.moved[at] = known * (mean - plan.day[at])
    shapes.smooth_recent(
        cell.recent, cell.recent, review, plan, shapes.day_rate(cell, ZERO), grown, as_recent
    )
