"""Tells an outage or a crowd, which passes, from a shift of level, which stays.

Readings that keep far to one side of the first guess open an episode. While it lasts, the cell's
shapes and level hardly learn, and the readouts are told of it. If it outlasts a day, the level jumps.
"""

from streamfesn.compiled import Record, step
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.models.fesn.cell import TINY, clip

DEAD = 0.05  # of the usual level, in roots: a cell below it is off the air
LEVEL_RANGE = 1e6  # either way from the first level; beyond it, the shapes themselves move
_OPENS = 2.5  # typical errors of lean that open an episode
_LEAST = 0.15  # and at least this share of the root, a third of the traffic
_EMPTY = 0.75  # a fall by this share opens one however noisy the cell, unless it is often empty
_LEAN_MEMORY = 3.0  # hours: short enough to see an outage begin and end
_OFFSET_MEMORY = 12.0  # hours: enough to average out the noise
_LONG = 12.0  # hours of an episode that later weeks should not be compared with
_FADED = 0.45  # an episode is over when the lean has fallen to this share of its offset
_LASTS = 30.0  # hours: longer than an outage of a day, and soon enough to follow a shift within two
_NEAR = 0.3  # of the way back: a cell that comes this near its former level has returned to it


@step
def follow(cell: Record, ratio: float, guess: float, unit: float, may_open: bool) -> bool:
    """Take a reading's ratio to the level. Returns whether the level has just jumped."""
    size = size_of(cell, guess)
    side = 1.0 if ratio > guess else -1.0
    cell.departure = clip((ratio - guess) / size, max(1.0, 2 * side * cell.departure))
    limit = max(_OPENS * unit / size, _LEAST)
    pull = clip(cell.departure, max(2 * limit, abs(cell.offset)))  # so one reading alone opens nothing
    cell.lean += (pull - cell.lean) / _LEAN_MEMORY + TINY
    if cell.span == 0:
        if may_open and side * cell.lean > (limit if side > 0 else min(limit, _EMPTY + cell.zeros / 2)):
            cell.span, cell.offset = 1, cell.departure
    else:
        cell.span += 1
        cell.offset += (cell.departure - cell.offset) / min(cell.span, _OFFSET_MEMORY)
        if _has_faded(cell, limit):
            if cell.span >= _LONG and cell.age > 2 * WEEK:
                cell.passed[0], cell.passed[1] = cell.hour - cell.span - 1, cell.hour - 1
            cell.span, cell.offset = 0, 0.0

    level, former = cell.level, cell.former
    shifted = level * max(1 + cell.offset, 1e-3)
    revived = level < DEAD * former and ratio * level > _NEAR * former * size
    returned = cell.span > 1 and former > 0 and abs(shifted - former) < _NEAR * abs(former - level)
    if returned or (revived and cell.span > 0):
        _jump(cell, former)
        cell.former, cell.shifted = 0.0, 0
    elif cell.span >= _LASTS:
        cell.shifted = cell.hour - cell.span - 1
        _jump(cell, min(max(shifted, 1e-3 * cell.usual, 1 / LEVEL_RANGE), LEVEL_RANGE))
        cell.shift = (cell.level / level) ** 2
        cell.former = level if level > DEAD * former else former
    else:
        return False
    return True


@step
def revise(cell: Record, age: int, departure: float, before: float, unit: float) -> None:
    """Replace the departure of `age` hours ago. `unit` is the typical one."""
    limit = max(_OPENS * unit, _LEAST)
    most = max(2 * limit, abs(cell.offset))
    cell.lean += (clip(departure, most) - clip(before, most)) * (1 - 1 / _LEAN_MEMORY) ** age / _LEAN_MEMORY
    if age == 0:
        cell.departure = departure
    if age < cell.span:
        cell.offset += (departure - before) / min(cell.span, _OFFSET_MEMORY)
        if abs(before) >= 1 and cell.span < age + _LONG:  # a wild reading made it; a real one opens again
            cell.offset = cell.lean = 0.0
    if cell.span > 0 and _has_faded(cell, limit):
        cell.span, cell.offset = 0, 0.0


@step
def size_of(cell: Record, guess: float) -> float:
    """What a departure is a share of."""
    return float(max(guess, 0.3 * cell.mean) + TINY)


@step
def _has_faded(cell: Record, limit: float) -> bool:
    """The longer an episode has lasted, the less of its offset can be noise."""
    noise = cell.error / (cell.mean + TINY) * (_LEAN_MEMORY / min(cell.span, _OFFSET_MEMORY)) ** 0.5
    least = 0.9 * min(limit, max(_OPENS * noise, _LEAST))
    return bool(cell.lean * cell.offset < _FADED * cell.offset**2 or abs(cell.offset) < least)


@step
def _jump(cell: Record, level: float) -> None:
    cell.jump = min(max(cell.jump * level / cell.level, LEVEL_RANGE**-1.5), LEVEL_RANGE**1.5)
    cell.level, cell.settled = level, 16.0
    if level > DEAD * cell.usual:
        cell.usual = level
    cell.span, cell.offset, cell.lean, cell.departure = 0, 0.0, 0.0, 0.0
    for k in range(3):
        cell.recent[k] = cell.means[k] = 0.0
    for at in range(DAY):
        cell.miss[at] = 0.0
