"""How a cell learns a reading. Only its own readings matter, so it can be rebuilt from them."""

from streamfesn.compiled import Record, step
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.models.fesn.cell import (
    BLOCK_HOURS,
    KIND,
    LEAST_ERROR,
    OPINIONS,
    SLOT,
    TINY,
    clip,
    f32,
    kind_of,
)
from streamfesn.traffic.models.fesn.shifts import DEAD, LEVEL_RANGE, follow

# Memories are in readings of the thing remembered: a running mean of n of them moves by 1 / min(n, memory).
# They were searched for on stretches of real traffic before the scored weeks, and on simulated fleets.
DAY_MEMORY = 28.0
MID_MEMORY = 6.0
FAST_MEMORY = 2.5
KIND_MEMORY = 20.0
SLOT_MEMORY = 6.0
BLOCK_MEMORY = 36.0
_NOISE_MEMORY = 30.0
LEVEL_MEMORY = 48.0
_WEEKLY_MEMORY = 96.0
_ERROR_MEMORY = 150.0
_HABIT_MEMORY = 500.0  # of the trust in the opinions, and of the residuals' correlations
MEAN_MEMORIES = (4.0, 12.0, 48.0)  # of the residuals
ROUGH_MEMORY = 12.0  # of their size

_FIRST_TRUST = (0.7, 0.2, 0.1, 0.2, 0.1, 0.0, 0.0, 0.0)  # in each opinion, before the cell has evidence
_TRUST_RIDGE = 60.0  # that is worth as much as this many readings
_FIRST_ERROR = 0.3  # of the mean, until a second day shows the real error
_BELIEVED = 2.5  # typical errors of a miss that the shapes take in
_DOUBTED = 20.0  # hours into an episode at which that has halved
RESIDUAL = 1.5  # typical errors of a miss that say something about the next hours
_NOVEL = 0.7  # of the mean: how far the first weekend may be from the workdays
_ABRUPT = 2.0  # and how much further if it keeps so for a second hour, as an office does on Monday
_DISTINCT = 0.15  # of the mean: days off that are this far from the workdays are as likely habit as chance
_OWN_ECHO = 18.0  # hours into an episode from which yesterday's miss may be its own beginning
_LOST = 3.0  # when the error has grown this many times, the cell is no longer what it was
MAX_COUNT = 255


@step
def is_over(cell: Record, root: float) -> bool:
    """Whether traffic has come to a cell that has had none ever, or for weeks: it should start afresh."""
    return bool(root > 0 and cell.age >= DAY and (cell.mean < 1e3 * TINY or cell.dead > 5 * WEEK))


@step
def catch_up(cell: Record, hour: int) -> None:
    """Ready a new cell, or let what was recent fade over the hours that are missing before `hour`."""
    if cell.age == 0:
        cell.level = cell.usual = cell.jump = cell.power = cell.rough = cell.change = 1.0
        cell.checks, cell.settled, cell.hourly = 4.0, 12.0, 0.5
        for at in range(DAY):
            cell.noise[at] = 1.0
        for k in range(OPINIONS):
            cell.trust[k] = _FIRST_TRUST[k]
    elif hour > cell.hour + 1:
        missing = hour - cell.hour - 1
        for k in range(3):
            cell.recent[k] /= 1 + 0.3 * missing
            cell.means[k] /= 1 + missing / (4 << 2 * k)
        cell.lean /= 1 + max(missing - DAY, 0)
        cell.settled = max(cell.settled / (1 + missing / WEEK), 4.0)
    cell.hour = hour


