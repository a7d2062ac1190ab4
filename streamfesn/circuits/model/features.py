"""From samples to a few coordinates: principal components, and the reservoir's input."""

from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import kernel
from streamfesn.reservoir.temporal import Singles

Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.intp]
_Array = TypeVar("_Array", bound=NDArray[Any])

LARGEST = 1e30  # no measurement is this large, and squares of smaller ones cannot overflow
COMPONENTS = 24  # hold a linear circuit's responses down to the noise; more only add noise
SHORTEST_WAVEFORM = 32  # fewer numbers are taken for separate measurements
_ROUGHEST = 0.6  # mean squared step over variance: 2 for unrelated numbers, near 0 for a smooth curve
_NOISE_MARGIN = 1.5  # noise differs between captures, and is not quite white
_SAMPLED = 64  # rows that suffice to tell the noise, and whether they are curves
_SAMPLED_OF_A_CLASS = 8  # likewise for the noise of one class
_RETEST_NOISE = 3.0  # two captures of one board differ by twice the noise's energy
_RETEST_SPREAD = 0.1  # and by a small share of their class's, unless noise is all there is
_FEWEST_BOARDS, _MOST_BOARDS = 8, 200  # fewer make no envelope; among more, one left out changes little
_FEWEST_COMPONENTS = 2  # even where all is noise
_UNSPANNED = 0.5  # of a shape's energy: with more than this outside the components, they do not hold it
_QUIETEST = 1e-3  # of a probe's spread: the noise that one without any is taken to have
_REPEATS = 0.5  # of a response's variance: with less scatter about its class's mean, it has a trigger
_DIRECTIONS = 8  # of the reservoir's input; more only dilute it
_WHITENING_FLOOR = 0.03  # share of the within-class variance added to every direction
_HAAR_LEVELS = 5  # the paper's
_SHORTEST_FOR_HAAR = 64  # the paper takes Sonar's 60 smooth numbers as they are


