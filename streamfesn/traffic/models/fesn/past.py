"""A cell's last four weeks, as ratios from its kept history, in rows that end at the origin's local hour."""

import numpy as np

from streamfesn.compiled import Array, Record, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.history import KEPT_HOURS
from streamfesn.traffic.models.fesn.cell import LANES, MISSING, Real, f32, signed

DAYS = 28  # the history keeps 36, and the panel may be five behind
LARGEST_RATIO = f32(1e9)  # past days keep their shape through any change of unit, and squares stay finite
_NOW = (DAYS + 1) * DAY + 1  # the origin's place, with room before it for a change of clocks
PAST = np.dtype(
    [
        ("ratios", "f4", (_NOW + DAY + 2 * LANES,)),  # negative if missing, or yet to come
        ("starts", "u8", (DAYS + 1,)),  # of each row: lane 24 of row n is the origin's hour, n days ago
    ]
)


@step
def _ratio(traffic: Real, level: Real) -> Real:
    return min(np.sqrt(traffic), LARGEST_RATIO * level) / level if traffic >= 0 else MISSING


@step
def recall(
    ring: Array, newest: int, new: Record, offsets: Array, minimum: Real, level: Real, past: Record
) -> None:
    """Fill in `past` up to the `new` reading, from the `ring` of a cell whose `newest` hour it holds."""
    hour = new.hour
    first, ratios = hour - _NOW, past.ratios
    start = min(max(newest - KEPT_HOURS + 1 - first, -first, 0), _NOW + 1)
    stop = max(min(newest, hour) + 1 - first, start)
    for i in range(np.uint64(start)):
        ratios[i] = MISSING
    for i in range(np.uint64(stop), np.uint64(len(ratios))):
        ratios[i] = MISSING
    while start < stop:  # twice, where the ring wraps round
        at = (first + start) % KEPT_HOURS
        count = min(stop - start, KEPT_HOURS - at)
        for i in range(np.uint64(count)):
            ratios[np.uint64(start) + i] = _ratio(ring[np.uint64(at) + i] - minimum, level)
        start += count
    if hour > newest:  # a leap, which the ring does not hold yet
        ratios[_NOW] = _ratio(f32(new.value) - minimum, level)
    for back in range(DAYS + 1):
        moved = signed(offsets[hour]) - signed(offsets[max(hour - DAY * back, 0)])
        past.starts[back] = _NOW - DAY * (back + 1) + min(max(moved, -1), 1)
