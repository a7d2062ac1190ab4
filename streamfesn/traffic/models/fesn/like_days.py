"""A second guess, unlike the first: what followed on past days that ran as the last 24 hours have.

Each past day is scaled toward the present level, and weighs by its distance d from those hours:

    weight = ((least d + c) / (d + c))⁴ · same weekday · same kind / (1 + age / 15)

For each hour ahead, the days then pull the first guess toward themselves, but those far from it hardly:

    pull = Σ weight · ρ · r / Σ weight · (ρ + floor),   ρ = 1 / (1 + (r / near)²)

where r is a day's departure from the guess in typical errors. So odd days and wild readings drop out.
"""

import numpy as np

from streamfesn.compiled import Array, Record, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn.cell import HALF, LANES, ONE, TINY, ZERO, Real, agreed, clip, f32
from streamfesn.traffic.models.fesn.past import DAYS, LARGEST_RATIO

_LANE = np.arange(LANES)
# Weights of the last 24 hours, which fade over nine for the distance and over two for the newest miss.
_RECENT, _NEWEST = (np.exp((_LANE - DAY) / hours) * (_LANE > 0) * (_LANE <= DAY) for hours in (9, 2))
_RECENT, _NEWEST = (_RECENT / _RECENT.sum()).astype(f32), (_NEWEST / _NEWEST.sum()).astype(f32)
_ENOUGH = f32(0.3)  # of the last hours' weight, that two days must share to be compared
_FAR = f32(1e19)  # the distance of a day that cannot be
# The rest were searched for on stretches of real traffic before the scored weeks.
_TRAIT = f32(0.35)  # of the level: a smaller difference is in part a trait of the day, as with the weather
_TRAIT_ERRORS = f32(8)  # and in typical errors, for a regular cell
_AS_TRAIT = f32(0.55)  # that part, which is not scaled away
_CHANCE = f32(0.4)  # c, in typical errors: distances differ so much by chance
_OTHER_KIND = f32(0.25)  # the weight of a day off beside a workday, and the other way round
_BY_AGE = (np.where(_LANE % 7, 1, 1.5) / (1 + _LANE / 15)).astype(f32)  # more for the same weekday
_NEAR = f32(1.8)  # typical errors
_FLOOR = f32(0.3)  # so that a few far days pull little
_LASTS = f32(6)  # hours, after which half is left of a miss
_HABIT = f32(1.5)  # typical errors: two weeks agree on less by chance
_SAME_LEVEL = f32(2)  # typical errors: weeks at a level so far from today's are half believed
_USUAL_UNLIKE, _USUAL_ROUGH = f32(0.3), f32(0.8)  # their means, which leave the products no plain part

LIKE = np.dtype(
    [
        ("now", "f4", (LANES,)),  # the last hours' ratios, with spikes cut
        # By days back:
        ("shared", "f4", (LANES,)),  # the weight of those hours that the day has too
        ("own", "f4", (LANES,)),  # their weighted sum today
        ("scale", "f4", (LANES,)),
        ("newest", "f4", (LANES,)),  # by how much the scaled day missed the newest hours
        ("distance", "f4", (LANES,)),  # d + c
        ("weight", "f4", (LANES,)),
        # By hours ahead:
        ("centre", "f4", (LANES,)),  # the guess, with what lasts of its own misses
        ("inverse", "f4", (LANES,)),  # of the typical error
        ("lasts", "f4", (LANES,)),  # the share of a miss that does
        ("all", "f4", (LANES,)),  # Σ weight
        ("near", "f4", (LANES,)),  # Σ weight · ρ
        ("pull", "f4", (LANES,)),  # Σ weight · ρ · r
        ("miss", "f4", (LANES,)),  # Σ weight · ρ · newest
    ]
)


@step
def weigh_days(past: Record, misses: Record, error: Real, like: Record) -> None:
    """Fill in each past day's weight, its scale, and by how much it missed the newest hours."""
    ratios, now = past.ratios, like.now
    for lane in range(np.uint64(LANES)):
        ratio = ratios[past.starts[0] + lane]
        now[lane] = max(ratio - misses.cut[lane], ZERO) if ratio >= 0 else ratio
    usual = min(_TRAIT, _TRAIT_ERRORS * error)
    for back in range(1, DAYS + 1):
        then, own, its, shared = past.starts[back], TINY, TINY, TINY
        for lane in range(np.uint64(LANES)):
            x, y = now[lane], ratios[then + lane]
            weight = _RECENT[lane] if min(x, y) >= 0 else ZERO
            own, its, shared = own + weight * x, its + weight * y, shared + weight
        like.own[back], like.scale[back], like.shared[back] = own, its, shared
    for back in range(LANES):
        scale = like.own[back] / (like.scale[back] + TINY)
        change = min(scale - ONE, ONE)
        trait = _AS_TRAIT * change / (ONE + (change / usual) ** 4)
        like.scale[back] = min(scale / (ONE + trait), LARGEST_RATIO) if like.shared[back] > _ENOUGH else ONE
    for back in range(1, DAYS + 1):
        then, scale, distance, newest = past.starts[back], like.scale[back], ZERO, ZERO
        for lane in range(np.uint64(LANES)):
            x, y = now[lane], ratios[then + lane]
            apart = x - scale * y if min(x, y) >= 0 else ZERO
            distance, newest = distance + _RECENT[lane] * abs(apart), newest + _NEWEST[lane] * apart
        like.distance[back], like.newest[back] = distance, newest
    for back in range(LANES):
        shared = like.shared[back]
        like.distance[back] = like.distance[back] / shared + _CHANCE * error if shared > _ENOUGH else _FAR
    least = _FAR
    for back in range(1, DAYS + 1):
        least = min(least, like.distance[back])
    for back in range(LANES):
        like.weight[back] = _BY_AGE[back] * max(least / like.distance[back], f32(1e-3)) ** 4


