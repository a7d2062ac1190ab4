"""The default model: a small state for each cell, and readouts that the whole fleet shares.

Each cell also has a checkpoint, which is its state of one to two days ago. A late or corrected hour is
learned by replay from there, or if it is older, from the start of the kept history.

Readings from which no forecast is wanted are deferred, and then learned cell by cell, which is far quicker.
"""

import numpy as np

from streamfesn.compiled import Array, kernel
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.history import FRESH, NEVER, History
from streamfesn.traffic.models.fesn.cell import CELL
from streamfesn.traffic.models.fesn.panel import Panel
from streamfesn.traffic.models.fesn.prior import load_prior
from streamfesn.traffic.models.fesn.runner import Runner
from streamfesn.traffic.settings import ForecastSettings

_BEHIND = DAY + 1  # the least hours from a checkpoint to its cell's newest
_DEFERRED = 3 * WEEK  # hours at most, so that the history still keeps them


class SharedModel:
    """See `Model` for what each method promises."""

    hours_a_slice = 400_000

    def __init__(self, settings: ForecastSettings, history: History) -> None:
        self._settings, self._history = settings, history
        self._prior = load_prior(settings.rules, settings.units)
        self._runner = Runner(settings, history, self._prior)
        self._panel = Panel(settings, history, self._runner, self._prior)
        # A checkpoint has learned all its cell's hours up to `checked`.
        self._table = Table(cell=Column(CELL), checkpoint=Column(CELL), checked=Column(np.int64, fill=-1))
        self._deferred = Table(until=Column(np.int64, fill=-1))
        self._deferred_since = NEVER

    def grow(self, size: int) -> None:
        self._table.grow(size)
        self._deferred.grow(size)

    def reset(self, rows: Array) -> None:
        self._table.reset(rows)
        self._deferred.reset(rows)
        self._panel.drop(rows, -1)

    def advance(self, fresh: Array, forecasts: Array) -> None:
        if fresh[0]["skip"] and _defer(fresh, self._deferred["until"]):
            self._deferred_since = min(self._deferred_since, fresh[0]["hour"])
            if fresh[-1]["hour"] > self._deferred_since + _DEFERRED:
                self._learn_deferred()
            return
        self._learn_deferred()
        table, rows = self._table, fresh["row"].copy()
        cells, checked = table["cell"], table["checked"]
        due = _check(cells, table["checkpoint"], checked, fresh)
        self._runner.advance(cells, rows, fresh, cells, self._panel.shared, forecasts)
        if due:
            rows = np.unique(rows[fresh["hour"] >= checked[rows] + _BEHIND + DAY])
            self._move_checkpoints(rows)

    def _learn_deferred(self) -> None:
        """The cells leave their checkpoints on the way."""
        if self._deferred_since == NEVER:
            return
        self._deferred_since, cells = NEVER, self._table["cell"]
        rows = np.flatnonzero(self._deferred["until"] >= 0)
        until = self._deferred["until"][rows]
        self._deferred.reset(rows)
        far = cells["hour"][rows] <= until - _BEHIND
        self._runner.replay(cells, rows[far], rows[far], cells["hour"][rows[far]], until[far] - _BEHIND)
        _copy(cells, self._table["checkpoint"], rows[far])
        self._table["checked"][rows[far]] = until[far] - _BEHIND
        self._runner.replay(cells, rows, rows, cells["hour"][rows], until)

    def _move_checkpoints(self, rows: Array) -> None:
        checked, until = self._table["checked"], self._history.table["origin"][rows] // 3600 - _BEHIND
        self._runner.replay(self._table["checkpoint"], rows, rows, checked[rows], until)
        checked[rows] = np.maximum(until, -1)

    def preview(self, fresh: Array, forecasts: Array) -> None:
        self._learn_deferred()
        cells = self._table["cell"]
        copies = cells.take(fresh["row"])
        self._runner.advance(copies, np.arange(len(fresh)), fresh, cells, self._panel.shared, forecasts)

    def revise(self, rows: Array, since: Array) -> Array:
        self._learn_deferred()
        table = self._table
        if len(anew := rows[since <= table["checked"][rows]]):
            table.reset(anew)
            self._move_checkpoints(anew)
        self._panel.drop(rows[since >= 0], since[since >= 0])
        _copy(table["checkpoint"], table["cell"], rows)
        origins = self._history.table["origin"][rows] // 3600
        self._runner.replay(table["cell"], rows, rows, table["checked"][rows], origins)
        return self.forecast(rows)

    def forecast(self, rows: Array) -> Array:
        self._learn_deferred()
        standing = np.zeros(len(rows), FRESH)
        standing["row"] = rows
        standing["hour"], standing["value"] = self._history.table["origin"][rows] // 3600, np.nan
        forecasts = np.empty((len(rows), 3, self._settings.horizon), np.float32)
        cells = self._table["cell"]
        self._runner.advance(cells, rows, standing, cells, self._panel.shared, forecasts)
        return forecasts

    def study(self, hour: int) -> int:
        return self._panel.update(hour)

    def relearn(self, hour: int) -> None:
        self._panel = Panel(self._settings, self._history, self._runner, self._prior)

    def state(self) -> State:
        self._learn_deferred()
        return {"table": self._table.state(), "panel": self._panel.state()}

    def restore(self, state: State) -> None:
        self._table.restore(state["table"])
        self._deferred.grow(len(self._table))
        self._panel.restore(state["panel"])
        for name in ("cell", "checkpoint"):
            self._runner.meet(self._table[name])


@kernel
def _check(cells: Array, checkpoints: Array, checked: Array, fresh: Array) -> bool:
    """Whether the `fresh` readings leave a checkpoint two days behind. A cell silent for a day is its own."""
    due = False
    for i in range(len(fresh)):
        row, hour = fresh[i].row, fresh[i].hour
        if hour >= checked[row] + _BEHIND + DAY:
            if checked[row] < cells[row].hour <= hour - _BEHIND:
                checkpoints[row], checked[row] = cells[row], cells[row].hour
            due = True
    return due


@kernel
def _defer(fresh: Array, until: Array) -> bool:
    """If all the `fresh` readings may be skipped, note each row's newest hour. Returns whether they may."""
    for i in range(len(fresh)):
        if not fresh[i].skip:
            return False
    for i in range(len(fresh)):
        until[fresh[i].row] = fresh[i].hour
    return True


@kernel
def _copy(source: Array, target: Array, rows: Array) -> None:
    for row in rows:
        target[row] = source[row]
