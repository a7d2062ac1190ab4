"""The readouts that all cells share, by recursive least squares, and the intervals' calibration.

For each band of steps, with features x, an example's miss y in typical errors, and the prior's weights w₀:

    w = w₀ + argmin Σ weight · (y − (w₀ + v)·x)² + ridge · ‖v‖²

The weight is one over the example's absolute error, so the readout aims at the median. A second readout
predicts that error's size, the *spread*. An interval's ends are recent quantiles of error over spread.
"""

import numpy as np

from streamfesn.compiled import Array, Record
from streamfesn.reservoir.rls import RLS
from streamfesn.state.archive import State
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn.examples import features_of
from streamfesn.traffic.models.fesn.inputs import SPREAD
from streamfesn.traffic.models.fesn.network import BANDS, FEATURES, PARTS, by_rule

_RIDGE = 300.0  # toward the prior, which is worth some hundreds of examples
_SPREAD_RIDGE = 100.0  # likewise, for the size of the error
_MEMORY = 90 * DAY  # hours of the readouts
_CALIBRATION_MEMORY = 21 * DAY  # and of the intervals, unless fewer hours bring
_ENOUGH = 1_800  # examples for each band
_FLOOR = 0.4  # errors beyond this many spreads weigh less, so that the readout aims at the median
_EVEN = 0.2  # of an example's weight; the rest goes by what its error costs in traffic
_YOUNG = 400.0  # a cell's first days are unlike the rest, and the prior knows them: they weigh this much less
_TOGETHER = 0.25  # how far cells that err together, as in an outage, count as one
_WILD = 0.05  # and errors of many spreads, which are events and no pattern, weigh less still
_OUTLANDISH = 15.0  # spreads: such errors, as at a change of unit, say nothing of the next week's
_FAR, _MOST_FAR = 5.0, 0.02  # errors of so many spreads are never more common than this, but in a shock
_PRIOR_ERRORS = 100  # examples that the prior's distribution of errors is worth
_POOLED_ERRORS = 200  # and the whole day's, in each part of the day

BINS = 200
_EDGES = 0.5 * np.sinh(np.linspace(-5, 5, BINS + 1))  # of errors in spreads: fine near zero, and out to 37


