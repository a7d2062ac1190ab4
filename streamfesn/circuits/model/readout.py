"""The clustered reservoir of a circuit, and the calibration of readouts into probabilities.

    P(class) = softmax(a · readout + b · log likelihood in the envelope + c · temporal readout)

The weights (a, b, c), called the blend, are fitted to leave-one-out results.
"""

from copy import deepcopy
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dtrtri

from streamfesn.circuits.model.features import Floats, Indices
from streamfesn.compiled import kernel
from streamfesn.reservoir.clustered import clustered_reservoir, settled
from streamfesn.reservoir.rls import RLS


class ClusteredRecipe(NamedTuple):
    units: int
    input_scale: float
    bias_scale: float
    ridge: float


RADIUS = 0.2  # the paper's
RECIPES = {
    "default": ClusteredRecipe(units=128, input_scale=1.0, bias_scale=1.0, ridge=0.5),
    "paper": ClusteredRecipe(units=20, input_scale=2.0, bias_scale=0.0, ridge=1e-9),  # as a pseudo-inverse
}
_UNITS_A_CLASS = 6  # at least: 20 units cannot hold the clusters of many classes
_EVIDENCE_FLOOR = -40.0  # a class less likely than this is simply ruled out
_LOOK_ALIKE = 0.25  # the mean probability that two classes give each other, above which they look alike
_SWAMPED = 0.5  # the same one way only: a common class gives its rare look-alike next to nothing
_PRIOR_BLEND = np.array([1.5, 0.6, 1.5])  # before any evidence: what calibrates simulated filters
# The precision of that belief in their logarithms, for two scores and for three. The temporal readout is
# tried where the other two may be worthless, so then the belief in them is weak.
_PRIOR_STRENGTH = {2: np.array([8.0, 2.0]), 3: np.array([0.5, 0.25, 1.0])}
_LARGEST_OUTPUT = 3.0  # targets are ±1; an example with all the leverage must not rule the blend
_MOST_STEPS, _SETTLED = 20, 0.05  # of the search for the blend, which ends when no weight moves by this share


def units_for(preset: str, classes: int) -> int:
    return max(RECIPES[preset].units, _UNITS_A_CLASS * classes if preset == "paper" else 0)


def input_map(
    reservoir: NDArray[np.float64], inputs: int, recipe: ClusteredRecipe, rng: np.random.Generator
) -> Floats:
    """(inputs + 1, units): from a held input, and last a constant, to the settled state before tanh."""
    scales = np.append(np.full(inputs, recipe.input_scale), recipe.bias_scale)
    return settled(reservoir, rng.standard_normal((len(reservoir), inputs + 1)) * scales).T


@cache
def clustered_map(preset: str, classes: int, inputs: int) -> Floats:
    """The `input_map` of a reservoir with one cluster a class, the same at every call."""
    reservoir, rng = _grown(units_for(preset, classes), classes)
    return input_map(reservoir, inputs, RECIPES[preset], deepcopy(rng))


@cache
def _grown(units: int, classes: int) -> tuple[NDArray[np.float64], np.random.Generator]:
    """A lone class gets no links: it has no other to be told from, and its cluster is slow to grow."""
    rng = np.random.default_rng(classes)
    return clustered_reservoir(units, classes, RADIUS, rng) if classes > 1 else np.zeros((units, units)), rng


def targets(y: Indices, classes: int) -> Floats:
    """+1 for the example's class and −1 for the others."""
    return 2 * np.eye(classes)[y] - 1


def left_out_outputs(states: Floats, wanted: Floats, rls: RLS, weights: Floats) -> Floats:
    """What the readout would give for each example had it not learned that one (Allen's PRESS).

    That is t − (t − Wᵀx) / (1 − h), with the leverage h = xᵀ (XᵀX + ridge · I)⁻¹ x.
    """
    root, _ = dtrtri(np.linalg.cholesky(rls.gram + rls.ridge * np.eye(len(rls.gram))), lower=True)
    whitened = states @ root.T.astype(states.dtype)
    leverage = np.vecdot(whitened, whitened)
    outputs: Floats = wanted - (wanted - states @ weights) / np.maximum(1 - leverage, 1e-3)[:, None]
    return np.clip(outputs, -_LARGEST_OUTPUT, _LARGEST_OUTPUT)


def evidence_from(likelihoods: Floats) -> Floats:
    """Log likelihoods (rows, classes) against the best of each row, floored. Changes them in place."""
    _floor(likelihoods)
    return likelihoods


def probabilities(outputs: Floats, evidence: Floats, weight: float) -> Floats:
    """softmax(outputs + weight · evidence), by row."""
    chances = np.empty(outputs.shape)
    _softmax(outputs, evidence, weight, chances)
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
def _softmax(outputs: Floats, evidence: Floats, weight: float, chances: Floats) -> None:
    rows, classes = outputs.shape
    for row in range(rows):
        best, total = -np.inf, 0.0
        for c in range(classes):
            chances[row, c] = outputs[row, c] + weight * evidence[row, c]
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


def blended(scores: Floats, blend: Floats) -> Floats:
    """The probabilities from `scores`, which are (2 or 3, rows, classes) in the order of the blend."""
    outputs = blend[0] * scores[0]
    return probabilities(outputs if len(scores) == 2 else outputs + blend[2] * scores[2], scores[1], blend[1])


def log_loss(chances: Floats, y: Indices) -> float:
    """−Σ ln P(true class). No one example adds more than 7, since it may be mislabelled."""
    return float(-np.log(chances[np.arange(len(y)), y] + 1e-3).sum())


def calibrated_blend(scores: Floats, y: Indices) -> Floats:
    """The weights that make the `blended` scores the best probability of `y`."""
    count = len(scores)
    prior, strength = _PRIOR_BLEND[:count], _PRIOR_STRENGTH[count]
    observed = scores[:, np.arange(len(y)), y].sum(axis=1)
    blend = prior
    for _ in range(_MOST_STEPS):  # Gauss-Newton steps on the logarithms, which keeps the weights positive
        weighted = scores * blended(scores, blend)
        expected = weighted.sum(axis=2)
        gradient = blend * (expected.sum(axis=1) - observed) + strength * np.log(blend / prior)
        curvature = weighted.reshape(count, -1) @ scores.reshape(count, -1).T - expected @ expected.T
        curvature = curvature * np.outer(blend, blend) + np.diag(strength + np.maximum(gradient, 0))
        step = np.clip(np.linalg.solve(curvature, gradient), -1, 1)
        blend = blend * np.exp(-step)
        if np.abs(step).max() < _SETTLED:
            break
    return blend