@step
def _share_off(day: Record, degree: Real) -> Real:
    own = f32(day.weekend[day.weekday])
    return own + min(degree, ONE) * (f32(day.weekend[day.other]) - own)


@step
def _by_kind(share_off: Real, past_day: Record) -> Real:
    return ONE - (ONE - _OTHER_KIND) * abs(share_off - f32(past_day.weekend[past_day.like]))


@step
def pull_guess(today: int, at: int, before: int, days: Array, work: Record) -> None:
    """Fill in the like days' inputs for the day after `before` hours ahead of the hour `at` of `today`."""
    past, like, inputs, ratios = work.past, work.like, work.inputs, work.past.ratios
    lean = inputs.misses.mean_4
    for lane in range(LANES):  # the guess and each day keep half of their newest misses for a time
        like.lasts[lane] = HALF / (ONE + (f32(before + lane) / _LASTS) ** 2)
        like.centre[lane] = inputs.guess[lane] + like.lasts[lane] * lean * inputs.unit[lane]
        like.inverse[lane], like.all[lane] = ONE / inputs.unit[lane], TINY
        like.near[lane] = like.pull[lane] = like.miss[lane] = ZERO
    first, midnight = today + before // DAY, np.int32(DAY - at)
    off = _share_off(days[first], work.plan.degree[before])
    next_off = _share_off(days[first + 1], work.plan.degree[before + DAY])
    for back in range(before // DAY + 1, DAYS + 1):
        early = like.weight[back] * _by_kind(off, days[max(first - back, 0)])
        late = like.weight[back] * _by_kind(next_off, days[max(first + 1 - back, 0)])
        then, scale, newest = past.starts[back] + np.uint64(DAY + before), like.scale[back], like.newest[back]
        for lane in range(np.uint64(LANES)):
            ratio = ratios[then + lane]
            weight = (early if np.int32(lane) < midnight else late) if ratio >= 0 else ZERO
            apart = (scale * ratio + like.lasts[lane] * newest - like.centre[lane]) * like.inverse[lane]
            near = weight * _NEAR * _NEAR / (_NEAR * _NEAR + apart * apart)
            like.all[lane] += weight
            like.near[lane] += near
            like.pull[lane] += near * apart
            like.miss[lane] += near * newest
    target, spread = inputs.target, inputs.spread
    for lane in range(LANES):
        inverse = ONE / (like.near[lane] + _FLOOR * like.all[lane])
        target.like[lane] = like.pull[lane] * inverse
        target.like_miss[lane] = clip(like.miss[lane] * inverse * like.inverse[lane], f32(4))
        target.like_if_rough[lane] = f32(4) * (spread.rough[lane] - _USUAL_ROUGH) * target.like[lane]
        spread.unlike[lane] = ONE - like.near[lane] / like.all[lane]
        target.shift_if_unlike[lane] = f32(2) * (spread.unlike[lane] - _USUAL_UNLIKE) * target.shift_now[lane]


@step
def compare_weeks(error: Real, at: int, before: int, work: Record) -> None:
    """After `pull_guess`, the departure that the last two weeks agree on, which the shapes may still lack."""
    past, like, inputs, ratios = work.past, work.like, work.inputs, work.past.ratios
    last, other = past.starts[7] + np.uint64(DAY + before), past.starts[14] + np.uint64(DAY + before)
    last_scale, other_scale, start = like.scale[7], like.scale[14], np.uint64(at + before)
    apart = min(max(abs(last_scale - ONE), abs(other_scale - ONE)) / (_SAME_LEVEL * error), f32(100))
    trust = ONE / (ONE + apart**4)
    for lane in range(np.uint64(LANES)):
        x, y, guess = ratios[last + lane], ratios[other + lane], inputs.guess[lane]
        both = clip(agreed(last_scale * x - guess, other_scale * y - guess) * like.inverse[lane], f32(30))
        both *= max(ONE - work.plan.degree[start + lane], ZERO) if min(x, y) >= 0 else ZERO
        inputs.target.weekly[lane] = trust * both * both * both / (both * both + _HABIT * _HABIT)
