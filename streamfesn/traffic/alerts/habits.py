"""What is ordinary for a cell: its level, its record departure, and how often it lapses into idleness.

Traffic has heavy tails, and they differ from cell to cell, so no fixed number of typical errors gives
a fixed rate of alerts. A departure must also beat the cell's recent record. In a steady series of any
distribution, the largest of the last n values is the newest once in n, which bounds the rate.

A noisy cell can fall to nothing within a few typical errors, so sleep has a rule of its own: two idle
hours where traffic was forecast, in a cell that seldom does that.

All of this is learned. Habits that are dropped are learned again from the cell's kept hours.
"""

from typing import Any

import numpy as np

from streamfesn.compiled import Array, Record, step
from streamfesn.state.fingerprint import fingerprint
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.history import KEPT_HOURS, kept_value

ORDINARY, SLEEPING, HIGH, LOW = range(4)  # what an hour shows

HABITS = np.dtype(
    [
        ("hour", "i4"),  # the newest learned, since 1970; 0 if the kept hours are yet to be
        ("surprise", "f4"),  # of that hour
        ("level", "f4"),  # the cell's mean reading, lapses aside
        ("record", "f4"),  # the greatest recent departure, fading
        ("lapses", "f4", 2),  # fading counts of its lapses: all, forecast or not, and those in busy hours
        ("day_read", "f4"),  # the mean reading of a day that is under way, and the mean forecast
        ("day_expected", "f4"),
        ("day_hours", "u1"),
        ("hours", "u1"),  # in the level, up to a week
        ("empty", "u1"),  # idle hours in a row, up to a day
        ("idle", "u1"),  # hours in a row since it went idle against the forecast, up to a week
        ("busy", "?"),  # whether one of those was forecast to be busy
        ("with_fleet", "?"),  # whether most of the fleet went idle with it
        ("calm", "u1"),  # ordinary hours in a row
        ("departed", "?"),  # and not calm since
    ]
)

LAPSE = CALM = 2  # hours: one alone is often the collector's doing
# Shares of the cell's level. A sleeping cell still carries some signalling.
IDLE, _AWAKE, BUSY = 0.01, 0.1, 1 / 3
_FADE = 0.5 ** (1 / (2 * WEEK))  # an hour's: what a cell did counts half after two weeks
_RECORD_STEP = 2.0  # the most that one departure raises the bar by
_GLITCH = 100.0  # times the level: that is a counter's fault and no traffic, so it sets no record
_MATERIAL = 0.25  # of the expectation: less is no matter, however regular the cell
# Counts above which lapses are the cell's habit: one a fortnight, or in busy hours about two a week.
_HABIT, _BUSY_HABIT = 2.0, 6.0
_SHIFT = 5.0  # a factor that the level jumps by; its weekly mean follows a smaller one soon enough
_RHYTHM = 0.6  # a correlation that two days of noise do not reach: four of its standard errors


def habits_fingerprint() -> str:
    return fingerprint("traffic/alerts/habits.py")


@step
def learn(habit: Record, hour: int, value: float, expected: float, surprise: float, threshold: float) -> int:
    """Take a reading, with its forecast and its error in typical errors, and return what it shows."""
    judged = not np.isnan(surprise)
    material = abs(value - expected) > _MATERIAL * max(abs(expected), _AWAKE * habit.level)
    now = min(max(surprise, -1e6), 1e6) if judged and material else 0.0
    before = habit.surprise if hour - habit.hour == 1 and habit.surprise * now > 0 else 0.0
    departure = abs(now + before) / 2  # the mean over two hours: one hour alone must be twice as far
    bar = max(threshold * (2 - habit.hours / WEEK), habit.record)  # a young cell's typical error is a guess
    glitch = abs(value) > _GLITCH * habit.level > 0

    shown = ORDINARY
    if _has_fallen_asleep(habit, abs(value), expected if judged else 0.0) or departure > bar:
        shown = SLEEPING if habit.idle else HIGH if value > expected else LOW
    if shown or habit.idle or abs(now) >= bar / 2:
        habit.calm = 0
    elif judged:
        habit.calm = min(habit.calm + 1, CALM)

    if not habit.departed or habit.calm == CALM:  # one departure counts once, however long it lasts
        habit.record = max(habit.record * _FADE, 0.0 if glitch else min(departure, _RECORD_STEP * bar))
        habit.departed = shown != ORDINARY
    if not habit.idle:
        habit.hours = min(habit.hours + 1, WEEK)
        clipped = min(abs(value), 10 * habit.level) if habit.hours > 3 and habit.level > 0 else abs(value)
        habit.level += (clipped - habit.level) / habit.hours
    habit.day_hours += 1
    habit.day_read += (abs(value) - habit.day_read) / habit.day_hours
    habit.day_expected += (abs(expected) - habit.day_expected) / habit.day_hours
    habit.hour, habit.surprise = hour, 0.0 if glitch else now
    return shown


