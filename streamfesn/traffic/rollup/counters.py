"""A running total. An hour is its increase from start to end, each found between two readings."""

from typing import Any

import numpy as np

from streamfesn.compiled import exact_step
from streamfesn.traffic.rollup.fate import Fate
from streamfesn.traffic.rollup.records import CAPACITY, HOUR, SAME, give, hour_of, misfit, miss, signed
from streamfesn.traffic.rollup.store import copy, drop, fate_of_repeat, insert, position, stale_until

_LONGEST_GAP = 3 * HOUR // 2  # across which a total is interpolated: an hourly poll may be late, but not lost
_SNAPPED = 5  # seconds: a thousandth of an hour or so
_THINNED = 300  # seconds: readings closer than this, inside an hour, add nothing but a reset
_WRAP = 2.0**32  # a counter of 64 bits would need centuries
_NEIGHBOURS = 8  # gaps on either side that show the usual rate
_WRAP_RATES, _RESET_RATES = 3, 10  # the most that a wrap or a reset may imply, in the highest of those rates


@exact_step
def add_total(job: Any, log: Any, store: Any, ts: int, value: float) -> Fate:
    if not np.isfinite(value):
        return Fate.MISSING
    if store.count == CAPACITY:
        drop(store, stale_until(store))
    store.clock += 1
    ts, fate = _snapped(job, store, ts), Fate.PART
    i = position(store, ts)
    if i < store.count and store.stamps[i] == ts:
        fate = fate_of_repeat(0.0, value - store.values[i])  # a total's last digits matter
        store.values[i] = value
    else:
        insert(store, i, ts, value)
    if fate != Fate.DUPLICATE:
        _give_hours_around(job, log, store, i)
        _thin(job, store, i)
    return fate


@exact_step
def _snapped(job: Any, store: Any, ts: int) -> int:
    """A slow poll that just misses the hour counts as on it."""
    start = ts - misfit(ts - job.offset, HOUR)
    i = position(store, start)
    return start if abs(ts - start) <= _SNAPPED and i > 0 and start - store.stamps[i - 1] > 4 * SAME else ts


@exact_step
def _give_hours_around(job: Any, log: Any, store: Any, i: int) -> None:
    ts, is_last = signed(store.stamps[i]), i == store.count - 1
    before, after = signed(store.stamps[max(i - 1, 0)]), signed(store.stamps[i if is_last else i + 1])
    until = min(after, ts + _LONGEST_GAP, signed(store.stamps[store.count - 1]) - HOUR + 1)
    for hour in range(hour_of(job, max(before, ts - _LONGEST_GAP)), until, HOUR):
        value = increase_in(store, hour)
        if not np.isnan(value):
            give(job, log, hour, value)
        elif is_last:
            miss(job, hour)


@exact_step
def increase_in(store: Any, hour: int) -> float:
    total, covered = 0.0, 0
    for k in range(max(position(store, hour + 1) - 1, 0), min(position(store, hour + HOUR), store.count - 1)):
        start, stop = signed(store.stamps[k]), signed(store.stamps[k + 1])
        if stop - start <= _LONGEST_GAP:
            seconds = min(stop, hour + HOUR) - max(start, hour)
            total += _increase(store, k) * (seconds / (stop - start))
            covered += seconds
    return total * (HOUR / covered) if covered > HOUR - SAME else np.nan


@exact_step
def _increase(store: Any, k: int) -> float:
    """From reading `k` to the next. A fall is a wrap, or a reset to zero, or else NaN."""
    before, after = float(store.values[k]), float(store.values[k + 1])
    comes_back = k > 0 and before < store.values[k - 1] <= after  # from what may have been a bad reading
    if after >= before and not comes_back:
        return after - before
    usual = _highest_rate(store, k) * (store.stamps[k + 1] - store.stamps[k])
    if comes_back:
        return after - before if not after - before > _RESET_RATES * usual else np.nan
    if before < _WRAP and _WRAP - before + after <= (_WRAP / 4 if np.isnan(usual) else _WRAP_RATES * usual):
        return _WRAP - before + after
    return after if after <= (before / 2 if np.isnan(usual) else _RESET_RATES * usual) else np.nan


@exact_step
def _highest_rate(store: Any, k: int) -> float:
    """Of the plain rises near reading `k`; NaN if there are none."""
    highest = -1.0
    for n in range(max(k - _NEIGHBOURS, 0), min(k + _NEIGHBOURS, store.count - 1)):
        if store.values[max(n - 1, 0)] <= store.values[n] <= store.values[n + 1]:
            highest = max(
                highest, (store.values[n + 1] - store.values[n]) / (store.stamps[n + 1] - store.stamps[n])
            )
    return highest if highest >= 0 else np.nan


@exact_step
def _thin(job: Any, store: Any, i: int) -> None:
    """Drop the reading before a new last one, if it tells nothing, so that quick polls leave room."""
    if i < 3 or i != store.count - 1 or store.stamps[i] - store.stamps[i - 2] > _THINNED:
        return
    rising = store.values[i - 3] <= store.values[i - 2] <= store.values[i - 1] <= store.values[i]
    if rising and store.stamps[i - 2] >= hour_of(job, signed(store.stamps[i])):
        copy(store, i, i - 1)
        store.count -= 1
