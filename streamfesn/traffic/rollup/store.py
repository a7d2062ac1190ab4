"""A cell's recent readings, sorted by stamp. When there is no room, those longest untouched go."""

from typing import Any

from streamfesn.compiled import exact_step
from streamfesn.traffic.outcome import Outcome, last_value_stands
from streamfesn.traffic.rollup.fate import Fate
from streamfesn.traffic.rollup.records import CAPACITY, signed


@exact_step
def position(store: Any, ts: int) -> int:
    """Of the first reading from `ts` on."""
    i: int = store.count
    while i and store.stamps[i - 1] >= ts:
        i -= 1
    return i


@exact_step
def copy(store: Any, source: int, target: int) -> None:
    store.stamps[target], store.values[target] = store.stamps[source], store.values[source]
    store.given[target], store.missed[target] = store.given[source], store.missed[source]
    store.touched[target] = store.touched[source]


@exact_step
def insert(store: Any, i: int, ts: int, value: float) -> None:
    for k in range(store.count, i, -1):
        copy(store, k - 1, k)
    store.count += 1
    store.stamps[i], store.values[i], store.touched[i] = ts, value, store.clock
    store.given[i] = store.missed[i] = 0


@exact_step
def fill(marks: Any, start: int, stop: int, mark: int) -> None:
    for k in range(start, stop):
        marks[k] = mark


@exact_step
def fate_of_repeat(standing: float, value: float) -> Fate:
    """Of a reading whose stamp has a value already."""
    outcome = last_value_stands(standing, value)
    if outcome == Outcome.MISSING or outcome == Outcome.DUPLICATE:
        return Fate.MISSING if outcome == Outcome.MISSING else Fate.DUPLICATE
    return Fate.PART if outcome == Outcome.ACCEPTED else Fate.CORRECTED


@exact_step
def stale_until(store: Any) -> int:
    """The clock by which a quarter of a full store was last touched."""
    until, high = 0, signed(store.clock)
    while until < high:
        middle, older = (until + high) // 2, 0
        for k in range(CAPACITY):
            older += store.touched[k] <= middle
        until, high = (until, middle) if older > CAPACITY // 4 else (middle + 1, high)
    return until


@exact_step
def drop(store: Any, until: int) -> None:
    kept = 0
    for k in range(store.count):
        if store.touched[k] > until:
            copy(store, k, kept)
            kept += 1
    store.count = kept
