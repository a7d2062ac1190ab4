"""The fleet's hour: the newest that most of its active cells have reached.

Each reading beyond the watermark is a vote. When the votes outnumber half the active cells, the
watermark moves to their median, and the count starts again. A few fast clocks never make a majority.
If most cells stop, the votes of the others add up over some hours, after which the silent ones no
longer count as active. Nothing depends on which cell came first within an hour.
"""

import numpy as np

from streamfesn.traffic.compiled import Array, Record, step

_SLACK = 2  # hours by which a cell may trail the watermark and be active; clocks may be this fast

WATERMARK = np.dtype(
    [
        ("hour", "i8"),  # since 1970; -1 before any reading
        ("reached", "i8"),  # the later of that and the hour of the reading that moved it
        ("moves", "i8"),
        ("active", "i8"),
        ("votes", "i8"),
    ]
)


@step
def vote(mark: Record, ballot: Array, origins: Array, before: int, hour: int) -> None:
    """Note that a cell's newest hour went from `before` to `hour`. `ballot` has room for a vote a cell."""
    if hour <= mark.hour:
        mark.active += before < mark.hour - _SLACK <= hour
        return
    ballot[mark.votes] = hour
    mark.votes += 1
    if 2 * mark.votes <= mark.active and mark.votes < len(ballot):
        return
    mark.hour = _lower_median(ballot, mark.votes)
    mark.reached = max(mark.hour, hour)
    mark.moves += 1
    mark.votes = 0
    since, active = 3600 * max(mark.hour - _SLACK, 0), 0
    for row in range(len(origins)):
        active += origins[row] >= since
    mark.active = active


@step
def _lower_median(hours: Array, count: int) -> int:
    low = high = hours[0]
    for i in range(count):
        low, high = min(low, hours[i]), max(high, hours[i])
    while low < high:
        middle, below = (low + high) // 2, 0
        for i in range(count):
            below += hours[i] <= middle
        if 2 * below >= count:
            high = middle
        else:
            low = middle + 1
    return low  # type: ignore[no-any-return]
