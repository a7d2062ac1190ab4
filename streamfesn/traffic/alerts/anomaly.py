"""When an anomaly fires, changes its cause and resolves. What is firing is a fact; habits.py learns."""

from typing import Literal

import numpy as np

from streamfesn.compiled import Array, Record, kernel, step
from streamfesn.state.table import Column, Table
from streamfesn.traffic.alerts import habits
from streamfesn.traffic.alerts.alert import Alert, figure
from streamfesn.traffic.alerts.habits import BUSY, CALM, HIGH, IDLE, LAPSE, LOW, ORDINARY, SLEEPING
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.fleet import Fleet, Learned, Outcome
from streamfesn.traffic.history import kept_value

CAUSES: dict[int, Literal["sleeping", "high", "low"]] = {SLEEPING: "sleeping", HIGH: "high", LOW: "low"}

ANOMALY = np.dtype(
    [
        ("firing", "?"),
        ("cause", "u1"),  # one of CAUSES; 0 if it is not known
        ("since", "i4"),  # the hour, since 1970, at which it fired with its first cause
    ]
)

_APART = 3.0  # a factor from what was usual, which two hours of noise seldom reach
_OUTLASTS = 2.0  # likewise, by which the hours after a window still show what began in it
_STIRRING = 3 * IDLE  # of the level: a cell that hovers about idleness stays asleep
_FEWEST = 5  # cells that make a fleet; fewer may be one site's


