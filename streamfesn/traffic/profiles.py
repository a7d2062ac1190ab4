"""What a cell knows of itself: its level, its daily and weekly shapes, and how far to trust each.

Everything is in roots of the traffic, where the noise is about the same by night and by day. The
shapes are ratios to the level. This state depends on the cell's own readings alone, so it can be
rebuilt from them.
"""

import numpy as np

from streamfesn.traffic.calendar import DAY, WEEK, WEEKEND
from streamfesn.traffic.compiled import Array, Record, step
from streamfesn.traffic.settings import RULES, UNITS

OPINIONS = 8  # ways in which an hour may differ from the usual day
_KIND, _WEEK, _BLOCK, _MID, _FAST, _YESTERDAY, _GROWTH, _LAST_WEEK = range(OPINIONS)
_BLOCK_HOURS = 6

_DAY_MEMORY = 28.0
_KIND_MEMORY = 16.0
_WEEK_MEMORY = 6.0
_BLOCK_MEMORY = 36.0
_MID_MEMORY = 8.0
_FAST_MEMORY = 2.5
_LEVEL_MEMORY = 48.0
_USUAL_MEMORY = 240.0
_ERROR_MEMORY = 96.0
_HOURLY_MEMORY = 30.0
_GROWTH_MEMORY = 16.0
_WEEKLY_MEMORY = 16.0
_TRUST_MEMORY = 500.0
_TRUST_RIDGE = 20.0
_TRUST_KIND = 0.7
_TRUST_WEEK = 0.2
_TRUST_BLOCK = 0.3
_TRUST_MID = 0.3
_TRUST_FAST = 0.1
_KIND_SHRINK = 0.3
_WEEK_SHRINK = 1.0
_BLOCK_SHRINK = 6.0
_REF_KIND = 1.0
_REF_WEEK = 0.4
_CLIP = 3.0
_SHIFT_MEMORY = 4.0
_SHIFT_FROM = 1.6
_SHIFT_RATE = 0.25
_SHIFT_MUTE = 2.0
_RHO_MEMORY = 200.0
_ROBUST = 1.0
_FIRST_ERROR = 0.15
_LEAST_ERROR = 2e-4
_DEAD = 0.05
_TINY = 1e-18

