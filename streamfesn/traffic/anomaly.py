"""When a cell's readings are far outside its forecast, judged against that cell's own habits.

Traffic has heavy tails, and they differ from cell to cell, so no fixed number of typical errors gives
a fixed rate of alerts. A departure must also beat the cell's recent record. In a steady series of any
distribution, the largest of the last n values is the newest once in n, which bounds the rate.
"""

from typing import Any

import numpy as np

from streamfesn.traffic.compiled import kernel

HOUR = 3600
DEPARTS, SLEEPS, RESOLVES = 1, 2, 3

WATCH = np.dtype(
    [
        ("hour", "i8"),  # the newest judged
        ("level", "f4"),  # the cell's mean reading while awake
        ("surprise", "f4"),  # of that hour
        ("record", "f4"),  # the greatest recent departure, fading
        ("lapses", "f4"),  # how often it went idle against the forecast, fading
        ("hours", "u1"),  # judged so far, up to a week
        ("idle", "u1"),  # hours in a row since such a lapse
        ("calm", "u1"),  # ordinary hours in a row
        ("firing", "?"),
    ]
)

_WEEK = 168
_FADE = 0.5 ** (1 / (4 * _WEEK))  # an hour's: a record takes four weeks to halve
_RECORD_STEP = 2.0  # the most that one departure raises the bar by, so that a glitch blinds no cell
_IDLE = 0.02  # of the cell's level: a sleeping cell still carries some signalling
_BUSY = 5 * _IDLE  # of the cell's level: what must have been expected for idleness to be a lapse
_MOST_LAPSES = 3.0  # a cell that lapses more often than about weekly is intermittent, not asleep
_MATERIAL = 0.25  # of the expectation: less is no matter, however regular the cell
_HOURS_TO_SLEEP = _HOURS_TO_CALM = 2  # one hour alone is often the collector's doing


@kernel
def judge(
    watches: Any,
    rows: Any,
    ts: Any,
    values: Any,
    expected: Any,
    surprise: Any,
    live: Any,
    threshold: float,
    changes: Any,
) -> None:
    """Mark in `changes` the readings, given in time order, that fire or resolve. History only teaches."""
    for i in range(len(rows)):
        watch, value = watches[rows[i]], values[i]
        if np.isnan(expected[i]) or ts[i] <= watch.hour:
            continue
        judged = not np.isnan(surprise[i])
        material = abs(value - expected[i]) > _MATERIAL * max(abs(expected[i]), _BUSY * watch.level)
        now = min(max(surprise[i], -1e6), 1e6) if judged and material else 0.0
        before = watch.surprise if ts[i] - watch.hour == HOUR and watch.surprise * now > 0 else 0.0
        departure = abs(now + before) / 2  # the mean over two hours: one hour alone must be twice as far
        bar = max(threshold, watch.record)

        if abs(value) > _IDLE * watch.level:
            watch.idle = 0
        elif watch.idle:
            watch.idle = min(watch.idle + 1, _WEEK)
        elif judged and watch.level > 0 and expected[i] > _BUSY * watch.level:
            watch.idle = 1
            watch.lapses += 1
        asleep = watch.idle >= _HOURS_TO_SLEEP and (watch.firing or watch.lapses < _MOST_LAPSES)
        ordinary = abs(now) < bar / 2 and not asleep and not (watch.idle and watch.firing)
        watch.calm = min(watch.calm + 1, _HOURS_TO_CALM) if ordinary else 0

        if live[i] and not watch.firing and (asleep or departure > bar):
            watch.firing, watch.calm, changes[i] = True, 0, SLEEPS if watch.idle else DEPARTS
        elif live[i] and watch.firing and watch.calm == _HOURS_TO_CALM:
            watch.firing, changes[i] = False, RESOLVES

        if not watch.firing or changes[i]:
            watch.record = max(watch.record * _FADE, min(departure, _RECORD_STEP * bar))
        watch.lapses *= _FADE
        if not watch.idle:
            watch.hours = min(watch.hours + 1, _WEEK)
            clipped = min(abs(value), 10 * watch.level) if judged and watch.level > 0 else abs(value)
            watch.level += (clipped - watch.level) / watch.hours
        watch.hour, watch.surprise = ts[i], now
