"""Each class's spread as an ellipsoid: how likely a response is in it, and how far outside it lies.

An example's distance is always taken with that example left out, in closed form, so the threshold for
`unknown` is set by the distances that new responses will have.
"""

from typing import NamedTuple

import numpy as np

from streamfesn.circuits.features import Floats, Indices, class_means

FALSE_ALARMS = 0.004  # the share of known responses that may be called unknown
_BORROWED = 1.0  # examples' worth of the other classes' shape in each class's covariance
_MAJOR = 4  # axes along which tolerances move a response; the others hold curvature and noise
_THIN = 5e-4  # the floor for novelty, which must notice more than the one for likelihoods
_THICK = 3e-3  # share of the typical variance added to every direction: responses lie on a curve
_TIGHT = 4.0  # a class this many times tighter than the typical one gets a thinner floor
_TAIL = 0.1  # the share of log distances to which an exponential tail is fitted
_PRIOR_TAIL = (0.7, 0.3)  # that tail's start and scale on simulated filters, which serve a young model
_PRIOR_EXAMPLES = 30  # the weight of that prior
_STRAY = 4.0  # a log distance this far above the class's median marks an example as mislabelled or damaged
_FEWEST_TO_JUDGE = 8  # examples in a class before any is called a stray


class Envelopes(NamedTuple):
    """Arrays by class, in principal coordinates, and what the classes share."""

    counts: Floats
    means: Floats  # (classes, components)
    axes: Floats  # (components, classes, axes), the longest last
    offsets: Floats  # (classes, axes): the means along them
    precisions: Floats  # (classes, axes, 3): for likelihoods, and for novelty on major and on minor axes
    log_volumes: Floats
    slack: Floats  # the energy outside the components that counts as one unit of distance
    limits: Floats  # the squared distance beyond which a response is not of this class
    shape: Floats  # the classes' common covariance, of unit trace
    shared: Floats  # the typical log variance of a class, and the unbiasing of left-out energy

    def distances(self, coordinates: Floats, left_out: Floats) -> tuple[Floats, Floats]:
        """Squared Mahalanobis distances (rows, classes): for likelihoods, and for novelty."""
        along = coordinates @ self.axes.reshape(len(self.shape), -1)
        along -= self.offsets.ravel()
        along *= along
        sums = along.reshape(len(along), *self.offsets.shape).transpose(1, 0, 2) @ self.precisions
        inside, major, minor = sums.T
        return inside, _strangeness(major, minor + left_out[:, None] / self.slack)

    def log_likelihoods(self, inside: Floats) -> Floats:
        return _student(inside, self.counts, self.log_volumes, len(self.shape))

    def fit_class(self, c: int, coordinates: Floats, left_out: Floats) -> tuple[Floats, Floats]:
        """Fit one class in place. Returns its examples' left-out log likelihoods and log distances."""
        likelihoods, distances = self._fit(c, coordinates, left_out)
        if len(distances) >= _FEWEST_TO_JUDGE:
            sound = distances < np.sort(distances)[len(distances) // 2] + _STRAY
            if not sound.all():
                likelihoods[sound], distances[sound] = self._fit(c, coordinates[sound], left_out[sound])
        return likelihoods, distances

    def _fit(self, c: int, coordinates: Floats, left_out: Floats) -> tuple[Floats, Floats]:
        n, k = coordinates.shape
        mean = coordinates.sum(axis=0) / n
        errors = coordinates - mean
        scatter = errors.T @ errors
        left_out = left_out * self.shared[1]
        outside = left_out.sum() / n
        own = np.log(scatter.trace() / max(n - 1, 1) + 1e-6 * np.exp(self.shared[0]))
        trust = (n - 1) ** 2 / ((n - 1) ** 2 + 2)
        variance = np.exp(trust * own + (1 - trust) * self.shared[0])
        freedom = n - 1 + _BORROWED
        variances, axes = np.linalg.eigh((scatter + _BORROWED * variance * self.shape) / freedom)
        scale = min(np.exp(self.shared[0]), _TIGHT * variance)
        thick, thin = 1 / (variances + _THICK * scale), 1 / (variances + _THIN * scale)
        leading = np.arange(k) >= k - _MAJOR
        self.counts[c], self.means[c], self.axes[:, c], self.offsets[c] = n, mean, axes, mean @ axes
        self.precisions[c] = np.stack([thick, thin * leading, thin * ~leading], axis=1)
        self.log_volumes[c] = -0.5 * np.log(thick).sum()
        self.slack[c] = _THIN * scale + outside

        inside, major, minor = ((errors @ axes) ** 2 @ self.precisions[c]).T
        pull = n / max(n - 1, 1)  # leaving an example out moves the mean away from it
        shrink = max(freedom - 1, _BORROWED) / freedom
        kept = np.maximum(1 - pull / freedom * np.stack([inside, major + minor]), 1e-9)  # Sherman-Morrison
        inside, whole = pull**2 * shrink * np.stack([inside, major + minor]) / kept
        major = np.minimum(pull**2 * major, whole)
        volumes = self.log_volumes[c] + 0.5 * (np.log(kept[0]) - variances @ thick * np.log(shrink))
        distances = np.log(_strangeness(major, whole - major + left_out / self.slack[c]) + 0.01)
        return _student(inside, np.array(max(n - 1, 1)), volumes, k), distances


def _strangeness(major: Floats, minor: Floats) -> Floats:
    """A class lies on a curve, so the farther out along it, the farther off its axes a response may be."""
    strangeness: Floats = major + minor / (0.5 + np.minimum(major / (2 * _MAJOR), 2))
    return strangeness


def _student(inside: Floats, counts: Floats, log_volumes: Floats, components: int) -> Floats:
    """Log density with heavy tails, which allow for a covariance estimated from few examples."""
    freedom = counts + components
    density: Floats = np.log1p(inside / freedom) * (-0.5 * (freedom + components)) - log_volumes
    return density


def fit_envelopes(coordinates: Floats, left_out: Floats, y: Indices) -> tuple[Envelopes, Floats]:
    """Fit every class, for `y` sorted. Also returns the left-out log likelihoods (examples, classes)."""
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
        precisions=np.zeros((classes, k, 3)),
        offsets=np.zeros((classes, k)),
        log_volumes=np.zeros(classes),
        slack=np.zeros(classes),
        limits=np.zeros(classes),
        shape=shape / shape.trace(),
        shared=np.array([np.log(typical), n / max(n - k - 1, 1)]),
    )
    own, distances = np.empty(n), np.empty(n)
    for c, end in enumerate(np.cumsum(counts)):
        rows = slice(end - counts[c], end)
        own[rows], distances[rows] = envelopes.fit_class(c, coordinates[rows], left_out[rows])
    envelopes.limits[:] = _limits(distances, y, counts)
    likelihoods = envelopes.log_likelihoods(envelopes.distances(coordinates, left_out)[0])
    likelihoods[np.arange(n), y] = own
    return envelopes, likelihoods


def _limits(distances: Floats, y: Indices, counts: Indices) -> Floats:
    """Each class's usual log distance, plus a margin from the tail of all classes together."""
    usable = counts[y] > 2
    if not usable.any():
        return np.ones(len(counts))
    distances, y = distances[usable], y[usable]
    overall = np.median(distances)
    sums = np.bincount(y, np.minimum(distances - overall, _STRAY), len(counts))
    centres = overall + sums / (np.bincount(y, minlength=len(counts)) + 2)
    excess = np.sort(distances - centres[y])
    tail = excess[int((1 - _TAIL) * len(excess)) :]
    scale = np.minimum(tail - tail[0], 4 * _PRIOR_TAIL[1]).mean()  # a few strays must not widen it
    trust = len(excess) / (len(excess) + _PRIOR_EXAMPLES)
    start, scale = trust * np.array([tail[0], scale]) + (1 - trust) * np.array(_PRIOR_TAIL)
    limits: Floats = np.exp(centres + start + scale * np.log(_TAIL / FALSE_ALARMS))
    return limits
