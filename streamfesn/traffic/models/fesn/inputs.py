"""What the network is told about a cell, by name. Most is in typical errors, so one readout fits all cells.

To add an input, name it in a table below and set it where its neighbours are set. Its prior weight is zero
until benchmarks/forecast_prior.py is run again, and stored states learn again by themselves.
"""

import numpy as np

from streamfesn.compiled import Record, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn.cell import (
    FLOOR,
    HALF,
    LANES,
    ONE,
    TERMS,
    ZERO,
    Real,
    clip,
    f32,
)
from streamfesn.traffic.models.fesn.misses import MISSES
from streamfesn.traffic.models.fesn.noise import RESIDUAL
from streamfesn.traffic.models.fesn.regimes import repetition

_TERMS = TERMS.index("growth")  # those from here on tell the network nothing

DRIVES = (  # of the reservoirs, each hour
    "bias",
    "residual",
    "departure",  # the miss as a share of the traffic
    "level",  # over the usual level
    "height",  # of the day's shape at this hour
    "slope",  # and where it is heading
)
PREMISES = (  # of the fuzzy rules: what sort of cell this is now
    "smooth",  # or jagged
    "noisy",  # or regular
    "off_course",
    "young",
)
ORIGIN = (  # of the readout, the same for every step
    "bias",
    "residual",  # the newest, bounded
    "residual_1",  # an hour before
    "beyond",  # what bounding took from the newest
    "rise",  # from the hour before, loosely bounded
    "residual_24",  # a day before the newest
    "mean_4",  # of the residuals over some four hours
    "residual_if_hourly",  # times the cell's correlation from hour to hour
    "residual_if_daily",  # and over half a day
    "residual_if_busy",  # and the height of its hour, since the night says little of the day
    "rough",
    "fleet_residual",
)
TARGET = (  # of the readout, for each hour ahead
    *TERMS[:_TERMS],  # of the first guess
    "height",  # of the shape
    "bend",  # its neighbours' mean less the first guess, since shapes of few days are ragged
    "wide_bend",  # likewise, two hours each way
    "kind_around",  # the neighbours' mean of that term
    "reversion",  # to the usual level
    "long_reversion",  # and from that to the month's
    "miss",  # of the last time at this hour of the day
    "miss_broad",  # its mean over three hours each way
    "miss_repeated",  # that miss, loosely bounded, as far as misses have been repeating
    "shift_now",  # the newest relative miss that the hour before confirms, on this hour's traffic
    "shift_if_unlike",  # that, as far as the like days lie far from the guess
    "shift_6",  # the relative miss over six hours
    "shift_lasting",  # what both halves of the last day agree on
    "shift_today",  # today's, for the rest of today
    "shift_new_day",  # the last day's on later days, if it may be the habit of a weekday seldom seen
    "amplitude",  # how far the last day's peaks missed more than its troughs
    "amplitude_at_peak",  # that, times the height again
    "tilt",  # and as a share of this hour's traffic, since a night tells of the next day
    "fleet_weekday",  # the fleet's habit at this hour of the week, as far as the cell's own is unsure
    "fleet_shape",  # its shape less the cell's, as far as that is unsure
    "fleet_miss",  # its mean residual, the last time at this hour
    "own_degree",  # what the cell's own degree would add beyond the fleet's
    "own_run",  # and what that of its last two workdays would, if they go on
    "like",  # the pull of past days that ran as the last hours have: see like_days.py
    "like_if_rough",  # that, as far as the last hours have missed by much
    "weekly",  # what this hour of the last two weeks agrees on, if it is large
    "like_miss",  # by how much the like days missed the newest hours
)
RULED = (  # inputs that each fuzzy rule weighs in its own way; all rules share the others' weights
    *(
        f"target.{name}"
        for name in (
            "broad_weekday",
            "yesterday",
            "bend",
            "miss_broad",
            "shift_6",
            "like",
            "like_miss",
            "weekly",
        )
    ),
    *(f"origin.{name}" for name in ("bias", "residual", "rise", "mean_4", "fleet_residual")),
)
SPREAD = (  # of the readout for the size of the error, for each hour ahead
    "bias",
    "change",  # the size of what the hour before has not explained of late
    "rough",
    "off_course",
    "young",
    "daily",
    "surprise",  # the size of the newest residual
    "quiet",  # how small this hour's typical error is
    "shift",
    "miss",
    "unseen",  # this hour of the day
    "odd_day",  # the contrast, as far as the day's degree is in doubt
    "day_off",  # that degree itself, since no holiday is quite like another
    "fleet_lean",
    "unlike",  # the share of like days that lie far from the guess
    "steady",  # see trend.py
)


def _table(names: tuple[str, ...], *shape: int) -> np.dtype[np.void]:
    """Fields of these names, which `all` spans as one array."""
    size = 4 * int(np.prod(shape))
    formats = [("f4", shape)] * len(names) + [("f4", (len(names), *shape))]
    offsets = [*range(0, size * len(names), size), 0]
    return np.dtype({"names": [*names, "all"], "formats": formats, "offsets": offsets})


