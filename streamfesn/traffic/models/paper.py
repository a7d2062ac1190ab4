"""The traffic recipe of "Fuzzy Echo State Networks" (Peng, Wang and Peng, 2011), section 4.2.

Each cell has its own FESN, fitted to its last 696 hours. From u(k) = [d(k), d(k+24), … d(k+96)] it
predicts d(k+97), and its predictions are fed back as readings for the rest of the horizon.
`Recipe` is that method, and `PaperModel` runs it in a fleet as the preset "paper".
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from streamfesn.compiled import routine
from streamfesn.reservoir.models import FESN, drive
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.history import History
from streamfesn.traffic.settings import ForecastSettings

Array = NDArray[Any]

TRAINING_HOURS = 696
REACH = 97  # the oldest input is this many hours before the target
_LAGS = np.arange(REACH, 0, -24)
_RULES, _UNITS = 4, 30
_RIDGE = 1e-3  # the paper has none, and without it many cells' forecasts run away
_WARM_UP = 48  # steps after which a reservoir of radius 0.65 has forgotten that it began at rest
_CEILING = 2.0  # times the cell's peak: a prediction that is fed back can still run away


class Fit(NamedTuple):
    """What is a cell's own. The random reservoirs are the same for all."""

    mean: float  # the paper gives no scaling; we divide by this
    centres: Array
    weights: Array


class Recipe:
    def __init__(self, leak: float = 1.0, seed: int = 0) -> None:
        self._fesn = FESN(
            rules=_RULES,
            units=_UNITS,
            radius=0.65,
            input_scale=0.01,
            bias_scale=0,
            leak=leak,
            ridge=_RIDGE,
            standardize=False,
            seed=seed,
        ).fit(np.zeros((1, len(_LAGS))), np.zeros(1))

    def fit(self, series: Array) -> Fit:
        """Fit a series of more than REACH hours, without gaps."""
        mean = float(np.abs(series).mean()) or 1.0
        fesn = self._fesn.fit(_inputs(series / mean), series[REACH:] / mean)
        return Fit(mean, fesn.premises.centres, fesn.weights)

    def predict(self, fit: Fit, series: Array, first: int, horizon: int) -> Array:
        """One-step predictions, from hour `first` of the series to `horizon` hours past its end."""
        scaled = np.r_[series, np.zeros(horizon)] / fit.mean
        start = max(first - _WARM_UP, REACH)
        fesn = self._fesn
        outputs: Array = _feed_back(
            scaled, start, len(series), fit.centres, fesn.w_in, fesn.w, fesn.leak, fit.weights
        )
        return fit.mean * outputs[first - start :]


class PaperModel:
    """Refits each cell daily from its history. In its first week a cell repeats its last day.

    The paper has no intervals. These reach as far as the last week's day-to-day changes did.
    """

    hours_a_slice = 1000

    def __init__(self, settings: ForecastSettings, history: History) -> None:
        self._settings, self._history = settings, history
        self._recipe = Recipe()
        self._cells = Table(
            day=Column(np.int64, fill=-1),  # of the fit
            mean=Column(np.float64),
            centres=Column(np.float64, (_RULES, len(_LAGS))),
            weights=Column(np.float64, (_RULES * (1 + _UNITS), 1)),
        )

    def grow(self, size: int) -> None:
        self._cells.grow(size)

    def reset(self, rows: Array) -> None:
        self._cells.reset(rows)

    def advance(self, fresh: Array, forecasts: Array) -> None:
        for i, (row, hour, value) in enumerate(fresh[["row", "hour", "value"]].tolist()):
            forecasts[i] = self._forecast(row, hour, value)

    def preview(self, fresh: Array, forecasts: Array) -> None:
        self.advance(fresh, forecasts)
        self.reset(fresh["row"])

    def revise(self, rows: Array, since: Array) -> Array:
        self.reset(rows)
        return self.forecast(rows)

    def forecast(self, rows: Array) -> Array:
        hours = self._history.table["origin"][rows] // 3600
        made = list(map(self._forecast, rows, hours, self._history.at(rows, hours)))
        return np.array(made, np.float32).reshape(len(rows), 3, self._settings.horizon)

    def study(self, hour: int) -> int:
        """Nothing is shared. An hourly pause keeps later readings from pushing older ones out of history."""
        return hour + 1

    def relearn(self, hour: int) -> None:
        """Nothing is shared."""

    def state(self) -> State:
        return self._cells.state()

    def restore(self, state: State) -> None:
        self._cells.restore(state)

    def _forecast(self, row: int, hour: int, value: float) -> Array:
        settings = self._settings
        kept = self._history.at(np.full(TRAINING_HOURS - 1, row), np.arange(hour - TRAINING_HOURS + 1, hour))
        kept = np.append(kept, value)
        series = _filled(kept[np.argmax(~np.isnan(kept)) :])
        if len(series) >= WEEK:
            yhat = self._recipe.predict(self._fit(row, hour, series), series, len(series), settings.horizon)
        else:
            yhat = np.resize(series[-DAY:] if len(series) >= DAY else value, settings.horizon)
        changes = np.abs(kept[-WEEK:] - kept[-WEEK - DAY : -DAY])
        changes = np.sort(changes[~np.isnan(changes)])
        reach = changes[int(settings.level * len(changes))] if len(changes) >= DAY else np.abs(series).max()
        bands: Array = np.clip([yhat, yhat - reach, yhat + reach], settings.minimum, settings.maximum)
        return bands

    def _fit(self, row: int, hour: int, series: Array) -> Fit:
        cells = self._cells
        day = (hour + self._history.table["book"]["key"][row]) // DAY  # cells take turns round the clock
        if cells["day"][row] != day:
            cells["day"][row] = day
            cells["mean"][row], cells["centres"][row], cells["weights"][row] = self._recipe.fit(series)
        return Fit(cells["mean"][row], cells["centres"][row], cells["weights"][row])


@routine
def _filled(series: Array) -> Array:
    """The series with each gap taken from the day before, or on the first day from the hour before."""
    series = series.copy()
    for t in range(1, len(series)):
        if np.isnan(series[t]):
            series[t] = series[t - DAY if t >= DAY else t - 1]
    return series


def _inputs(series: Array) -> Array:
    return sliding_window_view(series[:-1], REACH)[:, ::DAY]


@routine
def _feed_back(
    series: Array, start: int, known: int, centres: Array, w_in: Array, w: Array, leak: float, weights: Array
) -> Array:
    """Predict each hour from `start` on, and write those from `known` on into the series."""
    low, high = _CEILING * min(series.min(), 0), _CEILING * max(series.max(), 0)
    x, last, unknown = np.zeros(w.shape[1]), np.zeros(1), np.full((1, 1), np.nan)
    outputs = np.empty(len(series) - start)
    for t in range(start, len(series)):
        drive(series[t - _LAGS].reshape(1, -1), unknown, x, last, centres, w_in, w, leak, weights)
        outputs[t - start] = min(max(last[0], low), high)
        if t >= known:
            series[t] = outputs[t - start]
    return outputs
