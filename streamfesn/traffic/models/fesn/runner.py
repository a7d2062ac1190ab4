"""Calls the kernel with what it always needs, on several cores where the cells are independent."""

from itertools import pairwise

import numpy as np

from streamfesn.compiled import Array
from streamfesn.state.archive import State
from streamfesn.threads import THREADS, in_parts
from streamfesn.traffic.calendar import Calendar
from streamfesn.traffic.history import FRESH, KEPT_HOURS, History
from streamfesn.traffic.models.fesn.cell import CELL
from streamfesn.traffic.models.fesn.examples import EXAMPLE
from streamfesn.traffic.models.fesn.kernels import advance
from streamfesn.traffic.models.fesn.network import BAND_EDGES, NETWORK, SHARED, VOTERS, WORK
from streamfesn.traffic.models.fesn.vectors import LINE
from streamfesn.traffic.settings import ForecastSettings

_PART = 48  # forecasts that are worth waking a thread for
_HOURS_A_FORECAST = 6  # that are learned in the same time
_NO_FORECASTS, _NO_EXAMPLES = np.zeros((0, 3, 1), np.float32), np.zeros(0, EXAMPLE)
_NOTHING_SHARED = np.zeros(2, SHARED)
_Rest = tuple[Array, Array, Array, Array, Array, Array]  # the kernel's arguments from `examples` to `books`


class Runner:
    def __init__(self, settings: ForecastSettings, history: History, prior: State) -> None:
        self._history, self._calendar = history, Calendar(settings)
        self._bands = sum(edge < settings.horizon for edge in BAND_EDGES)
        network = np.zeros(1, NETWORK)
        for name in ("w_in", "w", "leak", "centres"):
            network[name] = prior[name]
        network["minimum"], network["maximum"] = history.tally["minimum"], history.tally["maximum"]
        network["horizon"] = settings.horizon
        fixed = self._calendar.offsets, self._calendar.days, network
        self._own = [(*fixed, _aligned_work(), np.zeros(1, CELL)) for _ in range(THREADS)]  # with scratch

    def meet(self, cells: Array) -> None:
        """Work out the days at which restored cells stand: they are learned when the next hour comes."""
        self._calendar.cover_all(cells["hour"][cells["age"] > 0])

    def advance(
        self, cells: Array, places: Array, fresh: Array, voters: Array, shared: Array, forecasts: Array
    ) -> None:
        """See `kernels.advance`. A forecast reads only the votes of the hour before its own."""
        self._calendar.cover_all(hours := fresh["hour"])
        rest, cuts = (_NO_EXAMPLES, voters, shared, *self._history.arrays[:3]), []
        if len(fresh) >= 2 * _PART:
            cuts = (np.flatnonzero(hours[1:] != hours[:-1]) + 1).tolist()
        if len(fresh) < 2 * _PART * (len(cuts) + 1):
            advance(cells, places, fresh, forecasts, *rest, *self._own[0])
            return
        for first, stop in pairwise([0, *cuts, len(fresh)]):
            hour = slice(first, stop)
            self._share(cells, places[hour], fresh[hour], forecasts[hour], rest, stop - first)

    def replay(self, cells: Array, places: Array, rows: Array, after: Array, until: Array) -> None:
        """Have the distinct `cells[places]` learn the kept hours (after, until] of these `rows`."""
        fresh = np.zeros(len(rows), FRESH)
        fresh["row"], fresh["hour"] = rows, np.maximum(until, -1) + 1
        fresh["value"], fresh["skip"] = np.nan, True
        fresh["behind"] = behind = np.clip(until - np.maximum(after, -1), 0, KEPT_HOURS)
        for ends in (fresh["hour"] - behind, fresh["hour"]):
            self._calendar.cover_all(ends)
        rest = _NO_EXAMPLES, cells, _NOTHING_SHARED, *self._history.arrays[:3]
        self._share(cells, places, fresh, _NO_FORECASTS, rest, behind.sum() / _HOURS_A_FORECAST)

    def _share(
        self, cells: Array, places: Array, fresh: Array, forecasts: Array, rest: _Rest, cost: float
    ) -> None:
        """Advance distinct cells on as many cores as their `cost`, in forecasts, is worth."""

        def work(part: int, some: slice) -> None:
            advance(cells, places[some], fresh[some], forecasts[some], *rest, *self._own[part])

        in_parts(work, len(fresh), int(cost / _PART))

    def exemplify(
        self, cells: Array, rows: Array, after: int, until: int, turns: int, shared: Array, oldest: int = 0
    ) -> Array:
        """Have `cells` learn the kept hours (after, until] of these `rows`, and return their examples.

        Each gives examples once in `turns` hours, by its key. `shared` is a `network.SHARED` alone.
        No hour before the `oldest` is looked back on, whether or not a ring still holds it.
        """
        hours = np.arange(after + 1, until + 1)
        self._calendar.cover_all(hours)
        values = self._history.at(rows, hours[:, None])
        when, places = np.divmod(np.flatnonzero(~np.isnan(values)), len(rows))
        fresh, keys = np.zeros(len(places), FRESH), self._history.table["book"]["key"][rows]
        fresh["row"], fresh["hour"], fresh["value"] = rows[places], hours[when], values[when, places]
        fresh["skip"] = skip = (hours[when] + keys[places] // 1024) % turns
        examples = np.empty(self._bands * np.count_nonzero(skip == 0), EXAMPLE)
        own = np.repeat(shared, 2)
        own["voters"] = np.where(np.arange(VOTERS) < len(rows), np.arange(VOTERS), -1)  # the first of these
        rings, origins, books, _ = self._history.arrays
        rest = examples, cells, own, rings, np.maximum(origins, 3600 * (oldest + KEPT_HOURS - 1)), books
        return examples[: advance(cells, places, fresh, _NO_FORECASTS, *rest, *self._own[0])]


def _aligned_work() -> Array:
    room = np.zeros(WORK.itemsize + LINE, np.uint8)
    return room[-room.ctypes.data % LINE :][: WORK.itemsize].view(WORK)