class Readouts:
    """The least-squares problems are over departures from the `prior`."""

    def __init__(self, prior: State, level: float) -> None:
        self.prior, self._level = prior, level
        self._point = [RLS(FEATURES, 1, _RIDGE) for _ in range(BANDS)]
        self._spread = [RLS(len(SPREAD), 1, _SPREAD_RIDGE) for _ in range(BANDS)]
        self.errors = np.zeros((BANDS, PARTS, BINS))  # a histogram

    def add(self, examples: Array, chosen: Array, roots: Array, live: bool = True) -> None:
        """Learn the `chosen` examples, whose hours brought these `roots`. Not `live`, all count alike."""
        unit, spread, weight, band, at = (
            examples[name][chosen] for name in ("unit", "spread", "weight", "band", "at")
        )
        targets = np.clip((roots - examples["guess"][chosen]) / unit, -1e6, 1e6)
        errors = (targets - examples["correction"][chosen]) / spread
        spread_inputs = examples["spread_inputs"][chosen].astype(np.float64)
        maturity = 1 / (1 + _YOUNG * spread_inputs[:, SPREAD.index("young")] ** 2) if live else 1.0
        first = (band.astype(np.int64) * PARTS + at * PARTS // DAY) * BINS
        bins = first + np.clip(np.arcsinh(2 * errors) * (BINS / 10) + BINS / 2, 0, BINS - 1).astype(np.int64)
        usual = 1 / (1 + (errors.astype(np.float64) / _OUTLANDISH) ** 4)
        self.errors += np.bincount(bins, weight * maturity, self.errors.size).reshape(self.errors.shape)

        sizes, size_weights = (
            np.minimum(np.abs(errors), 5) * spread,
            usual * weight / np.maximum(spread, 0.3) ** 2,
        )
        weights = weight * maturity / (spread * np.maximum(np.abs(errors), _FLOOR))
        weights *= _EVEN + (1 - _EVEN) * examples["stake"][chosen]
        if live:
            weights /= 1 + _TOGETHER * _together(examples["target"][chosen] % 256 * BANDS + band, errors)
            weights /= 1 + _WILD * errors**2
        for b in np.flatnonzero(np.bincount(band)):
            mine = np.flatnonzero(band == b)
            X, D = np.empty((len(mine), FEATURES), np.float32), spread_inputs[mine]
            features_of(examples, chosen[mine], X)
            known = X @ self.prior["weights"][b].astype(np.float32)
            self._point[b].add(X, targets[mine] - known, weights[mine])
            self._spread[b].add(D, sizes[mine] - D @ self.prior["spread"][b], size_weights[mine])

    def forget(self, hours: int, cells: int) -> None:
        """Let `hours` pass, in which `cells` give examples."""
        calibration, kept = min(_ENOUGH / cells, _CALIBRATION_MEMORY), np.exp(-hours / _MEMORY)
        for band in self._learned_bands():
            self._point[band].forget(kept)
            self._spread[band].forget(kept)
        self.errors *= np.exp(-hours / calibration)

    def _learned_bands(self) -> list[int]:
        return [band for band in range(BANDS) if self._spread[band].gram[0, 0] > 0]

    def weights(self) -> tuple[Array, Array]:
        """Of each band's FEATURES, and of its SPREAD inputs."""
        point, spread = self.prior["weights"].copy(), self.prior["spread"].copy()
        for band in self._learned_bands():
            point[band] += self._point[band].solve()[:, 0]
            spread[band] += self._spread[band].solve()[:, 0]
        return point, spread

    def solve(self, shared: Record) -> None:
        """Put the weights and quantiles into a `network.SHARED`."""
        point, shared["spread"] = self.weights()
        shared["weights"], shared["quantiles"] = by_rule(point), self.quantiles()

    def quantiles(self) -> Array:
        """The interval's ends (bands, parts, 2), in spreads. They enclose zero, so it holds the forecast."""
        far = np.abs(_EDGES[1:] + _EDGES[:-1]) / 2 > _FAR
        near, beyond = (self.errors[..., each].sum(axis=2, keepdims=True) for each in (~far, far))
        errors = self.errors * np.where(far, np.minimum(_MOST_FAR * near / (beyond + 1e-9), 1), 1)
        pooled = errors.sum(axis=1) + _PRIOR_ERRORS * self.prior["errors"]
        pooled *= _POOLED_ERRORS / pooled.sum(axis=1, keepdims=True)
        counts = (errors + pooled[:, None]).reshape(-1, BINS)
        cumulative = np.cumsum(counts, axis=1)
        wanted = cumulative[:, -1:] * [0.5 - self._level / 2, 0.5 + self._level / 2]
        bins = np.minimum((cumulative[:, None] < wanted[..., None]).sum(axis=2), BINS - 1)
        each = np.arange(len(counts))[:, None]
        beyond = (cumulative[each, bins] - wanted) / np.maximum(counts[each, bins], 1e-300)
        ends = _EDGES[bins + 1] - beyond * (_EDGES[bins + 1] - _EDGES[bins])
        quantiles: Array = np.clip(ends, [-np.inf, 0], [0, np.inf])
        return quantiles.reshape(BANDS, PARTS, 2)

    def state(self) -> State:
        bands = [
            [band, self._point[band].state(), self._spread[band].state()] for band in self._learned_bands()
        ]
        return {"bands": bands, "errors": self.errors}

    def restore(self, state: State) -> None:
        for band, point, spread in state["bands"]:
            self._point[band], self._spread[band] = RLS.from_state(point), RLS.from_state(spread)
        self.errors = state["errors"]


def _together(groups: Array, errors: Array) -> Array:
    """How many of each error's group erred with it, beyond chance: from none, to all but itself."""
    bounded = np.clip(errors, -3, 3)
    together = np.bincount(groups, bounded) ** 2 / (np.bincount(groups, bounded**2) + 1e-9)
    others: Array = np.maximum(together - 1, 0)[groups]
    return others
