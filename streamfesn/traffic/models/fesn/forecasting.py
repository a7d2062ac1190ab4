"""From a cell and what the fleet shares to a forecast, a day of steps at a time."""

import numpy as np

from streamfesn.compiled import Array, Record, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn import days_off
from streamfesn.traffic.models.fesn.cell import (
    FLOOR,
    LANES,
    ONE,
    TINY,
    TODAY,
    ZERO,
    Real,
    f32,
    ratio_of,
    signed,
)
from streamfesn.traffic.models.fesn.guess import plan_day, shapes_carry
from streamfesn.traffic.models.fesn.inputs import describe_origin, describe_targets
from streamfesn.traffic.models.fesn.level import level_change
from streamfesn.traffic.models.fesn.like_days import compare_weeks, pull_guess, weigh_days
from streamfesn.traffic.models.fesn.misses import measure_misses
from streamfesn.traffic.models.fesn.network import fire_rules, read_out
from streamfesn.traffic.models.fesn.regimes import believed_of, limits
from streamfesn.traffic.models.fesn.shapes import day_rate, smooth_recent
from streamfesn.traffic.models.fesn.trend import follow_trend, steadiness
from streamfesn.traffic.scores import LOWER, UPPER, YHAT

_MORNING_OVER = 9  # the hour from which a day has shown whether it continues a run of odd ones
_ROUGH = f32(1.8)  # a mean bounded residual at which half of today's misses is foreseen to be learned
_SURE = f32(0.9)  # of its own weekdays, at most, since the fleet has seen each many times more
_LIKE_FLEET = f32(0.5)  # of the fleet's difference between kinds of day, since cells differ widely in it
_NEIGHBOURS = 2  # hours beyond a day of steps that its inputs look at
_FAINT = f32(0.02)  # a steadiness not worth following
_UNKNOWN = f32(1e4)  # the variance of no estimate


