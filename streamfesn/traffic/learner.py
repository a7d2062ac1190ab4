"""Keeps a model in step with a fleet's history, in slices: none holds its caller for long."""

import numpy as np

from streamfesn.compiled import Array
from streamfesn.state.archive import State
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.history import KEPT_HOURS, NEVER, NEW_FORECAST, UNLEARNED, UP_TO_DATE, History
from streamfesn.traffic.models.presets import model_fingerprint, model_for
from streamfesn.traffic.scores import Scoreboard
from streamfesn.traffic.settings import ForecastSettings

NO_ROWS = np.zeros(0, np.int64)
_FORECAST_COST = 1 / 3  # of replaying an hour, for each hour ahead


class Learner:
    def __init__(self, settings: ForecastSettings, history: History, board: Scoreboard) -> None:
        self.model = model_for(settings, history)
        self._settings, self._history, self._board = settings, history, board
        self._study_at = 0  # the watermark's hour at which the model next learns what cells share
        self._relearning = False  # what they share, from the start

    @property
    def pending(self) -> int:
        """How many cells wait for `work`."""
        return max(self._history.tally["pending"].item(), self._relearning)

    def keep_time(self, hour: int) -> int:
        """Let the model study, if the watermark's `hour` is its time. Returns the next such hour."""
        while hour >= self._study_at and not self._relearning:
            self._study_at = self.model.study(hour)
        return NEVER if self._relearning else self._study_at

    def relearn(self, since: int = NEW_FORECAST) -> None:
        """Have what the cells share learned again, and then each cell from the hour `since`."""
        if len(rows := np.flatnonzero(self._history.table["origin"] >= 0)):
            self._history.postpone(rows, since)
            self._history.tally["behind"] = 0
            self.model.relearn(self._history.mark["hour"].item())
            self._relearning = True

    def work(self) -> Array:
        """Do one slice, the quickest cells first. Returns the rows that have a new forecast."""
        if self._relearning:
            hour = self._history.mark["hour"].item()
            self._study_at = self.model.study(hour)
            self._relearning = self._study_at <= hour
            self._history.tally["pause"] = 0
            return NO_ROWS
        rows = np.flatnonzero(self._history.table["book"]["since"] != UP_TO_DATE)
        costs = self._costs(rows)
        order = np.argsort(costs, kind="stable")
        rows = rows[order[: np.searchsorted(costs[order].cumsum(), self.model.hours_a_slice) + 1]]
        self._renew(rows)
        return rows

    def revise_recent(self, rows: Array) -> None:
        """Bring up to date those of `rows` whose changes lie within their last day."""
        rows = np.unique(rows[(rows >= 0) & (rows < len(self._history.table))])
        since = self._history.table["book"]["since"][rows]
        self._renew(rows[(since < NEW_FORECAST) & self._is_recent(rows, since)])

    def _is_recent(self, rows: Array, since: Array) -> Array:
        recent: Array = since > np.maximum(self._history.table["origin"][rows] // 3600 - DAY, UNLEARNED)
        return recent

    def _costs(self, rows: Array) -> Array:
        """In hours to replay."""
        since = self._history.table["book"]["since"][rows]
        replayed = np.where(self._is_recent(rows, since), 2 * DAY, KEPT_HOURS)
        costs: Array = replayed * (since < NEW_FORECAST) + _FORECAST_COST * self._settings.horizon
        return costs

    def _renew(self, rows: Array) -> None:
        since, origins = self._history.table["book"]["since"][rows], self._history.table["origin"][rows]
        self._history.settle(rows)
        if len(emptied := rows[origins < 0]):
            self.model.reset(emptied)
            self._board.table.reset(emptied)
        if (revised := (since < NEW_FORECAST) & (origins >= 0)).any():
            self._board.replace(
                self._history, rows[revised], self.model.revise(rows[revised], since[revised])
            )
        if len(others := rows[~revised & (origins >= 0)]):
            self._board.replace(self._history, others, self.model.forecast(others))

    def state(self) -> State:
        return {
            "fingerprint": model_fingerprint(self._settings),
            "model": self.model.state(),
            "study_at": self._study_at,
            "relearning": self._relearning,
        }

    def restore(self, state: State) -> None:
        """What other code or other settings learned is dropped, and learned again from the history."""
        if state["fingerprint"] == model_fingerprint(self._settings):
            self.model.restore(state["model"])
            self._study_at, self._relearning = state["study_at"], state["relearning"]
        else:
            self.model.grow(len(self._history.table))
            self.relearn(UNLEARNED)