@step
def observe(cell: Record, slot: int, root: float, view: Record) -> None:
    """Learn a reading, whose first guess is in lane 0 of `view`."""
    at, ratio = slot % DAY, root / cell.level
    cell.age = min(cell.age + 1, 2**30)
    cell.zeros += ((root == 0) - cell.zeros) / min(cell.age, WEEK) + TINY
    cell.guessed[at] = view.guess[0] * cell.level / cell.jump
    if cell.day_n[at] == 0 or _was_wild(cell, at, ratio):
        _meet(cell, slot, ratio)
        return
    guess, unit, seen = view.guess[0], view.unit[0], view.kind_n[0]
    miss = ratio - guess

    # An outlier is believed as far as the day or week before confirms it, or on a new kind of day the hour.
    side = 1.0 if miss > 0 else -1.0
    just_now = (
        min(max(side * cell.miss[(at + DAY - 1) % DAY], 0.0), _ABRUPT * cell.mean) if seen == 0 else 0.0
    )
    confirmed = max(side * cell.miss[at], novelty(cell, seen) + just_now)
    before = view.past[0, 0] if view.past[0, 0] >= 0 else view.past[1, 0]
    if before >= 0:
        confirmed = max(confirmed, min(side * (before / cell.level - guess), cell.mean))
    cell.miss[at] = clip(miss, 1e3 * max(cell.mean, guess))
    _track(cell, clip(miss / unit, RESIDUAL))
    if follow(cell, ratio, guess, unit, seen > 0):
        return
    if (
        cell.level < DEAD * cell.usual and root < DEAD * cell.usual * cell.mean
    ):  # keep the shapes for its return
        cell.dead += root == 0
        cell.usual += (root > 0) * (cell.level - cell.usual) / WEEK
        return
    cell.dead = 0
    limit = belief(seen) * unit * _DOUBTED / (_DOUBTED + cell.span)
    believed = clip(miss, max(limit, confirmed if cell.span < _OWN_ECHO else 0.0))

    _weigh(cell, view, (guess + believed - cell.day[at]) / unit, 1 / max(abs(miss) / unit, 1.0))
    _measure(cell, at, abs(believed) / unit)
    _shape(cell, slot, max(guess + believed, 0.0), view)
    if cell.age < 2 * WEEK or at == 0:
        _contrast(cell)
    if view.past[0, 0] >= 0:
        then = min(view.past[0, 0], 3 * (cell.level * max(cell.mean, guess) + cell.last_week))
        cell.this_week += (cell.level * (guess + believed) - cell.this_week) / _WEEKLY_MEMORY + TINY
        cell.last_week += (then - cell.last_week) / _WEEKLY_MEMORY + TINY
    cell.settled = min(cell.settled + 1, LEVEL_MEMORY)
    if seen > 0:
        excess = (guess + clip(miss, limit) - view.shape[0]) / (max(cell.mean, 0.3 * view.shape[0]) + TINY)
        cell.level = min(
            max(cell.level * (1 + clip(excess / cell.settled, 0.5)), 1 / LEVEL_RANGE), LEVEL_RANGE
        )
    cell.usual += (cell.level - cell.usual) / min(cell.age, WEEK)


@step
def belief(seen: float) -> float:
    """The typical errors of a miss that are believed, at an hour `seen` so often on its kind of day."""
    return _BELIEVED + 2 / max(seen, 1.0) ** 2


@step
def novelty(cell: Record, seen: float) -> float:
    """The miss that is believed because this kind of day is new."""
    return float(_NOVEL * cell.mean if seen == 0 else 0.0)


@step
def _was_wild(cell: Record, at: int, ratio: float) -> bool:
    """Whether the only reading of this hour so far stands far above both its neighbours and this one."""
    around = max(cell.day[(at + DAY - 1) % DAY], cell.day[(at + 1) % DAY], ratio)
    return bool(cell.day_n[at] == 1 and cell.day[at] > 4 * around > 0)


@step
def _meet(cell: Record, slot: int, ratio: float) -> None:
    """The first reading at this hour of the day. Hours not met yet are taken for average ones."""
    at = slot % DAY
    cell.day[at], cell.day_n[at] = ratio, 1
    cell.kind_n[at] = cell.kind_n[at + DAY] = 0
    cell.kind[kind_of(slot)], cell.kind_n[kind_of(slot)] = ratio, 1
    total = met = 0.0
    for other in range(DAY):
        total += cell.day[other] * (cell.day_n[other] > 0)
        met += cell.day_n[other] > 0
    cell.mean = total / met
    cell.error = _FIRST_ERROR * cell.mean if cell.checks <= 4 else min(cell.error, cell.mean)
    cell.calm = cell.error
    for other in range(DAY):
        if other == at or cell.day_n[other] == 0:
            value = ratio if other == at else cell.mean
            cell.day[other] = cell.mid[other] = cell.fast[other] = value
            cell.last[other] = value * cell.level / cell.jump


@step
def _track(cell: Record, residual: float) -> None:
    """The running summaries of the residuals."""
    memory, before = min(cell.age, _HABIT_MEMORY), cell.recent[0]
    cell.hourly += (residual * before - cell.hourly) / memory + TINY
    cell.daily += (residual * cell.means[1] - cell.daily) / memory + TINY
    cell.power += (residual * residual - cell.power) / memory + 1e-6
    unexplained = abs(residual - before * cell.hourly / cell.power)
    cell.change += (unexplained - cell.change) / min(cell.age, 2 * DAY) + TINY
    cell.rough += (abs(residual) - cell.rough) / ROUGH_MEMORY + TINY
    cell.recent[2], cell.recent[1], cell.recent[0] = cell.recent[1], before, residual
    for k, hours in enumerate(MEAN_MEMORIES):
        cell.means[k] += (residual - cell.means[k]) / hours + TINY


