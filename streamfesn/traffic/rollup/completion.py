"""Judges an hour by the parts that it holds.

An hour is complete when its parts are evenly spaced and as many as the cell's hours have. Fewer will do in
a run of hours that all look alike, which is a longer period and not a loss; and for a mean or a maximum,
once the hour is over, most of them will.

As in `hourly`, an hour goes by its start, or by its end if that is what stamps mark.
"""

from typing import Any

import numpy as np

from streamfesn.compiled import exact_step
from streamfesn.traffic.rollup.hourly import set_phase
from streamfesn.traffic.rollup.records import (
    HOUR,
    JITTER,
    LEAP,
    MAX,
    MEAN,
    SAME,
    SUM,
    UNLIKELY,
    erase,
    give,
    misfit,
    miss,
    signed,
    widen,
)
from streamfesn.traffic.rollup.states import Period, Sign, observe, recount
from streamfesn.traffic.rollup.store import fill

_MOST = 255  # as `given`: the hour was formed from most of its parts

# A run shows a longer period once losses are unlikely to have made it. They have a new chance every hour.
_PARTS_LIVE = 32
_RUN_LIVE = 8  # hours at least, as a feed may also lose the same parts for a while
_RUN_ASSUMED = 4  # single readings that show the parts to have been a stray; the hours stay open to erasure
_RUN_FOR_GOOD = 24  # single readings, after which a cell's known parts are let go


