"""Readings that are marked `off`, and the hours that they mark: an hour is off if any of its parts is."""

from typing import Any

import numpy as np

from streamfesn.compiled import exact_kernel, exact_step
from streamfesn.traffic.rollup.completion import hour_of_part, judge, parts_beside
from streamfesn.traffic.rollup.counters import increase_in
from streamfesn.traffic.rollup.fate import Fate
from streamfesn.traffic.rollup.records import CAPACITY, COUNTER, HOUR, SAME, give, hour_of, signed
from streamfesn.traffic.rollup.states import Period, is_hourly
from streamfesn.traffic.rollup.store import position

OFF_STAMPS = np.dtype(  # of a cell's latest marked readings: as many as it keeps parts
    [("stamps", "u4", CAPACITY), ("newest", "u4"), ("next", "u4")]
)


@exact_kernel
def mark_hours(
    jobs: Any, cells: Any, stores: Any, marked: Any, readings: tuple[Any, Any, Any, Any], log: Any, more: Any
) -> None:
    """Set `off` in the log, and log in `more` the hours of which only the mark has changed."""
    job, (rows, ts, off, fate) = jobs[0], readings
    k = job.events = 0
    for i in range(len(rows)):
        cell, known, before = cells[rows[i]], rows[i] < len(marked), job.events
        job.row, job.source = rows[i], i
        has_value, is_repeat = fate[i] != Fate.MISSING.value, fate[i] == Fate.DUPLICATE.value
        was_off = known and (off[i] or has_value) and _note(marked[rows[i]], ts[i], off[i])
        if off[i] and (is_repeat or not has_value):
            first, last = _hours_of(job, cell, ts[i])
            for hour in range(max(first, 0), last + 1, HOUR):
                give(job, more, hour, np.nan)
        elif was_off and is_repeat:
            _give_again(job, more, cell, stores[cell.store - 1], ts[i])
        for n in range(before, job.events):
            more[n].off = off[i] or _is_marked(job, cell, marked[rows[i]], signed(more[n].hour))
        while k < len(log) and log[k].source == i:
            log[k].off = known and _is_marked(job, cell, marked[rows[i]], signed(log[k].hour))
            k += 1


@exact_step
def _note(marked: Any, ts: int, off: bool) -> bool:
    """The last reading of a period says whether it is marked. Returns whether it was before."""
    if ts < marked.newest + SAME:
        for k in range(CAPACITY):
            if abs(marked.stamps[k] - ts) < SAME:
                marked.stamps[k] = ts if off else 0
                return True
    if off:
        marked.stamps[marked.next], marked.newest = ts, max(marked.newest, ts)
        marked.next = (marked.next + 1) % CAPACITY
    return False


@exact_step
def _give_again(job: Any, log: Any, cell: Any, store: Any, ts: int) -> None:
    """The complete hours that a kept reading has a share in."""
    if job.how == COUNTER:
        first, last = _hours_of(job, cell, ts)
        for hour in range(first, last + 1, HOUR):
            value = increase_in(store, hour)
            if not np.isnan(value):
                give(job, log, hour, value)
    i = position(store, ts - SAME)
    if cell.parts and i < store.count and store.given[i]:
        start, stop = parts_beside(job, cell, store, i)
        judge(job, log, cell, store, start, stop, True)


@exact_step
def _is_marked(job: Any, cell: Any, marked: Any, hour: int) -> bool:
    if hour > marked.newest + HOUR:
        return False
    for k in range(CAPACITY):
        if abs(marked.stamps[k] - hour) < 3 * HOUR:
            first, last = _hours_of(job, cell, signed(marked.stamps[k]))
            if first <= hour <= last:
                return True
    return False


@exact_step
def _hours_of(job: Any, cell: Any, ts: int) -> tuple[int, int]:
    """The first and last hour that a reading has a share in. A total on the hour ends one and starts one."""
    if job.how == COUNTER:
        return hour_of(job, ts - SAME), hour_of(job, ts + SAME)
    if cell.state == Period.POLLED:
        return hour_of(job, ts - job.end), hour_of(job, ts - job.end)
    if is_hourly(cell):
        moment = ts if (ts - cell.grid) % HOUR == 0 else ts - cell.phase + HOUR // 2
        hour = moment - (moment - cell.grid) % HOUR
    else:
        hour = hour_of_part(job, cell, ts)
    return hour - HOUR * job.end, hour - HOUR * job.end
