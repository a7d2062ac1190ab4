"""The clustered reservoir of a circuit, and the calibration of its outputs into probabilities."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfesn.circuits.model.features import Floats, Indices
from streamfesn.compiled import kernel
from streamfesn.reservoir.clustered import clustered_reservoir, settled


class Recipe(NamedTuple):
    units: int
    input_scale: float
    bias_scale: float
    ridge: float


RADIUS = 0.2  # the paper's
RECIPES = {
    "default": Recipe(units=128, input_scale=1.0, bias_scale=1.0, ridge=0.5),
    "paper": Recipe(units=20, input_scale=2.0, bias_scale=0.0, ridge=1e-9),  # in effect the pseudo-inverse
}
_UNITS_A_CLASS = 6  # at least: 20 units cannot hold the clusters of many classes
_EVIDENCE_FLOOR = -40.0  # a class less likely than this is simply ruled out
_LOOK_ALIKE = 0.25  # the mean probability that two classes give each other, above which they look alike
_SWAMPED = 0.5  # the same one way only: a common class gives its rare look-alike next to nothing
_PRIOR_BLEND = np.array([1.5, 0.6])  # weights of the readout and the envelopes, before any evidence
_PRIOR_STRENGTH = np.array([8.0, 2.0])  # the precision of that belief, in their logarithms


def units_for(preset: str, classes: int) -> int:
    return max(RECIPES[preset].units, _UNITS_A_CLASS * classes if preset == "paper" else 0)


def input_map(reservoir: Floats, inputs: int, recipe: Recipe, rng: np.random.Generator) -> Floats:
    """(inputs + 1, units): from a held input, and last a constant, to the settled state before tanh."""
    scales = np.append(np.full(inputs, recipe.input_scale), recipe.bias_scale)
    return settled(reservoir, rng.standard_normal((len(reservoir), inputs + 1)) * scales).T


@cache
def clustered_map(preset: str, classes: int, inputs: int) -> Floats:
    """The `input_map` of a reservoir with one cluster a class, the same at every call."""
    rng = np.random.default_rng(classes)
    reservoir = clustered_reservoir(units_for(preset, classes), classes, RADIUS, rng)
    return input_map(reservoir, inputs, RECIPES[preset], rng)


def targets(y: Indices, classes: int) -> Floats:
    """+1 for the example's class and −1 for the others."""
    return 2 * np.eye(classes)[y] - 1


def left_out_outputs(states: Floats, wanted: Floats, gram: Floats, weights: Floats, ridge: float) -> Floats:
    """What the readout would give for each example had it not learned that one (Allen's PRESS)."""
    leverage = np.vecdot(states @ np.linalg.inv(gram + ridge * np.eye(len(gram))), states)
    outputs: Floats = wanted - (wanted - states @ weights) / np.maximum(1 - leverage, 1e-3)[:, None]
    return np.clip(outputs, -3, 3)


def evidence_from(likelihoods: Floats) -> Floats:
    """Log likelihoods (rows, classes) against the best of each row, floored. Changes them in place."""
    _floor(likelihoods)
    return likelihoods


def probabilities(outputs: Floats, evidence: Floats, blend: Floats) -> Floats:
    """softmax(a·outputs + b·evidence), by row."""
    chances = np.empty(outputs.shape)
    _softmax(outputs, evidence, blend, chances)
    return chances


@kernel
def _floor(likelihoods: Floats) -> None:
    rows, classes = likelihoods.shape
    for row in range(rows):
        best = -np.inf
        for c in range(classes):
            best = max(best, likelihoods[row, c])
        for c in range(classes):
            likelihoods[row, c] = max(likelihoods[row, c] - best, _EVIDENCE_FLOOR)


@kernel
def _softmax(outputs: Floats, evidence: Floats, blend: Floats, chances: Floats) -> None:
    rows, classes = outputs.shape
    for row in range(rows):
        best, total = -np.inf, 0.0
        for c in range(classes):
            chances[row, c] = blend[0] * outputs[row, c] + blend[1] * evidence[row, c]
            best = max(best, chances[row, c])
        for c in range(classes):
            chances[row, c] = np.exp(chances[row, c] - best)
            total += chances[row, c]
        for c in range(classes):
            chances[row, c] /= total


def look_alikes(chances: Floats, y: Indices) -> NDArray[np.bool_]:
    """(classes, classes): which give each other much of their left-out probability. Each is like itself."""
    members = np.eye(chances.shape[1])[y]
    given = members.T @ chances / (members.sum(axis=0)[:, None] + 1)
    mutual, swamped = np.sqrt(given * given.T) > _LOOK_ALIKE, np.maximum(given, given.T) > _SWAMPED
    alike: NDArray[np.bool_] = mutual | swamped | np.eye(len(given), dtype=bool)
    return alike


def calibrated_sharing(chances: Floats, y: Indices, alike: NDArray[np.bool_]) -> Floats:
    """(classes, classes): how much of its probability a class should hand to its look-alikes.

    One blend cannot be both as sure as distinct classes deserve and as unsure as look-alikes need.
    """
    evenly, rows = alike / alike.sum(axis=1, keepdims=True), np.arange(len(y))
    shares = np.linspace(0, 0.9, 10)[:, None]
    likelihoods = np.log((1 - shares) * chances[rows, y] + shares * (chances @ evenly)[rows, y] + 1e-9)
    share = shares[likelihoods.sum(axis=1).argmax()]
    sharing: Floats = (1 - share) * np.eye(len(alike)) + share * evenly
    return sharing


def calibrated_blend(outputs: Floats, evidence: Floats, y: Indices) -> Floats:
    """The weights (a, b) that make softmax(a·outputs + b·evidence) the best probability of `y`."""
    scores = np.stack([outputs, evidence])
    observed = scores[:, np.arange(len(y)), y].sum(axis=1)
    blend = _PRIOR_BLEND
    for _ in range(8):  # Gauss-Newton steps on the logarithms, which keeps both weights positive
        weighted = scores * probabilities(outputs, evidence, blend)
        expected = weighted.sum(axis=2)
        gradient = blend * (expected.sum(axis=1) - observed) + _PRIOR_STRENGTH * np.log(blend / _PRIOR_BLEND)
        curvature = weighted.reshape(2, -1) @ scores.reshape(2, -1).T - expected @ expected.T
        curvature = curvature * np.outer(blend, blend) + np.diag(_PRIOR_STRENGTH + np.maximum(gradient, 0))
        step = np.clip(np.linalg.solve(curvature, gradient), -1, 1)
        blend = blend * np.exp(-step)
        if np.abs(step).max() < 0.05:
            break
    return blend