class Layout(NamedTuple):
    """How a capture makes a vector: the probes end to end, each averaged in bins of so many samples."""

    probes: int = 1
    bin: int = 1

    def split(self, vectors: _Array) -> _Array:
        """A view as (..., probes, bins)."""
        return cast(
            _Array, vectors.reshape(*vectors.shape[:-1], self.probes, vectors.shape[-1] // self.probes)
        )

    def full_rate(self, vectors: Floats, details: Singles | None) -> Singles:
        """(rows, probes, samples): lines through the bins' means, plus the `details` that those leave out.

        Without details, the bins themselves.
        """
        if details is None:
            return self.split(vectors).astype(np.float32)
        signals = details.copy()
        bins = np.ascontiguousarray(vectors, float).reshape(-1, vectors.shape[1] // self.probes)
        _add_lines(bins, self.bin, signals.reshape(len(bins), -1))
        return signals


@kernel
def _add_lines(bins: Floats, width: int, signals: Singles) -> None:
    last = bins.shape[1] - 1
    for row in range(len(bins)):
        for t in range(signals.shape[1]):
            position = (t + 0.5) / width - 0.5
            left = max(min(int(position), last - 1), 0)
            rise = bins[row, min(left + 1, last)] - bins[row, left]
            signals[row, t] += bins[row, left] + rise * (position - left)


def are_waveforms(rows: Floats) -> bool:
    """Whether (rows, probes, numbers) are curves, rather than measurements that each have their own unit."""
    if rows.shape[-1] < SHORTEST_WAVEFORM:
        return False
    rows = rows[:: 1 + len(rows) // _SAMPLED]
    smooth = np.mean(np.diff(rows) ** 2, axis=-1) < _ROUGHEST * rows.var(axis=-1)
    return bool(smooth.mean(axis=0).max() >= 0.5)


def are_triggered(rows: Floats, means: Floats, y: Indices, layout: Layout) -> bool:
    """Whether the responses of a class repeat sample for sample, on some probe."""
    some = slice(None, None, 1 + len(rows) // _SAMPLED)
    scatter = layout.split(rows[some] - means[y[some]]).var(axis=-1).mean(axis=0)
    return bool((scatter <= _REPEATS * layout.split(rows[some]).var(axis=-1).mean(axis=0)).any())


def one_a_board(rows: Floats, layout: Layout) -> Indices:
    """Which of a class's rows to fit: one a board if most are retests of a few, as of a set of golden boards.

    A capture that is left out must take its twins with it, or the class seems tighter than it is.
    """
    every = np.arange(len(rows))
    if len(rows) < _SAMPLED or not are_waveforms(layout.split(rows)):
        return every
    centred = rows - rows.mean(axis=0)
    energies = np.vecdot(centred, centred)
    radius = min(
        _RETEST_NOISE * _typical_noise(rows, layout).mean() * rows.shape[1], _RETEST_SPREAD * energies.mean()
    )
    left, boards = np.ones(len(rows), bool), list[int]()
    while left.any():
        boards.append(first := int(left.argmax()))
        left &= energies + energies[first] - 2 * (centred @ centred[first]) > radius
        left[first] = False
        twins = len(rows) - np.count_nonzero(left) - len(boards)
        if len(boards) > _MOST_BOARDS or (len(boards) >= _FEWEST_BOARDS and twins < len(boards)):
            return every
    return every[boards] if len(boards) >= _FEWEST_BOARDS else every


def class_means(rows: Floats, y: Indices) -> Floats:
    """(classes, columns), for `y` sorted and with no class left out."""
    counts = np.bincount(y)
    means: Floats = np.add.reduceat(rows, np.cumsum(counts) - counts) / counts[:, None]
    return means


class Projection(NamedTuple):
    centre: Floats  # (length,)
    gain: Floats  # (length,), which brings the columns to comparable sizes
    basis: Floats  # (length, components), orthonormal

    def __call__(self, rows: Floats) -> tuple[Floats, Floats]:
        """The coordinates (rows, components), and the energy that they leave out."""
        scaled = rows - self.centre
        scaled *= self.gain
        coordinates = scaled.dot(self.basis)
        return coordinates, np.abs(np.vecdot(scaled, scaled) - np.vecdot(coordinates, coordinates))

    def residuals(self, rows: Floats, coordinates: Floats) -> Singles:
        """What the coordinates leave out, after the gain."""
        left = (rows - self.centre) * self.gain - coordinates.dot(self.basis.T)
        return np.asarray(np.maximum(np.minimum(left, LARGEST), -LARGEST), np.float32)


def principal_components(rows: Floats, y: Indices, waveforms: bool, layout: Layout) -> Projection:
    """By subspace iteration. Classes weigh the same, so that a rare one has its directions too."""
    means = class_means(rows, y)
    centre = means.mean(axis=0)
    scaled = rows - centre
    if waveforms:  # every probe's noise counts the same, and the whole has unit variance
        by_probe = layout.split(scaled)
        variances = np.vecdot(by_probe, by_probe).mean(axis=0) / by_probe.shape[-1]
        noises = _typical_noise(scaled, layout)
        units = noises + _QUIETEST**2 * (variances + layout.split(centre).var(axis=1)) + 1e-300
        spread = np.sqrt(units * np.mean(variances / units)).repeat(by_probe.shape[-1])
    else:  # within classes, with a little of the whole for a column that never varies there
        spread = np.sqrt(np.mean((rows - means[y]) ** 2 + scaled**2 / len(rows), axis=0))
    rounding = 1e-9 * np.abs(centre)
    gain = 1 / np.where(spread > rounding + 1e-30, spread, np.where(rounding > 1e-30, 1e6 * rounding, 1.0))
    scaled *= gain
    noise = (noises * layout.split(gain)[:, 0] ** 2).max() if waveforms else 0.0
    loudest = _loudest_class(scaled, y, noise) if waveforms else 0.0
    weights = 1 / (np.bincount(y)[y] * len(means))
    scaled *= np.sqrt(weights)[:, None]
    basis = _random_directions(len(centre))
    for _ in range(2):
        basis = np.linalg.qr(scaled.T @ (scaled @ basis))[0]
    coordinates = scaled @ basis
    energies, rotation = np.linalg.eigh(coordinates.T @ coordinates)
    # Components that noise alone would give (Marchenko-Pastur) fit these examples and no later response.
    usual = noise * (1 + np.sqrt(len(centre) * (weights @ weights))) ** 2
    ceiling = max(_NOISE_MARGIN * usual, usual + loudest)
    kept = max(int(np.sum(energies >= ceiling)), _FEWEST_COMPONENTS) if waveforms else len(energies)
    basis = basis @ rotation[:, -kept:]
    return Projection(centre, gain, _with_shapes(basis, layout.split(centre * gain)) if waveforms else basis)


def _with_shapes(basis: Floats, shapes: Floats) -> Floats:
    """Add each probe's mean shape where the components lack it. Precision boards never vary in gain, and so
    would have no axis on which a fault of gain shows."""
    for p, shape in enumerate(shapes - shapes.mean(axis=1, keepdims=True)):
        direction = np.kron(np.arange(len(shapes)) == p, shape)
        outside = direction - basis @ (direction @ basis)
        if outside @ outside > max(_UNSPANNED * (shape @ shape), len(shape)):  # and more than boards differ
            basis = np.column_stack([basis, outside / np.linalg.norm(outside)])
    return basis


def _loudest_class(rows: Floats, y: Indices, noise: float) -> float:
    """The energy of the largest component that one class's noise, beyond the usual variance, would give."""
    counts = np.bincount(y)
    some = (np.cumsum(counts) - counts)[:, None] + np.arange(_SAMPLED_OF_A_CLASS) * counts[
        :, None
    ] // _SAMPLED_OF_A_CLASS
    excess = noise_variance(rows[some]).mean(axis=1) - noise
    energies = excess * (1 + np.sqrt(rows.shape[1] / counts)) ** 2 / len(counts)
    return float(energies.max(initial=0, where=counts >= _SAMPLED_OF_A_CLASS))


def noise_variance(rows: Floats) -> Floats:
    """Of each row's white noise, from its median second difference, to which a smooth curve adds little.

    A second difference has 6 times the variance, and half of a normal's values lie within 0.6745 σ.
    """
    bends = np.abs(rows[..., 2:] + rows[..., :-2] - 2 * rows[..., 1:-1])
    middle = bends.shape[-1] // 2
    variances: Floats = (np.partition(bends, middle)[..., middle] / 0.6745) ** 2 / 6
    return variances


def _typical_noise(rows: Floats, layout: Layout) -> Floats:
    """The variance on each probe."""
    some = layout.split(rows[:: 1 + len(rows) // _SAMPLED])
    return noise_variance(some.transpose(1, 0, 2).reshape(layout.probes, -1))


@cache
def _random_directions(length: int) -> Floats:
    return np.random.default_rng(0).standard_normal((length, min(length, COMPONENTS)))


def whitened_directions(coordinates: Floats, y: Indices) -> Floats:
    """(components, directions): where the classes differ most against their own spread, at unit RMS."""
    within = coordinates - class_means(coordinates, y)[y]
    variances, axes = np.linalg.eigh(within.T @ within / len(y))
    whitening = axes / np.sqrt(np.abs(variances) + _WHITENING_FLOOR * variances.sum() + 1e-9)
    white = coordinates @ whitening
    energies, directions = np.linalg.eigh(white.T @ white / len(y))
    top: Floats = whitening @ directions[:, -_DIRECTIONS:] / np.sqrt(energies[-_DIRECTIONS:].sum() + 1e-9)
    return top


def paper_inputs(rows: Floats, waveforms: bool, layout: Layout) -> tuple[Floats, Floats]:
    """A map (length, features) and what to subtract after it, for features from 0 to 1 / √features.

    A waveform's features are its first Haar approximation coefficient at each of levels 1 to 5.
    """
    length, spans = rows.shape[1] // layout.probes, 2 ** np.arange(1, _HAAR_LEVELS + 1)
    haar = waveforms and length >= _SHORTEST_FOR_HAAR
    taps: Floats = (np.arange(length)[:, None] < spans) / np.sqrt(spans) if haar else np.eye(length)
    taps = np.kron(np.eye(layout.probes), taps)
    values = rows @ taps
    spread = np.ptp(values, axis=0)
    spread = np.where(spread > 1e-9 * np.abs(values).max(axis=0) + 1e-100, spread, np.inf) * np.sqrt(
        len(spread)
    )
    return taps / spread, values.min(axis=0) / spread
