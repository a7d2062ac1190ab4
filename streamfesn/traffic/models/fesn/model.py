"""The default model: a small state for each cell, and readouts that the whole fleet shares.

The live path only steps cells and forecasts. The readouts are learned in lessons, in which a bounded
panel of cells is stepped again through the history since the last lesson. So what is learned depends
on the history alone, and not on how it arrived.
"""

from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from streamfesn.compiled import Array
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic.calendar import DAY, Calendar
from streamfesn.traffic.history import FRESH, KEPT_HOURS, LARGEST, History
from streamfesn.traffic.models.fesn.cell import CELL
from streamfesn.traffic.models.fesn.network import BAND_EDGES, EXAMPLE, NETWORK, READOUT, WORK, run
from streamfesn.traffic.models.fesn.prior import load_prior
from streamfesn.traffic.models.fesn.readouts import Readouts
from streamfesn.traffic.settings import ForecastSettings

_PANEL = 384  # cells that teach
_TEACHERS = 128  # of which this many give examples in an hour; more add time and no accuracy
_REPLAYED = 64  # cells rebuilt at a time, to bound the memory
_STUDIED = KEPT_HOURS - DAY  # hours back that a lesson looks: the rest may be overwritten by now
_NO_FORECASTS = np.zeros((0, 3, 0), np.float32)
_OWN_ROWS = np.zeros(0, np.int64)
_NO_EXAMPLES = np.zeros(0, EXAMPLE)


_blas = cache(ThreadpoolController)