CELL = np.dtype(
    [
        ("hour", "i4"),
        ("age", "i4"),
        ("dead", "i4"),
        *[
            (name, "f4")
            for name in (
                "level usual jump mean error settled checks shift growth this_week last_week "
                "r0 r1 r2 quick slow slower rough change zeros rho1 rho24 power wander"
            ).split()
        ],
        ("trust", "f4", (OPINIONS,)),
        ("moment", "f4", (OPINIONS,)),
        ("gram", "f4", (OPINIONS, OPINIONS)),
        ("reservoir", "f4", (RULES * UNITS,)),
        ("day", "f4", (DAY,)),
        ("mid", "f4", (DAY,)),
        ("fast", "f4", (DAY,)),
        ("last", "f4", (DAY,)),
        ("noise", "f4", (DAY,)),
        ("miss", "f4", (DAY,)),
        ("kind", "f4", (2 * DAY,)),
        ("block", "f4", (WEEK // _BLOCK_HOURS,)),
        ("week", "f4", (WEEK,)),
        ("day_n", "u1", (DAY,)),
        ("kind_n", "u1", (2 * DAY,)),
        ("block_n", "u1", (WEEK // _BLOCK_HOURS,)),
        ("week_n", "u1", (WEEK,)),
    ],
    align=True,
)


@step
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@step
def outlook(
    cell: Record, slot: int, week_ago: float, days: int, opinions: Array
) -> tuple[float, float, float]:
    """Fill in the opinions on an hour, and return their blend, the typical error and the plain shape."""
    slot = np.uint64(slot)
    hour = slot % np.uint64(DAY)
    kind = hour + np.uint64(DAY if slot >= WEEKEND else 0)
    block = slot // np.uint64(_BLOCK_HOURS)
    day = cell.day[hour]
    by_kind = (cell.kind[kind] - day) * cell.kind_n[kind] / (cell.kind_n[kind] + _KIND_SHRINK)
    by_week = cell.week[slot] * cell.week_n[slot] / (cell.week_n[slot] + _WEEK_SHRINK)
    shape = max(day + _REF_KIND * by_kind + _REF_WEEK * by_week, 0.0)
    floor = 0.1 * cell.mean + _TINY
    unit = max(
        cell.error * cell.noise[hour] * np.sqrt((shape + floor) / (abs(day) + floor)),
        _LEAST_ERROR * cell.mean + _TINY,
    )
    size = (shape + floor) / (cell.mean + floor)
    opinions[_KIND] = by_kind
    opinions[_WEEK] = by_week
    opinions[_BLOCK] = cell.block[block] * cell.block_n[block] / (cell.block_n[block] + _BLOCK_SHRINK)
    opinions[_MID] = cell.mid[hour] - day
    opinions[_FAST] = cell.fast[hour] - day
    opinions[_YESTERDAY] = cell.last[hour] * cell.jump / cell.level - day
    opinions[_GROWTH] = cell.growth * days * size
    scaled = week_ago * (cell.this_week + _TINY) / ((cell.last_week + _TINY) * cell.level)
    opinions[_LAST_WEEK] = 0.0 if np.isnan(scaled) else clip(scaled - shape, 4 * unit)
    blend = day
    for k in range(OPINIONS):
        blend += cell.trust[k] * opinions[k]
    return max(blend, 0.0), unit, shape


@step
def is_over(cell: Record, root: float) -> bool:
    """Whether traffic has come to a cell that has nothing worth keeping."""
    return bool(root > 0 and cell.age >= DAY and (cell.mean < 1e3 * _TINY or cell.dead > 5 * WEEK))


@step
def observe(cell: Record, hour: int, slot: int, root: float, week_ago: float, opinions: Array) -> None:
    """Learn the cell's next reading."""
    at = slot % DAY
    if cell.age == 0:
        _begin(cell)
    elif hour > cell.hour + 1:
        _skip(cell, hour - cell.hour - 1)
    cell.hour = hour
    cell.age = min(cell.age + 1, 1_000_000)
    cell.zeros += ((root == 0) - cell.zeros) / min(cell.age, WEEK) + _TINY
    if cell.day_n[at] == 0:
        _meet(cell, slot, root / cell.level)
        return
    blend, unit, shape = outlook(cell, slot, week_ago, 1, opinions)
    miss = root / cell.level - blend

    # An outlier is believed only as far as a neighbour confirms it.
    side = 1.0 if miss > 0 else -1.0
    echo = max(side * cell.miss[at], 0.0)
    if not np.isnan(week_ago):
        echo = max(echo, min(side * (week_ago / cell.level - blend), cell.mean))
    seasonal = clip(miss, max(_CLIP * unit, echo))
    lasting = clip(miss, max(_CLIP * unit, 1.5 * side * cell.wander))
    cell.miss[at] = clip(miss, 10 * max(cell.mean, blend))
    residual = clip(miss / unit, _CLIP)

    # The level follows slowly, and fast while the misses keep to one side.
    cell.shift += (residual - cell.shift) / _SHIFT_MEMORY
    alarm = max(side * cell.shift - _SHIFT_FROM, 0.0)
    before = cell.level
    cell.settled = min(cell.settled + 1, _LEVEL_MEMORY)
    scale = cell.mean + _TINY
    jump = max(1 + min(_SHIFT_RATE * alarm, 0.5) * lasting / max(scale, shape), 0.3)
    drift = max(
        1 + (blend + clip(lasting, 2 * _CLIP * unit) - shape) / (max(scale, 0.3 * shape) * cell.settled), 0.5
    )
    cell.level = min(max(before * jump * drift, 1e-3 * cell.usual, 1e-6), 1e6)
    cell.jump = min(max(cell.jump * cell.level / (before * drift), 1e-9), 1e9)
    cell.wander = miss * before / cell.level
    _track(cell, residual, seasonal / unit)
    if not np.isnan(week_ago):
        cell.this_week += (before * (blend + lasting) - cell.this_week) / _WEEKLY_MEMORY + _TINY
        cell.last_week += (
            min(week_ago, 3 * before * max(scale, shape) + 3 * cell.last_week) - cell.last_week
        ) / _WEEKLY_MEMORY + _TINY
    if cell.level < _DEAD * cell.usual and root < _DEAD * cell.usual * scale:
        cell.dead += root == 0
        cell.usual += (root > 0) * (cell.level - cell.usual) / _USUAL_MEMORY
        return
    cell.dead = 0
    cell.usual += (cell.level - cell.usual) / min(cell.age, _USUAL_MEMORY)

    weight = 1 / (1 + _SHIFT_MUTE * alarm)
    cell.checks = min(cell.checks + 1, _ERROR_MEMORY)
    size = abs(seasonal) / unit
    cell.error = max(cell.error * (1 + (size - 1) / cell.checks), _LEAST_ERROR * cell.mean, _TINY)
    rate = (min(size, _CLIP) - 1) / min(cell.day_n[at] + 6, _HOURLY_MEMORY)
    for near, share in ((at + DAY - 1, 0.5), (at, 1.0), (at + 1, 0.5)):
        cell.noise[near % DAY] = min(max(cell.noise[near % DAY] * (1 + share * weight * rate), 0.05), 20.0)
    _weigh(cell, opinions, (blend + seasonal - cell.day[at]) / unit, unit, weight / max(size, _ROBUST))
    _shape(cell, slot, blend + weight * seasonal, before, opinions)


@step
def _begin(cell: Record) -> None:
    cell.level = cell.usual = cell.jump = 1.0
    cell.checks = 4.0
    cell.settled = 12.0
    cell.rho1, cell.power = 0.5, 1.0
    cell.rough = cell.change = 1.0
    for at in range(DAY):
        cell.noise[at] = 1.0
    for k in range(OPINIONS):
        cell.trust[k] = _prior_trust(k)


@step
def _prior_trust(k: int) -> float:
    return (_TRUST_KIND, _TRUST_WEEK, _TRUST_BLOCK, _TRUST_MID, _TRUST_FAST, 0.0, 0.0, 0.0)[k]


@step
def _skip(cell: Record, hours: int) -> None:
    """Let what was recent fade over a gap."""
    fade = 1 / (1 + 0.3 * hours)
    cell.r0 *= fade
    cell.r1 *= fade
    cell.quick *= fade
    cell.shift *= fade
    cell.slow /= 1 + hours / DAY
    cell.settled = max(cell.settled / (1 + hours / WEEK), 4.0)


@step
def _meet(cell: Record, slot: int, ratio: float) -> None:
    """The first reading at this hour of the day. Hours not met yet are taken for average ones."""
    at = slot % DAY
    cell.day_n[at] = 1
    cell.day[at] = ratio
    total = met = 0.0
    for other in range(DAY):
        total += cell.day[other] * (cell.day_n[other] > 0)
        met += cell.day_n[other] > 0
    cell.mean = total / met
    if cell.checks <= 4:
        cell.error = _FIRST_ERROR * cell.mean
    for other in range(DAY):
        if other == at or cell.day_n[other] == 0:
            value = ratio if other == at else cell.mean
            cell.day[other] = cell.mid[other] = cell.fast[other] = value
            cell.last[other] = value * cell.level / cell.jump
    kind = at + DAY * (slot >= WEEKEND)
    cell.kind[kind], cell.kind_n[kind] = ratio, 1


@step
def _track(cell: Record, residual: float, believed: float) -> None:
    """Running summaries of the residuals."""
    memory = min(cell.age, _RHO_MEMORY)
    cell.rho1 += (residual * cell.r0 - cell.rho1) / memory + _TINY
    cell.power += (residual * residual - cell.power) / memory + 1e-6
    cell.rho24 += (residual * cell.slow - cell.rho24) / memory + _TINY
    cell.change += (abs(residual - cell.r0 * cell.rho1 / cell.power) - cell.change) / min(
        cell.age, 48
    ) + _TINY
    cell.r2, cell.r1, cell.r0 = cell.r1, cell.r0, residual
    cell.quick += (residual - cell.quick) / 4 + _TINY
    cell.slow += (residual - cell.slow) / 12 + _TINY
    cell.slower += (residual - cell.slower) / 48 + _TINY
    cell.rough += (abs(residual) - cell.rough) / 12 + _TINY


@step
def _weigh(cell: Record, opinions: Array, target: float, unit: float, weight: float) -> None:
    """The cell's own ridge regression on the opinions, kept solved by one Gauss-Seidel sweep a reading."""
    largest = abs(target)
    for k in range(OPINIONS):
        largest = max(largest, abs(opinions[k]) / unit)
    weight = min(weight, 400 / (largest * largest + _TINY))
    keep = np.float32(1 - 1 / _TRUST_MEMORY)
    for k in range(OPINIONS):
        scaled = weight * opinions[k] / unit
        cell.moment[k] = keep * cell.moment[k] + scaled * target + _TINY
        factor = np.float32(scaled / unit)
        for j in range(OPINIONS):
            cell.gram[k, j] = keep * cell.gram[k, j] + factor * opinions[j] + np.float32(_TINY)
    for k in range(OPINIONS):
        fitted = np.float32(0)
        for j in range(OPINIONS):
            fitted += cell.gram[k, j] * cell.trust[j]
        pull = cell.moment[k] - fitted + _TRUST_RIDGE * (_prior_trust(k) - cell.trust[k])
        cell.trust[k] = clip(cell.trust[k] + pull / (cell.gram[k, k] + _TRUST_RIDGE), 1.5)


@step
def _shape(cell: Record, slot: int, ratio: float, level: float, opinions: Array) -> None:
    """Move every shape toward this hour's ratio to the level."""
    at = slot % DAY
    kind, block = at + DAY * (slot >= WEEKEND), slot // _BLOCK_HOURS
    of_kind = ratio - cell.day[at] - opinions[_KIND]
    plain = ratio - cell.trust[_KIND] * opinions[_KIND] - cell.trust[_WEEK] * opinions[_WEEK]
    cell.growth += (plain - cell.last[at] * cell.jump / level - cell.growth) / _GROWTH_MEMORY + _TINY
    cell.last[at] = plain * level / cell.jump
    days = cell.day_n[at] = min(cell.day_n[at] + 1, 255)
    cell.mid[at] += (plain - cell.mid[at]) / min(days, _MID_MEMORY) + _TINY
    cell.fast[at] += (plain - cell.fast[at]) / min(days, _FAST_MEMORY) + _TINY
    moved = (ratio - cell.day[at]) / min(days, _DAY_MEMORY)
    cell.day[at] += moved
    cell.mean = max(cell.mean + moved / DAY, 0.0)
    cell.kind_n[kind] = min(cell.kind_n[kind] + 1, 255)
    cell.kind[kind] += (ratio - cell.kind[kind]) / min(cell.kind_n[kind], _KIND_MEMORY) + _TINY
    if cell.kind_n[kind] > 1:
        cell.week_n[slot] = min(cell.week_n[slot] + 1, _WEEK_MEMORY)
        cell.week[slot] += (of_kind - cell.week[slot]) / cell.week_n[slot] + _TINY
        cell.block_n[block] = min(cell.block_n[block] + 1, _BLOCK_MEMORY)
        cell.block[block] += (of_kind - cell.block[block]) / cell.block_n[block] + _TINY
