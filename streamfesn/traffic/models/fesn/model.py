"""The default model: a small state for each cell, and readouts that the whole fleet shares.

Each cell also has a checkpoint, which is its state of one to two days ago. A late or corrected hour is
learned by replay from there, or if it is older, from the start of the kept history.
"""

import numpy as np

from streamfesn.compiled import Array, kernel
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.history import FRESH, History
from streamfesn.traffic.models.fesn.cell import CELL
from streamfesn.traffic.models.fesn.panel import Panel
from streamfesn.traffic.models.fesn.prior import load_prior
from streamfesn.traffic.models.fesn.runner import Runner
from streamfesn.traffic.settings import ForecastSettings

_BEHIND = DAY + 1  # the least hours from a checkpoint to its cell's newest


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

    def grow(self, size: int) -> None:
        self._table.grow(size)

    def reset(self, rows: Array) -> None:
        self._table.reset(rows)
        self._panel.drop(rows, -1)

    def advance(self, fresh: Array, forecasts: Array) -> None:
        table, rows = self._table, fresh["row"].copy()
        cells, checked = table["cell"], table["checked"]
        due = _check(cells, table["checkpoint"], checked, fresh)
        self._runner.advance(cells, rows, fresh, cells, self._panel.shared, forecasts)
        if due:
            rows = np.unique(rows[fresh["hour"] >= checked[rows] + _BEHIND + DAY])
            self._move_checkpoints(rows)

    def _move_checkpoints(self, rows: Array) -> None:
        checked, until = self._table["checked"], self._history.table["origin"][rows] // 3600 - _BEHIND
        self._runner.replay(self._table["checkpoint"], rows, rows, checked[rows], until)
        checked[rows] = np.maximum(until, -1)

    def preview(self, fresh: Array, forecasts: Array) -> None:
        cells = self._table["cell"]
        copies = cells.take(fresh["row"])
        self._runner.advance(copies, np.arange(len(fresh)), fresh, cells, self._panel.shared, forecasts)

    def revise(self, rows: Array, since: Array) -> Array:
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
        standing = np.zeros(len(rows), FRESH)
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
        return {"table": self._table.state(), "panel": self._panel.state()}

    def restore(self, state: State) -> None:
        self._table.restore(state["table"])
        self._panel.restore(state["panel"])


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
def _copy(source: Array, target: Array, rows: Array) -> None:
    for row in rows:
        target[row] = source[row]
