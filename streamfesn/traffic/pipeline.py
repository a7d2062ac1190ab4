"""A reading's way through a fleet: into the history, through the model, and on to the scoreboard.

The fleet's time moves with its readings, so the daily review is done here too.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array
from streamfesn.state.archive import State
from streamfesn.traffic.admission import Admitted, admit
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.drift import Drift
from streamfesn.traffic.history import FRESH, KEPT_HOURS, History
from streamfesn.traffic.learner import Learner
from streamfesn.traffic.outlook.calibration import Calibration
from streamfesn.traffic.scores import Scoreboard
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.traffic.wanted import Wanted

_BLOCK = 4096  # readings that pass through the kernels together: enough to share among cores
# The shared readouts are learned again when history behind the watermark is this share of all that is
# kept, so the work is geometric; and once live hours resume, for a smaller remainder.
_BACKFILL, _REMAINDER = 0.25, 0.05


class Learned(NamedTuple):
    outcome: NDArray[np.uint8]  # an Outcome for each reading
    expected: NDArray[np.float64]  # the standing forecast for that hour; NaN unless it is the cell's newest
    surprise: NDArray[np.float64]  # signed error in typical errors; NaN likewise, and for a young cell
    changed: NDArray[np.int64]  # the distinct rows whose hours changed, and so their forecast


class Pipeline:
    def __init__(
        self, settings: ForecastSettings, history: History, board: Scoreboard, learner: Learner
    ) -> None:
        self._history, self._board, self._learner = history, board, learner
        self.calibration, self.drift = Calibration(settings), Drift()
        self._reviewed = 0  # the hour at which the scores were last reviewed
        self._fresh = np.zeros(_BLOCK, FRESH)
        self._forecasts = np.zeros((_BLOCK, 3, settings.horizon), np.float32)
        history.tally["pause"] = 0

    def take(
        self,
        rows: Array,
        ts: Array,
        values: Array,
        hidden: Array | None,
        latest: int,
        forecasts: Array | None,
        wanted: Wanted | None,
    ) -> Learned:
        """See `Fleet.take`."""
        if hidden is None:
            hidden = np.zeros(len(ts), np.uint8)
        elif hidden.any():
            self._history.make_room_aside(rows[hidden > 0])
        if len(ts) < 2 or (ts[1:] >= ts[:-1]).all():
            return self._take_in_order((rows, ts, values, hidden), latest, forecasts, None, wanted)
        order = np.argsort(ts // 3600, kind="stable")
        readings = rows[order], ts[order], values[order], hidden[order]
        learned = self._take_in_order(readings, latest, forecasts, order, wanted)
        for column in learned[:3]:
            column[order] = column.copy()
        return learned

    def _take_in_order(
        self,
        readings: tuple[Array, Array, Array, Array],
        latest: int,
        every: Array | None,
        order: Array | None,
        wanted: Wanted | None,
    ) -> Learned:
        history, model, size = self._history, self._learner.model, len(readings[0])
        outcome, changed = np.empty(size, np.uint8), np.empty(size, np.int64)
        expected, surprise = np.empty(size), np.empty(size)
        expected.fill(np.nan)
        surprise.fill(np.nan)
        before = history.hour
        so_far: Admitted | None = None
        while so_far is None or so_far.done < size:
            so_far = admit(history, readings, latest, so_far, outcome, changed, self._fresh)
            if so_far.fresh:
                fresh, made = self._fresh[: so_far.fresh], self._forecasts[: so_far.fresh]
                if wanted is not None:
                    fresh["skip"] = fresh["ts"] < wanted.since[fresh["row"]]
                    if wanted.outlooks:
                        self._board.keep_audited(fresh)
                if so_far.leaps:
                    model.preview(fresh, made)
                    fresh["value"] = np.nan  # they are scored once they are confirmed
                else:
                    model.advance(fresh, made)
                audits = self._board.post(history, fresh, made, expected, surprise)
                if len(audits.ended) and (wanted is None or wanted.outlooks):
                    self.calibration.learn(history, audits, self._reviewed + DAY)
                if every is not None:
                    own = (fresh["index"] >= 0) & (fresh["skip"] == 0)
                    every[fresh["index"][own] if order is None else order[fresh["index"][own]]] = made[own]
                self._keep_time(drift=wanted is None or wanted.drift)
            if so_far.overdue:
                self._learner.revise_recent(readings[0][so_far.done :][:_BLOCK])
        if history.tally["behind"][0] and self._backfilled(
            _REMAINDER if history.hour > before else _BACKFILL
        ):
            self._learner.relearn()
        return Learned(outcome, expected, surprise, changed[: so_far.changed])

    def _keep_time(self, drift: bool) -> None:
        """Do what has fallen due in the fleet's time."""
        if (hour := self._history.hour) < self._history.tally["pause"].item():
            return
        if hour >= self._reviewed + DAY:
            error = self._board.review(hour, hour - self._reviewed)
            if error is not None and drift:
                self.drift.observe(error)
            self.calibration.review(hour)
            self._reviewed = hour - hour % DAY
        self._history.tally["pause"] = min(self._learner.keep_time(hour), self._reviewed + DAY)

    def _backfilled(self, share: float) -> bool:
        tally, kept = (
            self._history.tally[0],
            KEPT_HOURS * np.count_nonzero(self._history.table["origin"] >= 0),
        )
        return bool(tally["behind"] >= max(DAY, share * min(tally["accepted"], kept)))

    def state(self) -> State:
        return {
            "drift": self.drift.state(),
            "reviewed": self._reviewed,
            "calibration": self.calibration.state(),
        }

    def restore(self, state: State) -> None:
        """After the history."""
        self.drift.restore(state["drift"])
        self.calibration.restore(state["calibration"])
        self._reviewed, self._history.tally["pause"] = state["reviewed"], 0