class AnomalyWatch:
    def __init__(self, threshold: float) -> None:
        self._threshold = float(threshold)
        self.cells = Table(anomaly=Column(ANOMALY), habits=Column(habits.HABITS))

    def drop_habits(self, rows: Array) -> None:
        self.cells["habits"]["hour"][rows] = 0

    def excuse(self, fleet: Fleet, rows: Array, now: float) -> list[Alert]:
        """Resolve these cells' anomalies whose start has since been announced, unless they outlast that."""
        anomalies = self.cells["anomaly"]
        if not len(rows := rows[anomalies["firing"][rows]]):
            return []
        rows = rows[fleet.is_hidden(rows, anomalies["since"][rows])]
        _excuse(anomalies, fleet.rings, fleet.origins, rows)
        self.drop_habits(rows := rows[~anomalies["firing"][rows]])
        return [
            Alert(fleet.names[row], "anomaly", "resolved", int(now), "announced") for row in rows.tolist()
        ]

    def watch(
        self, fleet: Fleet, rows: Array, ts: Array, values: Array, learned: Learned, live: Array, new: Array
    ) -> list[Alert]:
        """Judge the readings that `new` lists, in order of time."""
        cells, expected = (self.cells["anomaly"], self.cells["habits"], fleet.origins), learned.expected
        any_fires = _drop_outdated(*cells, rows, ts, learned.outcome, expected)
        idles = any_fires and _fleet_idles(self.cells["habits"], fleet.watermark // 3600)
        readings, changes = (
            (rows, ts, values, expected, learned.surprise, live),
            np.empty((len(new), 3), np.int64),
        )
        count = _judge(*cells, fleet.rings, *readings, new, self._threshold, idles, changes)
        alerts = []
        for i, resolves, fires in changes[:count].tolist():
            name, hour = fleet.names[rows[i]], int(ts[i])
            figures = float(values[i]), figure(expected[i])
            if resolves:
                alerts.append(
                    Alert(name, "anomaly", "resolved", hour, "replaced" if fires else None, *figures)
                )
            if fires:
                alerts.append(Alert(name, "anomaly", "firing", hour, CAUSES[fires], *figures))
        return alerts


@kernel
def _drop_outdated(
    anomalies: Array, learned: Array, origins: Array, rows: Array, ts: Array, outcome: Array, expected: Array
) -> bool:
    """Where a cell's past has changed, have its habits learned again. Returns whether any is firing."""
    any_fires = False
    for i in range(len(rows)):
        any_fires |= anomalies[rows[i]].firing
        is_news = outcome[i] == Outcome.ACCEPTED.value or outcome[i] == Outcome.CORRECTED.value
        if is_news and np.isnan(expected[i]) and ts[i] < origins[rows[i]] - 3600 * DAY:
            learned[rows[i]].hour = 0
    return any_fires


@kernel
def _judge(
    anomalies: Array,
    learned: Array,
    origins: Array,
    rings: Array,
    rows: Array,
    ts: Array,
    values: Array,
    expected: Array,
    surprise: Array,
    live: Array,
    new: Array,
    threshold: float,
    fleet_idles: bool,
    changes: Array,
) -> int:
    """Learn the `new` readings, and count the `changes`: a reading, whether it resolves, and what it fires.

    History has no forecasts to be judged by, so habits are learned from it when a live reading comes.
    """
    count = 0
    for i in new:
        row, hour, value = rows[i], ts[i] // 3600, values[i]
        anomaly, habit, ring, origin = anomalies[row], learned[row], rings[row], origins[row] // 3600
        if hour <= habit.hour <= origin:
            continue
        if not live[i]:
            habit.hour = 0
            continue
        if np.isnan(expected[i]):
            continue
        if not 0 < habit.hour < hour:
            habits.relearn(habit, ring, origin, hour, threshold, _asleep_since(anomaly))
        shown = habits.learn(habit, hour, value, expected[i], surprise[i], threshold)
        if fleet_idles and DAY <= habit.idle < 3 * DAY:
            habit.with_fleet = True

        resolves, fires = False, 0
        if anomaly.firing:
            cause = _cause(anomaly, habit, shown, ring, origin)
            if cause and cause != anomaly.cause:
                anomaly.cause, resolves, fires = cause, True, cause
            elif not cause and habit.calm == CALM and (value != 0 or anomaly.cause != SLEEPING):
                anomaly.firing, resolves = False, True
        elif shown:
            anomaly.firing, anomaly.cause, anomaly.since, fires = True, shown, hour, shown
        if resolves or fires:
            changes[count, 0], changes[count, 1], changes[count, 2] = i, resolves, fires
            count += 1
        habits.follow_shift(habit, ring, origin, _asleep_since(anomaly))
    return count


@kernel
def _excuse(anomalies: Array, rings: Array, origins: Array, rows: Array) -> None:
    """End each anomaly unless the first open hours after its start are far from what was usual before it."""
    for row in rows:
        anomaly, ring, origin = anomalies[row], rings[row], origins[row] // 3600
        came, low, high, count = 0.0, 0.0, 0.0, 0
        for hour in range(anomaly.since, origin + 1):
            value = kept_value(ring, origin, hour)
            if count < CALM and not np.isnan(value):
                least, most = _usual_range(ring, origin, hour, anomaly.since)
                came, low, high, count = came + abs(value), low + abs(least), high + abs(most), count + 1
        anomaly.firing = not low / _OUTLASTS <= came <= high * _OUTLASTS


@step
def _usual_range(ring: Array, origin: int, hour: int, before: int) -> tuple[float, float]:
    """What was usual in the days `before` an hour, and on the same weekday, which may be unlike them."""
    usual = habits.usual(ring, origin, hour, before)
    weekday = kept_value(ring, origin, hour - WEEK * ((hour - before) // WEEK + 1))
    return (usual, usual) if np.isnan(usual + weekday) else (min(usual, weekday), max(usual, weekday))


@step
def _asleep_since(anomaly: Record) -> int:
    return int(anomaly.since) if anomaly.firing and anomaly.cause == SLEEPING else 0


@step
def _cause(anomaly: Record, habit: Record, shown: int, ring: Array, origin: int) -> int:
    """What a firing anomaly's last two hours show, if anything.

    It has misled the forecast, so they are held against the days before it. On its first day, that
    holds even where the forecast has caught up with them.
    """
    if shown == SLEEPING or habit.idle >= LAPSE:
        return SLEEPING
    high = low = habit.calm == 0 or habit.hour < anomaly.since + DAY
    for hour in range(habit.hour - 1, habit.hour + 1):
        value, (least, most) = kept_value(ring, origin, hour), _usual_range(ring, origin, hour, anomaly.since)
        high = high and value > _APART * most and value > _APART * BUSY * habit.level
        low = low and value < least / _APART and abs(value) > _STIRRING * habit.level
    return HIGH if high else LOW if low else ORDINARY


def _fleet_idles(learned: Array, hour: int) -> bool:
    """Whether most of the cells that reported in the day up to `hour` have been idle for a day."""
    reporting = learned["hour"] > hour - DAY
    idle = np.count_nonzero(reporting & (learned["idle"] >= DAY))
    return bool(idle >= _FEWEST and 2 * idle > np.count_nonzero(reporting))
