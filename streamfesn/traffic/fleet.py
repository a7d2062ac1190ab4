"""The fleet forecaster: hourly readings of any number of cells in, forecasts with intervals out."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamfesn.compiled import Array
from streamfesn.errors import InputError
from streamfesn.state.archive import State
from streamfesn.state.saving import Saveable
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.drift import Drift
from streamfesn.traffic.history import FRESH, KEPT_HOURS, LATE, History
from streamfesn.traffic.models.protocol import model_for
from streamfesn.traffic.outcome import Outcome
from streamfesn.traffic.scores import LOWER, UPPER, YHAT, Scoreboard, Scores
from streamfesn.traffic.settings import ForecastSettings

__all__ = ["Fleet", "Forecasts", "Learned", "Outcome", "Scores"]

_BLOCK = 256  # readings that pass through the kernels together, so that their cells stay in the cache
# The shared readouts are learned again when history behind the watermark is this share of all that is
# kept, so the work is geometric; and once live hours resume, for a smaller remainder.
_BACKFILL, _REMAINDER = 0.25, 0.05


class Learned(NamedTuple):
    outcome: NDArray[np.uint8]  # an Outcome for each reading
    expected: NDArray[np.float64]  # the standing forecast for that hour; NaN unless it is the cell's newest
    surprise: NDArray[np.float64]  # signed error in typical errors; NaN likewise, and for a young cell
    changed: NDArray[np.int64]  # the distinct rows whose forecast changed


class Forecasts(NamedTuple):
    origin: NDArray[np.int64]  # (cells), the time of the newest hour seen
    yhat: NDArray[np.float32]  # (cells, horizon), from the hour after it
    lower: NDArray[np.float32]
    upper: NDArray[np.float32]


class Fleet(Saveable):
    """Cells are rows of arrays. Times are seconds since 1970, on each cell's hourly grid.

    >>> fleet = Fleet()
    >>> hours = np.arange(14 * 24)
    >>> _ = fleet.learn(fleet.rows(["north"] * len(hours)), 1_704_067_200 + 3600 * hours, 10 + hours % 24)
    >>> fleet.forecast(fleet.rows(["north"])).yhat[0, :3].round()
    array([10., 11., 12.], dtype=float32)
    """

    def __init__(self, settings: ForecastSettings | None = None) -> None:
        self.settings = settings = settings or ForecastSettings()
        self.names: list[str] = []  # by row; "" for a free row
        self._rows: dict[str, int] = {}
        self._free: list[int] = []
        self._history = History(settings.minimum, settings.maximum)
        self._model = model_for(settings, self._history)
        self._board = Scoreboard(settings)
        self._drift = Drift()
        self._hour, self._next_lesson, self._reviewed = -1, 0, 0  # the watermark and its agenda, in hours
        self._fresh = np.zeros(_BLOCK, FRESH)
        self._forecasts = np.zeros((_BLOCK, 3, settings.horizon), np.float32)

    def __len__(self) -> int:
        return len(self._rows)

    def find(self, name: str) -> int | None:
        return self._rows.get(name)

    def rows(self, names: Sequence[str]) -> NDArray[np.int64]:
        """The rows of these cells, of which the unknown ones are created."""
        try:
            return np.array([self._rows[name] for name in names], np.int64)
        except KeyError:
            new = [name for name in dict.fromkeys(names) if name not in self._rows]
        if "" in new:
            raise InputError("a cell needs a name")
        for name in new:
            row = self._rows[name] = self._free.pop() if self._free else len(self.names)
            self.names[row : row + 1] = [name]
        self._history.table.grow(len(self.names))
        self._board.table.grow(len(self.names))
        self._model.grow(len(self.names))
        self._history.open(self.rows(new), new)
        return self.rows(names)

    def learn(
        self, rows: ArrayLike, ts: ArrayLike, values: ArrayLike, forecasts: Array | None = None
    ) -> Learned:
        """Take readings in any order. Of two for one cell and hour, the later is the newer. NaN is missing.

        `forecasts` (readings, 3, horizon), if given, gets the yhat, lower and upper made from each
        reading that became its cell's newest hour.
        """
        readings = np.array(rows, np.int64), np.array(ts, np.int64), np.array(values, np.float64)
        size = readings[0].size
        if not readings[0].shape == readings[1].shape == readings[2].shape == (size,):
            raise InputError("rows, ts and values must be one-dimensional and of one length")
        if size < 2 or (readings[1][1:] >= readings[1][:-1]).all():
            return self._learn_in_order(readings, forecasts, None)
        order = np.argsort(readings[1] // 3600, kind="stable")
        learned = self._learn_in_order(
            (readings[0][order], readings[1][order], readings[2][order]), forecasts, order
        )
        for column in learned[:3]:
            column[order] = column.copy()
        return learned

    def _learn_in_order(
        self, readings: tuple[Array, Array, Array], every: Array | None, order: Array | None
    ) -> Learned:
        history, size = self._history, len(readings[0])
        outcome, changed = np.empty(size, np.uint8), np.empty(size, np.int64)
        expected, surprise = np.empty(size), np.empty(size)
        expected.fill(np.nan)
        surprise.fill(np.nan)
        done = count = 0
        late, any_revised, before = np.empty(size, LATE), False, self._hour
        while done < size:
            done, found, count, revised = history.admit(
                readings, done, outcome, changed, count, self._fresh, late
            )
            any_revised |= revised
            if found:
                fresh, made = self._fresh[:found], self._forecasts[:found]
                self._model.advance(fresh, made)
                self._board.post(history, fresh, made, expected, surprise)
                if every is not None:
                    every[fresh["index"] if order is None else order[fresh["index"]]] = made
                self._keep_time()
        changed = changed[:count]
        if any_revised:
            self._revise(changed, late[: history.tally["late"][0]])
        if history.tally["behind"][0] and self._backfilled(_REMAINDER if self._hour > before else _BACKFILL):
            changed = self._relearn(changed)
        return Learned(outcome, expected, surprise, changed)

    def _keep_time(self) -> None:
        """Do what has fallen due in the fleet's time."""
        hour = self._hour = int(self._history.mark["hour"][0])
        if hour < min(self._next_lesson, self._reviewed + DAY):
            return
        if hour >= self._reviewed + DAY:
            error = self._board.review(hour, hour - self._reviewed)
            if error is not None and self._drift.observe(error):
                self._model.hasten()
            self._reviewed = hour - hour % DAY
        if hour >= self._next_lesson:
            self._next_lesson = self._model.study(hour)
        self._history.tally["pause"] = min(self._next_lesson, self._reviewed + DAY)

    def _revise(self, changed: Array, late: Array) -> None:
        """Rebuild the cells in which much has changed, and amend the others."""
        due = self._history.table["book"]["due"]
        if len(rebuilt := changed[due[changed] > 0]):
            late = late[due[late["row"]] == 0]
            self._rebuild(rebuilt)
        if len(late):
            self._model.amend(late)
            rows = np.unique(late["row"]) if len(late) > 1 else late["row"]
            self._board.table["newest"][rows] = self._model.forecast(rows)

    def _rebuild(self, rows: Array) -> None:
        books = self._history.table["book"]
        books["late"][rows], books["due"][rows], books["in_burst"][rows] = 0, False, True
        self._board.table["newest"][rows] = self._model.rebuild(rows)

    def _backfilled(self, share: float) -> bool:
        tally = self._history.tally[0]
        return bool(tally["behind"] >= max(DAY, share * min(tally["accepted"], KEPT_HOURS * len(self))))

    def _relearn(self, changed: Array) -> Array:
        self._history.tally["behind"] = 0
        if not self._model.relearn(self._hour):
            return changed
        rows = np.flatnonzero(self.origins >= 0)
        self._board.table["newest"][rows] = self._model.forecast(rows)
        return rows

    def erase(self, rows: ArrayLike, ts: ArrayLike) -> NDArray[np.int64]:
        """Make these hours missing again. Returns the changed rows; some may now have no forecast."""
        changed = self._history.erase(np.asarray(rows, np.int64), np.asarray(ts, np.int64))
        if not len(changed):
            return changed
        emptied = self.origins[changed] < 0
        self.reset(changed[emptied])
        self._rebuild(changed[~emptied])
        return changed

    def forecast(self, rows: ArrayLike) -> Forecasts:
        """The standing forecasts; NaN for a cell without a reading."""
        index = np.asarray(rows, np.int64)
        made = self._board.table["newest"].take(index, axis=0)
        return Forecasts(self.origins[index], made[:, YHAT], made[:, LOWER], made[:, UPPER])

    @property
    def origins(self) -> NDArray[np.int64]:
        """The time of each row's newest hour; -1 if it has none."""
        return self._history.table["origin"]

    @property
    def watermark(self) -> int:
        """The time of the fleet's hour; -1 before any reading."""
        return max(3600 * self._hour, -1)

    def history(self, row: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The times and values of a cell's kept hours, oldest first."""
        return self._history.of(row)

    def cell_errors(self) -> tuple[Array, Array]:
        """Each row's running mean absolute error, and that of "same hour yesterday"; NaN if unknown."""
        return self._board.by_cell()

    def scores(self) -> Scores:
        return self._board.by_horizon(self._drift.count)

    def stale(self) -> NDArray[np.int64]:
        """Rows silent for over `retire_days`. After a pause of the whole fleet, each has a day to return."""
        unheard = self._history.mark["moves"][0] - self._history.table["book"]["heard"]
        hours = DAY * self.settings.retire_days
        old = np.where(self.origins >= 0, self.origins < self.watermark - 3600 * hours, unheard > hours)
        old[self._free] = False
        return np.flatnonzero(old & (unheard >= DAY))

    def reset(self, rows: ArrayLike) -> None:
        """Have these cells start afresh, under their names."""
        index = np.asarray(rows, np.int64)
        self._history.open(index, [self.names[row] for row in index])
        self._board.table.reset(index)
        self._model.reset(index)

    def forget(self, rows: ArrayLike) -> None:
        """Drop these cells and free their rows."""
        self.reset(rows)
        for row in np.asarray(rows, np.int64).tolist():
            if self._rows.pop(self.names[row], None) is not None:
                self.names[row] = ""
                self._free.append(row)

    def reconfigured(self, settings: ForecastSettings) -> "Fleet":
        """The fleet under other settings. It takes over this one's arrays, so use only the result."""
        if settings == self.settings:
            return self
        fleet = Fleet(settings)
        fleet._restore_common(self.state())
        fleet._history.bound(settings.minimum, settings.maximum)
        fleet._board.inherit(self._board)
        fleet._model.grow(len(self.names))
        rows = np.flatnonzero(self.origins >= 0)
        if settings.preset == self.settings.preset and fleet._model.inherit(self._model):
            if msgspec.structs.replace(self.settings, retire_days=settings.retire_days) != settings:
                fleet._board.table["newest"][rows] = fleet._model.forecast(rows)
        else:
            fleet._next_lesson = 0
            fleet._history.tally["pause"] = 0
            fleet._rebuild(rows)
            fleet._relearn(rows)
        return fleet

    def state(self) -> State:
        return {
            "settings": msgspec.to_builtins(self.settings),
            "names": list(self.names),
            "free": list(self._free),
            "schedule": [self._hour, self._next_lesson, self._reviewed],
            "history": self._history.state(),
            "drift": self._drift.state(),
            "board": self._board.state(),
            "model": self._model.state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        fleet = cls(msgspec.convert(state["settings"], ForecastSettings))
        fleet._restore_common(state)
        fleet._board.restore(state["board"])
        fleet._model.restore(state["model"])
        return fleet

    def _restore_common(self, state: State) -> None:
        """The part of the state that no setting shapes."""
        self.names, self._free = list(state["names"]), list(state["free"])
        self._rows = {name: row for row, name in enumerate(self.names) if name}
        self._hour, self._next_lesson, self._reviewed = state["schedule"]
        self._history.restore(state["history"])
        self._drift.restore(state["drift"])
