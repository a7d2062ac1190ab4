"""Carrying examples over to the bench of the newest good boards, from a simulation or another fixture.

The good examples, in order of arrival with the simulated first, are cut into runs wherever their mean jumps.
A jump is a change of bench if a gain, an offset and a short filter explain it, on each probe:

    new(t) = Σ taps(k) · old(t − k) + offset + share · remainder(t)

The remainder is what those leave of the difference between the means. A response gets the `share` of it that
it has of the good response, so a dead board gets none. The stored examples are never changed.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.special import fdtrc

from streamfesn.circuits.examples import Example
from streamfesn.circuits.model.features import Floats, Layout

SHORTEST_RUN = 5  # good boards; the mean of fewer is less sure than the envelope that it would move
_LAGS = np.arange(-1, 4)  # of the filter, in bins: room for a delay, and for a probe's bandwidth
_TAP_RIDGE = 0.1  # the change of any tap that is expected, beside the gain
_JUMP = 4.0  # standard deviations, where envelopes end. None is needed after simulated examples
_CHANCE = 1e-6  # of so large a jump at one place among boards that do not change
_MOVED = 0.85  # of a run lie nearer to its mean than to the other's, which a few outliers cannot bring about
_DIRECTIONS = 8  # of the good boards' spread, in which a jump is looked for
_DEPTH = 3  # of the cutting, so at most eight runs
_GAINS = (0.7, 1.4)  # beyond these it is a fault or the wrong probe
_LARGEST_REMAINDER = 0.05  # of the response's RMS; a greater difference lies in the boards
_PINNED = 12  # good examples at each end of a run, which the store keeps so that it is found again


def arrival(example: Example) -> int:
    return 0 if example.simulated else example.order + 1


class BenchMap(NamedTuple):
    """From one bench to another. Arrays are by probe."""

    taps: Floats
    offset: Floats
    share: Floats  # (probes, bins): its product with a response is that response's share of the remainder
    remainder: Floats

    @classmethod
    def between(cls, old: Floats, new: Floats) -> Self:
        """By least squares on the means of good boards (boards, probes, bins), weighted by their spread."""
        source, target = old.mean(axis=0), new.mean(axis=0)
        errors = np.concatenate([(old - source)[-100:], (new - target)[-100:]])
        errors *= np.sqrt((1 / len(old) + 1 / len(new)) / len(errors))  # of the difference of the means
        taps, offset = np.zeros((len(source), len(_LAGS))), np.zeros((len(source), 1))
        for p, lagged in enumerate(_lagged(source)):
            inputs = np.vstack([lagged, np.ones(lagged.shape[1])])
            _, values, axes = np.linalg.svd(errors[:, p], full_matrices=False)
            noise = np.median(values) ** 2 * len(values) / inputs.shape[1] + 1e-12 * source.var() + 1e-200
            weighted = inputs - inputs @ axes.T * (values**2 / (values**2 + noise)) @ axes
            prior = noise * np.diag(np.append(np.where(_LAGS == 0, 1, _TAP_RIDGE**-2), 0))
            change = np.linalg.lstsq(weighted @ inputs.T + prior, weighted @ (target[p] - source[p]))[0]
            taps[p], offset[p] = change[:-1] + (_LAGS == 0), change[-1]
        shape = source - source.mean(axis=1, keepdims=True)
        share = shape / (np.vecdot(shape, shape)[:, None] + 1e-200)
        return cls(taps, offset, share, target - cls(taps, offset, share, 0 * share)(source))

    def __call__(self, responses: Floats) -> Floats:
        """Of (..., probes, bins)."""
        carried: Floats = np.einsum("pk,...pkt->...pt", self.taps, _lagged(responses)) + self.offset
        carried += np.vecdot(responses, self.share)[..., None] * self.remainder
        return carried


class Transfer(NamedTuple):
    starts: list[int]  # the `arrival` at which each later bench began
    maps: list[BenchMap]  # from each earlier bench to the last
    pinned: list[str]  # keys

    @classmethod
    def of(cls, good: dict[str, Example], rows: Floats, coordinates: Floats, faults: Floats) -> Self:
        """From the good examples by key, their (examples, probes, bins), and the fault classes' means."""
        arrivals = np.array([arrival(example) for example in good.values()])
        order, keys = np.argsort(arrivals, kind="stable"), list(good)
        cuts = _cuts(coordinates[order], arrivals[order], _DEPTH)
        runs = [order[start:end] for start, end in pairwise([0, *cuts, len(order)])]
        benches = runs[:1]
        for run in runs[1:]:
            if _is_another_bench(rows[benches[-1]], rows[run], faults):
                benches.append(run)
        if len(benches) == 1:
            return cls([], [], [])
        return cls(
            [int(arrivals[run[0]]) for run in benches[1:]],
            [BenchMap.between(rows[run], rows[benches[-1]]) for run in benches[:-1]],
            [keys[i] for run in benches for i in (*run[:_PINNED], *run[-_PINNED:])],
        )

    def __call__(self, examples: Sequence[Example], vectors: Floats, layout: Layout) -> Floats:
        """The examples' vectors as the newest bench would have captured them, in place."""
        if self.maps:
            benches = np.array([bisect_right(self.starts, arrival(example)) for example in examples])
            for bench, carry in enumerate(self.maps):
                earlier = benches == bench
                layout.split(vectors)[earlier] = carry(layout.split(vectors)[earlier])
        return vectors


