"""A reservoir that runs along a waveform, sample by sample.

Each cluster is two linear units that together make a damped rotation, written as one complex state:

    z(t) = r · e^(iω) · z(t − 1) + u(t),    r = e^(−ω / 2Q)

It rings at the frequency ω, for about Q cycles. Its input u is the sample, its first difference, or a mix.
Principal components see only what repeats sample for sample; these states also show oscillation, noise,
and signals that have no trigger.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from streamfesn.compiled import kernel, step

Singles = NDArray[np.float32]

CLUSTERS = 128  # 512 are a little more accurate on measured signals, at four times the cost
STATISTICS = 3  # of each cluster's output: see `TemporalReservoir.run`
_QUALITIES = (0.5, 30.0)  # from a cluster that only smooths to one that rings for thirty cycles
_BY_LOGARITHM = 0.75  # the share of frequencies so spaced; the others, evenly spaced, fill the top octaves
_WITH_LEVEL = 0.3  # the share of clusters that are driven by the sample, beside its difference
_STRIDE = 4  # samples taken while a cluster's state is in registers
_NOT_SUBNORMAL = np.float32(1e-20)  # keeps a dying state out of the numbers that processors handle slowly


class TemporalReservoir(NamedTuple):
    """Each array has one number a cluster."""

    cosine: Singles  # r · cos ω
    sine: Singles  # r · sin ω
    now: Singles  # u(t) = now · x(t) + before · x(t − 1)
    before: Singles

    def run(self, signals: Singles, thresholds: Singles) -> Singles:
        """Drive the clusters by each signal of (rows, probes, samples). Gives (rows, probes, 3, clusters).

        Of the output y = Re z over a signal: the mean of |y|, the share of the time that y is above its
        threshold in (probes, clusters), and the greatest y.
        """
        statistics = np.empty((*signals.shape[:2], STATISTICS, CLUSTERS), np.float32)
        _run(signals, *self, thresholds, np.empty((2, CLUSTERS), np.float32), statistics)
        return statistics


def _spread(prime: int) -> NDArray[np.float64]:
    """A number from 0 to 1 for each cluster. Unlike random ones, they cover that range in every band."""
    return np.arange(1.0, CLUSTERS + 1) * (math.sqrt(prime) + 1) / 2 % 1


def thresholds_for(sizes: Singles) -> Singles:
    """Spread normally, with the usual size of each cluster's output as their standard deviation."""
    thresholds: Singles = sizes * ndtri(_spread(7)).astype(np.float32)
    return thresholds


@lru_cache(maxsize=256)
def temporal_reservoir(length: int) -> TemporalReservoir:
    """Clusters from one cycle in `length` samples up to half the sample rate, the same at every call.

    White noise of unit variance gives each an output of unit variance.
    """
    slow = int(_BY_LOGARITHM * CLUSTERS)
    even = (np.arange(CLUSTERS - slow) + 0.5) / (CLUSTERS - slow) * np.pi
    frequencies = np.append(np.geomspace(2 * np.pi / length, np.pi, slow, endpoint=False), even)
    low, high = _QUALITIES
    qualities = low * (high / low) ** _spread(5)
    poles = np.exp(frequencies * (1j - 0.5 / qualities))
    now = 1 + (_spread(2) < _WITH_LEVEL) * ndtri(_spread(3))
    # The impulse response is `now`, then Re(second · poleᵗ). Its energy is a sum of geometric series.
    second = poles * now - 1
    energy = now**2 + (np.abs(second) ** 2 / (1 - np.abs(poles) ** 2) + (second**2 / (1 - poles**2)).real) / 2
    gain = (-1) ** np.arange(CLUSTERS) / np.sqrt(energy)
    return TemporalReservoir(*np.array([poles.real, poles.imag, gain * now, -gain], np.float32))


@kernel
def _run(
    signals: Singles,
    cosine: Singles,
    sine: Singles,
    now: Singles,
    before: Singles,
    thresholds: Singles,
    state: Singles,
    statistics: Singles,
) -> None:
    rows, probes, length = signals.shape
    whole = length - length % _STRIDE
    for i in range(rows * probes):
        row, probe = divmod(i, probes)
        signal, sums = signals[row, probe], statistics[row, probe]
        clusters = cosine, sine, now, before, thresholds[probe]
        for k in range(CLUSTERS):
            state[0, k] = state[1, k] = sums[0, k] = sums[1, k] = sums[2, k] = 0
        for t in range(0, whole, _STRIDE):
            x = signal[max(t - 1, 0)], signal[t], signal[t + 1], signal[t + 2], signal[t + 3]
            _advance(x, clusters, state, sums)
        for t in range(whole, length):
            _advance((signal[max(t - 1, 0)], signal[t]), clusters, state, sums)
        for k in range(CLUSTERS):
            sums[0, k] /= length
            sums[1, k] /= length


@step
def _advance(x: tuple[np.float32, ...], clusters: tuple[Singles, ...], state: Singles, sums: Singles) -> None:
    """Take every cluster through the samples x[1:]."""
    cosine, sine, now, before, thresholds = clusters
    for k in range(CLUSTERS):
        real, imaginary = state[0, k], state[1, k] + _NOT_SUBNORMAL
        size, above, greatest = sums[0, k], sums[1, k], sums[2, k]
        for t in range(1, len(x)):
            driven = now[k] * x[t] + before[k] * x[t - 1] - sine[k] * imaginary
            real, imaginary = cosine[k] * real + driven, sine[k] * real + cosine[k] * imaginary
            size += abs(real)
            above += np.float32(real > thresholds[k])
            greatest = real if real > greatest else greatest
        state[0, k], state[1, k] = real, imaginary
        sums[0, k], sums[1, k], sums[2, k] = size, above, greatest
