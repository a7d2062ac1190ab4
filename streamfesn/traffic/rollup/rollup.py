"""Readings of any period and stamping as complete hours on each cell's grid, for MQTT and files alike."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array, exact_kernel
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic.rollup.fate import Fate
from streamfesn.traffic.rollup.loop import MOST_EVENTS, add_readings, add_totals, close_hours
from streamfesn.traffic.rollup.off import OFF_STAMPS, mark_hours
from streamfesn.traffic.rollup.polls import GAPS, find_polled
from streamfesn.traffic.rollup.records import (
    CELL,
    COUNTER,
    EVENT,
    FIRST_STAMP,
    JOB,
    LAST_STAMP,
    MAX,
    MEAN,
    STORE,
    SUM,
)
from streamfesn.traffic.rollup.rising import RISE, find_totals
from streamfesn.traffic.rollup.settings import check_rollup
from streamfesn.traffic.rollup.states import Period

_HOW = {"auto": SUM, "open": SUM, "sum": SUM, "mean": MEAN, "max": MAX, "counter": COUNTER}


class RolledUp(NamedTuple):
    """Complete hours in the order of their sources. Erase first, then learn."""

    rows: NDArray[np.int64]
    ts: NDArray[np.int64]
    value: NDArray[np.float64]  # NaN for an hour that is only marked as off
    off: NDArray[np.bool_]
    source: NDArray[np.int64]  # the reading that gave or completed each; one may give several
    fate: NDArray[np.uint8]  # of each reading
    missed: NDArray[np.int64]  # for each reading, an hour that it showed to be over with too few parts; or -1
    erased_rows: NDArray[np.int64]  # hours that may have been given earlier, and proved not to be hours
    erased_ts: NDArray[np.int64]
    abandoned: int  # hours that are over, and lack a part


class Rollup:
    """Turns readings into hours, cell by cell.

    With `period_minutes` None, each cell's period is found from its stamps. `stamp` says which end of
    a period they mark, and `offset` how many seconds after the UTC hour the zone's hours start. `how`
    is a setting of `rollup`, or "open", which is "auto" but for refusing parts.
    """

    def __init__(self, period_minutes: int | None, how: str, stamp: str = "start", offset: int = 0) -> None:
        self._settings: dict[str, Any] = {"period_minutes": period_minutes, "rollup": how, "stamp": stamp}
        check_rollup(period_minutes, how.replace("open", "auto"), stamp)
        self._offset = offset
        self._cells, self._stores = Table(cell=Column(CELL)), Table(store=Column(STORE))
        self._rises, self._off = Table(rise=Column(RISE)), Table(off=Column(OFF_STAMPS))
        self._job = np.zeros(1, JOB)
        self._job["parts"] = 60 // period_minutes if period_minutes else 0
        self._job["how"], self._job["auto"] = _HOW[how], how in ("auto", "open")
        self._job["end"], self._job["offset"] = stamp == "end", offset

    def add(
        self, rows: NDArray[Any], ts: NDArray[Any], values: NDArray[Any], off: NDArray[np.bool_] | None = None
    ) -> RolledUp:
        """Take readings in any order; of two for the same period, the later is the newer."""
        return self._add(rows, ts, values, off, is_all=False)

    def add_all(
        self, rows: NDArray[Any], ts: NDArray[Any], values: NDArray[Any], polled: bool = False
    ) -> RolledUp:
        """Take a whole history, in order of time. Its last hours are over, and it is known not to be a total.

        `polled` is for cells that `polled_cells` has found, whose first readings then count too.
        """
        self._job["polled"] = polled
        return self._add(rows, ts, values, None, is_all=True)

    def polled_cells(self, rows: NDArray[Any], ts: NDArray[Any]) -> NDArray[np.bool_]:
        """Which cells of a history, in order of time, keep to no period of a minute or more."""
        polled = np.zeros(int(rows.max(initial=-1)) + 1, np.bool_)
        if not self._job["parts"][0] and self._job["how"][0] != COUNTER:
            stamps, counts = np.zeros((len(polled), 5 * GAPS + 1), np.uint32), np.zeros(len(polled), np.int64)
            find_polled(
                _plain(rows, np.int64), _plain(ts, np.int64), self._job["how"][0], stamps, counts, polled
            )
        return polled

    def periods(self) -> NDArray[np.int64]:
        """Each cell's period as it stands, in minutes."""
        parts: NDArray[np.int64] = self._cells["cell"]["parts"].astype(np.int64)
        return 60 // np.where(parts, parts, 1)

    def in_parts(self, rows: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which of these cells are known to send more than one reading an hour."""
        self._cells.grow(int(rows.max(initial=-1)) + 1)
        states: NDArray[np.uint8] = self._cells["cell"]["state"][rows]
        return states > Period.SETTLED_HOURLY

    def reset(self, rows: NDArray[np.int64]) -> None:
        rows = rows[rows < len(self._cells)]
        stores = self._cells["cell"]["store"][rows]  # each stays with its row, for the next cell there
        self._cells.reset(rows)
        self._rises.reset(rows)
        self._off.reset(rows)
        self._cells["cell"]["store"][rows] = stores

    def reconfigured(
        self, period_minutes: int | None, how: str, stamp: str = "start", offset: int = 0
    ) -> Self:
        """The same cells under edited settings. Each keeps its grid and the parts that are waiting."""
        edited, before = type(self)(period_minutes, how, stamp, offset), self._settings["rollup"]
        if (how == "counter") != (before == "counter"):
            return edited
        edited._cells.restore({"cell": self._cells["cell"].copy()})
        edited._stores.restore({"store": self._stores["store"].copy()})
        edited._rises.restore({"rise": self._rises["rise"][: None if edited._job["auto"][0] else 0].copy()})
        edited._off.restore({"off": self._off["off"].copy()})
        cells = edited._cells["cell"]
        if _HOW[how] != _HOW[before] or period_minutes:  # what a polled cell has added up is of no more use
            edited.reset(np.flatnonzero(cells["state"] == Period.POLLED))
        if period_minutes not in (None, self._settings["period_minutes"]):
            in_parts = cells["parts"] > 0
            cells["state"][in_parts] = Period.SETTLED_HOURLY if period_minutes == 60 else Period.PARTS
            cells["parts"][in_parts] = 0 if period_minutes == 60 else edited._job["parts"][0]
        return edited

    def state(self) -> State:
        tables = self._cells.state() | self._stores.state() | self._rises.state() | self._off.state()
        return self._settings | {"offset": self._offset} | tables

    @classmethod
    def from_state(cls, state: State) -> Self:
        rollup = cls(state["period_minutes"], state["rollup"], state["stamp"], state["offset"])
        for table in (rollup._cells, rollup._stores, rollup._rises, rollup._off):
            table.restore(state)
        return rollup

    def _add(
        self,
        rows: NDArray[Any],
        ts: NDArray[Any],
        values: NDArray[Any],
        off: NDArray[np.bool_] | None,
        is_all: bool,
    ) -> RolledUp:
        rows, ts, values = _plain(rows, np.int64), _plain(ts, np.int64), _plain(values, np.float64)
        self._cells.grow(int(rows.max(initial=-1)) + 1)
        order = None if _is_in_order(rows, ts) else _time_order(ts)
        if order is not None:
            rows, ts, values = rows[order], ts[order], values[order]
        rising = np.zeros(len(rows), np.uint32)
        if self._job["auto"][0] and not is_all:
            self._rises.grow(len(self._cells))
            find_totals(self._rises["rise"], rows, ts, values, rising)
        fate, missed = np.empty(len(rows), np.uint8), np.empty(len(rows), np.int64)
        log = self._run((rows, ts, values, rising, fate, missed), is_all)
        if self._settings["rollup"] == "open":
            fate[self.in_parts(rows)] = Fate.UNCLEAR
            log["erases"] |= self.in_parts(log["row"])
        if off is not None and (len(self._off) or off.any()):
            log = self._marked(log, rows, ts, _plain(off if order is None else off[order], np.bool_), fate)
        erased = log[:0]
        if log["erases"].any():
            erased, log = _without_erased(log)
        source = log["source"].astype(np.int64)
        fate[source[~np.isnan(log["value"])]] = Fate.HOUR
        if order is not None:
            fate[order], missed[order], source = fate.copy(), missed.copy(), order[source]
            by_source = _stable_order(source)
            log, source = log[by_source], source[by_source]
        return RolledUp(
            log["row"].astype(np.int64),
            log["hour"].astype(np.int64),
            log["value"].copy(),
            log["off"].copy(),
            source,
            fate,
            missed,
            erased["row"].astype(np.int64),
            erased["hour"].astype(np.int64),
            max(int(self._job["abandoned"][0]), 0),  # a late part may complete an hour counted before
        )

    def _marked(self, log: Array, rows: Array, ts: Array, off: Array, fate: Array) -> Array:
        """The log with its hours marked, and with those of which only the mark is new."""
        off = off & (ts >= FIRST_STAMP) & (ts <= LAST_STAMP)
        self._off.grow(int(rows[off].max(initial=-1)) + 1)
        more = np.empty(2 * np.count_nonzero(off | (fate == Fate.DUPLICATE)) + MOST_EVENTS, EVENT)
        tables = self._cells["cell"], self._stores["store"], self._off["off"]
        mark_hours(self._job, *tables, (rows, ts, off, fate), log, more)
        log = np.concatenate([log, more[: self._job["events"][0]]], dtype=EVENT)
        return log[_stable_order(log["source"].astype(np.int64))]

    def _run(self, columns: tuple[NDArray[Any], ...], is_all: bool) -> NDArray[Any]:
        """A compiled loop stops whenever it needs more room, and goes on once it has it."""
        job, cells = self._job[0], self._cells["cell"]
        job["source"] = job["events"] = job["abandoned"] = job["closing"] = 0
        job["stores"], job["left"] = len(self._stores), -1
        log, counts = np.empty(len(columns[0]) + MOST_EVENTS, EVENT), job["how"] == COUNTER
        while (add_totals if counts else add_readings)(
            self._job, log, cells, self._stores["store"] if counts or len(self._stores) else None, columns
        ):
            if job["events"] + MOST_EVENTS > len(log):
                log = np.concatenate([log, np.empty_like(log)])
            else:
                self._stores.grow(len(self._stores) + 1)
        if is_all and len(self._stores) and not counts:
            job["row"], job["closing"] = 0, 1
            while close_hours(self._job, log, cells, self._stores["store"]):
                log = np.concatenate([log, np.empty_like(log)])
        return log[: job["events"]]


def _plain(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    return np.require(array, dtype, ["C", "W"])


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
    return _stable_order((ts.clip(0, LAST_STAMP) + 30) // 60)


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