class SharedModel:
    """See `Model` for what each method promises."""

    hours_a_slice = 200_000

    def __init__(self, settings: ForecastSettings, history: History, prior: State | None = None) -> None:
        self._settings, self._history = settings, history
        self._calendar = Calendar(settings)
        self._table = Table(cell=Column(CELL))
        prior = prior or load_prior(settings.rules, settings.units)
        self._network = np.zeros(1, NETWORK)
        for name in ("w_in", "w", "leak", "centres"):
            self._network[name] = prior[name]
        self._network["minimum"], self._network["horizon"] = settings.minimum, settings.horizon
        self._network["maximum"] = LARGEST if settings.maximum is None else min(settings.maximum, LARGEST)
        self._network["turns"] = 1
        self._bands = sum(edge < settings.horizon for edge in BAND_EDGES)
        self._work = np.zeros(1, WORK)
        self._start(prior)

    def _start(self, prior: State) -> None:
        self.readouts = Readouts(prior, self._settings.level)
        self._solved = np.full(2, self.readouts.solve(), READOUT)  # the one before, and the newest
        self._panel = np.zeros(0, np.int64)  # rows
        self._copies = np.zeros(0, CELL)  # their state at the last lesson
        self._waiting = _NO_EXAMPLES
        self._behind = 0  # hours that a relearning has yet to cover
        self._taught = self._experience = (
            0  # the hour of the last lesson, and the hours that all have covered
        )

    def grow(self, size: int) -> None:
        self._table.grow(size)

    def reset(self, rows: Array) -> None:
        self._table.reset(rows)
        self._unseat(rows)
        self._waiting = self._waiting[~np.isin(self._waiting["row"], rows)]

    def advance(self, fresh: Array, forecasts: Array) -> None:
        hours = fresh["hour"]
        if hours[0] == hours[-1]:
            self._calendar.cover(int(hours[0]))
        else:
            self._calendar.cover_all(hours)
        self._run(self._table["cell"], _OWN_ROWS, fresh, forecasts)

    def preview(self, fresh: Array, forecasts: Array) -> None:
        self._calendar.cover_all(fresh["hour"])
        self._run(self._table["cell"][fresh["row"]], np.arange(len(fresh)), fresh, forecasts)

    def revise(self, rows: Array, since: Array) -> Array:
        self._table.reset(rows)
        self._unseat(rows[since >= 0])
        origins = self._history.table["origin"][rows] // 3600
        self._replay(self._table["cell"], rows, rows, origins - KEPT_HOURS, origins)
        return self.forecast(rows)

    def forecast(self, rows: Array) -> Array:
        standing = np.zeros(len(rows), FRESH)
        standing["row"], standing["value"] = rows, np.nan
        standing["hour"] = self._table["cell"]["hour"][rows]
        forecasts = np.empty((len(rows), 3, self._settings.horizon), np.float32)
        self._calendar.cover_all(standing["hour"])
        self._run(self._table["cell"], _OWN_ROWS, standing, forecasts)
        return forecasts

    def study(self, hour: int) -> int:
        origins = self._history.table["origin"] // 3600
        if self._behind and len(self._panel):
            self._behind -= DAY
            self._lesson(np.minimum(origins[self._panel], self._taught - 1) - self._behind, DAY, 0)
            return hour if self._behind else hour + 1
        self._behind = 0
        newest = np.where(origins < hour, origins, self._history.table["book"]["previous"])
        self._seat(self._choose(np.flatnonzero((newest >= 0) & (newest >= self._taught - DAY))), hour)
        hours = min(hour - self._taught, 4 * DAY) if self._taught else 0
        if len(self._panel):
            # Cells that have brought the watermark's hour keep their forecasts, so the others must match.
            self._lesson(np.full(len(self._panel), hour - 1), hours, hour + 1)
        self._taught = hour
        self._experience += hours
        return hour + self._pause()

    def _pause(self) -> int:
        """Hours to the next lesson: few while there is much to learn, and more for a handful of cells."""
        longest = 12 if len(self._panel) > 64 else DAY if len(self._panel) > 3 else 4 * DAY
        return min(max(self._experience // 4, 12), longest)

    def relearn(self, hour: int) -> None:
        self._start(self.readouts.prior)
        origins = self._history.table["origin"] // 3600
        rows = np.flatnonzero(origins >= 0)
        # While history comes cell by cell, most cells have none yet.
        ages = np.count_nonzero(~np.isnan(self._history.table["values"]), axis=1)[rows]
        self._panel = self._choose(rows[ages >= ages.max() // 2])
        self._copies = np.zeros(len(self._panel), CELL)
        self._taught, self._experience, self._behind = hour, _STUDIED, _STUDIED

    def examples(self, rows: Array) -> Array:
        """All the examples that the kept history of these cells gives, for learning a prior."""
        origins = self._history.table["origin"][rows] // 3600
        fresh, seats = self._readings(rows, origins - KEPT_HOURS, origins)
        examples = np.empty(self._bands * len(fresh), EXAMPLE)
        return examples[: self._run(np.zeros(len(rows), CELL), seats, fresh, examples=examples)]

    def hasten(self) -> None:
        self.readouts.hasten()

    def _choose(self, rows: Array) -> Array:
        """The panel: those whose names hash lowest, in that order."""
        keys = self._history.table["book"]["key"][rows]
        if len(rows) > _PANEL:
            lowest = np.argpartition(keys, _PANEL)[:_PANEL]
            rows, keys = rows[lowest], keys[lowest]
        return rows[np.argsort(keys, kind="stable")]

    def _seat(self, panel: Array, hour: int) -> None:
        """Make these the panel. Newcomers catch up to the last lesson without teaching."""
        if np.array_equal(panel, self._panel):
            return
        copies = np.zeros(len(panel), CELL)
        _, seats, before = np.intersect1d(panel, self._panel, return_indices=True)
        copies[seats] = self._copies[before]
        new = np.setdiff1d(np.arange(len(panel)), seats)
        self._replay(
            copies, new, panel[new], np.full(len(new), hour - _STUDIED), np.full(len(new), self._taught - 1)
        )
        self._panel, self._copies = panel, copies

    def _unseat(self, rows: Array) -> None:
        stay = ~np.isin(self._panel, rows)
        self._panel, self._copies = self._panel[stay], self._copies[stay]

    def _lesson(self, until: Array, hours: int, since: int) -> None:
        """Step the panel up to its hours `until`, and learn from the examples whose target has come."""
        turns = self._network["turns"] = -(-len(self._panel) // _TEACHERS)
        after = np.maximum(self._copies["hour"], until - 8 * DAY)
        fresh, seats = self._readings(self._panel, after, until)
        examples = np.empty(len(self._waiting) + self._bands * len(fresh), EXAMPLE)
        examples[: len(self._waiting)] = self._waiting
        count = self._run(self._copies, seats, fresh, examples=examples[len(self._waiting) :])
        examples = examples[: len(self._waiting) + count]
        order = np.argsort(self._panel)
        rows, targets = examples["row"].astype(np.int64), examples["target"].astype(np.int64)
        seats = order[np.searchsorted(self._panel, rows, sorter=order) % len(order)]
        seated, come = self._panel[seats] == rows, targets <= self._copies["hour"][seats]
        self._waiting = examples.take(np.flatnonzero(seated & ~come))
        values = self._history.at(rows, targets).astype(np.float64) - self._settings.minimum
        if len(known := np.flatnonzero(seated & come & (values >= 0))):
            self._solved[0] = self._solved[1]
            with _blas().limit(limits=1):  # the matrices are small, and threads fight over a busy machine
                self.readouts.forget(hours, len(self._panel) // turns)
                self.readouts.add(examples, known, np.sqrt(values[known]))
                self._solved[1] = self.readouts.solve()
            self._solved["since"][1] = since

    def _replay(self, cells: Array, seats: Array, rows: Array, after: Array, until: Array) -> None:
        for first in range(0, len(rows), _REPLAYED):
            some = slice(first, first + _REPLAYED)
            fresh, which = self._readings(rows[some], after[some], until[some])
            self._run(cells, seats[some][which], fresh)

    def _readings(self, rows: Array, after: Array, until: Array) -> tuple[Array, Array]:
        """The kept readings of each row in its hours (after, until], and which of `rows` each is of."""
        hours = after[:, None] + np.arange(1, (until - after).max(initial=0) + 1)
        values = self._history.at(rows[:, None], hours)
        present = ~np.isnan(values) & (hours <= until[:, None])
        which = np.nonzero(present)[0]
        fresh = np.zeros(len(which), FRESH)
        fresh["row"], fresh["hour"], fresh["value"] = rows[which], hours[present], values[present]
        fresh["index"] = self._history.table["book"]["key"][rows][which]
        self._calendar.cover_all(fresh["hour"])
        return fresh, np.ascontiguousarray(which)

    def _run(
        self,
        cells: Array,
        seats: Array,
        fresh: Array,
        forecasts: Array = _NO_FORECASTS,
        examples: Array = _NO_EXAMPLES,
    ) -> int:
        kept = self._history.table
        shared = self._calendar.slots, self._network, self._solved, self._work
        return run(cells, fresh, kept["values"], kept["origin"], *shared, seats, forecasts, examples)

    def state(self) -> State:
        return {
            "table": self._table.state(),
            "readouts": self.readouts.state(),
            "solved": self._solved,
            "panel": self._panel,
            "copies": self._copies,
            "waiting": self._waiting,
            "hours": [self._taught, self._experience, self._behind],
            "level": self._settings.level,
        }

    def restore(self, state: State) -> None:
        self._table.restore(state["table"])
        self.readouts.restore(state["readouts"])
        self._solved, self._waiting = state["solved"], state["waiting"]
        self._panel, self._copies = state["panel"], state["copies"]
        self._taught, self._experience, self._behind = state["hours"]
        if state["level"] != self._settings.level:
            self._solved["quantiles"] = self.readouts.quantiles()
