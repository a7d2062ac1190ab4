"""How the fleet learns what it shares: from a bounded panel of cells, which follows the history a day behind.

So what is learned depends on the kept hours alone, not on how they arrived, and a value that is corrected
within a day never enters it.
"""

from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from streamfesn.compiled import Array, Record
from streamfesn.state.archive import State
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.history import KEPT_HOURS, History
from streamfesn.traffic.models.fesn.cell import CELL, FLOOR
from streamfesn.traffic.models.fesn.examples import EXAMPLE
from streamfesn.traffic.models.fesn.network import SHARED, VOTERS
from streamfesn.traffic.models.fesn.readouts import Readouts
from streamfesn.traffic.models.fesn.runner import Runner
from streamfesn.traffic.settings import ForecastSettings

_SIZE = 192  # cells
_CANDIDATES = 4 * _SIZE  # among which they are found, since a backfill may have reached only a quarter
_AN_HOUR = 16  # of them give examples in an hour; more add time and no accuracy
_LAG = DAY + 1  # hours behind the watermark, which a cell may itself be an hour behind
_LONGEST = 4 * DAY  # hours learned in one step, well within a tenth of a second
_KEPT = KEPT_HOURS - DAY  # hours back that the panel looks: the rest may be overwritten by now
_FEW_CELLS = 3  # by which the fleet's mean of so many cells is shrunk

_blas = cache(ThreadpoolController)


