"""The fleet's hour: the newest that most of its cells have reached.

The watermark moves to an hour once that has more than half as many readings as the fullest of the
watermark's last three hours. A few fast clocks never make that many. If most cells stop, it goes on
when the rest have brought six hours beyond it. Only counts matter, so the order within an hour does not.
"""

import numpy as np

from streamfesn.compiled import Record, step

_SLACK = 2  # hours by which a clock may be fast
_STALLED = 6  # hours; more than fast clocks alone can open between two moves
_BINS = 64

WATERMARK = np.dtype(
    [
        ("hour", "i8"),  # since 1970; -1 before any reading
        ("moves", "i8"),
        ("opened", "i8"),  # hours beyond it that got their first reading since it moved
        ("usual", "i8"),  # readings in the fullest of its last three hours
        ("hours", "i8", (_BINS,)),  # the hour that each bin counts
        ("counts", "i8", (_BINS,)),
    ]
)


@step
def vote(mark: Record, hour: int) -> None:
    """Count a reading that became its cell's newest hour."""
    if hour < mark.hour - _SLACK:
        return
    if mark.hours[hour % _BINS] != hour:
        mark.hours[hour % _BINS], mark.counts[hour % _BINS] = hour, 0
        mark.opened += hour > mark.hour
    mark.counts[hour % _BINS] += 1
    if hour <= mark.hour:
        mark.usual = max(mark.usual, mark.counts[hour % _BINS])
    elif 2 * mark.counts[hour % _BINS] > mark.usual or mark.opened >= _STALLED:
        mark.hour, mark.opened, mark.usual = hour, 0, 0
        mark.moves += 1
        for past in range(hour - _SLACK, hour + 1):
            if mark.hours[past % _BINS] == past:
                mark.usual = max(mark.usual, mark.counts[past % _BINS])
