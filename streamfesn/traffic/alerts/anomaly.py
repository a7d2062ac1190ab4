"""When a cell's readings are far outside its forecast, judged against that cell's own habits.

Traffic has heavy tails, and they differ from cell to cell, so no fixed number of typical errors gives
a fixed rate of alerts. A departure must also beat the cell's recent record. In a steady series of any
distribution, the largest of the last n values is the newest once in n, which bounds the rate.

A noisy cell can fall to nothing within a few typical errors, so sleep has a rule of its own: two idle
hours where traffic was forecast, in a cell that seldom does that.
"""

from typing import Any

import numpy as np

from streamfesn.compiled import Array, Record, kernel, step

DEPARTS, SLEEPS, RESOLVES = 1, 2, 3

WATCH = np.dtype(
    [
        ("hour", "i8"),  # the newest judged
        ("surprise", "f4"),  # of that hour
        ("level", "f4"),  # the cell's mean reading, lapses aside
        ("record", "f4"),  # the greatest recent departure, fading
        ("lapses", "f4", 2),  # a fading count of its lapses: all of them, and those in a busy hour
        ("hours", "u1"),  # judged so far, up to a week
        ("idle", "u1"),  # hours in a row since it went idle against the forecast; two are a lapse
        ("busy", "?"),  # whether that began in a busy hour
        ("calm", "u1"),  # ordinary hours in a row
        ("firing", "?"),
    ]
)

_WEEK = 168
_FADE = 0.5 ** (1 / (2 * _WEEK))  # an hour's: what a cell did counts half after two weeks
_RECORD_STEP = 2.0  # the most that one departure raises the bar by, so that a glitch blinds no cell
_MATERIAL = 0.25  # of the expectation: less is no matter, however regular the cell
# Shares of the cell's level. A sleeping cell still carries some signalling.
_IDLE, _AWAKE, _BUSY = 0.01, 0.1, 0.5
# Counts above which lapses are the cell's habit: one a fortnight, or in busy hours about two a week.
_HABIT, _BUSY_HABIT = 2.0, 6.0
_LAPSE = _CALM = 2  # hours: one alone is often the collector's doing


@kernel
def judge(watches: Array, readings: tuple[Array, ...], threshold: float, changes: Array) -> None:
    """Mark in `changes` the readings, given in time order, that fire or resolve. History only teaches."""
    rows, ts, values, expected, surprise, live = readings
    for i in range(len(rows)):
        watch, value = watches[rows[i]], values[i]
        if np.isnan(expected[i]) or ts[i] <= watch.hour:
            continue
        judged = not np.isnan(surprise[i])
        material = abs(value - expected[i]) > _MATERIAL * max(abs(expected[i]), _AWAKE * watch.level)
        now = min(max(surprise[i], -1e6), 1e6) if judged and material else 0.0
        before = watch.surprise if ts[i] - watch.hour == 3600 and watch.surprise * now > 0 else 0.0
        departure = abs(now + before) / 2  # the mean over two hours: one hour alone must be twice as far
        bar = max(threshold, watch.record)
        asleep = _has_fallen_asleep(watch, abs(value), expected[i] if judged else 0.0)
        watch.calm = min(watch.calm + 1, _CALM) if abs(now) < bar / 2 and not watch.idle else 0

        if live[i] and not watch.firing and (asleep or departure > bar):
            watch.firing, watch.calm, changes[i] = True, 0, SLEEPS if watch.idle else DEPARTS
        elif live[i] and watch.firing and watch.calm == _CALM:
            watch.firing, changes[i] = False, RESOLVES

        if not watch.firing or changes[i]:
            watch.record = max(watch.record * _FADE, min(departure, _RECORD_STEP * bar))
        if not watch.idle:
            watch.hours = min(watch.hours + 1, _WEEK)
            clipped = min(abs(value), 10 * watch.level) if watch.hours > 3 and watch.level > 0 else abs(value)
            watch.level += (clipped - watch.level) / watch.hours
        watch.hour, watch.surprise = ts[i], now


@step
def _has_fallen_asleep(watch: Record, value: float, expected: float) -> Any:
    """Follow the cell into and out of idleness. Returns whether it is in a lapse that is no habit."""
    if value > _IDLE * watch.level:
        watch.idle = 0
    elif not watch.idle and watch.level > 0 and expected > _AWAKE * watch.level:
        watch.idle, watch.busy = 1, expected > _BUSY * watch.level
    elif watch.idle:
        watch.idle = min(watch.idle + 1, _WEEK)
    lapsed = watch.idle == _LAPSE
    watch.lapses[0] = watch.lapses[0] * _FADE + lapsed
    watch.lapses[1] = watch.lapses[1] * _FADE + (lapsed and watch.busy)
    if watch.idle < _LAPSE:
        return False
    return watch.lapses[0] < _HABIT or (watch.busy and watch.lapses[1] < _BUSY_HABIT)
