"""A cell that reports in parts: its recent readings are kept, and each hour is judged by what it holds.

An hour is complete when its parts are evenly spaced and as many as the cell's hours have. Fewer will
do only in a run of hours that all look alike, which is a longer period and not a loss.

As in `hourly`, an hour goes by its start, or by its end if that is what stamps mark.
"""

from typing import Any

import numpy as np

from streamfesn.compiled import exact_step
from streamfesn.traffic.rollup.hourly import CERTAIN, TRUSTED, retract, set_phase
from streamfesn.traffic.rollup.layout import (
    CAPACITY,
    HOUR,
    JITTER,
    MAX,
    MEAN,
    SAME,
    Fate,
    erase,
    give,
    misfit,
    signed,
    widen,
)

_PROVEN = 3  # complete hours that settle a cell's period
# Hours in a row that show a longer period: before the parts began, while their period is in doubt,
# and once it is settled, when a feed that loses the same parts for a while is the likelier cause.
_RUN_BEFORE, _RUN_UNPROVEN, _RUN_PROVEN = 2, 4, 8
_RUN_FOR_GOOD = 24  # single readings, after which the cell is hourly again and its parts are let go


@exact_step
def begin_parts(job: Any, log: Any, cell: Any, store: Any, ts: int) -> None:
    """Take the readings that an hourly cell remembers as parts. `ts` is the stamp about to be added."""
    store.count = store.proof = store.first = store.last = store.dropped = store.whole = 0
    if cell.trust < (CERTAIN if cell.strays or cell.grid != job.offset else TRUSTED):
        retract(job, log, cell)
        cell.grid, cell.phase = job.offset, 0
    cell.parts = job.parts or 2
    for k in range(3):
        for other in (signed(cell.stamps[(k + 1) % 3]), ts):
            cell.parts = job.parts or max(cell.parts, _parts_at(abs(other - cell.stamps[k])))
    for k in range(3):
        if cell.stamps[k]:
            stamp = signed(cell.stamps[k])
            _insert(job, cell, store, _position(store, stamp), stamp, cell.values[k])
    _judge_all(job, log, cell, store)


@exact_step
def add_part(job: Any, log: Any, cell: Any, store: Any, ts: int, value: float) -> Fate:
    if store.count == CAPACITY:
        _evict(job, cell, store)
    value = value if np.isfinite(value) else np.nan
    hour, i = _hour(job, cell, ts), _position(store, ts)
    i -= i > 0 and _is_same(job, cell, store, ts - store.stamps[i - 1])
    known = i < store.count and _is_same(job, cell, store, abs(store.stamps[i] - ts))
    if known and (value == store.values[i] or np.float32(value) == store.former[i]):
        store.whole = 0
        return Fate.DUPLICATE
    in_history = store.whole == hour - HOUR and abs(misfit(ts - cell.latest, HOUR)) < SAME
    has_parts = i < store.count and _hour(job, cell, store.stamps[i]) == hour
    if in_history and has_parts and (known or (hour < store.first and cell.last - cell.first >= 24 * HOUR)):
        store.whole = hour  # an hourly history has run into the live parts: this is no part
        if np.isnan(value):
            return Fate.MISSING
        give(job, log, hour - HOUR * job.end, value)
        return Fate.HOUR

    fate = Fate.MISSING if np.isnan(value) else Fate.PART
    if not known:
        _insert(job, cell, store, i, ts, value)
        if job.parts == 0:
            _refine(job, log, cell, store, i)
        if fate == Fate.PART and _is_proven(job, store) and _is_astray(cell, store, i):
            fate = Fate.OFF_GRID
    elif fate == Fate.MISSING:
        return fate
    else:
        fate = Fate.PART if np.isnan(store.values[i]) else Fate.CORRECTED
        store.former[i], store.values[i] = store.values[i], value
    start, stop = _group(job, cell, store, i)
    store.clock += 1
    for k in range(start, stop):
        store.touched[k] = store.clock
    _judge(job, log, cell, store, start, stop, known or stop - start == 1)
    store.whole = hour if store.given[i] == 1 else 0
    if fate == Fate.PART and store.first <= hour <= store.dropped and _is_proven(job, store):
        return Fate.TOO_OLD  # by itself: it is kept, and with all the others it makes the hour anew
    return fate


@exact_step
def open_hours(job: Any, cell: Any, store: Any, until: int) -> int:
    """How many hours, last touched by `until`, hold a value and were not given."""
    count = start = 0
    while start < store.count:
        stop = _group(job, cell, store, start)[1]
        waiting = False
        for k in range(start, stop):
            waiting |= store.touched[k] <= until and not store.given[k] and not np.isnan(store.values[k])
        count += waiting
        start = stop
    return count


