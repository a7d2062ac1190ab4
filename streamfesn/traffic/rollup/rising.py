"""Notices a cell whose readings are a running total, where no setting says what they are."""

from typing import Any

import numpy as np

from streamfesn.compiled import exact_kernel, exact_step
from streamfesn.traffic.rollup.measures import LONG_RISE_HOURS, RAMP_STEP, SLOW_HOURS, SLOW_RISES
from streamfesn.traffic.rollup.records import FIRST_STAMP, HOUR, LAST_STAMP, LEAP, signed

RISE = np.dtype(  # a cell's readings since it last fell
    [
        ("value", "f8"),  # the newest
        ("stamp", "u4"),
        ("since", "u4"),
        ("step", "f4"),  # the last rise
        ("rises", "u1"),
        ("slow", "u1"),  # of them, in a row
        ("no_ramp", "?"),  # they are large, or differ in size
        ("is_total", "?"),
    ]
)


@exact_kernel
def find_totals(cells: Any, rows: Any, ts: Any, values: Any, since: Any) -> None:
    """For each reading of a running total, set `since` to when it began to rise."""
    for i in range(len(rows)):
        cell = cells[rows[i]]
        is_new = ts[i] > cell.stamp or ts[i] < signed(cell.stamp) - LEAP
        if is_new and np.isfinite(values[i]) and FIRST_STAMP <= ts[i] <= LAST_STAMP:
            _follow(cell, ts[i], values[i])
        since[i] = cell.since if cell.is_total else 0


@exact_step
def _follow(cell: Any, ts: int, value: float) -> None:
    step, gap = value - cell.value, ts - cell.stamp
    cell.value, cell.stamp = value, ts
    if step < 0 or not 0 < gap < LEAP:
        cell.is_total &= cell.rises >= SLOW_RISES  # a total is reset now and then, but traffic keeps falling
        cell.since, cell.rises, cell.slow, cell.no_ramp = ts, 0, 0, False
    elif step > 0:
        cell.no_ramp |= step > RAMP_STEP or (
            cell.rises > 0 and abs(step / gap - cell.step) > 1e-3 * cell.step
        )
        cell.step, cell.rises = step / gap, min(cell.rises + 1, 255)
        cell.slow = min(cell.slow + 1, 255) if SLOW_HOURS * HOUR * cell.step < value else 0
        hours = (ts - cell.since) / HOUR
        cell.is_total |= cell.slow >= SLOW_RISES and hours >= 1
        cell.is_total |= cell.no_ramp and min(cell.rises, hours) >= LONG_RISE_HOURS