# Lane 0 is the origin, and lane i the hour i after it.
INPUTS = np.dtype(
    [
        ("target", _table(TARGET, LANES)),
        ("spread", _table(SPREAD, LANES)),
        ("guess", "f4", (LANES,)),  # the first guess
        ("unit", "f4", (LANES,)),  # its typical error
        ("misses", MISSES),
        ("drives", _table(DRIVES)),
        ("premises", _table(PREMISES)),
        ("origin", _table(ORIGIN)),
        ("steady", "f4"),
        ("own_degree", "f4"),  # the cell's less the fleet's, of today
        ("own_run", "f4"),
        ("own_observance", "f4"),  # and of holidays to come
    ]
)
# Factors bring inputs to a size of about one, at which the ridge treats them alike. Bounds keep a wild
# reading from becoming a wild forecast.
_TIGHT = f32(3)  # typical errors, of an input that is mostly noise
_MOST = f32(12)  # of an ordinary one
_WIDE = f32(40)  # and of one that has to carry an outage or a holiday


@step
def describe_reading(cell: Record, at: int, residual: Real, drives: Record) -> None:
    shape = cell.shape[DAY + at]
    drives.bias = ONE
    drives.residual = clip(residual, RESIDUAL)
    drives.departure = clip(f32(4) * residual * cell.unit[at] / (shape + FLOOR), f32(3))
    drives.level = clip(f32(4) * (cell.level / cell.usual_level - ONE), f32(2))
    drives.height = clip(f32(3) * (shape - ONE), f32(2))
    drives.slope = clip(f32(3) * (cell.shape[DAY + (at + 3) % DAY] - shape), f32(2))


@step
def describe_origin(cell: Record, at: int, common: Record, inputs: Record) -> None:
    """The premises and the origin's inputs at today's hour `at`, once `inputs.misses` are measured."""
    premises, origin, misses, residual = inputs.premises, inputs.origin, inputs.misses, inputs.misses.residual
    premises.smooth = -HALF * np.log(f32(1.03) - cell.hourly)
    premises.noisy = f32(3) * np.sqrt(min(cell.error, HALF))
    premises.off_course = HALF * abs(misses.mean_12)
    premises.young = f32(1.5) * _youth(cell)

    newest = clip(residual[DAY], RESIDUAL)
    origin.bias = ONE
    origin.residual = newest
    origin.residual_1 = clip(residual[DAY - 1], RESIDUAL)
    origin.beyond = clip(residual[DAY], f32(6)) - newest
    origin.rise = clip(residual[DAY] - residual[DAY - 1], _TIGHT)
    origin.residual_24 = clip(residual[0], _TIGHT)
    origin.mean_4 = misses.mean_4
    origin.residual_if_hourly = newest * cell.hourly
    origin.residual_if_daily = newest * _daily(cell)
    origin.residual_if_busy = misses.mean_4 * clip(f32(2) * (cell.shape[DAY + at] - ONE), ONE)
    origin.rough = cell.rough - ONE
    origin.fleet_residual = common.residuals[DAY]
    for lane in range(LANES):
        inputs.target.fleet_miss[lane] = common.residuals[lane]


@step
def _youth(cell: Record) -> Real:
    return ONE / (ONE + f32(cell.age) / f32(3 * DAY))


@step
def _daily(cell: Record) -> Real:
    return clip(f32(3) * cell.daily, f32(1.5))