@exact_step
def hour_of_part(job: Any, cell: Any, ts: int) -> int:
    period = HOUR // cell.parts
    moment = ts + max(SAME - 1, period // 10) + (HOUR - period) * job.end  # a stamp may be a little early
    return int(moment - (moment - cell.grid) % HOUR)


@exact_step
def parts_beside(job: Any, cell: Any, store: Any, i: int) -> tuple[int, int]:
    """The range of the parts in the same hour as part `i`."""
    hour, start, stop = hour_of_part(job, cell, store.stamps[i]), i, i + 1
    while start and hour_of_part(job, cell, store.stamps[start - 1]) == hour:
        start -= 1
    while stop < store.count and hour_of_part(job, cell, store.stamps[stop]) == hour:
        stop += 1
    return start, stop


@exact_step
def judge_all(job: Any, log: Any, cell: Any, store: Any) -> None:
    start = 0
    while start < store.count and cell.parts:
        stop = parts_beside(job, cell, store, start)[1]
        judge(job, log, cell, store, start, stop, False)
        start = stop


@exact_step
def judge(job: Any, log: Any, cell: Any, store: Any, start: int, stop: int, changed: bool) -> None:
    """Give the hour of a range of parts if it is complete, and erase it if it no longer is."""
    parts, value = _rolled(job, store, start, stop, -1)
    if stop - start == cell.parts + 1 and cell.parts > 2 and cell.state == Period.PARTS:
        for stray in range(start, stop):
            if parts != cell.parts:
                parts, value = _rolled(job, store, start, stop, stray)
    given = _highest(store.given, start, stop)
    on_phase = abs(misfit(signed(store.stamps[start]) - cell.grid - cell.phase, HOUR)) <= JITTER
    complete = parts == cell.parts or (parts > cell.parts and job.parts == 0)
    complete |= parts == given and (parts > 1 or (parts == 1 and on_phase))
    if complete and (parts == 1 or not np.isnan(value)):
        _settle(job, log, cell, store, start, stop, parts, value, changed or parts != given)
        cell.parts = max(cell.parts, parts)
        return
    if 0 < parts < cell.parts and _give_run(job, log, cell, store, start, stop, changed):
        return
    hour = hour_of_part(job, cell, store.stamps[start])
    is_past = job.closing or (stop < store.count and store.stamps[stop] < hour + LEAP)
    has_last = hour_of_part(job, cell, store.stamps[stop - 1] + HOUR // cell.parts) > hour
    value = _from_most(job, cell, store, start, stop) if job.how != SUM and (is_past or has_last) else np.nan
    if not np.isnan(value):
        _settle(job, log, cell, store, start, stop, _MOST, value, True)
        return
    if given:
        erase(job, log, hour - HOUR * job.end)
        fill(store.given, start, stop, 0)
    if is_past and _is_uncounted(store, start, stop):
        fill(store.missed, start, stop, 1)
        miss(job, hour - HOUR * job.end)


@exact_step
def uncounted_hours(job: Any, cell: Any, store: Any, until: int) -> int:
    """How many hours, last touched by `until`, are incomplete and not yet counted as such."""
    count = start = 0
    while start < store.count:
        stop = parts_beside(job, cell, store, start)[1]
        count += store.touched[start] <= until and _is_uncounted(store, start, stop)
        start = stop
    return count


@exact_step
def _highest(marks: Any, start: int, stop: int) -> int:
    highest = 0
    for k in range(start, stop):
        highest = max(highest, marks[k])
    return highest


@exact_step
def _is_uncounted(store: Any, start: int, stop: int) -> bool:
    waiting = False
    for k in range(start, stop):
        waiting |= not store.given[k] and not np.isnan(store.values[k])
    return waiting and not _highest(store.missed, start, stop)


@exact_step
def retract_rolled(job: Any, log: Any, cell: Any, store: Any) -> None:
    """Erase the hours that were made up under a period that has proved wrong."""
    for k in range(store.count):
        if store.given[k] > 1:
            erase(job, log, hour_of_part(job, cell, store.stamps[k]) - HOUR * job.end)
            store.given[k] = 0
    store.first = 0


@exact_step
def _rolled(job: Any, store: Any, start: int, stop: int, skip: int) -> tuple[int, float]:
    """The number of parts, but for `skip`, and their hour's value; 0 parts unless they are evenly spaced."""
    parts = stop - start - (skip >= 0)
    if 60 % parts:
        return 0, np.nan
    period, due, total, most = HOUR // parts, signed(store.stamps[start + (skip == start)]), 0.0, -np.inf
    for k in range(start, stop):
        if k != skip:
            if abs(store.stamps[k] - due) > max(SAME, period // 6):
                return 0, np.nan
            due, total, most = due + period, total + store.values[k], max(most, store.values[k])
    if job.how == MAX and not np.isnan(total):
        return parts, most
    return parts, total / parts if job.how == MEAN else total


@exact_step
def _from_most(job: Any, cell: Any, store: Any, start: int, stop: int) -> float:
    """The mean or the maximum of over half of an hour's parts, with no stray among them; else NaN."""
    period, count, total, most = HOUR // cell.parts, 0, 0.0, -np.inf
    for k in range(start, stop):
        if k > start and store.stamps[k] - store.stamps[k - 1] < period // 2:
            return np.nan
        if not np.isnan(store.values[k]):
            count, total, most = count + 1, total + store.values[k], max(most, store.values[k])
    if 2 * count <= cell.parts:
        return np.nan
    return most if job.how == MAX else total / count


@exact_step
def _settle(
    job: Any, log: Any, cell: Any, store: Any, start: int, stop: int, parts: int, value: float, news: bool
) -> None:
    if np.isnan(value):
        return
    hour = hour_of_part(job, cell, store.stamps[start])
    if news:
        give(job, log, hour - HOUR * job.end, value)
    if parts == 1:
        widen(cell, hour)
    else:
        store.first = min(store.first, hour) if store.first else hour
        if max(store.given[start], store.given[stop - 1]) <= 1:
            for _ in range(min(parts, 4)):
                observe(cell, Sign.COMPLETE_HOUR)
    job.abandoned -= _highest(store.missed, start, stop)
    fill(store.given, start, stop, parts)
    fill(store.missed, start, stop, 0)


@exact_step
def _is_alike(job: Any, cell: Any, store: Any, i: int, parts: int, beside: int) -> bool:
    """Whether the hour of part `i` has `parts` even parts, near and in step with those from `beside`."""
    start, stop = parts_beside(job, cell, store, i)
    apart = signed(store.stamps[start]) - store.stamps[beside]
    in_step = abs(misfit(apart, HOUR)) <= JITTER // parts and abs(apart) < 4 * HOUR
    return stop - start == parts and in_step and _rolled(job, store, start, stop, -1)[0] == parts


@exact_step
def _give_run(job: Any, log: Any, cell: Any, store: Any, start: int, stop: int, changed: bool) -> bool:
    """Give an hour with too few parts, and its like on either side, if they make a long enough run."""
    parts, stamp, low, high = stop - start, signed(store.stamps[start]), start, stop
    on_the_hour = abs(misfit(stamp - cell.grid, HOUR)) <= JITTER
    is_history = parts == 1 and on_the_hour and stamp < store.first - JITTER and cell.state == Period.PARTS
    if job.parts and not is_history:
        return False
    while low and start - low < _RUN_FOR_GOOD * parts and _is_alike(job, cell, store, low - 1, parts, low):
        low -= parts
    while high < store.count and _is_alike(job, cell, store, high, parts, high - parts):
        high += parts
    hours = (high - low) // parts
    is_live = not is_history and (high == store.count or store.stamps[high] > stamp + LEAP)
    was_stray = cell.state == Period.ASSUMED_PARTS and _off_phase(store, stamp) <= 1
    needed = max(_RUN_LIVE, -(-_PARTS_LIVE // cell.parts))
    if is_history:
        needed = max(2, -(-UNLIKELY // cell.parts))
    elif was_stray and is_live and on_the_hour and parts == 1 and store.in_order >= _RUN_ASSUMED - 1:
        needed = _RUN_ASSUMED if store.stamps[high - 1] - store.stamps[low] < hours * HOUR else needed
    if hours < needed:
        return False
    if is_live and was_stray:
        retract_rolled(job, log, cell, store)
    for k in range(low, high, parts):
        news = store.given[k] != parts or (changed and k == start)
        _settle(job, log, cell, store, k, k + parts, parts, _rolled(job, store, k, k + parts, -1)[1], news)
    if is_live and parts > 1:
        cell.parts = parts
    elif is_live and (cell.state == Period.ASSUMED_PARTS or hours >= _RUN_FOR_GOOD):
        _turn_hourly(job, cell, store, low, high)
    return True


@exact_step
def _off_phase(store: Any, stamp: int) -> int:
    """How many parts lie at another time within their hour than `stamp` does."""
    count = 0
    for k in range(store.count):
        count += abs(misfit(store.stamps[k] - stamp, HOUR)) > JITTER
    return count


@exact_step
def _turn_hourly(job: Any, cell: Any, store: Any, low: int, high: int) -> None:
    job.abandoned += uncounted_hours(job, cell, store, store.clock)
    cell.first, cell.last = (
        hour_of_part(job, cell, store.stamps[low]),
        hour_of_part(job, cell, store.stamps[high - 1]),
    )
    observe(cell, Sign.SINGLES)
    recount(cell, Sign.ON_TIME, high - low - 1)
    cell.parts = cell.stamps[1] = cell.stamps[2] = 0
    cell.stamps[0], cell.values[0] = store.stamps[high - 1], store.values[high - 1]
    set_phase(cell, signed(cell.stamps[0]))