@step
def _has_fallen_asleep(habit: Record, value: float, expected: float) -> Any:
    """Follow the cell into and out of idleness. Returns whether it is in a lapse that is no habit."""
    was_busy_lapse = habit.busy and habit.idle >= LAPSE
    if value > IDLE * habit.level:
        if habit.idle >= DAY:  # the forecast has followed it down, and that is no new level
            _start_day(habit)
        habit.empty, habit.idle, habit.with_fleet = 0, 0, False
    else:
        habit.empty = min(habit.empty + 1, DAY)
        if habit.idle or (habit.level > 0 and expected > _AWAKE * habit.level):
            habit.busy = (habit.idle > 0 and habit.busy) or expected > BUSY * habit.level
            habit.idle = min(habit.idle + 1, WEEK)
    habit.lapses[0] = habit.lapses[0] * _FADE + (habit.empty == LAPSE)
    habit.lapses[1] = habit.lapses[1] * _FADE + (habit.busy and habit.idle >= LAPSE and not was_busy_lapse)
    if habit.idle < LAPSE:
        return False
    return habit.lapses[0] < _HABIT or (habit.busy and habit.lapses[1] < _BUSY_HABIT)


@step
def follow_shift(habit: Record, ring: Array, origin: int, asleep_since: int) -> None:
    """At a day's end, move the level to where the readings and the forecast have both gone.

    A smaller unit looks like sleep. So a cell whose alert says that it is `asleep_since` an hour, or else 0,
    must also show that what it carries is traffic: by its daily rhythm, or since the fleet did the same.
    """
    if habit.day_hours < DAY:
        return
    low, high = min(habit.day_read, habit.day_expected), max(habit.day_read, habit.day_expected)
    _start_day(habit)
    if habit.idle < DAY:
        shifted = low > _SHIFT * habit.level or 0 < _SHIFT * high < habit.level
    else:
        shifted = habit.idle >= 2 * DAY and high < 2 * low
        if shifted and asleep_since and not habit.with_fleet:
            shifted = _rhythm(ring, origin, habit.hour, asleep_since) > _RHYTHM
    if shifted:
        habit.level, habit.hours = low if low > habit.level else high, DAY
        habit.idle, habit.with_fleet = 0, False


@step
def _start_day(habit: Record) -> None:
    habit.day_read = habit.day_expected = habit.day_hours = 0


@step
def usual(ring: Array, origin: int, hour: int, before: int) -> float:
    """The median reading at this hour of the day, in the last three days `before` an hour; or NaN.

    Once those are no longer kept, the oldest three serve.
    """
    before = min(max(before, origin - KEPT_HOURS + 3 * DAY), hour)
    last = hour - DAY * ((hour - before) // DAY + 1)
    a, b, c = (
        kept_value(ring, origin, last),
        kept_value(ring, origin, last - DAY),
        kept_value(ring, origin, last - 2 * DAY),
    )
    if np.isnan(a + b + c):
        return b if np.isnan(a) else a
    return max(min(a, b), min(max(a, b), c))


@step
def _rhythm(ring: Array, origin: int, now: int, before: int) -> float:
    """The correlation, in roots, of the two days up to `now` with what was usual `before` an hour."""
    n = x = y = xx = yy = xy = 0.0
    for hour in range(now - 2 * DAY + 1, now + 1):
        new = np.sqrt(abs(kept_value(ring, origin, hour)))
        old = np.sqrt(abs(usual(ring, origin, hour, before)))
        if not np.isnan(new + old):
            n, x, y, xx, yy, xy = n + 1, x + new, y + old, xx + new * new, yy + old * old, xy + new * old
    if n < DAY or n * xx - x * x <= 1e-9 * x * x or n * yy - y * y <= 1e-9 * y * y:
        return 0.0
    return float((n * xy - x * y) / np.sqrt((n * xx - x * x) * (n * yy - y * y)))


@step
def relearn(habit: Record, ring: Array, origin: int, until: int, threshold: float, asleep_since: int) -> None:
    """Learn the kept hours before `until`. Their forecasts are not kept, so what was `usual` stands in."""
    habit.hour = habit.level = habit.hours = habit.record = habit.lapses[0] = habit.lapses[1] = 0
    habit.empty = habit.idle = habit.calm = 0
    habit.departed = False
    _start_day(habit)
    typical, count = 0.0, 0
    for hour in range(origin - KEPT_HOURS + 1, until):
        value = kept_value(ring, origin, hour)
        if np.isnan(value):
            continue
        expected, surprise = usual(ring, origin, hour, hour), np.nan
        if np.isnan(expected):
            expected = value
        else:
            error = np.sqrt(abs(value)) - np.sqrt(abs(expected))
            if count >= DAY:
                surprise = error / max(typical, 1e-30)
            if min(abs(value), abs(expected)) > IDLE * habit.level:  # a lapse is no typical error
                count = min(count + 1, WEEK)
                clipped = min(abs(error), threshold * typical) if count > DAY and typical > 0 else abs(error)
                typical += (clipped - typical) / count
        learn(habit, hour, value, expected, surprise, threshold)
        follow_shift(habit, ring, origin, asleep_since if hour >= asleep_since else 0)