@exact_step
def _is_proven(job: Any, store: Any) -> bool:
    return bool(job.parts or store.proof >= _PROVEN)


@exact_step
def _is_same(job: Any, cell: Any, store: Any, gap: int) -> bool:
    """Whether stamps this far apart mark one part. A whole minute may be a shorter period beginning."""
    return gap < SAME or (gap % 60 != 0 and gap < HOUR // 10 // cell.parts and _is_proven(job, store))


@exact_step
def _hour(job: Any, cell: Any, ts: int) -> int:
    period = HOUR // cell.parts
    moment = ts + max(SAME - 1, period // 10) + (HOUR - period) * job.end  # a stamp may be a little early
    return int(moment - (moment - cell.grid) % HOUR)


@exact_step
def _position(store: Any, ts: int) -> int:
    i: int = store.count
    while i and store.stamps[i - 1] >= ts:
        i -= 1
    return i


@exact_step
def _group(job: Any, cell: Any, store: Any, i: int) -> tuple[int, int]:
    """The range of the parts in the same hour as part `i`."""
    hour, start, stop = _hour(job, cell, store.stamps[i]), i, i + 1
    while start and _hour(job, cell, store.stamps[start - 1]) == hour:
        start -= 1
    while stop < store.count and _hour(job, cell, store.stamps[stop]) == hour:
        stop += 1
    return start, stop


@exact_step
def _copy(store: Any, source: int, target: int) -> None:
    store.stamps[target], store.values[target] = store.stamps[source], store.values[source]
    store.former[target], store.given[target] = store.former[source], store.given[source]
    store.touched[target] = store.touched[source]


@exact_step
def _insert(job: Any, cell: Any, store: Any, i: int, ts: int, value: float) -> None:
    for k in range(store.count, i, -1):
        _copy(store, k - 1, k)
    store.count += 1
    store.stamps[i], store.values[i], store.former[i], store.touched[i] = ts, value, np.nan, store.clock
    hour = _hour(job, cell, ts)
    store.given[i] = cell.first <= hour <= cell.last and not store.first <= hour <= store.dropped


@exact_step
def _evict(job: Any, cell: Any, store: Any) -> None:
    """Drop a quarter of the parts, in whole hours, those longest untouched."""
    until, high = 0, signed(store.clock)
    while until < high:  # bisect for the lower quartile
        middle, older = (until + high) // 2, 0
        for k in range(CAPACITY):
            older += store.touched[k] <= middle
        until, high = (until, middle) if older > CAPACITY // 4 else (middle + 1, high)
    job.abandoned += open_hours(job, cell, store, until)
    kept = 0
    for k in range(CAPACITY):
        if store.touched[k] > until:
            _copy(store, k, kept)
            kept += 1
        elif store.given[k] > 1:
            store.dropped = max(store.dropped, _hour(job, cell, store.stamps[k]))
    store.count = kept


@exact_step
def _parts_at(gap: int) -> int:
    """The parts in an hour at a period of `gap` seconds; 0 if that divides no hour."""
    if not SAME <= gap < HOUR:
        return 0
    minutes = (gap + 30) // 60
    return 60 // minutes if 60 % minutes == 0 else 0


@exact_step
def _refine(job: Any, log: Any, cell: Any, store: Any, i: int) -> None:
    """Adopt a shorter period: on one gap beside part `i`, or on two in a row once the period is settled."""
    parts = before = 0
    for k in range(max(i - 2, 0), min(i + 2, store.count - 1)):
        found = _parts_at(signed(store.stamps[k + 1]) - store.stamps[k])
        if found == before or (i - 1 <= k <= i and store.proof < _PROVEN):
            parts = max(parts, found)
        before = found
    if parts > cell.parts and store.proof >= _PROVEN:
        cell.parts = parts
    elif parts > cell.parts:
        _retract_rolled(job, log, cell, store)
        cell.parts = parts
        _judge_all(job, log, cell, store)


@exact_step
def _retract_rolled(job: Any, log: Any, cell: Any, store: Any) -> None:
    """Erase the hours that were made up under a period that has proved wrong."""
    for k in range(store.count):
        if store.given[k] > 1:
            erase(job, log, _hour(job, cell, store.stamps[k]) - HOUR * job.end)
            store.given[k] = 0
    store.proof = store.first = store.last = 0


@exact_step
def _is_astray(cell: Any, store: Any, i: int) -> bool:
    """Whether part `i` is out of step with both of the parts before it."""
    period = HOUR // cell.parts
    for k in range(max(i - 2, 0), i):
        if abs(misfit(signed(store.stamps[i]) - store.stamps[k], period)) <= max(SAME, period // 6):
            return False
    return i > 0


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
def _judge_all(job: Any, log: Any, cell: Any, store: Any) -> None:
    start = 0
    while start < store.count and cell.parts:
        stop = _group(job, cell, store, start)[1]
        _judge(job, log, cell, store, start, stop, False)
        start = stop


@exact_step
def _judge(job: Any, log: Any, cell: Any, store: Any, start: int, stop: int, changed: bool) -> None:
    """Give the hour of a range of parts if it is complete, and erase it if it no longer is."""
    parts, value = _rolled(job, store, start, stop, -1)
    if stop - start == cell.parts + 1 and cell.parts > 2 and _is_proven(job, store):
        for stray in range(start, stop):
            if parts != cell.parts:
                parts, value = _rolled(job, store, start, stop, stray)
    given = 0
    for k in range(start, stop):
        given = max(given, store.given[k])
    on_phase = abs(misfit(signed(store.stamps[start]) - cell.grid - cell.phase, HOUR)) <= JITTER
    complete = parts == cell.parts or (parts > cell.parts and job.parts == 0)
    if complete or (parts == given and (parts > 1 or (parts == 1 and on_phase))):
        _settle(job, log, cell, store, start, stop, parts, value, changed or parts != given)
        if parts > cell.parts and job.parts == 0:
            cell.parts = parts
    elif not (0 < parts < cell.parts and _give_run(job, log, cell, store, start, stop, changed)) and given:
        erase(job, log, _hour(job, cell, store.stamps[start]) - HOUR * job.end)
        _mark(store, start, stop, 0)


@exact_step
def _mark(store: Any, start: int, stop: int, parts: int) -> None:
    for k in range(start, stop):
        store.given[k] = parts


@exact_step
def _settle(
    job: Any, log: Any, cell: Any, store: Any, start: int, stop: int, parts: int, value: float, news: bool
) -> None:
    hour = _hour(job, cell, store.stamps[start])
    if np.isnan(value):
        if parts > 1 and (store.given[start] or store.given[stop - 1]):
            erase(job, log, hour - HOUR * job.end)
            _mark(store, start, stop, 0)
        return
    if news:
        give(job, log, hour - HOUR * job.end, value)
    if parts == 1:
        widen(cell, hour)
    else:
        store.proof += news and min(store.given[start], store.given[stop - 1]) != parts
        widen(store, hour)
    _mark(store, start, stop, parts)


@exact_step
def _is_alike(job: Any, cell: Any, store: Any, i: int, parts: int, stamp: int) -> bool:
    """Whether the hour of part `i` has `parts` even parts, the first at the same time as `stamp`."""
    start, stop = _group(job, cell, store, i)
    in_step = abs(misfit(store.stamps[start] - stamp, HOUR)) <= JITTER // parts
    return stop - start == parts and in_step and _rolled(job, store, start, stop, -1)[0] == parts


@exact_step
def _give_run(job: Any, log: Any, cell: Any, store: Any, start: int, stop: int, changed: bool) -> bool:
    """Give an hour with too few parts, and its like on either side, if they make a long enough run."""
    parts, stamp, low, high = stop - start, signed(store.stamps[start]), start, stop
    on_the_hour = abs(misfit(stamp - cell.grid, HOUR)) <= JITTER
    needed = _RUN_UNPROVEN if on_the_hour and store.proof <= 1 else _RUN_PROVEN  # a stray can make one hour
    if parts == 1 and on_the_hour and _hour(job, cell, stamp) < store.first and _is_proven(job, store):
        needed = _RUN_BEFORE
    elif job.parts:
        return False
    while low and start - low < _RUN_FOR_GOOD * parts and _is_alike(job, cell, store, low - 1, parts, stamp):
        low -= parts
    while high < store.count and _is_alike(job, cell, store, high, parts, stamp):
        high += parts
    if needed == _RUN_UNPROVEN and high > stop:  # it came out of order, so more parts may be on their way
        needed = _RUN_PROVEN
    if high - low < needed * parts:
        return False
    is_live = high == store.count and needed != _RUN_BEFORE
    if is_live and store.proof == 1:
        _retract_rolled(job, log, cell, store)
    for k in range(low, high, parts):
        news = store.given[k] != parts or (changed and k == start)
        _settle(job, log, cell, store, k, k + parts, parts, _rolled(job, store, k, k + parts, -1)[1], news)
    if is_live and parts > 1:
        cell.parts = parts
    elif is_live and high - low >= _RUN_FOR_GOOD:
        job.abandoned += open_hours(job, cell, store, store.clock)
        cell.parts, cell.trust, cell.doubt = 0, CERTAIN, 0
        cell.stamps[1] = cell.stamps[2] = 0
        cell.stamps[0], cell.values[0] = store.stamps[high - 1], store.values[high - 1]
        set_phase(cell, signed(cell.stamps[0]))
    return True
