"""The check of a residual: what the principal components, or the bins, leave of a good board's response.

It should be noise. Divided by its usual size at each moment, it drives the temporal reservoir,
whose clusters are matched filters for ringing. A board's distance is the greater of two:

    glitch  = the largest sample, over its limit
    ringing = the largest output of any cluster, over that cluster's limit

Both are first divided by how much noisier than usual the whole capture is, up to a bound.
"""

from typing import NamedTuple, Self

import numpy as np

from streamfesn.circuits.model.features import Floats
from streamfesn.compiled import kernel
from streamfesn.reservoir.temporal import CLUSTERS, Singles, temporal_reservoir

# The least limits, in standard deviations. White noise passes 6 in under one capture of a thousand. The
# clusters get more, since they also gather what jitter leaves at an edge.
_SIGMAS = np.array([8.5] * CLUSTERS + [6.0], np.float32)
_USUAL = 0.85  # the quantile of the examples that sets limits; the others may be mislabelled
_MARGIN = 1.8  # from that quantile to the limit
_OUTLIER = 3.0  # an example this far past the limit is taken for mislabelled; nearer ones raise the limit
_HEADROOM = 1.1  # above those examples
_NOISIER = 2.0  # times the usual noise, which is put down to the bench
_NEWEST = 5  # examples that tell the noise of today's bench
_FINEST = 1e-4  # of the swing: a smaller residual is no fault, however clean the examples
_WILD = np.float32(1e12)  # times the noise; more could overflow, and leave no distance at all
_MEAN_ABSOLUTE = 0.8  # of a normal variable of unit variance


class ResidualCheck(NamedTuple):
    weights: Singles  # (probes, bins): one over the residual's usual size
    bin: int  # samples in a bin
    sizes: Singles  # (probes, clusters): the usual mean size of each cluster's output
    limits: Singles  # (probes, clusters + 1), the last for single samples
    noisiest: float  # times the usual noise

    @classmethod
    def of(cls, residuals: Singles, unseen: Singles, responses: Floats, bin: int) -> Self:
        """From good boards' residuals (examples, probes, samples), and their responses in bins.

        `unseen` is what new boards may add to those residuals, in the same form.
        """
        count, probes, _ = residuals.shape
        sizes = np.abs(residuals[..., : responses.shape[2] * bin])
        local = sizes.reshape(count, probes, -1, bin).max(axis=3) / np.sqrt(1 + 2 * np.log(bin))
        local = _quantile(local, _USUAL) / _MARGIN
        if bin > 1:  # an edge may fall in the next bin
            padded = np.pad(local, ((0, 0), (1, 1)), "edge")
            local = np.maximum(local, np.maximum(padded[:, :-2], padded[:, 2:]))
        noise = _quantile(sizes.mean(axis=0).T, 0.5)[:, None] / _MEAN_ABSOLUTE
        finest = _FINEST * np.ptp(responses[-1], axis=1, keepdims=True) + 1e-30
        weights = 1 / np.maximum(np.maximum(local, noise), finest)
        nothing = np.zeros(0, np.float32)
        check = cls(weights.astype(np.float32), bin, nothing, nothing, _NOISIER)

        means, peaks = check._measure(residuals)
        usual = np.maximum(_quantile(means, 0.5), _MEAN_ABSOLUTE)
        today = float(np.median(means[-_NEWEST:] / usual))
        noisier = np.median(means / usual, axis=2, keepdims=True).clip(1, _NOISIER)
        limits = np.maximum(_MARGIN * _quantile(peaks / noisier, _USUAL), _SIGMAS)
        limits += _quantile(check._measure(unseen)[1], _USUAL)
        check = check._replace(sizes=usual, limits=limits, noisiest=max(_NOISIER, _HEADROOM * today))
        distances = check._distances(means, peaks).max(axis=1)
        return check._replace(
            limits=limits * max(1, _HEADROOM * distances[distances < _OUTLIER].max(initial=0))
        )

    def __call__(self, residuals: Singles) -> Floats:
        """(rows, 2): the distances by ringing and by a glitch, where 1 is the limit."""
        return self._distances(*self._measure(residuals))

    def _measure(self, residuals: Singles) -> tuple[Singles, Singles]:
        """Each cluster's mean size, and its peak followed by the peak of the samples."""
        whitened = np.empty(residuals.shape, np.float32)
        peaks = np.empty((*residuals.shape[:2], CLUSTERS + 1), np.float32)
        _whiten(residuals, self.weights, self.bin, whitened, peaks)
        thresholds = np.zeros((len(self.weights), CLUSTERS), np.float32)
        statistics = temporal_reservoir(residuals.shape[2]).run(whitened, thresholds)
        peaks[..., :-1] = statistics[:, :, 2]
        return statistics[:, :, 0], peaks

    def _distances(self, means: Singles, peaks: Singles) -> Floats:
        ratios = means / self.sizes
        ratios.partition(CLUSTERS // 2)  # ringing raises a few clusters, and noise raises the median
        distances = np.zeros((len(means), 2))
        _worst(peaks, self.limits, ratios, self.noisiest, distances)
        return distances


def _quantile(values: Singles, share: float) -> Singles:
    """Along the first axis."""
    rank = int(share * (len(values) - 1) + 0.5)
    quantile: Singles = np.partition(values, rank, axis=0)[rank]
    return quantile


@kernel
def _whiten(residuals: Singles, weights: Singles, bin: int, whitened: Singles, peaks: Singles) -> None:
    rows, probes, length = residuals.shape
    bins = weights.shape[1]
    for row in range(rows):
        for probe in range(probes):
            peak = np.float32(0)
            for b in range(bins):
                for t in range(b * bin, length if b == bins - 1 else (b + 1) * bin):
                    whitened[row, probe, t] = min(
                        max(residuals[row, probe, t] * weights[probe, b], -_WILD), _WILD
                    )
                    peak = max(peak, abs(whitened[row, probe, t]))
            peaks[row, probe, CLUSTERS] = peak


@kernel
def _worst(peaks: Singles, limits: Singles, ratios: Singles, noisiest: float, distances: Floats) -> None:
    rows, probes, _ = peaks.shape
    for row in range(rows):
        for probe in range(probes):
            noise = min(max(ratios[row, probe, CLUSTERS // 2], 1.0), noisiest)
            for k in range(CLUSTERS + 1):
                kind = k // CLUSTERS
                distances[row, kind] = max(
                    distances[row, kind], peaks[row, probe, k] / limits[probe, k] / noise
                )
