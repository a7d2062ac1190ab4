"""What the temporal reservoir makes of whole responses, and the RLS readout that scores it.

A feature is the logarithm of one statistic of one cluster on one probe, standardised over the examples.
"""

from typing import NamedTuple, Self

import numpy as np

from streamfesn.circuits.model import readout
from streamfesn.circuits.model.features import Floats, Indices
from streamfesn.reservoir.rls import RLS
from streamfesn.reservoir.temporal import CLUSTERS, Singles, temporal_reservoir, thresholds_for

_SAMPLED = 32  # examples that suffice to tell how strongly each cluster rings
_FLOORS = np.array([[0.01], [1.0], [0.1]], np.float32)  # under the logarithms: less than this is no signal
_FARTHEST = 6.0  # standard deviations; one feature far out must not outvote the others
_RIDGE = 0.15  # for each feature. On measured signals the error is level from half of this to twice
_INTERCEPT = 30.0  # a constant feature, large enough for the ridge to leave its weight alone
_MOST_PROBES = 4  # beyond, each probe gives a share of its clusters, which bounds the readout's size


class TemporalFeatures(NamedTuple):
    level: Singles  # (probes, 1): subtracted from the samples, which are then...
    gain: Singles  # ...multiplied by this
    thresholds: Singles  # (probes, clusters)
    units: Singles  # (probes, statistics, clusters): brings each statistic to about 1
    centre: Singles  # (features,), the constant last
    scale: Singles

    @classmethod
    def of(cls, signals: Singles) -> tuple[Self, Singles]:
        """Fit to (examples, probes, samples). Also returns the examples' features."""
        some = signals[:: 1 + len(signals) // _SAMPLED]
        level = some.mean(axis=(0, 2), dtype=float)[:, None]
        gain = 1 / (np.ptp(signals, axis=(0, 2))[:, None] + 1e-30)
        nothing = np.zeros((len(level), CLUSTERS), np.float32)
        features = cls(level.astype(np.float32), gain.astype(np.float32), *[nothing] * 4)
        usual = np.median(features._statistics(some)[:, :, 0], axis=0) + np.float32(1e-6)
        features = features._replace(
            thresholds=thresholds_for(usual),
            units=np.stack([1 / usual, nothing + 1, 1 / usual], axis=1),
        )
        logarithms = features._logarithms(signals)
        centre, scale = logarithms.mean(axis=0), 1 / (logarithms.std(axis=0) + np.float32(1e-3))
        features = features._replace(centre=centre, scale=scale)
        return features, features._standardised(logarithms)

    @np.errstate(over="ignore", invalid="ignore")
    def __call__(self, signals: Singles) -> Singles:
        return self._standardised(self._logarithms(signals))

    def _statistics(self, signals: Singles) -> Singles:
        return temporal_reservoir(signals.shape[2]).run((signals - self.level) * self.gain, self.thresholds)

    def _logarithms(self, signals: Singles) -> Singles:
        statistics = self._statistics(signals)
        statistics *= self.units
        statistics += _FLOORS
        every = -(-len(self.level) // _MOST_PROBES)
        return np.log(statistics, out=statistics)[..., ::every].reshape(len(signals), -1)

    def _standardised(self, logarithms: Singles) -> Singles:
        logarithms -= self.centre
        logarithms *= self.scale
        np.fmin(logarithms, _FARTHEST, out=logarithms)  # which also replaces the NaN of an overflow
        return np.fmax(logarithms, -_FARTHEST, out=logarithms)


class TemporalReadout(NamedTuple):
    rls: RLS
    weights: Floats  # (features + 1, classes), the intercept last

    @classmethod
    def of(cls, features: Singles, y: Indices, classes: int) -> tuple[Self, Floats]:
        """Also returns the examples' left-out outputs."""
        states, wanted = _with_constant(features), readout.targets(y, classes)
        rls = RLS(states.shape[1], classes, _RIDGE * features.shape[1])
        rls.add(states, wanted)
        weights = rls.solve()
        return cls(rls, weights), readout.left_out_outputs(states, wanted, rls, weights)

    def __call__(self, features: Singles) -> Floats:
        outputs: Floats = features.dot(self.weights[:-1]) + _INTERCEPT * self.weights[-1]
        return outputs

    def learn(self, features: Singles, wanted: Floats) -> None:
        self.rls.add(_with_constant(features), wanted)
        self.weights[:] = self.rls.solve()


def _with_constant(features: Singles) -> Singles:
    return np.hstack([features, np.full((len(features), 1), _INTERCEPT, np.float32)])
