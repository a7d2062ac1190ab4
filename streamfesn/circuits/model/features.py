"""From samples to a few coordinates: principal components, and the reservoir's input."""

from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]

LARGEST = 1e30  # no measurement is this large, and squares of smaller ones cannot overflow
COMPONENTS = 24  # hold a linear circuit's responses down to the noise; more only add noise
SHORTEST_WAVEFORM = 32  # fewer numbers are taken for separate measurements
_ROUGHEST = 0.6  # mean squared step over variance: 2 for unrelated numbers, near 0 for a smooth curve
_NOISE_MARGIN = 1.5  # noise differs between captures, and is not quite white
_SAMPLED = 64  # rows that suffice to tell the noise, and whether they are curves
_RETEST_NOISE = 3.0  # two captures of one board differ by twice the noise's energy
_RETEST_SPREAD = 0.1  # and by a small share of their class's, unless noise is all there is
_FEWEST_BOARDS, _MOST_BOARDS = 8, 200  # fewer make no envelope; among more, one left out changes little
_FEWEST = 2  # components
_DIRECTIONS = 8  # of the reservoir's input
_WHITENING_FLOOR = 0.03  # share of the within-class variance added to every direction
_HAAR_LEVELS = 5
_SHORTEST_FOR_HAAR = 64  # the paper takes Sonar's 60 smooth numbers as they are


def are_waveforms(rows: Floats) -> bool:
    """Whether the rows are curves in one unit, rather than measurements that each have their own."""
    if rows.shape[1] < SHORTEST_WAVEFORM:
        return False
    rows = rows[:: 1 + len(rows) // _SAMPLED]
    smooth = np.mean(np.diff(rows) ** 2, axis=1) < _ROUGHEST * rows.var(axis=1)
    return bool(smooth.mean() >= 0.5)


def one_a_board(rows: Floats) -> Floats:
    """One class's rows, thinned to one a board if most are retests of a few, as of a set of golden boards.

    A capture that is left out must take its twins with it, or the class seems tighter than it is.
    """
    if len(rows) < _SAMPLED or not are_waveforms(rows):
        return rows
    centred = rows - rows.mean(axis=0)
    energies = np.vecdot(centred, centred)
    radius = min(_RETEST_NOISE * _noise_variance(rows) * rows.shape[1], _RETEST_SPREAD * energies.mean())
    left, boards = np.ones(len(rows), bool), list[int]()
    while left.any():
        boards.append(first := int(left.argmax()))
        left &= energies + energies[first] - 2 * (centred @ centred[first]) > radius
        left[first] = False
        twins = len(rows) - np.count_nonzero(left) - len(boards)
        if len(boards) > _MOST_BOARDS or (len(boards) >= _FEWEST_BOARDS and twins < len(boards)):
            return rows
    return rows[boards] if len(boards) >= _FEWEST_BOARDS else rows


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


def principal_components(rows: Floats, y: Indices, waveforms: bool) -> Projection:
    """By subspace iteration. Classes weigh the same, so that a rare one has its directions too."""
    means = class_means(rows, y)
    centre = means.mean(axis=0)
    scaled = rows - centre
    if waveforms:
        spread = np.full(len(centre), np.sqrt(np.vdot(scaled, scaled) / scaled.size))
    else:  # within classes, with a little of the whole for a column that never varies there
        spread = np.sqrt(np.mean((rows - means[y]) ** 2 + scaled**2 / len(rows), axis=0))
    rounding = 1e-9 * np.abs(centre)
    gain = 1 / np.where(spread > rounding + 1e-30, spread, np.where(rounding > 1e-30, 1e6 * rounding, 1.0))
    scaled *= gain
    noise = _noise_variance(scaled) if waveforms else 0.0
    weights = 1 / (np.bincount(y)[y] * len(means))
    scaled *= np.sqrt(weights)[:, None]
    basis = _random_directions(len(centre))
    for _ in range(2):
        basis = np.linalg.qr(scaled.T @ (scaled @ basis))[0]
    coordinates = scaled @ basis
    energies, rotation = np.linalg.eigh(coordinates.T @ coordinates)
    # Components that noise alone would give (Marchenko-Pastur) fit these examples and no later response.
    ceiling = _NOISE_MARGIN * noise * (1 + np.sqrt(len(centre) * (weights @ weights))) ** 2
    kept = max(int(np.sum(energies >= ceiling)), _FEWEST) if waveforms else len(energies)
    return Projection(centre, gain, basis @ rotation[:, -kept:])


def _noise_variance(rows: Floats) -> float:
    """From the median second difference, to which a smooth curve adds little."""
    bends = np.abs(np.diff(rows[:: 1 + len(rows) // _SAMPLED], 2)).ravel()
    return float(np.partition(bends, len(bends) // 2)[len(bends) // 2] / 0.6745) ** 2 / 6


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


def paper_inputs(rows: Floats, waveforms: bool) -> tuple[Floats, Floats]:
    """A map (length, features) and what to subtract after it, for features from 0 to 1 / √features.

    A waveform's features are its first Haar approximation coefficient at each of levels 1 to 5.
    """
    length, spans = rows.shape[1], 2 ** np.arange(1, _HAAR_LEVELS + 1)
    haar = waveforms and length >= _SHORTEST_FOR_HAAR
    taps = (np.arange(length)[:, None] < spans) / np.sqrt(spans) if haar else np.eye(length)
    values = rows @ taps
    spread = np.ptp(values, axis=0)
    spread = np.where(spread > 1e-9 * np.abs(values).max(axis=0), spread, np.inf) * np.sqrt(len(spread))
    return taps / spread, values.min(axis=0) / spread