def _lagged(responses: Floats) -> Floats:
    """(..., lags, bins)"""
    return responses.take(np.arange(responses.shape[-1]) - _LAGS[:, None], axis=-1, mode="clip")


def _cuts(points: Floats, arrivals: Floats, depth: int) -> list[int]:
    """Where the mean jumps, by Hotelling's T² at every place, and then again on each side."""
    n = len(points)
    places = np.arange(SHORTEST_RUN, n - SHORTEST_RUN + 1)
    places = places[arrivals[places - 1] < arrivals[places]]
    if not depth or not len(places):
        return []
    centred = points - points.mean(axis=0)
    energies, axes = np.linalg.eigh(centred.T @ centred)
    k = min(_DIRECTIONS, n // 4, points.shape[1])
    white = centred @ axes[:, -k:] / np.sqrt(np.abs(energies[-k:]) + 1e-12 * energies[-1] + 1e-200)
    sums, weights = white.cumsum(axis=0)[places - 1], n / (places * (n - places))
    explained = np.minimum(weights * np.vecdot(sums, sums), 1 - 1e-12)
    odds = explained / (1 - explained)
    real = (arrivals[places - 1] == 0) | ((n - 2) * weights * odds > _JUMP**2)
    real &= fdtrc(k, n - k - 1, odds * (n - k - 1) / k) < _CHANCE
    if not real.any():
        return []
    best = int(np.argmax(odds * real + 1e15 * real * (arrivals[places - 1] == 0)))
    cut, along = int(places[best]), white @ sums[best]
    moved = np.mean(along[cut:] < (along[:cut].mean() + along[cut:].mean()) / 2)
    if moved < _MOVED and arrivals[cut - 1]:
        return []
    later = _cuts(points[cut:], arrivals[cut:], depth - 1)
    return [*_cuts(points[:cut], arrivals[:cut], depth - 1), cut, *(cut + place for place in later)]


def _is_another_bench(old: Floats, new: Floats, faults: Floats) -> bool:
    """Rather than a run of faulty boards that were labelled good."""
    source, target = old.mean(axis=0), new.mean(axis=0)
    if (((faults - target) ** 2).sum(axis=(1, 2)) < ((source - target) ** 2).sum()).any():
        return False
    noise = old.var(axis=0).mean(axis=1) / len(old) + new.var(axis=0).mean(axis=1) / len(new)
    power = source.var(axis=1) + noise + 1e-200
    gain = np.sqrt((target.var(axis=1) + noise + 1e-200) / power)
    remainder = BenchMap.between(old, new).remainder.var(axis=1)
    small = remainder < _LARGEST_REMAINDER**2 * power + _JUMP * noise + 1e-200
    return bool((small & (gain > _GAINS[0]) & (gain < _GAINS[1])).all())
