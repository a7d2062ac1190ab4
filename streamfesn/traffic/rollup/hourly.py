"""A cell taken to be hourly: its stamps are put on its grid, and watched for signs of a shorter period."""

from typing import Any

import numpy as np

from streamfesn.compiled import exact_step
from streamfesn.traffic.rollup.fate import Fate
from streamfesn.traffic.rollup.records import (
    HOUR,
    JITTER,
    LEAP,
    SAME,
    UNLIKELY,
    erase_span,
    give,
    misfit,
    signed,
    widen,
)
from streamfesn.traffic.rollup.states import Period, Sign, observe, recount, times_seen

_STRAY_HOURS = 24  # for which a stray casts doubt on the hours after it


@exact_step
def add_hourly(job: Any, log: Any, cell: Any, ts: int, value: float) -> Fate:
    """Returns PART, with the reading not taken, if it shows that the cell reports in parts."""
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
        _note_stray(job, cell, ts)
        observe(cell, Sign.CROWDED)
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
        fits = not cell.last - LEAP <= hour <= cell.last

    if known < 0:
        is_stray = not fits or _alternates(cell, ts)
        if job.parts == 0 and ((is_stray and _strays_show_parts(job, cell, ts, drift)) or _is_lossy(cell)):
            return Fate.PART
        if fits and cell.stamps[0] and abs(ts - cell.stamps[0]) > JITTER:
            recount(cell, Sign.STRAY, 0)
            observe(cell, Sign.ON_TIME)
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
def leave_hourly(job: Any, log: Any, cell: Any, state: int, parts: int) -> None:
    """Erase the hours that may have been single parts of `parts`. The cell was in `state`."""
    doubtful = min(max(cell.strayed - 1, 0), _span(cell))
    unbroken = _span(cell) <= times_seen(cell, Sign.ON_TIME) + 1
    unlikely = unbroken and (_span(cell) - doubtful) * parts >= UNLIKELY and cell.grid == job.offset
    if state == Period.SETTLED_HOURLY or (state == Period.HOURLY and unlikely):
        _retract(job, log, cell, doubtful)
    else:
        _retract(job, log, cell, _span(cell))
        cell.grid, cell.phase = job.offset, 0
    cell.strayed = 0
    recount(cell, Sign.ON_TIME, 0)


@exact_step
def _span(cell: Any) -> int:
    return int((signed(cell.last) - cell.first) // HOUR + 1) if cell.first else 0


@exact_step
def _retract(job: Any, log: Any, cell: Any, hours: int) -> None:
    """Erase the newest of the hours that the cell gave from one reading each."""
    last = cell.last - HOUR * job.end
    erase_span(job, log, last - (hours - 1) * HOUR, last)
    if hours < _span(cell):
        cell.last -= hours * HOUR
    else:
        cell.first = cell.last = 0


@exact_step
def _give_whole(job: Any, log: Any, cell: Any, hour: int, value: float) -> None:
    if cell.strayed and hour > cell.last:
        strayed = cell.strayed + (hour - cell.last) // HOUR
        cell.strayed = strayed if strayed <= _STRAY_HOURS else 0
    if not cell.strayed:
        recount(cell, Sign.ROUND_STRAY, 0)
    widen(cell, hour)
    give(job, log, hour - HOUR * job.end, value)


@exact_step
def _note_stray(job: Any, cell: Any, ts: int) -> None:
    hour = ts - cell.phase - (ts - cell.grid - cell.phase) % HOUR + HOUR * job.end
    cell.strayed = max(cell.strayed, 1, min((cell.last - hour) // HOUR + 2, _STRAY_HOURS))


@exact_step
def _strays_show_parts(job: Any, cell: Any, ts: int, drift: int) -> bool:
    _note_stray(job, cell, ts)
    return observe(cell, Sign.STRAY) or (abs(misfit(drift, 300)) < SAME and observe(cell, Sign.ROUND_STRAY))


@exact_step
def _is_lossy(cell: Any) -> bool:
    """Where readings are often lost, one on a round minute is more likely a part than a stray."""
    lost = _span(cell) - 1 - times_seen(cell, Sign.ON_TIME)
    return times_seen(cell, Sign.ROUND_STRAY) > 0 and lost > 1 and observe(cell, Sign.LOSSY)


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

    Lost or late parts can look so too, but they lie among the known hours, or on round minutes.
    """
    before = signed(cell.stamps[0])
    was_off = abs(misfit(before - cell.grid - cell.phase, HOUR)) > JITTER
    is_round = min(abs(misfit(ts, 900)), abs(misfit(ts - cell.grid - cell.phase, 300))) < SAME
    may_be_parts = before < cell.last or is_round
    return bool(was_off and abs(ts - before - HOUR) <= JITTER and not may_be_parts)


@exact_step
def _move(job: Any, log: Any, cell: Any, ts: int) -> int:
    """Adopt the new time, give the reading before this one, and return this one's hour."""
    before = signed(cell.stamps[0])
    if cell.state == Period.ASSUMED_HOURLY and cell.grid != job.offset:  # a stray had set the grid
        _retract(job, log, cell, _span(cell))
    if cell.first:
        set_phase(cell, before)
    else:
        _anchor(job, cell, before)
    recount(cell, Sign.STRAY, 0)
    hour = before - cell.phase
    if not np.isnan(cell.values[0]) and not cell.first <= hour <= cell.last:
        _give_whole(job, log, cell, hour, cell.values[0])
    return int(hour + HOUR)


@exact_step
def _alternates(cell: Any, ts: int) -> bool:
    """Whether stamps on the hour and at the collector's round minute mingle, as parts do."""
    gap = abs(ts - cell.stamps[0])
    is_other = abs(misfit(gap, HOUR)) > JITTER and abs(misfit(gap, 300)) < SAME
    return bool(is_other and gap < 4 * HOUR and abs(cell.phase) > JITTER)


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
        if cell.state == Period.ASSUMED_HOURLY and _is_a_period(gap) and gap < HOUR // 2 + JITTER:
            return True
        other = signed(cell.stamps[(k + 1) % 3])
        if other and max(gap, abs(ts - other), abs(other - cell.stamps[k])) < HOUR - 2 * JITTER:
            return True
        halves += abs(gap - (k + 1) * HOUR // 2) < JITTER
    return halves == 3


@exact_step
def _remember(cell: Any, ts: int, value: float) -> None:
    for k in range(2, 0, -1):
        cell.stamps[k], cell.values[k] = cell.stamps[k - 1], cell.values[k - 1]
    cell.stamps[0], cell.values[0] = ts, value
