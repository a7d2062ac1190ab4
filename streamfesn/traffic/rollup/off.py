"""Readings that are marked `off`, and the hours that they mark: an hour is off if any of its parts is."""

from typing import Any

import numpy as np

from streamfesn.compiled import exact_kernel, exact_step
from streamfesn.traffic.rollup.completion import hour_of_part
from streamfesn.traffic.rollup.fate import Fate
from streamfesn.traffic.rollup.records import CAPACITY, COUNTER, HOUR, SAME, hour_of, signed
from streamfesn.traffic.rollup.states import Period, is_hourly

OFF_STAMPS = np.dtype(  # of a cell's latest marked readings: as many as it keeps parts
    [("stamps", "u4", CAPACITY), ("newest", "u4"), ("next", "u4")]
)


@exact_kernel
def mark_hours(
    jobs: Any,
    cells: Any,
    marked: Any,
    readings: tuple[Any, Any, Any, Any],
    log: Any,
    bare: Any,
) -> int:
    """Set `off` in the log. Returns how many `bare` events it made, of hours that are marked without a value.

    Those are for a reading that has no value, or that only adds the mark to one that came before.
    """
    job, (rows, ts, off, fate) = jobs[0], readings
    k = count = 0
    for i in range(len(rows)):
        cell, known = cells[rows[i]], rows[i] < len(marked)
        if known and (off[i] or fate[i] != Fate.MISSING.value):
            _note(marked[rows[i]], ts[i], off[i])
        while k < len(log) and log[k].source == i:
            log[k].off = known and _is_marked(job, cell, marked[rows[i]], signed(log[k].hour))
            k += 1
        if off[i] and (fate[i] == Fate.MISSING.value or fate[i] == Fate.DUPLICATE.value):
            first, last = _hours_of(job, cell, ts[i])
            for hour in range(max(first, 0), last + 1, HOUR):
                event = bare[count]
                event.value, event.hour, event.row, event.source = np.nan, hour, rows[i], i
                event.erases, event.off = False, True
                count += 1
    return count


@exact_step
def _note(marked: Any, ts: int, off: bool) -> None:
    """The last reading of a period says whether it is marked."""
    if ts < marked.newest + SAME:
        for k in range(CAPACITY):
            if abs(marked.stamps[k] - ts) < SAME:
                marked.stamps[k] = ts if off else 0
                return
    if off:
        marked.stamps[marked.next], marked.newest = ts, max(marked.newest, ts)
        marked.next = (marked.next + 1) % CAPACITY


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
