"""The fleet forecaster: hourly readings of any number of cells in, forecasts with intervals out.

The history and the published forecasts are facts. The model is learned from them, and is replaceable.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamfesn.compiled import Array
from streamfesn.errors import InputError
from streamfesn.state.archive import State
from streamfesn.state.saving import Saveable
from streamfesn.traffic.arguments import checked_readings
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.history import NEVER, NEW_FORECAST, UP_TO_DATE, History
from streamfesn.traffic.learner import NO_ROWS, Learner
from streamfesn.traffic.migrations import fleet_from_format_1
from streamfesn.traffic.outcome import Outcome
from streamfesn.traffic.outlook.outlooks import outlooks_of
from streamfesn.traffic.pipeline import Learned, Pipeline
from streamfesn.traffic.scores import LOWER, UPPER, YHAT, RunningScores, Scoreboard
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.traffic.wanted import Wanted

__all__ = ["Fleet", "Forecasts", "Learned", "Outcome"]


class Forecasts(NamedTuple):
    origin: NDArray[np.int64]  # (cells), the time of the newest hour seen; -1 if there is no forecast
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
        self._board = Scoreboard(settings)
        self._learner = Learner(settings, self._history, self._board)
        self._pipeline = Pipeline(settings, self._history, self._board, self._learner)
        self.wanted: Wanted | None = None  # None: every forecast

    def __len__(self) -> int:
        return len(self._rows)

    def find(self, name: str) -> int | None:
        return self._rows.get(name)

    def rows(self, names: Sequence[str]) -> NDArray[np.int64]:
        """The rows of these cells, of which the unknown ones are created."""
        try:
            return np.fromiter(map(self._rows.__getitem__, names), np.int64, len(names))
        except KeyError:
            new = [name for name in dict.fromkeys(names) if name not in self._rows]
        if "" in new:
            raise InputError("a cell needs a name")
        for name in new:
            row = self._rows[name] = self._free.pop() if self._free else len(self.names)
            self.names[row : row + 1] = [name]
        self._board.table.grow(len(self.names))
        self._learner.model.grow(len(self.names))
        self._history.open(self.rows(new), new)
        self._named(self.rows(new), new)
        return self.rows(names)

    def _named(self, rows: Array, names: Sequence[str]) -> None:
        """These rows have got these names."""

    def learn(
        self, rows: ArrayLike, ts: ArrayLike, values: ArrayLike, forecasts: Array | None = None
    ) -> Learned:
        """Take readings in any order. Of two for one cell and hour, the later is the newer. NaN is missing.

        `forecasts` (readings, 3, horizon), if given, gets the yhat, lower and upper made from each
        reading that became its cell's newest hour.
        """
        readings = checked_readings(rows, ts, values, self.origins, self.settings.timezone)
        if self.pending and (readings[1] > self.origins[readings[0]]).any():
            self.catch_up()
        return self.take(*readings, forecasts=forecasts)

    def take(
        self,
        rows: Array,
        ts: Array,
        values: Array,
        latest: int = NEVER,
        forecasts: Array | None = None,
        hidden: Array | None = None,
    ) -> Learned:
        """As `learn`, for checked arrays, and leaving long work `pending`.

        No true time is after `latest`. `hidden` has the reasons, if any, to keep each hour from the model.
        """
        return self._pipeline.take(rows, ts, values, hidden, latest, forecasts, self.wanted)

    def erase(self, rows: ArrayLike, ts: ArrayLike) -> NDArray[np.int64]:
        """Make these hours missing again. Returns the changed rows; some may now have no forecast."""
        return self._history.erase(np.asarray(rows, np.int64), np.asarray(ts, np.int64))

    @property
    def pending(self) -> int:
        """How many cells wait to be learned again, as after corrections, a backfill or an upgrade."""
        return self._learner.pending

    def is_group(self, rows: Array | slice = slice(None)) -> NDArray[np.bool_]:
        return self._history.table["book"]["group"][rows] > 0

    def is_pending(self, rows: Array) -> NDArray[np.bool_]:
        waits: NDArray[np.bool_] = self._history.table["book"]["since"][rows] != UP_TO_DATE
        return waits

    def work(self) -> NDArray[np.int64]:
        """Do one slice of what is pending. Returns the rows whose forecast that renewed."""
        return self._learner.work() if self._learner.pending else NO_ROWS

    def catch_up(self) -> None:
        while self.pending:
            self.work()

    def forecast(self, rows: ArrayLike) -> Forecasts:
        """The forecasts from all that has been taken; NaN for a cell without a reading."""
        self.catch_up()
        return self.standing(rows)

    def standing(self, rows: ArrayLike) -> Forecasts:
        """The forecasts last made, whatever is pending. This changes nothing."""
        index, table = np.asarray(rows, np.int64), self._board.table
        made = table["newest"].take(index, axis=0)
        return Forecasts(table["origin"][index], made[:, YHAT], made[:, LOWER], made[:, UPPER])

    def outlooks(
        self,
        rows: Array,
        capacities: Array,
        quiet: tuple[float, float],
        made: tuple[Array, Array] | None = None,
    ) -> Array:
        """An OUTLOOK of each row's standing forecast, or of the origins and forecasts `made` within a day."""
        table, solved = self._board.table, self._pipeline.calibration.solved
        origins, forecasts = made or (table["origin"][rows], table["newest"].take(rows, axis=0))
        return outlooks_of(self._history, rows, forecasts, origins, capacities, quiet, self.settings, solved)

    def values_at(self, rows: Array, ts: Array) -> Array:
        """The kept values of these cells at these times; NaN where missing or hidden."""
        return self._history.at(rows, ts // 3600)

    def is_hidden(self, rows: Array, hours: Array) -> NDArray[np.bool_]:
        """Whether these cells' kept readings at these hours since 1970 are announced."""
        return self._history.reasons(rows, hours) > 0

    @property
    def forecast_origins(self) -> NDArray[np.int64]:
        """The origin of each row's standing forecast; -1 if it has none."""
        return self._board.table["origin"]

    @property
    def origins(self) -> NDArray[np.int64]:
        """The time of each row's newest hour; -1 if it has none."""
        return self._history.table["origin"]

    @property
    def rings(self) -> NDArray[np.float32]:
        """Each row's kept hours, for kernels to read by `history.kept_value`."""
        return self._history.table["values"]

    @property
    def watermark(self) -> int:
        """The time of the fleet's hour; -1 before any reading."""
        return max(3600 * self._history.hour, -1)

    def history(self, row: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The times and values of a cell's kept hours, oldest first."""
        return self._history.of(row)[:2]

    def hidden(self, row: int) -> NDArray[np.uint8]:
        """For each of those, the reasons for which it is not learned: see history.py."""
        return self._history.of(row)[2]

    def cell_errors(self) -> tuple[Array, Array]:
        """Each row's running mean absolute error, and that of "same hour yesterday"; NaN if unknown."""
        return self._board.by_cell()

    def scores(self) -> RunningScores:
        return self._board.by_horizon(self._pipeline.drift.count)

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
        self._history.settle(np.unique(index))
        self._history.open(index, [self.names[row] for row in index])
        self._board.table.reset(index)
        self._learner.model.reset(index)

    def forget(self, rows: ArrayLike) -> None:
        """Drop these cells and free their rows."""
        self.reset(rows)
        for row in np.asarray(rows, np.int64).tolist():
            if self._rows.pop(self.names[row], None) is not None:
                self.names[row] = ""
                self._free.append(row)

    def check_rename(self, row: int, name: str) -> None:
        if not name or name == self.names[row]:
            raise InputError("a cell needs a new name")
        origins = self.origins[[row, self._rows.get(name, row)]]
        if origins.min() >= 0 and (origins[0] - origins[1]) % 3600:
            raise InputError(f"the hours of {name!r} start at another minute")

    def rename(self, row: int, name: str) -> int:
        """Carry a cell's past to `name`, and return its row. If that cell exists, its own hours stand."""
        self.check_rename(row, name)
        if (other := self.find(name)) is None:
            self._rows[name] = self._rows.pop(self.names[row])
            self.names[row] = name
            return row
        ts, values, hidden = self._history.of(row)
        lacking = ~np.isin(ts, self.history(other)[0])
        self.take(np.full(lacking.sum(), other), ts[lacking], values[lacking], hidden=hidden[lacking])
        self.forget([row])
        return other

    def reconfigured(self, settings: ForecastSettings) -> Self:
        """The fleet under other settings. It takes over this one's arrays, so use only the result."""
        if settings == self.settings:
            return self
        fleet = type(self)(settings)
        fleet._restore(self.state())
        if msgspec.structs.replace(self.settings, retire_days=settings.retire_days) != settings:
            fleet._history.postpone(np.flatnonzero(self.origins >= 0), NEW_FORECAST)
        return fleet

    def state(self) -> State:
        return {
            "settings": msgspec.to_builtins(self.settings),
            "names": list(self.names),
            "free": list(self._free),
            "history": self._history.state(),
            "board": self._board.state(),
            "learned": self._learner.state(),
        } | self._pipeline.state()

    @classmethod
    def from_state(cls, state: State) -> Self:
        fleet = cls(msgspec.convert(state["settings"], ForecastSettings))
        fleet._restore(state)
        return fleet

    @classmethod
    def from_format_1(cls, state: State) -> State:
        return fleet_from_format_1(state)

    def _restore(self, state: State) -> None:
        self.names, self._free = list(state["names"]), list(state["free"])
        self._rows = {name: row for row, name in enumerate(self.names) if name}
        self._history.restore(state["history"])
        self._history.bound(self.settings.minimum, self.settings.maximum)
        self._board.restore(state["board"])
        self._learner.restore(state["learned"])
        self._pipeline.restore(state)
