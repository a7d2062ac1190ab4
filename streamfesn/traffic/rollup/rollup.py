"""Readings of any period and stamping as complete hours on each cell's grid, for MQTT and files alike."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import exact_kernel, exact_step
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic.rollup.hourly import MOST_ERASED, TRUSTED, add_hourly, retract
from streamfesn.traffic.rollup.layout import (
    CAPACITY,
    CELL,
    EVENT,
    HOUR,
    JOB,
    MAX,
    MEAN,
    STORE,
    SUM,
    Fate,
    erase,
)
from streamfesn.traffic.rollup.parts import add_part, begin_parts, open_hours
from streamfesn.traffic.rollup.settings import check_rollup

__all__ = ["Fate", "Hours", "Rollup"]

_HOW = {"sum": SUM, "mean": MEAN, "max": MAX}
_MOST_EVENTS = MOST_ERASED + 4 * CAPACITY  # that one reading can cause
_RAPID = 4  # readings in a row, seconds apart, are a period under a minute and not corrections
_FIRST_STAMP, _LAST_STAMP = 24 * HOUR, 2**32 - 24 * HOUR  # 1970 to 2106, as 32 bits hold them


class Hours(NamedTuple):
    """Complete hours in the order of their sources. Erase first, then learn."""

    rows: NDArray[np.int64]
    ts: NDArray[np.int64]
    value: NDArray[np.float64]
    source: NDArray[
        np.int64
    ]  # the reading that gave or completed each; one that shows a period may give several
    fate: NDArray[np.uint8]  # of each reading
    erased_rows: NDArray[np.int64]  # hours that may have been given earlier, and proved to be parts
    erased_ts: NDArray[np.int64]
    abandoned: int = 0  # incomplete hours whose parts are no longer kept


class Rollup:
    """Turns readings into hours, cell by cell.

    With `period_minutes` None, each cell's period is found from its stamps. `stamp` says which end of
    a period they mark, and `offset` how many seconds after the UTC hour the zone's hours start.
    """

    def __init__(self, period_minutes: int | None, how: str, stamp: str = "start", offset: int = 0) -> None:
        self._settings: dict[str, Any] = {"period_minutes": period_minutes, "rollup": how, "stamp": stamp}
        check_rollup(period_minutes, how, stamp)
        self._offset = offset
        self._cells = Table(cell=Column(CELL))
        self._stores = Table(store=Column(STORE))
        self._job = np.zeros(1, JOB)
        self._job["parts"] = 60 // period_minutes if period_minutes else 0
        self._job["how"], self._job["end"], self._job["offset"] = _HOW[how], stamp == "end", offset

    def add(self, rows: NDArray[Any], ts: NDArray[Any], values: NDArray[Any]) -> Hours:
        """Take readings in any order; of two for the same period, the later is the newer."""
        rows, ts = np.require(rows, np.int64, ["C", "W"]), np.require(ts, np.int64, ["C", "W"])
        values = np.require(values, np.float64, ["C", "W"])
        self._cells.grow(int(rows.max(initial=-1)) + 1)
        order = None if _is_in_order(rows, ts) else _time_order(ts)
        if order is not None:
            rows, ts, values = rows[order], ts[order], values[order]
        log, fate = self._run(rows, ts, values)
        erased = log[:0]
        if log["erases"].any():
            erased, log = _without_erased(log)
        source = log["source"].astype(np.int64)
        fate[source] = Fate.HOUR
        if order is not None:
            fate[order], source = fate.copy(), order[source]
            by_source = _stable_order(source)
            log, source = log[by_source], source[by_source]
        return Hours(
            log["row"].astype(np.int64),
            log["hour"].astype(np.int64),
            log["value"].copy(),
            source,
            fate,
            erased["row"].astype(np.int64),
            erased["hour"].astype(np.int64),
            int(self._job["abandoned"][0]),
        )

    def incomplete(self) -> int:
        """How many hours are waiting for more parts."""
        return _incomplete(self._job, self._cells["cell"], self._stores["store"]) if len(self._stores) else 0

    def periods(self) -> NDArray[np.int64]:
        """Each cell's period as it stands, in minutes."""
        parts: NDArray[np.int64] = self._cells["cell"]["parts"].astype(np.int64)
        return 60 // np.where(parts, parts, 1)

    def reset(self, rows: NDArray[np.int64]) -> None:
        rows = rows[rows < len(self._cells)]
        stores = self._cells["cell"]["store"][rows]  # each stays with its row, for the next cell there
        self._cells.reset(rows)
        self._cells["cell"]["store"][rows] = stores

    def reconfigured(
        self, period_minutes: int | None, how: str, stamp: str = "start", offset: int = 0
    ) -> Self:
        """The same cells under edited settings. Each keeps its grid and the parts that are waiting."""
        edited = type(self)(period_minutes, how, stamp, offset)
        edited._cells.restore({"cell": self._cells["cell"].copy()})
        edited._stores.restore({"store": self._stores["store"].copy()})
        if period_minutes not in (None, self._settings["period_minutes"]):
            parts = edited._cells["cell"]["parts"]
            parts[parts > 0] = 0 if period_minutes == 60 else edited._job["parts"][0]
        return edited

    def state(self) -> State:
        return self._settings | {"offset": self._offset} | self._cells.state() | self._stores.state()

    @classmethod
    def from_state(cls, state: State) -> Self:
        rollup = cls(state["period_minutes"], state["rollup"], state["stamp"], state["offset"])
        rollup._cells.restore(state)
        rollup._stores.restore(state)
        return rollup

    def _run(self, rows: Any, ts: Any, values: Any) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        """The compiled loop stops whenever it needs more room, and goes on once it has it."""
        job = self._job[0]
        job["source"] = job["events"] = job["abandoned"] = 0
        log, fate = np.empty(len(rows) + _MOST_EVENTS, EVENT), np.empty(len(rows), np.uint8)
        job["stores"] = len(self._stores)
        while _add(self._job, log, self._cells["cell"], self._stores_if_any(), rows, ts, values, fate):
            if job["events"] + _MOST_EVENTS > len(log):
                log = np.concatenate([log, np.empty_like(log)])
            else:
                self._stores.grow(len(self._stores) + 1)
        return log[: job["events"]], fate

    def _stores_if_any(self) -> NDArray[Any] | None:
        """With None, numba leaves out the steps for parts, so an hourly feed never compiles them."""
        return self._stores["store"] if len(self._stores) else None


