"""How a cell takes in a late or corrected hour without being rebuilt.

Nearly all that a cell knows is running means, in which a past reading has a known weight. Each is moved
by that weight times the change. The cell's trust in its opinions, which one hour hardly moves, stays.
"""

from typing import TypeAlias

import numpy as np

from streamfesn.compiled import Array, Record, kernel, step
from streamfesn.reservoir.fesn import tanh
from streamfesn.traffic.calendar import DAY, WEEK, WEEKEND
from streamfesn.traffic.models.fesn import profiles, shifts
from streamfesn.traffic.models.fesn.cell import (
    BLOCK_HOURS,
    KIND,
    SLOT,
    TINY,
    clip,
    first_guess,
    kind_of,
    look_up,
)
from streamfesn.traffic.models.fesn.inputs import DRIVES, describe_reading
from streamfesn.traffic.models.fesn.network import STATES

Miss: TypeAlias = tuple[float, float]  # as a residual, and as a departure


@kernel
def amend(
    cells: Array, late: Array, rings: Array, origins: Array, slots: Array, networks: Array, works: Array
) -> None:
    """Apply each of `late` (history.LATE) to its cell."""
    network, view, signals = networks[0], works[0].outlook, works[0].signals
    for i in range(len(late)):
        change = late[i]
        cell, hour, slot = cells[change.row], change.hour, slots[change.hour] % WEEK
        if cell.day_n[slot % DAY] == 0:
            continue
        look_up(cell, rings[change.row], origins[change.row] // 3600, slots, hour, 1, network.minimum, view)
        first_guess(cell, 0, view)
        age, scale = cell.hour - hour, (cell.shift if hour < cell.shifted else 1.0) / cell.level**2
        ratio = np.sqrt(max(change.value - network.minimum, 0.0) * scale)
        guess, unit, is_new = np.float64(view.guess[0]), view.unit[0], np.isnan(change.was)
        seen = view.kind_n[0] - (not is_new)
        limit = max(profiles.belief(seen) * unit, profiles.novelty(cell, seen))
        if age < DAY:
            if not is_new:  # the present guess has learned from the old value
                guess = cell.guessed[slot % DAY] * cell.jump / cell.level
            cell.guessed[slot % DAY] = guess * cell.level / cell.jump
            cell.miss[slot % DAY] = clip(ratio - guess, 1e3 * max(cell.mean, guess))
        miss = ratio - guess
        old_miss = 0.0 if is_new else np.sqrt(max(change.was - network.minimum, 0.0) * scale) - guess

        size = shifts.size_of(cell, guess)
        now = clip(miss / unit, profiles.RESIDUAL), clip(miss / size, 1.0)
        then = clip(old_miss / unit, profiles.RESIDUAL), clip(old_miss / size, 1.0)
        if is_new and age == 1:
            cell.recent[2] = cell.recent[1]
        _retrack(cell, age, now[0], then[0])
        if not is_new:  # for a missing hour, its neighbours have stood in
            shifts.revise(cell, age, now[1], then[1], unit / size)
            describe_reading(cell, slot % DAY, signals)
            _redrive(cell, network, signals.drives, age, now, then)
        if cell.level >= shifts.DEAD * cell.usual:
            new, old = clip(miss, limit), clip(old_miss, limit)
            _reshape(cell, slot, age, max(guess + new, 0.0), np.nan if is_new else guess + old, view)
            excess = (new - old) / (max(cell.mean, 0.3 * guess) + TINY) * (seen > 0)
            cell.level *= 1 + clip(excess * _weight(cell.settled, age), 0.5)
            cell.error *= 1 + clip(
                (not is_new) * (abs(new) - abs(old)) / unit * _weight(cell.checks, age), 0.5
            )
        cell.age += is_new


@step
def _weight(memory: float, since: float, count: float = np.inf) -> float:
    """The weight, in a running mean of `count` readings, of one after which `since` more have come."""
    return float((1 - 1 / memory) ** min(since, max(count - memory, 0.0)) / max(min(count, memory), 1.0))


@step
def _retrack(cell: Record, age: int, new: float, old: float) -> None:
    """Replace a residual in the summaries of the last hours."""
    if age < len(cell.recent):
        cell.recent[age] = new
    for k, hours in enumerate(profiles.MEAN_MEMORIES):
        cell.means[k] += (new - old) * _weight(hours, age)
    cell.rough = max(cell.rough + (abs(new) - abs(old)) * _weight(profiles.ROUGH_MEMORY, age), TINY)


@step
def _redrive(cell: Record, network: Record, drives: Array, age: int, new: Miss, old: Miss) -> None:
    """Replace a miss in the reservoirs, leaving out what their neurons have told each other."""
    for n in range(STATES):
        rest = network.w_in[0, n]
        for k in range(3, DRIVES):
            rest += network.w_in[k, n] * drives[k]
        moved = 0.0
        for sign, (residual, departure) in ((1.0, new), (-1.0, old)):
            told = network.w_in[1, n] * residual + network.w_in[2, n] * clip(4 * departure, 3.0)
            moved += sign * tanh(rest + told)
        cell.reservoir[n] = clip(cell.reservoir[n] + moved * _weight(1 / network.leak[n], age), 1.0)


@step
def _reshape(cell: Record, slot: int, age: int, new: float, old: float, view: Record) -> None:
    """Replace a ratio to the level in the shapes. `old` is NaN for an hour that was missing."""
    at, kind, block, days = slot % DAY, kind_of(slot), slot // BLOCK_HOURS, age // DAY
    by_kind, change = view.opinions[KIND, 0], new - old
    plain = new - cell.trust[KIND] * by_kind - cell.trust[SLOT] * view.opinions[SLOT, 0]
    beyond_kind = new - cell.day[at] - by_kind
    if np.isnan(old):
        cell.day_n[at] = min(cell.day_n[at] + 1, profiles.MAX_COUNT)
        cell.kind_n[kind] = min(cell.kind_n[kind] + 1, profiles.MAX_COUNT)
        cell.slot_n[slot] = min(cell.slot_n[slot] + (cell.kind_n[kind] > 1), profiles.SLOT_MEMORY)
    seen, alike = cell.day_n[at], days * (2 if slot >= WEEKEND else 5) / 7
    if days == 0:
        cell.last[at] = plain * cell.level / cell.jump
    cell.mid[at] += _step(change, plain - cell.mid[at]) * _weight(profiles.MID_MEMORY, days, seen)
    cell.fast[at] += _step(change, plain - cell.fast[at]) * _weight(profiles.FAST_MEMORY, days, seen)
    moved = max(_step(change, new - cell.day[at]) * _weight(profiles.DAY_MEMORY, days, seen), -cell.day[at])
    cell.day[at] += moved
    cell.mean = max(cell.mean + moved / DAY, cell.day[at] / DAY)
    weight = _weight(profiles.KIND_MEMORY, alike, cell.kind_n[kind])
    cell.kind[kind] += _step(change, new - cell.kind[kind]) * weight
    if cell.slot_n[slot] > 0:
        cell.slot[slot] += _step(change, beyond_kind - cell.slot[slot]) / cell.slot_n[slot]
        cell.block[block] += _step(change, beyond_kind - cell.block[block]) / max(cell.block_n[block], 1)


@step
def _step(change: float, gap: float) -> float:
    """A corrected hour moves a mean by its change, and a late one across its gap to that mean."""
    return gap if np.isnan(change) else change