@step
def _measure(cell: Record, at: int, size: float) -> None:
    """Move the typical error toward a miss of `size` typical errors, overall and around this hour."""
    cell.checks = min(cell.checks + 1, _ERROR_MEMORY)
    cell.error = max(cell.error * (1 + (size - 1) / cell.checks), LEAST_ERROR * cell.mean, TINY)
    cell.calm = min(cell.calm + (cell.error - cell.calm) / _HABIT_MEMORY, cell.error)
    if cell.error > _LOST * cell.calm:
        _loosen(cell)
    rate = (min(size, 3.0) - 1) / min(cell.day_n[at] + 6, _NOISE_MEMORY)
    for apart in range(-1, 2):
        near = (at + DAY + apart) % DAY
        cell.noise[near] = min(max(cell.noise[near] * (1 + rate / (1 + abs(apart))), 0.05), 20.0)


@step
def _loosen(cell: Record) -> None:
    """Let all that the cell has learned count as one reading, so that new ones soon replace it."""
    cell.calm, cell.checks = cell.error, min(cell.checks, DAY)
    for slot in range(WEEK):
        cell.day_n[slot % DAY] = min(cell.day_n[slot % DAY], 2)
        cell.kind_n[kind_of(slot)] = min(cell.kind_n[kind_of(slot)], 1)
        cell.slot_n[slot] = cell.block_n[slot // BLOCK_HOURS] = 0


@step
def _contrast(cell: Record) -> None:
    """Over a whole day the noise averages out, so one day off is enough to show a strong working week."""
    apart = 0.0
    for at in range(DAY):
        apart += (cell.kind[at] - cell.kind[at + DAY]) * (min(cell.kind_n[at], cell.kind_n[at + DAY]) > 0)
    cell.contrast = 1 - 1 / (1 + (apart / (DAY * _DISTINCT * cell.mean + TINY)) ** 4)


@step
def _weigh(cell: Record, view: Record, target: float, weight: float) -> None:
    """The cell's own ridge regression on the opinions, kept solved by one Gauss-Seidel sweep a reading."""
    scaled, largest = view.scaled, abs(target)
    for k in range(OPINIONS):
        scaled[k] = clip(view.opinions[k, 0] / view.unit[0], 1e6)
        largest = max(largest, abs(scaled[k]))
    weight = min(weight, 400 / max(largest * largest, 1.0))  # no reading outweighs all the others
    keep = f32(1 - 1 / _HABIT_MEMORY)
    for k in range(OPINIONS):
        factor = f32(weight * scaled[k])
        cell.moment[k] = keep * cell.moment[k] + factor * target + TINY
        for j in range(OPINIONS):
            cell.gram[k, j] = keep * cell.gram[k, j] + factor * scaled[j] + TINY
    for k in range(OPINIONS):
        fitted = f32(0)
        for j in range(OPINIONS):
            fitted += cell.gram[k, j] * cell.trust[j]
        first = _FIRST_TRUST[k] + (k == KIND) * cell.contrast * (1 - _FIRST_TRUST[KIND])
        pull = cell.moment[k] - fitted + _TRUST_RIDGE * (first - cell.trust[k])
        cell.trust[k] = clip(cell.trust[k] + pull / (cell.gram[k, k] + _TRUST_RIDGE), 1.5)


@step
def _shape(cell: Record, slot: int, ratio: float, view: Record) -> None:
    """Move every shape toward this hour's ratio to the level."""
    at, kind, block = slot % DAY, kind_of(slot), slot // BLOCK_HOURS
    by_kind, by_slot = view.opinions[KIND, 0], view.opinions[SLOT, 0]
    beyond_kind = ratio - cell.day[at] - by_kind
    plain = ratio - cell.trust[KIND] * by_kind - cell.trust[SLOT] * by_slot
    cell.growth += (plain - cell.last[at] * cell.jump / cell.level - cell.growth) / WEEK + TINY
    cell.last[at] = plain * cell.level / cell.jump

    days = cell.day_n[at] = min(cell.day_n[at] + 1, MAX_COUNT)
    cell.mid[at] += (plain - cell.mid[at]) / min(days, MID_MEMORY) + TINY
    cell.fast[at] += (plain - cell.fast[at]) / min(days, FAST_MEMORY) + TINY
    moved = (ratio - cell.day[at]) / min(days, DAY_MEMORY)
    cell.day[at] += moved
    cell.mean = max(cell.mean + moved / DAY, cell.day[at] / DAY)
    cell.kind_n[kind] = min(cell.kind_n[kind] + 1, MAX_COUNT)
    cell.kind[kind] += (ratio - cell.kind[kind]) / min(cell.kind_n[kind], KIND_MEMORY) + TINY
    if cell.kind_n[kind] > 1:
        cell.slot_n[slot] = min(cell.slot_n[slot] + 1, SLOT_MEMORY)
        cell.slot[slot] += (beyond_kind - cell.slot[slot]) / cell.slot_n[slot] + TINY
        cell.block_n[block] = min(cell.block_n[block] + 1, BLOCK_MEMORY)
        cell.block[block] += (beyond_kind - cell.block[block]) / cell.block_n[block] + TINY
