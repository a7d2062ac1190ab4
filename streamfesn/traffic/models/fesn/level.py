"""A cell's level: exponential smoothing by whole days, and a jump when a shift has lasted.

With a day's believed ratios rₕ, its shape sₕ and its weight w:

    level ← level · (1 + w/n · Σ(rₕ − sₕ) / Σsₕ),   n ≤ MEMORY days

An outage or a crowd hardly moves it, since odd days weigh little. When every quarter of the last 28 hours
has lain well to one side of the shape for 12 hours, the level jumps to their own, by whatever factor. It
jumps back as soon as three hours lie at the former level.
"""

from streamfesn.compiled import Record, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn.cell import FLOOR, HALF, ONE, TINY, ZERO, Real, clip, f32, ratio_of

MEMORY = f32(5.5)  # days: real cells' levels wander, and mostly come back
_USUAL_MEMORY = f32(8)  # days: a whole week, so that no weekday stands out in it
_GROWTH_MEMORY = f32(7)  # likewise
_LONG_MEMORY = f32(24)  # days: busy and slack spells have passed within a month
_QUARTER = 7  # hours: four of them outlast an outage of a day
_LEAST_SHIFT = f32(0.13)  # of the root, a quarter of the traffic: smoothing follows a smaller one in time
_CLEAR_SHIFT = f32(2)  # typical errors, which a day of noise does not average
_WAIT = f32(12)  # hours more that it must last: most shifts of a day and a night pass
_EMPTY = f32(0.9)  # a fall by this share is a shift, however noisy the cell
_STEADY = f32(0.45)  # of the whole shift, that each quarter must show
_RETURN_HOURS = 3  # one or two may be chance
_RETURN_DAYS = 21  # after which the former level is forgotten, unless the cell is dark
_DARK = f32(1e-4)  # the factor of a jump to no traffic, since a level cannot be zero
_LEAST_LEVEL = f32(1e-24)  # below the root of any single-precision number but zero


@step
def start_level(cell: Record, root: Real) -> None:
    cell.level = cell.usual_level = cell.long_level = root
    cell.level_days = HALF


@step
def level_change(cell: Record, excess: Real, weight: Real) -> Real:
    return clip(excess * weight / max(min(cell.level_days + weight, MEMORY), ONE), HALF)


@step
def smooth_level(cell: Record, excess: Real, weight: Real) -> Real:
    """Take a day whose ratios were `excess` above its shape, as a share. Returns the level's growth."""
    change = level_change(cell, excess, weight)
    cell.level_days = min(cell.level_days + weight, MEMORY)
    cell.level = max(cell.level * (ONE + change), _LEAST_LEVEL)
    cell.growth += (change - cell.growth) / _GROWTH_MEMORY + TINY
    cell.usual_level += (cell.level - cell.usual_level) / min(ONE + f32(cell.age / DAY), _USUAL_MEMORY)
    cell.long_level += (cell.level - cell.long_level) / min(ONE + f32(cell.age / DAY), _LONG_MEMORY)
    return change


@step
def rescale_level(cell: Record, factor: Real) -> None:
    cell.level, cell.former_level = factor * cell.level, factor * cell.former_level
    cell.usual_level, cell.long_level = factor * cell.usual_level, factor * cell.long_level


@step
def drift(cell: Record, believed: Real) -> None:
    """Anticipate what this hour's miss will do to the level, but for the part that the shapes take."""
    moved = max(ONE - cell.carry, ZERO) * believed / (f32(DAY) * min(cell.level_days + ONE, MEMORY))
    cell.drift = clip(cell.drift + moved, HALF)


@step
def age_level(cell: Record, days: int) -> None:
    """After `days` without a reading, the level counts for less."""
    cell.level_days /= ONE + f32(days / 7)


@step
def jump_level(cell: Record, day: Record, now: int) -> bool:
    """Jump, if the hours of the timeline up to `now` call for it. Returns whether it did."""
    dark = cell.level < 2 * _DARK * cell.former_level
    if cell.today > cell.level_jumped + _RETURN_DAYS and not dark:
        cell.former_level = 0
    shifted = (
        abs(cell.lean) > HALF and _has_shifted(cell, day, now)
        if now >= 4 * _QUARTER - 1
        else cell.shifted_hours > 0
    )
    cell.shifted_hours = cell.shifted_hours + 1 if shifted else max(cell.shifted_hours - 2, 0)
    if cell.former_level > 0 and _has_returned(cell, now):
        cell.level, cell.former_level = cell.former_level, 0
    elif cell.shifted_hours > _WAIT:
        level = _level_of_last_day(cell, now)
        if dark and level < cell.level:
            return False
        if not dark:
            cell.former_level = cell.level
        cell.level = max(level if level > 0 else _DARK * cell.level, _LEAST_LEVEL)
    else:
        return False
    cell.usual_level, cell.level_days, cell.level_jumped = cell.level, ONE, cell.today
    cell.long_level = cell.level
    cell.drift = cell.growth = cell.shifted_hours = 0
    return True


@step
def _has_shifted(cell: Record, day: Record, now: int) -> bool:
    lowest, highest, mean = ONE, -ONE, ZERO
    for quarter in range(4):
        apart = size = ZERO
        for i in range(now - _QUARTER * (quarter + 1) + 1, now - _QUARTER * quarter + 1):
            if cell.root[i] >= 0:
                apart += clip(ratio_of(cell.root[i], cell.level) - cell.shape[i], cell.shape[i] + FLOOR)
                size += cell.shape[i]
        share = apart / (size + FLOOR)
        lowest, highest, mean = min(lowest, share), max(highest, share), mean + share / 4
    steady = (lowest if mean > 0 else -highest) > _STEADY * abs(mean)
    # Until a weekday has been seen a few times, what looks like a shift may be its habit.
    seen = min(cell.weekday_days[day.weekday], cell.weekday_days[(day.weekday + 6) % 7])
    least = max(_LEAST_SHIFT, _CLEAR_SHIFT * cell.error) + ONE / (ONE + seen) ** 3
    return bool(steady and abs(mean) > min(least, _EMPTY))


@step
def _level_of_last_day(cell: Record, now: int) -> Real:
    """Each hour counts as at most twice the median hour's level, so that a few wild ones do no harm."""
    cap = f32(1e30)
    for i in range(now - DAY + 1, now + 1):
        own, higher, read = cell.root[i] / (cell.shape[i] + FLOOR), 0, 0
        for j in range(now - DAY + 1, now + 1):
            read += cell.root[j] > 0
            higher += cell.root[j] / (cell.shape[j] + FLOOR) > own
        if own > 0 and 2 * higher < read:
            cap = min(cap, 2 * own)
    roots = shapes = ZERO
    for i in range(now - DAY + 1, now + 1):
        if cell.root[i] >= 0:
            roots += min(cell.root[i], cap * (cell.shape[i] + FLOOR))
            shapes += cell.shape[i]
    return roots / (shapes + TINY)


@step
def _has_returned(cell: Record, now: int) -> bool:
    from_level = from_former = shapes = units = ZERO
    for i in range(now - _RETURN_HOURS + 1, now + 1):
        if cell.root[i] < 0:
            return False
        from_level += abs(cell.root[i] - cell.level * cell.shape[i])
        from_former += abs(cell.root[i] - cell.former_level * cell.shape[i])
        shapes, units = shapes + cell.shape[i], units + cell.unit[i % DAY]
    near = from_former < min(HALF * cell.former_level * shapes, f32(0.4) * from_level)
    return bool(near and from_level > f32(2.5) * cell.level * units)
