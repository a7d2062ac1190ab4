"""A cell that is polled every few seconds, or at uneven times. Its readings are added up as they come.

A reading stands for the time up to the next one, or since the one before if stamps mark ends. A mean is
weighted by that time. A mean or a maximum needs most of its hour covered, and a sum all of it.
"""

from typing import Any

import numpy as np

from streamfesn.compiled import exact_kernel, exact_step
from streamfesn.traffic.rollup.fate import Fate
from streamfesn.traffic.rollup.records import (
    HOUR,
    JITTER,
    MAX,
    MEAN,
    SUM,
    give,
    hour_of,
    misfit,
    miss,
    signed,
)
from streamfesn.traffic.rollup.settings import PERIODS
from streamfesn.traffic.rollup.store import fate_of_repeat

SECONDS_APART = 45  # closer than the shortest period, even with its jitter
GAPS = 12  # that are judged together: chance makes ten of them fit some period a few times in a thousand
_LONGEST_GAP = 3 * HOUR // 4  # that a slow poll stands for
_SMOOTHING = 8  # gaps, in the running estimates of their size and spread, as TCP has for its round trips


@exact_step
def is_uneven(stamps: Any, start: int, stop: int, how: int) -> bool:
    """Whether sorted stamps come several an hour, and are not what is left of some period.

    Any gaps in whole minutes are what is left of a short period, so that period must show as well. Less
    will do for a sum, to which lost parts would do more harm.
    """
    gaps, span = stop - start - 1, signed(stamps[stop - 1]) - stamps[start]
    if span > gaps * 2 * HOUR // 3:
        return False
    for minutes in PERIODS[:-1]:
        period, fitting, single = 60 * minutes, 0, 0
        slack = max(20, period // (6 if how == SUM else 12))
        for k in range(start, stop - 1):
            gap = signed(stamps[k + 1]) - stamps[k]
            fits = 2 * gap > max(period, 2 * SECONDS_APART) and abs(misfit(gap, period)) < slack
            fitting, single = fitting + fits, single + (fits and 2 * gap < 3 * period)
        shows = (
            (minutes >= 5 or single > 0) if how == SUM else (minutes >= 10 or 2 * span <= 5 * period * gaps)
        )
        if shows and fitting >= gaps - (2 if how == SUM and 2 * single >= gaps else gaps // 6):  # for a stray
            return False
    return True


@exact_kernel
def find_polled(rows: Any, ts: Any, how: int, stamps: Any, counts: Any, polled: Any) -> None:
    """Judge each cell by its first readings, which are in order. `stamps` is room for them."""
    for i in range(len(rows)):
        if counts[rows[i]] < stamps.shape[1]:
            stamps[rows[i], counts[rows[i]]] = ts[i]
            counts[rows[i]] += 1
    for row in range(len(counts)):
        votes = 0
        for start in range(0, counts[row] - 3, GAPS):
            votes += 2 * is_uneven(stamps[row], start, min(start + GAPS + 1, counts[row]), how) - 1
        polled[row] = votes > 0


@exact_step
def begin_polls(poll: Any) -> None:
    poll.stamp = poll.before = poll.hour = poll.covered = poll.regular = 0
    poll.spacing = poll.spread = 0.0


@exact_step
def has_turned_regular(job: Any, poll: Any, ts: int) -> bool:
    """Whether the cell should start anew with this reading: after a pause, or with an hour of even gaps."""
    if not poll.stamp or job.polled:
        return False
    starts_hour = hour_of(job, ts - job.end) > hour_of(job, signed(poll.stamp) - job.end)
    return bool(abs(ts - poll.stamp) >= HOUR - 2 * JITTER or (starts_hour and poll.regular >= GAPS))


@exact_step
def add_poll(job: Any, log: Any, poll: Any, ts: int, value: float) -> Fate:
    if not np.isfinite(value):
        return Fate.MISSING
    if ts < poll.stamp:
        return Fate.TOO_OLD
    fate = fate_of_repeat(poll.value, value) if ts == poll.stamp else Fate.PART
    if poll.stamp and ts > poll.stamp:
        _measure(poll, ts - poll.stamp)
        _fold(job, log, poll, ts)
    if ts > poll.stamp:
        poll.before, poll.stamp = poll.stamp, ts
    poll.value = value
    return Fate.UNEVEN if _needs_a_setting(job, poll) else fate


@exact_step
def end_polls(job: Any, log: Any, poll: Any) -> None:
    """No more readings will come, so the last stands for the usual time."""
    if poll.before:
        _fold(job, log, poll, poll.stamp + int(poll.spacing + 0.5))
        _close(job, log, poll)
    begin_polls(poll)


@exact_step
def _measure(poll: Any, gap: int) -> None:
    last = signed(poll.stamp) - poll.before
    is_period = (
        gap >= SECONDS_APART and HOUR % (60 * ((gap + 30) // 60)) == 0 and abs(gap - last) <= gap // 10
    )
    poll.regular = poll.regular + 1 if is_period else 0
    if not poll.before:
        poll.spacing = gap
    error = min(gap, _reach(poll)) - poll.spacing
    poll.spacing += error / _SMOOTHING
    poll.spread += (abs(error) - poll.spread) / _SMOOTHING


@exact_step
def _reach(poll: Any) -> float:
    """The longest gap in which no reading was lost."""
    if poll.spacing >= SECONDS_APART:
        return _LONGEST_GAP
    return float(poll.spacing + max(poll.spacing / 2, 4 * poll.spread))


@exact_step
def _needs_a_setting(job: Any, poll: Any) -> bool:
    """Quick, even readings are parts like any others. Uneven ones may well be samples of a level."""
    return bool(job.auto and (poll.spacing >= SECONDS_APART or poll.spread > poll.spacing / 4 + 0.5))


@exact_step
def _fold(job: Any, log: Any, poll: Any, following: int) -> None:
    """Add the newest reading to the hours that it stands for."""
    stamp = signed(poll.stamp)
    start, stop = stamp, following
    if job.end:
        start, stop = signed(poll.before) or 2 * stamp - following, stamp
    lost = stop - start > _reach(poll)
    if lost:  # it gives its own hour its value, and covers no time
        start, stop = stamp - job.end, stamp - job.end + 1
    for hour in range(hour_of(job, start), stop, HOUR):
        if hour != poll.hour:
            _close(job, log, poll)
            poll.hour, poll.covered, poll.total = hour, 0, -np.inf if job.how == MAX else 0.0
        seconds = 0 if lost else min(stop, hour + HOUR) - max(start, hour)
        poll.covered += seconds
        if job.how == MEAN:
            poll.total += poll.value * seconds
        elif hour == hour_of(job, stamp - job.end):
            poll.total = max(poll.total, poll.value) if job.how == MAX else poll.total + poll.value
    if stop == poll.hour + HOUR:
        _close(job, log, poll)


@exact_step
def _close(job: Any, log: Any, poll: Any) -> None:
    if not poll.hour:
        return
    lead = (
        poll.spacing + 2 * poll.spread
    )  # the time before an hour's first reading, where no earlier one covers it
    complete = HOUR - poll.covered < (lead if job.how == SUM else HOUR // 2)
    if complete and np.isfinite(poll.total) and not _needs_a_setting(job, poll):
        give(job, log, poll.hour, poll.total / poll.covered if job.how == MEAN else poll.total)
    else:
        miss(job, poll.hour)
    poll.hour = 0
