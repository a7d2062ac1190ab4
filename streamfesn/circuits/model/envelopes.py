"""Each class's spread as an ellipsoid: how likely a response is in it, and how far outside it lies.

With eᵢ the offset from the class's mean along its axis i, λᵢ the variance there and r the energy that the
principal components leave out, the squared distance is

    major + minor / (1/2 + min(major / 8, 2)),   major = Σ eᵢ²/λᵢ over the 4 longest axes,
                                                 minor = the same over the others, + r / slack

Each λᵢ has the noise added once more. Axes of nothing but noise then count for less, and do not drown a small
fault on the others.

An example's distance is always taken with that example left out, in closed form, so the threshold for
`unknown` is set by the distances that new responses will have.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from streamfesn.circuits.model.features import Floats, Indices, class_means
from streamfesn.compiled import kernel

FALSE_ALARMS = 0.005  # the share of known responses that may be called unknown
_BORROWED = 1.0  # examples' worth of the other classes' shape in each class's covariance
_LIKELIHOOD_FLOOR = 3e-3  # of the typical class's variance, added to every axis to steady them
_NOVELTY_FLOOR = 5e-4  # the same for novelty, which must notice more
_TIGHT = 4.0  # a class over this many times tighter than the typical one gets lower floors
_NOISIER = 2.0  # discounts the energy outside the components, since a noisier capture is no fault
_MAJOR = 4  # axes along which tolerances move a response; the others hold curvature and noise
_TAIL = 0.1  # the share of log distances to which an exponential tail is fitted
_PRIOR_TAIL = (0.7, 0.3)  # that tail's start and scale on simulated filters, which serve a young model
_PRIOR_EXAMPLES = 30  # the weight of that prior
_OUTLIER = 4.0  # a log distance this far above the class's median marks an example as mislabelled or damaged
_CORE = 0.85  # of the good class; a larger group than the rest is believed to be another kind of good board
_FAR_FROM_CORE = 3.0  # as `_OUTLIER`, from that core: a few faults labelled good must not let others in
_GOOD_LIMIT = 0.8  # of the limit that any other class would get: an escape costs more than a retest
_FEWEST_TO_JUDGE = 8  # examples in a class before any is called an outlier


class Envelopes(NamedTuple):
    """Arrays by class, in principal coordinates, and what the classes share."""

    counts: Floats
    means: Floats  # (classes, components)
    axes: Floats  # (components, classes, axes), the longest last
    offsets: Floats  # (classes, axes): the means along them
    precisions: Floats  # (classes, 2, axes): under the floor for likelihoods, and that for novelty
    log_volumes: Floats
    slack: Floats  # the energy outside the components that counts as one unit of distance
    limits: Floats  # the squared distance beyond which a response is not of this class
    shape: Floats  # the classes' common covariance, of unit trace
    typical: float  # the median class's variance
    unbias: float  # makes up for the noise that the components took from their own examples
    spare: int  # dimensions outside the components, over which the noise is spread

    def measure(self, coordinates: Floats, left_out: Floats) -> tuple[Floats, Floats]:
        """The log likelihood and the squared distance of each row in each class, both (rows, classes)."""
        along = coordinates.dot(self.axes.reshape(len(self.shape), -1))
        likelihoods, squared = (
            np.empty((len(along), len(self.slack))),
            np.empty((len(along), len(self.slack))),
        )
        arrays = self.offsets, self.precisions, self.slack, self.counts, self.log_volumes
        _measure(along, left_out, *arrays, likelihoods, squared)
        return likelihoods, squared

    def noise_energy(self) -> Floats:
        """What the components leave out of a typical response of each class."""
        return self.slack / _NOISIER

    def covariance_inverses(self, classes: Indices) -> Floats:
        """(classes, components, components), under the floor for novelty."""
        axes = self.axes[:, classes].transpose(1, 0, 2)
        inverses: Floats = axes * self.precisions[classes, 1:] @ axes.mT
        return inverses

    def fit_class(self, c: int, coordinates: Floats, left_out: Floats, good: bool) -> tuple[Floats, Floats]:
        """Fit one class in place. Returns its examples' left-out log likelihoods and log squared distances.

        The distance of an outlier in the good class is NaN, so that it has no say in the limit.
        """
        if good and len(coordinates) >= _FEWEST_TO_JUDGE:
            likelihoods, distances = self._against_core(c, coordinates, left_out)
            sound = distances < np.median(distances) + _FAR_FROM_CORE
            likelihoods[sound], distances[sound] = self.fit_class(
                c, coordinates[sound], left_out[sound], False
            )
            return likelihoods, np.where(sound, distances, np.nan)
        likelihoods, distances = self._fit(c, coordinates, left_out)
        if len(distances) >= _FEWEST_TO_JUDGE:
            sound = distances < np.sort(distances)[len(distances) // 2] + _OUTLIER
            if not sound.all():
                likelihoods[sound], distances[sound] = self._fit(c, coordinates[sound], left_out[sound])
        return likelihoods, distances

    def _against_core(self, c: int, coordinates: Floats, left_out: Floats) -> tuple[Floats, Floats]:
        """Measure a class against its central examples. Left out singly, alike outliers hide each other."""
        errors = coordinates - np.median(coordinates, axis=0)
        core = np.argsort(np.vecdot(errors, errors))[: int(_CORE * len(errors))]
        own = self._fit(c, coordinates[core], left_out[core])
        likelihoods, squared = (both[:, c] for both in self.measure(coordinates, left_out))
        distances = np.log(squared + 0.01)
        likelihoods[core], distances[core] = own
        return likelihoods, distances

    def _fit(self, c: int, coordinates: Floats, left_out: Floats) -> tuple[Floats, Floats]:
        n, k = coordinates.shape
        mean = coordinates.sum(axis=0) / n
        errors = coordinates - mean
        scatter = errors.T @ errors
        left_out = left_out * self.unbias
        trust = (n - 1) ** 2 / ((n - 1) ** 2 + 2)  # in the class's own variance, against the typical one
        own = scatter.trace() / max(n - 1, 1) + 1e-6 * self.typical
        variance = own**trust * self.typical ** (1 - trust)
        freedom = n - 1 + _BORROWED
        variances, axes = np.linalg.eigh((scatter + _BORROWED * variance * self.shape) / freedom)
        scale = min(self.typical, _TIGHT * variance)
        energy = left_out.sum() / n
        floors = [[scale * _LIKELIHOOD_FLOOR], [scale * _NOVELTY_FLOOR + energy / self.spare]]
        precisions = 1 / (np.abs(variances) + floors)
        self.counts[c], self.means[c], self.axes[:, c], self.offsets[c] = n, mean, axes, mean @ axes
        self.precisions[c], self.log_volumes[c] = precisions, -0.5 * np.log(precisions[0]).sum()
        self.slack[c] = _NOVELTY_FLOOR * scale + _NOISIER * energy

        pull = n / max(n - 1, 1)  # leaving an example out moves the mean away from it
        shrink = max(freedom - 1, _BORROWED) / freedom
        squares = (errors @ axes * pull) ** 2
        distances = precisions @ squares.T
        kept = np.maximum(1 - distances / (pull * freedom), 1e-9)  # of the determinant, by Sherman-Morrison
        inside, whole = shrink * distances / kept
        major = np.minimum(squares[:, -_MAJOR:] @ precisions[1, -_MAJOR:], whole)
        volumes = self.log_volumes[c] + 0.5 * (np.log(kept[0]) - variances @ precisions[0] * np.log(shrink))
        squared = _squared_distance(major, whole - major + left_out / self.slack[c])
        return _student(inside, max(n - 1, 1), volumes, k), np.log(squared + 0.01)


@register_jitable  # type: ignore[untyped-decorator]
def _squared_distance(major: Any, minor: Any) -> Any:
    """A squared Mahalanobis distance, from its parts on the major axes and on the others.

    A class lies on a curve, so the farther out along it a response is, the farther off the axes it may be.
    """
    return major + minor / (0.5 + np.minimum(major / (2 * _MAJOR), 2.0))


@register_jitable  # type: ignore[untyped-decorator]
def _student(distance: Any, count: float, log_volume: Any, components: int) -> Any:
    """Log density with heavy tails, which allow for a covariance estimated from few examples."""
    freedom = count + components
    return -0.5 * (freedom + components) * np.log(1 + distance / freedom) - log_volume


@kernel
def _measure(
    along: Floats,
    left_out: Floats,
    offsets: Floats,
    precisions: Floats,
    slack: Floats,
    counts: Floats,
    log_volumes: Floats,
    likelihoods: Floats,
    squared: Floats,
) -> None:
    classes, k = offsets.shape
    for row in range(len(along)):
        for c in range(classes):
            inside = major = minor = 0.0
            for axis in range(k):
                square = (along[row, c * k + axis] - offsets[c, axis]) ** 2
                inside += square * precisions[c, 0, axis]
                if axis >= k - _MAJOR:
                    major += square * precisions[c, 1, axis]
                else:
                    minor += square * precisions[c, 1, axis]
            likelihoods[row, c] = _student(inside, counts[c], log_volumes[c], k)
            squared[row, c] = _squared_distance(major, minor + left_out[row] / slack[c])


def fit_envelopes(
    coordinates: Floats, left_out: Floats, y: Indices, good: NDArray[np.bool_], length: int
) -> tuple[Envelopes, Floats]:
    """Fit every class, for `y` sorted. Also returns the left-out log likelihoods (examples, classes).

    `good` marks the good class, if there is one. `length` is that of the vectors.
    """
    (n, k), counts = coordinates.shape, np.bincount(y)
    errors = coordinates - class_means(coordinates, y)[y]
    variances = np.bincount(y, np.vecdot(errors, errors)) / np.maximum(counts - 1, 1)
    varied = variances > 1e-12
    typical = np.median(variances[varied]) if varied.any() else 0.01 * coordinates.var(axis=0).sum() + 1e-9
    errors /= np.sqrt(np.maximum(variances, 1e-12))[y, None]
    shape = errors.T @ errors + np.eye(k) / k
    classes = len(counts)
    envelopes = Envelopes(
        counts=np.zeros(classes),
        means=np.zeros((classes, k)),
        axes=np.zeros((k, classes, k)),
        offsets=np.zeros((classes, k)),
        precisions=np.zeros((classes, 2, k)),
        log_volumes=np.zeros(classes),
        slack=np.zeros(classes),
        limits=np.zeros(classes),
        shape=shape / shape.trace(),
        typical=float(typical),
        unbias=n / max(n - k - 1, 1),
        spare=max(length - k, 1),
    )
    own, distances = np.empty(n), np.empty(n)
    for c, end in enumerate(np.cumsum(counts)):
        rows = slice(end - counts[c], end)
        own[rows], distances[rows] = envelopes.fit_class(c, coordinates[rows], left_out[rows], good[c])
    envelopes.limits[:] = _limits(distances, y, counts) * np.where(good, _GOOD_LIMIT, 1)
    likelihoods, _ = envelopes.measure(coordinates, left_out)
    likelihoods[np.arange(n), y] = own
    return envelopes, likelihoods


def _limits(distances: Floats, y: Indices, counts: Indices) -> Floats:
    """Each class's usual log squared distance, plus a margin from the tail of all classes together."""
    usable = (counts[y] > 2) & ~np.isnan(distances)
    if not usable.any():
        return np.ones(len(counts))
    distances, y = distances[usable], y[usable]
    overall = np.median(distances)
    sums = np.bincount(y, np.minimum(distances - overall, _OUTLIER), len(counts))
    centres = overall + sums / (np.bincount(y, minlength=len(counts)) + 2)
    excess = np.sort(distances - centres[y])
    tail = excess[int((1 - _TAIL) * len(excess)) :]
    scale = np.minimum(tail - tail[0], 4 * _PRIOR_TAIL[1]).mean()  # a few outliers must not widen it
    trust = len(excess) / (len(excess) + _PRIOR_EXAMPLES)
    start, scale = trust * np.array([tail[0], scale]) + (1 - trust) * np.array(_PRIOR_TAIL)
    limits: Floats = np.exp(centres + start + scale * np.log(_TAIL / FALSE_ALARMS))
    return limits
