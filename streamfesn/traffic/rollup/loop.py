"""The compiled loops, which hand each reading to the steps for its cell's state."""

from typing import Any

from streamfesn.compiled import exact_kernel, exact_step
from streamfesn.traffic.rollup.completion import judge_all, retract_rolled, uncounted_hours
from streamfesn.traffic.rollup.counters import add_total
from streamfesn.traffic.rollup.fate import Fate
from streamfesn.traffic.rollup.hourly import add_hourly, leave_hourly
from streamfesn.traffic.rollup.parts import add_part, begin_parts, looks_polled
from streamfesn.traffic.rollup.polls import (
    SECONDS_APART,
    add_poll,
    begin_polls,
    end_polls,
    has_turned_regular,
)
from streamfesn.traffic.rollup.records import (
    CAPACITY,
    FIRST_STAMP,
    HOUR,
    JITTER,
    LAST_STAMP,
    MOST_ERASED,
    SAME,
    erase_span,
)
from streamfesn.traffic.rollup.states import COUNTED, Period, Sign, is_hourly, observe, recount, times_seen
from streamfesn.traffic.rollup.store import fill

MOST_EVENTS = MOST_ERASED + 4 * CAPACITY  # that one reading can cause
_CORRECTIONS = 3  # readings seconds apart that may still be corrections, where a period is declared


@exact_kernel
def add_readings(jobs: Any, log: Any, cells: Any, stores: Any, columns: Any) -> bool:
    """Returns whether it stopped early, for a longer log or a spare store.

    With `stores` None, numba leaves out all but the hourly steps, so an hourly feed never compiles them.
    """
    job, (rows, ts, values, rising, fate, missed) = jobs[0], columns
    for i in range(job.source, len(rows)):
        job.source, job.row, job.missed = i, rows[i], -1
        cell, stamp, result = cells[rows[i]], ts[i], Fate.PART
        if job.events + MOST_EVENTS > len(log):
            return True
        if not FIRST_STAMP <= stamp <= LAST_STAMP:
            result = Fate.OFF_GRID
        elif rising[i]:
            result = _refuse_total(job, log, cell, stamp, rising[i])
        else:
            if job.left < 0:  # else the cell has just left its hourly state, and was waiting for a store
                result = _add_if_hourly(job, log, cell, stamp, values[i])
            if result == Fate.PART:
                if stores is None:
                    return True
                if not _has_store(job, cell, stores):
                    return True
                result = _add_stored(job, log, cell, stores[cell.store - 1], stamp, values[i])
            cell.latest = stamp
        _record(job, result, fate, missed)
    return False


@exact_kernel
def add_totals(jobs: Any, log: Any, cells: Any, stores: Any, columns: Any) -> bool:
    """As `add_readings`, for counters."""
    job, (rows, ts, values, _, fate, missed) = jobs[0], columns
    for i in range(job.source, len(rows)):
        job.source, job.row, job.missed = i, rows[i], -1
        cell, result = cells[rows[i]], Fate.OFF_GRID
        if job.events + MOST_EVENTS > len(log) or not _has_store(job, cell, stores):
            return True
        if FIRST_STAMP <= ts[i] <= LAST_STAMP:
            store = stores[cell.store - 1]
            store.count *= cell.latest > 0  # it may have been another cell's
            cell.latest, result = ts[i], add_total(job, log, store, ts[i], values[i])
        _record(job, result, fate, missed)
    return False


@exact_kernel
def close_hours(jobs: Any, log: Any, cells: Any, stores: Any) -> bool:
    """Judge each cell's last hours as over. Returns whether it stopped early, for a longer log."""
    job = jobs[0]
    for row in range(job.row, len(cells)):
        job.row, cell = row, cells[row]
        if job.events + MOST_EVENTS > len(log):
            return True
        if cell.state == Period.POLLED:
            end_polls(job, log, stores[cell.store - 1].poll)
        elif cell.parts:
            judge_all(job, log, cell, stores[cell.store - 1])
    return False


