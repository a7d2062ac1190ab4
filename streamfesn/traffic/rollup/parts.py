"""A cell that reports in parts: its recent readings are kept, and show its period."""

from math import gcd
from typing import Any

import numpy as np

from streamfesn.compiled import exact_step
from streamfesn.traffic.rollup.completion import (
    hour_of_part,
    judge,
    judge_all,
    parts_beside,
    retract_rolled,
    uncounted_hours,
)
from streamfesn.traffic.rollup.fate import Fate
from streamfesn.traffic.rollup.hourly import leave_hourly
from streamfesn.traffic.rollup.polls import GAPS, is_uneven
from streamfesn.traffic.rollup.records import CAPACITY, HOUR, LEAP, SAME, give, misfit, signed
from streamfesn.traffic.rollup.states import Period, Sign, observe
from streamfesn.traffic.rollup.store import drop, fate_of_repeat, fill, insert, position, stale_until


@exact_step
def begin_parts(job: Any, log: Any, cell: Any, store: Any, ts: int, state: int) -> None:
    """Take the readings that a cell remembers from its hourly `state` as parts. `ts` is about to be added."""
    store.count = store.in_order = store.first = store.dropped = store.whole = 0
    cell.parts = job.parts or 2
    for k in range(3):
        for other in (signed(cell.stamps[(k + 1) % 3]), ts):
            cell.parts = job.parts or max(cell.parts, _parts_at(abs(other - cell.stamps[k])))
    leave_hourly(job, log, cell, state, cell.parts)
    for k in range(3):
        if cell.stamps[k]:
            stamp = signed(cell.stamps[k])
            _insert(job, cell, store, position(store, stamp), stamp, cell.values[k])
    judge_all(job, log, cell, store)


@exact_step
def add_part(job: Any, log: Any, cell: Any, store: Any, ts: int, value: float) -> Fate:
    value, hour = value if np.isfinite(value) else np.nan, hour_of_part(job, cell, ts)
    if store.count == CAPACITY:
        _evict(job, cell, store, hour)
    i = position(store, ts)
    i -= i > 0 and _is_same(cell, ts - store.stamps[i - 1])
    known = i < store.count and _is_same(cell, abs(store.stamps[i] - ts))
    fate = fate_of_repeat(store.values[i] if known else np.nan, value)
    if fate == Fate.DUPLICATE:
        store.whole = 0
        return fate
    in_history = store.whole == hour - HOUR and abs(misfit(ts - cell.latest, HOUR)) < SAME
    has_parts = i < store.count and hour_of_part(job, cell, store.stamps[i]) == hour
    if in_history and has_parts and (known or (hour < store.first and cell.last - cell.first >= 24 * HOUR)):
        store.whole = hour  # an hourly history has run into the live parts: this is no part
        if np.isnan(value):
            return Fate.MISSING
        give(job, log, hour - HOUR * job.end, value)
        return Fate.HOUR

    if not known:
        store.in_order = store.in_order + 1 if ts > cell.latest else 0
        _insert(job, cell, store, i, ts, value)
        if job.parts == 0:
            _refine(job, log, cell, store, i)
            if not cell.parts:  # a run of single readings has just shown it to be hourly
                return fate
        if fate == Fate.PART and cell.state == Period.PARTS and _is_astray(cell, store, i):
            fate = Fate.OFF_GRID
    elif fate == Fate.MISSING:
        return fate
    else:
        store.values[i] = value
    start, stop = parts_beside(job, cell, store, i)
    store.clock += 1
    fill(store.touched, start, stop, store.clock)
    judge(job, log, cell, store, start, stop, known or stop - start == 1)
    if cell.parts and start and stop - start == 1 and not store.given[start - 1]:  # the hour before is over
        judge(job, log, cell, store, parts_beside(job, cell, store, start - 1)[0], start, False)
    store.whole = hour if store.given[i] == 1 else 0
    if fate == Fate.PART and store.first <= hour <= store.dropped and cell.state == Period.PARTS:
        return Fate.TOO_OLD  # by itself: it is kept, and with all the others it makes the hour anew
    return fate


@exact_step
def looks_polled(job: Any, cell: Any, store: Any) -> bool:
    """Whether the newest parts fit no period. Under a presumed sum, a known period is not given up."""
    if job.parts or min(store.in_order, store.count - 1) < GAPS or (job.auto and cell.state == Period.PARTS):
        return False
    return is_uneven(store.stamps, store.count - GAPS - 1, store.count, job.how)


@exact_step
def _is_same(cell: Any, gap: int) -> bool:
    """Whether stamps this far apart mark one part. A whole minute may be a shorter period beginning."""
    return gap < SAME or (gap % 60 != 0 and gap < HOUR // 10 // cell.parts and cell.state == Period.PARTS)


@exact_step
def _insert(job: Any, cell: Any, store: Any, i: int, ts: int, value: float) -> None:
    """A part of an hour that was given from one reading counts as that reading."""
    insert(store, i, ts, value)
    hour = hour_of_part(job, cell, ts)
    store.given[i] = cell.first <= hour <= cell.last and not (store.first and store.first <= hour)


@exact_step
def _evict(job: Any, cell: Any, store: Any, now: int) -> None:
    """Drop a quarter of the parts, in whole hours. One that a leap put past `now` leaves no mark."""
    until = stale_until(store)
    job.abandoned += uncounted_hours(job, cell, store, until)
    store.dropped *= store.dropped < now + LEAP
    for k in range(CAPACITY):
        hour = hour_of_part(job, cell, store.stamps[k])
        if store.touched[k] <= until and store.given[k] > 1 and hour < now + LEAP:
            store.dropped = max(store.dropped, hour)
    drop(store, until)


@exact_step
def _parts_at(gap: int) -> int:
    """The parts in an hour at the longest period that leaves such a gap; 0 if that is no usual one."""
    minutes = (gap + 30) // 60
    if gap < SAME or minutes % 60 == 0 or minutes >= 180:
        return 0
    period = gcd(minutes, 60)
    return (
        60 // period
        if period == minutes or period in (10, 15, 20, 30) or (period == 5 and gap % 60 == 0)
        else 0
    )


@exact_step
def _refine(job: Any, log: Any, cell: Any, store: Any, i: int) -> None:
    """Adopt a shorter period: on one gap beside part `i`, or on two in a row once the period is known."""
    parts = before = 0
    for k in range(max(i - 2, 0), min(i + 2, store.count - 1)):
        found = _parts_at(signed(store.stamps[k + 1]) - store.stamps[k])
        if found == before or (i - 1 <= k <= i and cell.state == Period.ASSUMED_PARTS):
            parts = max(parts, found)
        before = found
    if parts <= cell.parts:
        return
    was_assumed = observe(cell, Sign.SHORTER_PERIOD)
    if was_assumed:
        retract_rolled(job, log, cell, store)
    cell.parts = parts
    if was_assumed:
        judge_all(job, log, cell, store)


@exact_step
def _is_astray(cell: Any, store: Any, i: int) -> bool:
    """Whether part `i` is out of step with both of the parts before it."""
    period = HOUR // cell.parts
    for k in range(max(i - 2, 0), i):
        if abs(misfit(signed(store.stamps[i]) - store.stamps[k], period)) <= max(SAME, period // 6):
            return False
    return i > 0