@exact_kernel
def _add(jobs: Any, log: Any, cells: Any, stores: Any, rows: Any, ts: Any, values: Any, fate: Any) -> bool:
    """Returns whether it stopped early, for a longer log or one more store."""
    job = jobs[0]
    for i in range(job.source, len(rows)):
        job.source, job.row = i, rows[i]
        if job.events + _MOST_EVENTS > len(log):
            return True
        cell, stamp = cells[rows[i]], ts[i]
        if not _FIRST_STAMP <= stamp <= _LAST_STAMP:
            fate[i] = Fate.OFF_GRID
            continue
        gap = stamp - cell.latest
        rapid = min(cell.rapid + 1, _RAPID + 1) if 2 <= gap < 45 else cell.rapid * (0 <= gap < 2)
        if rapid >= _RAPID:
            result = Fate.OFF_GRID
            if cell.rapid < _RAPID and not cell.parts:
                _disown(job, log, cell)
        elif cell.parts or job.parts > 1:
            result = Fate.PART
        else:
            result = add_hourly(job, log, cell, stamp, values[i])
        if result == Fate.PART:
            if stores is None:
                return True
            if not cell.store:
                if job.stores == len(stores):
                    return True
                job.stores += 1
                cell.store = job.stores
            store = stores[cell.store - 1]
            if not cell.parts:
                begin_parts(job, log, cell, store, stamp)
            result = add_part(job, log, cell, store, stamp, values[i])
        cell.latest, cell.rapid = stamp, rapid
        fate[i] = Fate.PART if result == Fate.HOUR else result  # HOUR is for the hours that stand at the end
    return False


@exact_step
def _disown(job: Any, log: Any, cell: Any) -> None:
    """Erase what the first of some rapid readings were taken for."""
    if cell.trust < TRUSTED:
        retract(job, log, cell)
    elif abs(np.int64(cell.latest) - cell.phase - cell.last) < HOUR // 2:
        erase(job, log, cell.last - HOUR * job.end)


@exact_kernel
def _incomplete(jobs: Any, cells: Any, stores: Any) -> int:
    count = 0
    for cell in cells:
        if cell.parts:
            count += open_hours(jobs[0], cell, stores[cell.store - 1], 2**32)
    return count


@exact_kernel
def _is_in_order(rows: Any, ts: Any) -> bool:
    """Whether the readings come by time, or by cell and then time."""
    by_time = by_cell = True
    for i in range(1, len(ts)):
        later = ts[i] >= ts[i - 1] - 60
        by_time &= later
        by_cell &= rows[i] > rows[i - 1] or (rows[i] == rows[i - 1] and later)
    return by_time or by_cell


def _time_order(ts: NDArray[np.int64]) -> NDArray[np.int64]:
    """By the nearest minute, so that a correction with other jitter stays behind what it corrects."""
    return _stable_order((ts.clip(0, _LAST_STAMP) + 30) // 60)


def _stable_order(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """A stable argsort of 31-bit keys. Sorting them packed with their places is several times faster."""
    packed = keys << 32 | np.arange(len(keys))
    packed.sort()
    return packed & 0xFFFFFFFF


def _without_erased(log: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The distinct erasures in a log, and the hours that no later erasure takes back."""
    keys = log["row"].astype(np.int64) << 32 | log["hour"]
    places = np.flatnonzero(log["erases"])[::-1]
    erased, last = np.unique(keys[places], return_index=True)
    match = np.searchsorted(erased, keys).clip(max=len(erased) - 1)
    stands = (erased[match] != keys) | (np.arange(len(log)) > places[last][match])
    return log[places[last]], log[stands]
