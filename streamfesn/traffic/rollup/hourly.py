"""A cell taken to be hourly: its stamps are put on its grid, and watched for signs of a shorter period."""

from typing import Any

import numpy as np

from streamfesn.compiled import exact_step
from streamfesn.traffic.rollup.layout import (
    HOUR,
    JITTER,
    SAME,
    Fate,
    erase,
    give,
    misfit,
    signed,
    widen,
)

TRUSTED = 4  # three hours in a row, or five scattered ones
CERTAIN = 48  # a day in a row
_DOUBTED = 5  # three off-grid readings with hardly an hourly one between them
MOST_ERASED = 2048  # hours: more than a fleet keeps


@exact_step
def add_hourly(job: Any, log: Any, cell: Any, ts: int, value: float) -> Fate:
    """Returns PART, with nothing changed, if the reading shows that the cell reports in parts."""
    if cell.stamps[0] == 0:
        _anchor(job, cell, ts)
    known, nearest, rivalled = -1, 2 * HOUR, False
    drift = misfit(ts - cell.grid - cell.phase, HOUR)
    for k in range(3):
        gap = abs(ts - cell.stamps[k])
        if gap < SAME:
            known = k
        elif gap < HOUR:
            nearest = min(nearest, gap)
            closer = abs(cell.stamps[k] - (ts - drift)) <= abs(drift)
            rivalled |= closer and _is_a_period(gap)
    if known < 0 and job.parts == 0 and nearest < HOUR - 2 * JITTER and _is_crowded(cell, ts):
        return Fate.PART

    hour, fits = ts - drift - cell.phase, abs(drift) <= JITTER and not rivalled
    if (ts - cell.grid) % HOUR == 0:  # a history's exact stamps, whatever the live collector's habit
        hour, fits = ts, True
    elif fits and hour > cell.last:
        _follow(cell, drift)
    elif not fits and known < 0 and _has_moved(cell, ts):
        hour, fits = _move(job, log, cell, ts), True
    elif not fits and nearest > HOUR // 2 and ts % 300 != 0:  # a collector that ran late or early, once
        hour = hour if abs(drift) < 3 * JITTER else ts - (ts - cell.grid) % HOUR
        fits = hour > cell.last

    if known < 0:
        if not fits and job.parts == 0 and cell.doubt + 2 >= _DOUBTED:
            return Fate.PART
        _weigh(cell, ts, fits)
        _remember(cell, ts, value)
    elif not np.isnan(value):
        cell.values[known] = value
    if np.isnan(value):
        return Fate.MISSING
    if not fits:
        return Fate.OFF_GRID
    _give_whole(job, log, cell, hour, value)
    return Fate.HOUR


@exact_step
def retract(job: Any, log: Any, cell: Any) -> None:
    """Erase every hour that the cell gave from one reading."""
    if cell.first:
        for hour in range(max(cell.first, cell.last - MOST_ERASED * HOUR), cell.last + 1, HOUR):
            erase(job, log, hour - HOUR * job.end)
    cell.first = cell.last = 0


@exact_step
def _give_whole(job: Any, log: Any, cell: Any, hour: int, value: float) -> None:
    widen(cell, hour)
    give(job, log, hour - HOUR * job.end, value)


@exact_step
def _anchor(job: Any, cell: Any, ts: int) -> None:
    """A stamp on a quarter hour is a time zone's hour. Any other is a collector's delay."""
    off_quarter = misfit(ts, HOUR // 4)
    cell.grid = (ts - off_quarter) % HOUR if abs(off_quarter) <= 2 * SAME else job.offset
    set_phase(cell, ts)


@exact_step
def set_phase(cell: Any, ts: int) -> None:
    cell.phase = (ts - cell.grid + JITTER) % HOUR - JITTER


@exact_step
def _follow(cell: Any, drift: int) -> None:
    """Keep up with a collector that sleeps an hour between runs, and so creeps round the clock."""
    cell.phase += int(drift / 4)
    if not -2 * JITTER < cell.phase < HOUR + JITTER:
        cell.phase %= HOUR


@exact_step
def _has_moved(cell: Any, ts: int) -> bool:
    """Whether this reading and the one an hour before agree on a new time within the hour.

    Parts that come out of order can look so too, but they lie among the known hours, on round minutes.
    """
    before = signed(cell.stamps[0])
    was_off = abs(misfit(before - cell.grid - cell.phase, HOUR)) > JITTER
    may_be_parts = before < cell.last or (cell.last > cell.first and ts % 900 == 0)
    return bool(was_off and abs(ts - before - HOUR) <= JITTER and not may_be_parts)


@exact_step
def _move(job: Any, log: Any, cell: Any, ts: int) -> int:
    """Adopt the new time, give the reading before this one, and return this one's hour."""
    before = signed(cell.stamps[0])
    if cell.trust < TRUSTED and cell.grid != job.offset:  # a stray had set the grid
        retract(job, log, cell)
    if cell.first:
        set_phase(cell, before)
    else:
        _anchor(job, cell, before)
    cell.doubt = 0
    hour = before - cell.phase
    if not np.isnan(cell.values[0]) and not cell.first <= hour <= cell.last:
        _give_whole(job, log, cell, hour, cell.values[0])
    return int(hour + HOUR)


@exact_step
def _is_a_period(gap: int) -> bool:
    """Whether two stamps this far apart are two periods, and not one period stamped twice."""
    return gap > JITTER - 2 * SAME or gap % 60 == 0


@exact_step
def _is_crowded(cell: Any, ts: int) -> bool:
    """Whether the latest stamps are closer than an hourly cell's, even with one stray among them."""
    halves = 0
    for k in range(3):
        gap = abs(ts - cell.stamps[k])
        if cell.trust < TRUSTED and _is_a_period(gap) and gap < HOUR // 2 + JITTER:
            return True
        other = signed(cell.stamps[(k + 1) % 3])
        if other and max(gap, abs(ts - other), abs(other - cell.stamps[k])) < HOUR - 2 * JITTER:
            return True
        halves += abs(gap - (k + 1) * HOUR // 2) < JITTER
    return halves == 3


@exact_step
def _weigh(cell: Any, ts: int, fits: bool) -> None:
    cell.doubt = max(cell.doubt - 1, 0) if fits else min(cell.doubt + 2, _DOUBTED)
    gap = abs(ts - cell.stamps[0])
    if fits and cell.stamps[0] and gap > JITTER:
        cell.trust = min(cell.trust + 1 + (abs(gap - HOUR) <= 2 * JITTER), CERTAIN)
    elif not fits and cell.trust < TRUSTED:
        cell.trust = 0


@exact_step
def _remember(cell: Any, ts: int, value: float) -> None:
    oldest = signed(cell.stamps[2])
    cell.strays += oldest > 0 and abs(misfit(oldest - cell.grid - cell.phase, HOUR)) > JITTER
    for k in range(2, 0, -1):
        cell.stamps[k], cell.values[k] = cell.stamps[k - 1], cell.values[k - 1]
    cell.stamps[0], cell.values[0] = ts, value
