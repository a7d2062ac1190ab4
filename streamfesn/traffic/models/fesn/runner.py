"""Calls the kernels with what they all need: the calendar, the fixed network and scratch."""

import numpy as np

from streamfesn.compiled import Array
from streamfesn.state.archive import State
from streamfesn.traffic.calendar import Calendar
from streamfesn.traffic.history import KEPT_HOURS, LARGEST, History
from streamfesn.traffic.models.fesn import kernels
from streamfesn.traffic.models.fesn.cell import CELL
from streamfesn.traffic.models.fesn.kernels import EXAMPLE
from streamfesn.traffic.models.fesn.network import BAND_EDGES, NETWORK, VOTERS, WORK
from streamfesn.traffic.settings import ForecastSettings

_REPLAYED = 2**16  # hours read from the history at a time, to bound the memory


class Runner:
    def __init__(self, settings: ForecastSettings, history: History, prior: State) -> None:
        self._history, self._calendar = history, Calendar(settings)
        self._bands = sum(edge < settings.horizon for edge in BAND_EDGES)
        network, self._work = np.zeros(1, NETWORK), np.zeros(1, WORK)
        self._spare = np.zeros(1, CELL)
        for name in ("w_in", "w", "leak", "centres"):
            network[name] = prior[name]
        network["minimum"], network["horizon"] = settings.minimum, settings.horizon
        network["maximum"] = LARGEST if settings.maximum is None else min(settings.maximum, LARGEST)
        self._fixed = self._calendar.offsets, self._calendar.days, network

    def advance(
        self, cells: Array, places: Array, fresh: Array, voters: Array, shared: Array, forecasts: Array
    ) -> None:
        """See `kernels.advance`."""
        self._calendar.cover_all(fresh["hour"])
        kernels.advance(
            cells, places, fresh, voters, *self._fixed, shared, self._work, self._spare, forecasts
        )

    def replay(self, cells: Array, places: Array, rows: Array, after: Array, until: Array) -> None:
        """Have `cells[places]` learn the kept hours (after, until] of these `rows`."""
        after = np.maximum(after, np.maximum(until - KEPT_HOURS, -1))
        longest = max((until - after).max(initial=0), 1)
        for ends in (after + 1, until):
            self._calendar.cover_all(np.maximum(ends, 0))
        for first in range(0, len(rows), step := _REPLAYED // longest):
            some = slice(first, first + step)
            hours = after[some, None] + np.arange(1, longest + 1)
            values = self._history.at(rows[some, None], hours)
            values[hours > until[some, None]] = np.nan
            kernels.replay(cells, places[some], after[some] + 1, values, *self._fixed, self._work)

    def exemplify(
        self, cells: Array, rows: Array, after: int, until: int, turns: int, shared: Array
    ) -> Array:
        """Have `cells` learn the kept hours (after, until] of these `rows`, and return their examples."""
        hours = np.arange(after + 1, until + 1)
        self._calendar.cover_all(hours)
        keys, values = self._history.table["book"]["key"][rows], self._history.at(rows[:, None], hours)
        examples = np.empty(self._bands * len(rows) * -(-len(hours) // turns), EXAMPLE)
        voters = np.arange(min(len(rows), VOTERS))
        count = kernels.exemplify(
            cells, keys, after + 1, values, turns, voters, *self._fixed, shared, self._work, examples
        )
        examples["row"][:count] = rows[examples["row"][:count]]
        return examples[:count]
