"""What all cells share: the readouts, learned by recursive least squares, and the intervals' calibration."""

import numpy as np

from streamfesn.compiled import Array
from streamfesn.reservoir.rls import RLS
from streamfesn.state.archive import State
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.models.fesn.inputs import DOUBTS, EPISODE, YOUTH
from streamfesn.traffic.models.fesn.network import BANDS, FEATURES, PARTS, READOUT, expand

_RIDGE = 120.0  # toward the prior, which is worth some hundreds of examples
_SPREAD_RIDGE = 100.0  # likewise, for the size of the error
_MEMORY = (14 * DAY, 90 * DAY)  # hours of the readouts: the least for a large panel, the most for a small one
_CALIBRATION_MEMORY = (4 * DAY, 21 * DAY)
_ENOUGH, _ENOUGH_TO_CALIBRATE = 40_000, 3_500  # examples that a memory should hold, if it can
_COMMON_MEMORY = 26 * WEEK
_HASTE = 0.3  # what is kept at a drift
_FLOOR = 0.8  # errors beyond this many spreads weigh less, so that the readout aims at the median
_YOUNG = 150.0  # a cell's first days are unlike the rest, and the prior knows them: they weigh this much less
_TOGETHER = 0.15  # how far cells that err together, as in an outage, count as one
_WILD = 0.05  # and errors of many spreads, which are events and no pattern, weigh less still
_PRIOR_ERRORS = 100  # examples that the prior's distribution of errors is worth
_POOLED_ERRORS = 200  # and the whole day's, in each part of the day
_COMMON_SHRINK = 10  # examples

BINS = 200
_EDGES = 0.5 * np.sinh(np.linspace(-5, 5, BINS + 1))  # of errors in spreads: fine near zero, and out to 37


