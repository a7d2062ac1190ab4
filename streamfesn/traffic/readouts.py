"""The readouts that all cells share, learned by recursive least squares, and the calibration of intervals."""

import numpy as np

from streamfesn.reservoir.rls import RLS
from streamfesn.state.archive import State
from streamfesn.traffic.compiled import Array
from streamfesn.traffic.network import BANDS, DOUBTS, FEATURES, PARTS, READOUT, features

RIDGE = 300.0
SPREAD_RIDGE = 100.0
MEMORY = 24 * 90
CALIBRATION_MEMORY = 24 * 21
ENOUGH = 40000
FLOOR = 0.5
PRIOR_COUNT = 100.0
POOL_COUNT = 200.0
BINS = 160
EDGES = 0.5 * np.sinh(np.linspace(-5, 5, BINS + 1))


class Readouts:
    def __init__(self, prior: State, level: float) -> None:
        self.prior, self._level = prior, level
        self.point = [RLS(FEATURES, 1, RIDGE) for _ in range(BANDS)]
        self.spread = [RLS(DOUBTS, 1, SPREAD_RIDGE) for _ in range(BANDS)]
        self.counts = np.zeros((BANDS, PARTS, BINS))

    def add(self, examples: Array, roots: Array) -> None:
        targets = (roots - examples["base"]) / examples["unit"]
        errors = targets - examples["guess"]
        scaled = errors / examples["spread"]
        bins = np.searchsorted(EDGES[1:-1], scaled)
        index = (examples["band"].astype(np.int64) * PARTS + examples["part"]) * BINS + bins
        self.counts += np.bincount(index, examples["weight"], self.counts.size).reshape(self.counts.shape)
        weights = examples["weight"] / np.maximum(np.abs(errors), FLOOR * examples["spread"])
        sizes = np.minimum(np.abs(errors), 5 * examples["spread"])
        for band in np.unique(examples["band"]):
            mine = np.flatnonzero(examples["band"] == band)
            chosen = examples[mine]
            X, D = features(chosen), chosen["doubts"]
            self.point[band].add(X, targets[mine] - X @ self.prior["weights"][band], weights[mine])
            self.spread[band].add(
                D,
                sizes[mine] - D @ self.prior["spread"][band],
                chosen["weight"] / np.maximum(chosen["spread"], 0.3) ** 2,
            )

    def forget(self, hours: float, cells: int) -> None:
        keep = np.exp(-hours / min(MEMORY, max(ENOUGH / cells, 336)))
        for rls in (*self.point, *self.spread):
            rls.forget(keep)
        self.counts *= np.exp(-hours / min(CALIBRATION_MEMORY, max(ENOUGH / 8 / cells, 96)))

    def hasten(self) -> None:
        for rls in (*self.point, *self.spread):
            rls.forget(0.3)
        self.counts *= 0.3

    def solve(self) -> Array:
        readout = np.zeros((), READOUT)
        readout["weights"], readout["spread"] = self.prior["weights"], self.prior["spread"]
        for band in range(BANDS):
            if self.spread[band].gram[0, 0] > 0:
                readout["weights"][band] += self.point[band].solve()[:, 0]
                readout["spread"][band] += self.spread[band].solve()[:, 0]
        pooled = self.counts.sum(axis=1) + PRIOR_COUNT * self.prior["errors"]
        pooled *= POOL_COUNT / pooled.sum(axis=1, keepdims=True)
        counts = (self.counts + pooled[:, None]).reshape(-1, BINS)
        cumulative = np.cumsum(counts, axis=1)
        wanted = cumulative[:, -1:] * [0.5 - self._level / 2, 0.5 + self._level / 2]
        bins = np.minimum((cumulative[:, None] < wanted[..., None]).sum(axis=2), BINS - 1)
        each = np.arange(len(counts))[:, None]
        beyond = (cumulative[each, bins] - wanted) / np.maximum(counts[each, bins], 1e-300)
        quantiles = EDGES[bins + 1] - beyond * (EDGES[bins + 1] - EDGES[bins])
        readout["quantiles"] = np.clip(quantiles, [-np.inf, 0], [0, np.inf]).reshape(BANDS, PARTS, 2)
        return readout

    def state(self) -> State:
        return {
            "point": [rls.state() for rls in self.point],
            "spread": [rls.state() for rls in self.spread],
            "counts": self.counts,
        }

    def restore(self, state: State) -> None:
        self.point = [RLS.from_state(rls) for rls in state["point"]]
        self.spread = [RLS.from_state(rls) for rls in state["spread"]]
        self.counts = state["counts"]