@exact_step
def _record(job: Any, result: Fate, fate: Any, missed: Any) -> None:
    fate[job.source] = Fate.PART if result == Fate.HOUR else result  # HOUR is for hours that stand at the end
    missed[job.source] = job.missed


@exact_step
def _has_store(job: Any, cell: Any, stores: Any) -> bool:
    if not cell.store and job.stores < len(stores):
        job.stores += 1
        cell.store = job.stores
    return bool(cell.store)


@exact_step
def _add_if_hourly(job: Any, log: Any, cell: Any, ts: int, value: float) -> Fate:
    """Returns PART if the reading needs the cell's store, and sets `job.left` if the cell changed state."""
    state, gap = cell.state, ts - cell.latest
    if gap and not 0 < gap < SECONDS_APART:
        recount(cell, Sign.SECONDS_APART, 0)
    elif gap and job.parts:
        recount(cell, Sign.SECONDS_APART, min(times_seen(cell, Sign.SECONDS_APART), _CORRECTIONS) + 1)
    elif gap:
        observe(cell, Sign.SECONDS_APART)
    if job.parts and times_seen(cell, Sign.SECONDS_APART) > _CORRECTIONS:
        if is_hourly(cell) and cell.last:
            cell.strayed = 2
            leave_hourly(job, log, cell, state, 0)
            _start_anew(cell)
            recount(cell, Sign.SECONDS_APART, _CORRECTIONS + 1)
        return Fate.OFF_GRID
    if job.polled or job.parts > 1:
        observe(cell, Sign.UNEVEN if job.polled else Sign.DECLARED)
    result = add_hourly(job, log, cell, ts, value) if is_hourly(cell) else Fate.PART
    if cell.state != state and not is_hourly(cell) and (not cell.parts or cell.state == Period.POLLED):
        job.left = state
    return result


@exact_step
def _add_stored(job: Any, log: Any, cell: Any, store: Any, ts: int, value: float) -> Fate:
    left, job.left = job.left, -1
    if left >= 0 and cell.state != Period.POLLED:
        begin_parts(job, log, cell, store, ts, left)
    elif left >= 0:
        _begin_polls(job, log, cell, store, left)
    if cell.state != Period.POLLED:
        fate, state = add_part(job, log, cell, store, ts, value), cell.state
        if not (cell.parts and looks_polled(job, cell, store) and observe(cell, Sign.UNEVEN)):
            return fate
        _begin_polls(job, log, cell, store, state)
    if has_turned_regular(job, store.poll, ts) and observe(cell, Sign.REGULAR):
        end_polls(job, log, store.poll)
        _start_anew(cell)
        return add_hourly(job, log, cell, ts, value)
    return add_poll(job, log, store.poll, ts, value)


@exact_step
def _begin_polls(job: Any, log: Any, cell: Any, store: Any, state: int) -> None:
    """Erase what the first polls were taken for."""
    if not cell.parts:
        cell.strayed = max(cell.strayed, 1 + (abs(cell.latest - cell.phase - cell.last) < HOUR // 2))
        leave_hourly(job, log, cell, state, 60)
    elif state == Period.ASSUMED_PARTS:
        retract_rolled(job, log, cell, store)
    else:
        job.abandoned += uncounted_hours(job, cell, store, store.clock)
    cell.parts = 0
    begin_polls(store.poll)


@exact_step
def _refuse_total(job: Any, log: Any, cell: Any, ts: int, since: int) -> Fate:
    """Erase what a running total's readings were taken for."""
    if cell.latest:
        grid = job.offset if cell.state == Period.POLLED else cell.grid
        first = since + (-JITTER if job.end else SAME)
        erase_span(job, log, first - (first - grid) % HOUR, ts - (ts - grid) % HOUR)
        _start_anew(cell)
        cell.latest = 0
    return Fate.RISING


@exact_step
def _start_anew(cell: Any) -> None:
    cell.state = cell.parts = cell.first = cell.last = cell.strayed = 0
    fill(cell.stamps, 0, 3, 0)
    fill(cell.seen, 0, COUNTED, 0)