class Readouts:
    """The least-squares problems are over departures from the `prior`."""

    def __init__(self, prior: State, level: float) -> None:
        self.prior, self._level = prior, level
        self._point = [RLS(FEATURES, 1, _RIDGE) for _ in range(BANDS)]
        self._spread = [RLS(DOUBTS, 1, _SPREAD_RIDGE) for _ in range(BANDS)]
        self.errors = np.zeros((BANDS, PARTS, BINS))  # a histogram
        self.common = np.zeros((2, WEEK))  # a sum and a count

    def add(self, examples: Array, chosen: Array, roots: Array, live: bool = True) -> None:
        """Learn the `chosen` examples, whose hours brought these `roots`. Not `live`, all count alike."""
        unit, spread, weight, band, slot = (
            examples[name][chosen] for name in ("unit", "spread", "weight", "band", "slot")
        )
        targets = np.clip((roots - examples["guess"][chosen]) / unit, -1e6, 1e6)
        errors = (targets - examples["correction"][chosen]) / spread
        doubts = examples["doubts"][chosen].astype(np.float64)
        maturity = 1 / (1 + _YOUNG * doubts[:, YOUTH] ** 2) if live else 1.0
        first = (band.astype(np.int64) * PARTS + slot % DAY * PARTS // DAY) * BINS
        bins = first + np.clip(np.arcsinh(2 * errors) * (BINS / 10) + BINS / 2, 0, BINS - 1).astype(np.int64)
        self.errors += np.bincount(bins, weight * maturity, self.errors.size).reshape(self.errors.shape)
        self._add_habits(examples, chosen[band == 0], roots[band == 0])

        sizes, size_weights = np.minimum(np.abs(errors), 5) * spread, weight / np.maximum(spread, 0.3) ** 2
        weights = weight * maturity / (spread * np.maximum(np.abs(errors), _FLOOR))
        if live:
            weights /= 1 + _TOGETHER * _concord(examples["target"][chosen] % 256 * BANDS + band, errors)
            weights /= 1 + _WILD * errors**2
        for b in np.flatnonzero(np.bincount(band)):
            mine = np.flatnonzero(band == b)
            X, D = np.empty((len(mine), FEATURES), np.float32), doubts[mine]
            expand(examples, chosen[mine], X)
            known = X @ self.prior["weights"][b].astype(np.float32)
            self._point[b].add(X, targets[mine] - known, weights[mine])
            self._spread[b].add(D, sizes[mine] - D @ self.prior["spread"][b], size_weights[mine])

    def _add_habits(self, examples: Array, chosen: Array, roots: Array) -> None:
        """Learn how each hour of the week differs from its kind of day, outside episodes."""
        odd = np.clip((roots - examples["by_kind"][chosen]) / examples["unit"][chosen], -2, 2)
        weight = examples["weight"][chosen] / (1 + 2 * np.abs(examples["inputs"][chosen, EPISODE]))
        self.common += [np.bincount(examples["slot"][chosen], each, WEEK) for each in (odd * weight, weight)]

    def forget(self, hours: int, cells: int) -> None:
        """Let `hours` pass, in which `cells` teach."""
        memory = min(max(_ENOUGH / cells, _MEMORY[0]), _MEMORY[1])
        calibration = min(max(_ENOUGH_TO_CALIBRATE / cells, _CALIBRATION_MEMORY[0]), _CALIBRATION_MEMORY[1])
        self._fade(np.exp(-hours / memory), np.exp(-hours / calibration))
        self.common *= np.exp(-hours / _COMMON_MEMORY)

    def hasten(self) -> None:
        self._fade(_HASTE, _HASTE)

    def _fade(self, readouts: float, errors: float) -> None:
        for band in self._taught():
            self._point[band].forget(readouts)
            self._spread[band].forget(readouts)
        self.errors *= errors

    def _taught(self) -> list[int]:
        return [band for band in range(BANDS) if self._spread[band].gram[0, 0] > 0]

    def solve(self) -> Array:
        """A READOUT."""
        readout = np.zeros((), READOUT)
        readout["weights"], readout["spread"] = self.prior["weights"], self.prior["spread"]
        for band in self._taught():
            readout["weights"][band] += self._point[band].solve()[:, 0]
            readout["spread"][band] += self._spread[band].solve()[:, 0]
        total, count = self.common + (np.roll(self.common, 1, axis=1) + np.roll(self.common, -1, axis=1)) / 2
        readout["common"] = total / (count + _COMMON_SHRINK)
        readout["quantiles"] = self.quantiles()
        return readout

    def quantiles(self) -> Array:
        """The interval's ends (bands, parts, 2), in spreads. They enclose zero, so it holds the forecast."""
        pooled = self.errors.sum(axis=1) + _PRIOR_ERRORS * self.prior["errors"]
        pooled *= _POOLED_ERRORS / pooled.sum(axis=1, keepdims=True)
        counts = (self.errors + pooled[:, None]).reshape(-1, BINS)
        cumulative = np.cumsum(counts, axis=1)
        wanted = cumulative[:, -1:] * [0.5 - self._level / 2, 0.5 + self._level / 2]
        bins = np.minimum((cumulative[:, None] < wanted[..., None]).sum(axis=2), BINS - 1)
        each = np.arange(len(counts))[:, None]
        beyond = (cumulative[each, bins] - wanted) / np.maximum(counts[each, bins], 1e-300)
        ends = _EDGES[bins + 1] - beyond * (_EDGES[bins + 1] - _EDGES[bins])
        quantiles: Array = np.clip(ends, [-np.inf, 0], [0, np.inf])
        return quantiles.reshape(BANDS, PARTS, 2)

    def state(self) -> State:
        taught = [[band, self._point[band].state(), self._spread[band].state()] for band in self._taught()]
        return {"taught": taught, "errors": self.errors, "common": self.common}

    def restore(self, state: State) -> None:
        for band, point, spread in state["taught"]:
            self._point[band], self._spread[band] = RLS.from_state(point), RLS.from_state(spread)
        self.errors, self.common = state["errors"], state["common"]


def _concord(groups: Array, errors: Array) -> Array:
    """How many of each error's group erred with it, beyond chance: from none, to all but itself."""
    bounded = np.clip(errors, -3, 3)
    together = np.bincount(groups, bounded) ** 2 / (np.bincount(groups, bounded**2) + 1e-9)
    concord: Array = np.maximum(together - 1, 0)[groups]
    return concord