@step
def describe_targets(cell: Record, weekday: int, plan: Record, at: int, before: int, inputs: Record) -> None:
    """The inputs for the day after `before` hours ahead, from the hour `at` of today, a `weekday`."""
    target, misses, miss, start = inputs.target, inputs.misses, inputs.misses.miss, np.uint64(at + before)
    for lane in range(LANES):
        i = start + np.uint64(lane)
        inputs.guess[lane], inputs.unit[lane] = max(plan.guess[i] + misses.repeated[lane], ZERO), plan.unit[i]
    for k in range(_TERMS):
        for lane in range(LANES):
            target.all[k, lane] = clip(plan.terms[k, start + np.uint64(lane)] / inputs.unit[lane], _MOST)

    # Scalars are read before the loops, or those are not vectorised.
    reversion = clip(cell.usual_level / cell.level - ONE, ONE)
    long_reversion = clip(cell.long_level / cell.usual_level - ONE, HALF)
    seldom = ONE / (ONE + cell.weekday_days[weekday]) ** 2
    shift_now, shift_6, shift_24 = misses.shift_now, misses.shift_6, misses.shift_24
    shift_lasting, shift_today, amplitude = misses.shift_lasting, misses.shift_today, misses.amplitude
    for lane in range(LANES):
        i, inverse = start + np.uint64(lane), ONE / inputs.unit[lane]
        size, today = inputs.guess[lane] * inverse, f32(at + before + lane < DAY)
        target.height[lane] = clip(f32(2) * (plan.shape[i] - ONE), _TIGHT)
        target.reversion[lane] = clip(reversion * size, _MOST)
        target.long_reversion[lane] = clip(long_reversion * size, _MOST)
        target.miss[lane] = clip(miss[lane] * inverse, _TIGHT)
        target.shift_now[lane] = clip(shift_now * size, _WIDE)
        target.shift_6[lane] = clip(shift_6 * size, _WIDE)
        target.shift_lasting[lane] = clip(shift_lasting * size, _WIDE)
        target.shift_today[lane] = today * clip(shift_today * size, _WIDE)
        target.shift_new_day[lane] = (ONE - today) * seldom * clip(shift_24 * size, _WIDE)
        target.amplitude[lane] = clip(amplitude * (plan.shape[i] - ONE) * inverse, _MOST)
        target.amplitude_at_peak[lane] = target.amplitude[lane] * target.height[lane]
        target.tilt[lane] = clip(HALF * amplitude * size, _TIGHT)

    own_degree, own_observance, own_run = inputs.own_degree, inputs.own_observance, inputs.own_run
    unsure = f32(10) * min(cell.error, f32(0.2)) * np.sqrt(_youth(cell))
    for lane in range(LANES):
        i, inverse = start + np.uint64(lane), ONE / inputs.unit[lane]
        own = own_degree if at + before + lane < DAY else plan.holiday[i] * own_observance
        contrast = clip(plan.contrast[i] * inverse, _WIDE)
        target.own_degree[lane] = own * contrast
        target.own_run[lane] = plan.workday[i] * max(own_run - plan.degree[i], ZERO) * contrast
        ordinary = max(ONE - plan.degree[i], ZERO)  # a day off has none of its weekday's habits
        target.kind[lane] *= ordinary
        target.weekday[lane] *= ordinary
        target.broad_weekday[lane] *= ordinary
        target.fleet_weekday[lane] = ordinary * clip(
            plan.fleet_weekday[i] * inputs.guess[lane] * inverse, _MOST
        )
        target.fleet_shape[lane] = ordinary * clip(
            unsure * (plan.fleet_shape[i] - plan.shape[i]) * inverse, _TIGHT
        )
    _describe_neighbours(cell, plan, at + before, inputs)
    _describe_spread(cell, plan, at + before, inputs)


@step
def _describe_neighbours(cell: Record, plan: Record, start: int, inputs: Record) -> None:
    target, guess, repeats = inputs.target, inputs.guess, repetition(cell)
    for lane in range(1, DAY + 1):
        inverse = ONE / inputs.unit[lane]
        target.bend[lane] = clip((HALF * (guess[lane - 1] + guess[lane + 1]) - guess[lane]) * inverse, _TIGHT)
        around = HALF * (plan.guess[np.uint64(max(start + lane - 2, 0))] + guess[lane + 2])
        target.wide_bend[lane] = clip((around - guess[lane]) * inverse, _TIGHT)
        target.kind_around[lane] = HALF * (target.kind[lane - 1] + target.kind[lane + 1])
        target.miss_repeated[lane] = repeats * clip(inputs.misses.wide[lane] * inverse, _WIDE)
        target.miss_broad[lane] = clip(inputs.misses.broad[lane] * inverse, _TIGHT)


@step
def _describe_spread(cell: Record, plan: Record, start: int, inputs: Record) -> None:
    spread, target, misses = inputs.spread, inputs.target, inputs.misses
    change, rough, off_course, fleet = misses.change, cell.rough, abs(misses.mean_12), abs(misses.fleet_lean)
    steady = inputs.steady
    young, daily, surprise, error = (
        _youth(cell),
        _daily(cell),
        min(abs(misses.residual[DAY]), f32(6)),
        cell.error,
    )
    for lane in range(LANES):
        i, inverse = np.uint64(start + lane), ONE / inputs.unit[lane]
        spread.bias[lane], spread.change[lane], spread.rough[lane] = ONE, change, rough
        spread.off_course[lane], spread.young[lane], spread.daily[lane] = off_course, young, daily
        spread.surprise[lane], spread.fleet_lean[lane] = surprise, fleet
        spread.quiet[lane] = min(error * inverse, f32(4))
        spread.shift[lane] = min(abs(target.shift_6[lane]) + abs(misses.repeated[lane]) * inverse, _MOST)
        spread.miss[lane] = abs(target.miss[lane])
        spread.unseen[lane], spread.steady[lane] = plan.unseen[i], steady
        spread.day_off[lane] = min(plan.degree[i], ONE)
        spread.odd_day[lane] = min(plan.degree[i], HALF) * min(abs(plan.contrast[i]) * inverse, _MOST)