@step
def prepare(cell: Record, at: int, days: Array, network: Record, shared: Record, work: Record) -> None:
    """Plan the days that the horizon reaches from today's hour `at`, and describe that origin."""
    common, plan, inputs, today = work.common, work.plan, work.inputs, days[cell.today]
    observance = common.observance if common.observance >= 0 else cell.observance
    last, before = days_off.last_workdays(cell, today)
    own_last, own_before = last, before
    last = min(last, f32(2) * common.last_degree)  # an outage of one cell begins no run of days off
    chance, mean = days_off.prior(today, observance, min(last, before))
    degree = days_off.posterior(chance, mean, common.estimate, common.variance if at else _UNKNOWN)
    estimate, variance = days_off.own_estimate(cell, at)
    own = days_off.posterior(chance, cell.observance if today.holiday else mean, estimate, variance)
    degree = days_off.follow(chance * mean, degree, estimate, variance)
    if at >= _MORNING_OVER and not (today.holiday or today.weekend[today.weekday]):
        own_chance, own_mean = days_off.own_prior(cell, today)
        own_last, own_before = days_off.posterior(own_chance, own_mean, estimate, variance), own_last
    inputs.own_run = min(own_last, own_before, ONE)
    inputs.own_degree, inputs.own_observance = own - degree, cell.observance - observance
    measure_misses(cell, at, degree, inputs.misses)
    inputs.misses.fleet_lean = common.lean
    describe_origin(cell, at, common, inputs)
    weigh_days(work.past, inputs.misses, cell.error, work.like)
    inputs.steady = steadiness(work.past)
    fire_rules(cell, network, work)

    plan_day(cell, cell.recent, today, TODAY, degree, plan)
    grown = _foresee_close(cell, today, degree, work)
    _complete(cell, today, TODAY, degree, ONE + cell.drift, ZERO, shared, work)
    _fill_unseen(cell, today, TODAY, max(ONE - f32(at / 12), ZERO), shared, plan)
    day = today
    degree = degree if at >= _MORNING_OVER else max(degree, min(last, before))
    for ahead in range(1, (at + (network.horizon + DAY - 1) // DAY * DAY + _NEIGHBOURS) // DAY + 1):
        if not (day.holiday or day.weekend[day.weekday]):
            last, before = degree, last
        day = days[cell.today + ahead]
        chance, mean = days_off.prior(day, observance, min(last, before))
        degree = chance * mean
        plan_day(cell, work.recent, day, ahead, degree, plan)
        _complete(cell, day, ahead, degree, ONE + grown, shapes_carry(cell, today, day), shared, work)
        _fill_unseen(cell, day, ahead, f32(day.weekend[day.like] != today.weekend[today.like]), shared, plan)


@step
def _foresee_close(cell: Record, today: Record, degree: Real, work: Record) -> Real:
    """What the cell will learn of today, if its other hours come as guessed. Returns the level's growth.

    This fills in `work.recent`, and today's departures from its shape in `work.review.departure`.
    """
    plan, departures, moved = work.plan, work.review.departure, work.review.moved
    limit, novel = limits(cell, today)
    known = min(cell.kind_days[today.weekend[today.weekday]], ONE)
    weight = ONE / (ONE + known * (cell.rough / _ROUGH) ** 4)
    excess = size = ZERO
    for hour in range(DAY):
        believed = believed_of(work.inputs.misses.timeline_miss[DAY + hour], limit * plan.unit[hour], novel)
        departures[hour] = (
            plan.guess[hour] + degree * plan.contrast[hour] + weight * believed - plan.shape[hour]
        )
        excess, size = excess + departures[hour], size + plan.shape[hour]
    grown, taken = level_change(cell, excess / max(size, f32(DAY / 2)), known), day_rate(cell, ONE)
    for hour in range(DAY):
        departures[hour] = (departures[hour] - grown * plan.shape[hour]) / (ONE + grown)
        moved[hour] = known * taken * departures[hour]
    smooth_recent(cell.recent, work.recent, work.review, plan, taken, grown, known)
    return grown


@step
def _complete(
    cell: Record,
    day: Record,
    ahead: int,
    degree: Real,
    factor: Real,
    carry: Real,
    shared: Record,
    work: Record,
) -> None:
    """Give a planned day's guess its degree, the level's `factor`, and what the shapes `carry` of today."""
    plan, weekday, holiday = work.plan, day.weekday, f32(day.holiday)
    off, unsure = day.weekend[weekday], ONE - _SURE * cell.weekday_share[weekday]
    for hour in range(DAY):
        i = np.uint64(DAY * ahead + hour)
        guess = plan.guess[i] + degree * plan.contrast[i] + carry * work.review.departure[hour]
        plan.guess[i], plan.degree[i], plan.holiday[i], plan.unseen[i] = factor * guess, degree, holiday, ZERO
        plan.workday[i] = f32(not (off or day.holiday))
        plan.fleet_weekday[i] = unsure * shared.weekday[weekday, hour]
        plan.fleet_shape[i] = shared.shape[off, hour]


@step
def _fill_unseen(cell: Record, day: Record, ahead: int, share: Real, shared: Record, plan: Record) -> None:
    """A young cell takes from the fleet what it has not seen: hours, and to this `share`, a kind of day."""
    off = day.weekend[day.like]
    if cell.kind_days[off] == 0:
        _plan_unseen_kind(shared, off, ahead, _LIKE_FLEET * share, plan)
    if cell.age < DAY:
        _plan_unseen_hours(cell, shared.shape[off], ahead, plan)


@step
def _plan_unseen_kind(shared: Record, off: int, ahead: int, share: Real, plan: Record) -> None:
    """A cell's first day off differs from its workdays as the fleet's do, and the other way round."""
    for hour in range(DAY):
        plan.guess[DAY * ahead + hour] *= ONE + share * (
            shared.shape[off, hour] / shared.shape[1 - off, hour] - ONE
        )


@step
def _plan_unseen_hours(cell: Record, shape: Array, ahead: int, plan: Record) -> None:
    """An hour that the shapes lack is as it was today, or else the fleet's `shape` at the cell's size."""
    ratios = size = TINY
    for i in range(2 * DAY):
        if cell.root[i] >= 0:
            ratios, size = ratios + ratio_of(cell.root[i], cell.level), size + shape[i % DAY] + TINY
    for hour in range(DAY):
        if cell.seen[hour] == 0:
            i, root = DAY * ahead + hour, cell.root[DAY + hour]
            ratio = ratio_of(root, cell.level) if root >= 0 else shape[hour] * ratios / (size + FLOOR * TINY)
            plan.unit[i] *= (ratios / size + FLOOR) / (plan.day[i] + FLOOR)
            plan.guess[i] = plan.day[i] = ratio
            plan.shape[i], plan.unseen[i] = ONE, root < 0


@step
def forecast_day(cell: Record, at: int, before: int, days: Array, shared: Record, work: Record) -> None:
    """After `prepare`, the network's outputs for the 24 local hours after `before` hours ahead."""
    describe_targets(cell, days[cell.today].weekday, work.plan, at, before, work.inputs)
    pull_guess(cell.today, at, before, days, work)
    compare_weeks(cell.error, at, before, work)
    if work.inputs.steady > _FAINT:
        follow_trend(work.past, work.inputs.steady, before, work.correction, work.inputs.guess)
    read_out(cell, shared, at, before, work)


@step
def publish(
    cell: Record, hour: int, before: int, offsets: Array, network: Record, work: Record, out: Array
) -> None:
    """Turn those outputs into traffic, in `out` (3, horizon) of the forecast from `hour`."""
    inputs, level, low, high = work.inputs, cell.level, network.minimum, network.maximum
    for outputs in (work.correction, work.spread, work.below, work.above):  # a change of clocks needs these
        outputs[0], outputs[DAY + 1] = outputs[1], outputs[DAY]
    for lane in range(LANES):
        unit = level * inputs.unit[lane]
        centre, spread = level * inputs.guess[lane] + unit * work.correction[lane], unit * work.spread[lane]
        work.correction[lane] = _traffic(centre, low, high)
        work.below[lane] = _traffic(centre + spread * work.below[lane], low, high)
        work.above[lane] = _traffic(centre + spread * work.above[lane], low, high)
    for j in range(min(network.horizon - before, DAY)):
        h = np.uint64(before + j)
        moved = signed(offsets[np.uint64(hour + 1) + h]) - signed(offsets[hour])
        at = np.uint64(min(max(j + 1 + moved, 0), DAY + 1))
        out[YHAT, h], out[LOWER, h], out[UPPER, h] = work.correction[at], work.below[at], work.above[at]


@step
def _traffic(root: Real, minimum: float, maximum: float) -> float:
    return min(minimum + (np.float64(root) ** 2 if root > 1e-18 else 0.0), maximum)