class Panel:
    """The cells whose names hash lowest. `shared` is what was known before the last update, and since."""

    def __init__(self, settings: ForecastSettings, history: History, runner: Runner, prior: State) -> None:
        self._settings, self._history, self._runner = settings, history, runner
        self.readouts = Readouts(prior, settings.level)
        self.shared = np.zeros(2, SHARED)
        self.shared["voters"], self.shared["shape"] = -1, 1
        for each in self.shared:
            self.readouts.solve(each)
        self._rows, self._cells = np.zeros(0, np.int64), np.zeros(0, CELL)
        self._waiting = np.zeros(0, EXAMPLE)  # for their target hour
        self._hour = -1  # up to which it has learned
        self._hours = 0  # how many in all
        self._serving = False  # whether forecasts have been made from `shared`

    def update(self, hour: int) -> int:
        """Learn one stretch, the watermark being at `hour`. Returns the hour at which the next is due."""
        after = max(self._hour, hour - _KEPT, -1)
        candidates = self._candidates(hour, after)
        if self._hour < 0:
            after = self._before_first_reading(candidates, after, hour - _LAG)
        until = min(after + _LONGEST, max(hour - _LAG, after))
        # Cells that have brought the watermark's hour keep their forecasts, so the others must match.
        if self.shared["since"][1] <= hour:
            self.shared[0] = self.shared[1]
        self.shared["since"][1] = hour + 1 if self._serving else 0
        self.shared["voters"][1] = np.r_[candidates, np.full(VOTERS, -1)][:VOTERS]
        self._enrol(candidates, after, until)
        if len(self._rows) and until > after:
            self._learn(after, until, hour - _KEPT + 1)
        self._hour = until
        if until < hour - _LAG:
            return hour
        self._serving = True
        return hour + self._pause()

    def _pause(self) -> int:
        """Hours to the next update: few while there is much to learn, and more for a handful of cells."""
        longest = DAY if len(self._rows) > 3 else _LONGEST
        return min(max(self._hours // 4, 12), longest)

    def _candidates(self, hour: int, after: int) -> Array:
        """Cells heard since about the hour `after`, not counting `hour` itself, lowest key first."""
        table = self._history.table
        origins, leaps = table["origin"] // 3600, table["book"]["leap_ts"] // 3600
        newest = np.where(origins < hour, origins, table["book"]["previous"])
        newest = np.where((newest < leaps) & (leaps > 0) & (leaps < hour), leaps, newest)  # held or confirmed
        rows = np.flatnonzero((newest >= max(after - DAY, 0)) & (table["book"]["group"] == 0))
        keys = table["book"]["key"][rows]
        if len(rows) > _CANDIDATES:
            lowest = np.argpartition(keys, _CANDIDATES)[:_CANDIDATES]
            rows, keys = rows[lowest], keys[lowest]
        return rows[np.argsort(keys, kind="stable")]

    def _read(self, rows: Array, after: int, until: int) -> Array:
        read: Array = ~np.isnan(self._history.at(rows[:, None], np.arange(after + 1, until + 1)))
        return read

    def _before_first_reading(self, rows: Array, after: int, until: int) -> int:
        hours = np.flatnonzero(self._read(rows, after, until).any(axis=0))
        return after + int(hours[0]) if len(hours) else max(until, -1)

    def _enrol(self, candidates: Array, after: int, until: int) -> None:
        """Choose the panel for the hours (after, until]. Newcomers catch up without giving examples."""
        if np.array_equal(candidates[:_SIZE], self._rows):
            return
        stay = np.isin(candidates, self._rows)
        rows = candidates[stay | self._read(candidates, after, until).any(axis=1)][:_SIZE]
        cells = np.zeros(len(rows), CELL)
        _, places, before = np.intersect1d(rows, self._rows, return_indices=True)
        cells[places] = self._cells[before]
        new = np.setdiff1d(np.arange(len(rows)), places)
        oldest = np.full(len(new), until + _LAG - _KEPT)
        self._runner.replay(cells, new, rows[new], oldest, np.full(len(new), after))
        self._rows, self._cells = rows, cells

    def drop(self, rows: Array, since: Array | int = 0) -> None:
        """Forget what the panel has learned of these cells, if their history changed that long ago."""
        rows = rows[np.broadcast_to(since <= self._hour, rows.shape)]
        if len(rows):
            stay = ~np.isin(self._rows, rows)
            self._rows, self._cells = self._rows[stay], self._cells[stay]
            self._waiting = self._waiting[~np.isin(self._waiting["row"], rows)]

    def _learn(self, after: int, until: int, oldest: int) -> None:
        """No hour before the `oldest` is read: which rings still hold one depends on who came first."""
        turns = max(len(self._rows) // _AN_HOUR, 1)
        made = self._runner.exemplify(self._cells, self._rows, after, until, turns, self.shared[1:], oldest)
        examples = np.concatenate([self._waiting.view(_OPAQUE), made.view(_OPAQUE)]).view(EXAMPLE)
        rows, targets = examples["row"].astype(np.int64), examples["target"].astype(np.int64)
        self._waiting = examples.take(np.flatnonzero(targets > until))
        minimum = self._history.tally["minimum"].astype(np.float32)
        values = self._history.at(rows, targets).astype(np.float64) - minimum
        self._hours += until - after
        if len(known := np.flatnonzero((oldest <= targets) & (targets <= until) & (values >= 0))):
            with _blas().limit(limits=1):  # the matrices are small, and threads fight over a busy machine
                self.readouts.forget(until - after, len(self._rows) // turns)
                self.readouts.add(examples, known, np.sqrt(values[known]))
                self.readouts.solve(self.shared[1])
        share_shapes(self._cells, self.shared[1])

    def state(self) -> State:
        return {
            "readouts": self.readouts.state(),
            "shared": self.shared,
            "rows": self._rows,
            "cells": self._cells,
            "waiting": self._waiting,
            "progress": [self._hour, self._hours, self._serving],
            "level": self._settings.level,
        }

    def restore(self, state: State) -> None:
        self.readouts.restore(state["readouts"])
        self.shared, self._waiting = state["shared"], state["waiting"]
        self._rows, self._cells = state["rows"], state["cells"]
        self._runner.meet(self._cells)
        self._hour, self._hours, self._serving = state["progress"]
        if state["level"] != self._settings.level:
            self.shared["quantiles"] = self.readouts.quantiles()


_OPAQUE = np.dtype((np.void, EXAMPLE.itemsize))  # numpy copies these whole, and records field by field


def share_shapes(cells: Array, shared: Record) -> None:
    """Put what these cells' shapes have in common into a `network.SHARED`."""
    grown = np.flatnonzero(cells["kind_days"].sum(axis=1) > 0.6)
    if not len(grown):
        shared["shape"] = 1
        return
    sizes = cells["kind"][grown].mean(axis=1, keepdims=True) + FLOOR
    weights = np.minimum(cells["weekday_days"][grown], 1)[..., None]
    departures = weights * np.clip(cells["weekday"][grown] / sizes, -0.3, 0.3)
    shared["shape"] = np.maximum(np.median(cells["kind"][grown], axis=0), 0.1)
    shared["weekday"] = departures.sum(axis=0) / (weights.sum(axis=0) + _FEW_CELLS)
