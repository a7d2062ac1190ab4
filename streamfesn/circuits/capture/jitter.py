"""Fitting one guess at a class to a capture whose samples fall between those of the examples.

    x(t) = s(t + δ) + g · s(t) + o + e(t),    s = template + basis · z,    z ~ the class's envelope

δ is the jitter, and g and o are each probe's gain and offset, all within bounds. The examples give s only
at whole t. Between two samples it may bend smoothly, turn a corner or take a step, so s(t + δ) is known as a
range, which is narrow but at an edge. Each round draws those ranges around the last s, and solves for
(z, δ, g, o) by weighted least squares.
"""

import math
from typing import NamedTuple

import numpy as np

from streamfesn.circuits.model.features import Floats, Indices
from streamfesn.compiled import kernel, step

MOST_JITTER = 0.55  # half a sample, and room for its error
_FIRST_JITTER, _ROUNDS = 0.25, 2  # a third round only lets δ and the ranges shrink each other
_PAD = 4  # samples on either side that a range is drawn from
_STEEPEST = 6.0  # times the bend at an interval's far end: the slope at which a corner may be reached
_SUDDEN = 8.0  # times a like bend beside it, where an edge is a step: any jitter may carry it over a sample
_ROUGHER = 1.5  # times the change of the bend: a step and a corner in one interval partly cancel in it
_DOUBT = 2.0  # standard deviations by which δ may be more than its estimate, and so reach a corner
SPREAD = 0.75  # of half a range: the standard deviation that stands for it
_OUTLIER = 4.0  # standard deviations. A sample further off has no more pull, so a glitch moves nothing
_ROUNDING = 1e-13  # of its diagonal, the least pivot: keeps a matrix regular for examples without noise


class Guesses(NamedTuple):
    """Each array has a row for each guess. Those of responses are (guesses, probes, bins)."""

    rows: Floats  # x
    noises: Floats  # the variance of e
    templates: Floats
    priors: Floats  # the precision of z
    ways: Indices  # the sign of δ


class Solutions(NamedTuple):
    shapes: Floats  # s
    errors: Floats  # x less the middle of its range
    rooms: Floats  # half of that range
    jitters: Floats
    costs: Floats  # of z, in −2 ln likelihood


def solved(guesses: Guesses, basis: Floats, bounds: Floats, rests: Floats) -> Solutions:
    """`basis` is (components, probes, bins), and `bounds` are those of δ, the gains and the offsets.

    `rests` are the probes' levels before the first sample, or NaN if they are not known.
    """
    (count, probes, size), unknowns = guesses.rows.shape, len(basis) + len(bounds)
    errors, rooms = np.zeros((2, count, probes, size))
    found = Solutions(guesses.templates.copy(), errors, rooms, _FIRST_JITTER * guesses.ways, np.zeros(count))
    work = np.zeros((unknowns + 2, probes, size)), np.empty((unknowns + 1,) * 2), np.empty(size + 2 * _PAD)
    _solve(*guesses, basis, bounds, rests, *found, *work)
    return found


@kernel
def _solve(
    rows: Floats,
    noises: Floats,
    templates: Floats,
    priors: Floats,
    ways: Indices,
    basis: Floats,
    bounds: Floats,
    rests: Floats,
    shapes: Floats,
    errors: Floats,
    rooms: Floats,
    jitters: Floats,
    costs: Floats,
    inputs: Floats,
    normal: Floats,
    padded: Floats,
) -> None:
    """`inputs` gets a row for each unknown, then what they must explain, then the weights."""
    (k, probes, size), unknowns = basis.shape, len(normal) - 1
    solution = normal[unknowns]
    for i in range(len(rows)):
        way, most = ways[i], abs(jitters[i])
        for done in range(_ROUNDS + 1):
            share = abs(jitters[i])
            for p in range(probes):
                shape, target, weights = shapes[i, p], inputs[unknowns, p], inputs[unknowns + 1, p]
                _ranges(shape, rests[p], way, share, most, padded, inputs[k, p], target, rooms[i, p])
                for t in range(size):
                    padded[t] = shape[t] - templates[i, p, t]
                _between(padded[:size], way, share, weights)
                for t in range(size):
                    errors[i, p, t] = rows[i, p, t] - target[t]
                    target[t] = errors[i, p, t] + weights[t] + share * inputs[k, p, t]
                    inputs[k, p, t] *= bounds[0]
                    inputs[k + 1 + p, p, t] = shape[t] * bounds[1 + p]
                    inputs[k + 1 + probes + p, p, t] = bounds[1 + probes + p]
                for j in range(k + 1, unknowns if done else 0):
                    _add(errors[i, p], inputs[j, p], -solution[j])
                for t in range(size):
                    outlying = (errors[i, p, t] / _OUTLIER) ** 2 if done else 0.0
                    weights[t] = 1 / max(noises[i, p, t] + (SPREAD * rooms[i, p, t]) ** 2, outlying)
                for j in range(k):
                    _between(basis[j, p], way, share, inputs[j, p])
            if done == _ROUNDS:
                break
            costs[i] = _least_squares(inputs, priors[i], normal, padded)
            jitters[i] = way * solution[k] * bounds[0]
            most = min(solution[k] + _DOUBT / normal[k, k], 1.0) * bounds[0]
            for p in range(probes):
                for t in range(size):
                    shapes[i, p, t] = templates[i, p, t]
                for j in range(k):
                    _add(shapes[i, p], basis[j, p], solution[j])


@step
def _within(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@step
def _add(total: Floats, values: Floats, factor: float) -> None:
    for t in range(len(total)):
        total[t] += factor * values[t]


@step
def _between(values: Floats, way: int, share: float, out: Floats) -> None:
    """On the straight line from each value toward the next one that way."""
    size, back = len(values), int(way < 0)
    own, others, inner = values[back:], values[1 - back :], out[back:]
    out[0], out[size - 1] = values[0], values[size - 1]
    for t in range(size - 1):
        inner[t] = own[t] + share * (others[t] - own[t])


@step
def _ranges(
    shape: Floats,
    rest: float,
    way: int,
    share: float,
    most: float,
    padded: Floats,
    rises: Floats,
    middles: Floats,
    rooms: Floats,
) -> None:
    """Where the curve may lie, `share` of the way from each sample to the next, or at the `most`.

    Off the straight line, a smooth curve lies between the parabolas of the bends at the interval's ends. One
    with a corner or a step follows the line from either side instead. That is allowed as far as the bend
    changes on both sides, since a curve that is smooth on one side has its corner elsewhere.
    """
    size = len(shape)
    for t in range(size):
        padded[_PAD + t] = shape[t]
    for t in range(_PAD):
        padded[t], padded[_PAD + size + t] = shape[0] if math.isnan(rest) else rest, shape[size - 1]
    a, b, c = padded[_PAD - 2 * way :], padded[_PAD - way :], padded[_PAD:]
    d, e, f = padded[_PAD + way :], padded[_PAD + 2 * way :], padded[_PAD + 3 * way :]
    first, last = padded[_PAD - 3 * way :], padded[_PAD + 4 * way :]
    outermost, parabola = 0 if way < 0 else size - 1, -share * (1 - share) / 2
    for t in range(size):
        rises[t] = d[t] - c[t]  # c is the sample, and d the next one that way
        before, near = a[t] - 2 * b[t] + c[t], b[t] - 2 * c[t] + d[t]
        far, after = c[t] - 2 * d[t] + e[t], d[t] - 2 * e[t] + f[t]
        behind = max(abs(near - before), abs(before - first[t] + 2 * a[t] - b[t]))
        ahead = max(abs(far - after), abs(after - e[t] + 2 * f[t] - last[t]))
        rough = abs(near) + abs(far) if t == outermost else _ROUGHER * min(behind, ahead)
        sudden = (near * far < 0) & (_SUDDEN * before * near < near**2) & (_SUDDEN * after * far < far**2)
        reach = rough if sudden else min(rough, _STEEPEST * most * abs(far))
        reach = reach if far * rises[t] < 0 else 0.0  # no corner is reached by moving away from it
        onward, back = -share * near, (share - 1) * far
        later = (most - share) * (e[t] - d[t]) if sudden else 0.0  # how the far side runs on past a step
        sides = (
            _within(onward, rough),
            _within(onward + share * (1 + share) / 2 * _within(before, abs(near)), rough),
            _within(back, reach),
            _within(back + later + (1 - most) * (2 - most) / 2 * _within(after, abs(far)), reach),
        )
        bend = min(abs(near), abs(far)) + rough
        held = -share * rises[t] if t == outermost else 0.0  # past an end, the curve may stay level
        smooth = parabola * _within(near, bend), parabola * _within(far, bend), 0.0, held
        low, high = min(min(*sides), min(*smooth)), max(max(*sides), max(*smooth))
        middles[t], rooms[t] = c[t] + share * rises[t] + (low + high) / 2, (high - low) / 2


@step
def _least_squares(inputs: Floats, prior: Floats, normal: Floats, weighted: Floats) -> float:
    """By Cholesky. Leaves the unknowns in the last row of `normal`, and returns the cost of z.

    The unknowns after z are in units of their bounds. They come out first, so z makes up for any cut.
    """
    k, unknowns, (_, probes, size) = len(prior), len(normal) - 1, inputs.shape
    for i in range(unknowns + 1):
        for j in range(i + 1):
            normal[i, j] = prior[i, j] if i < k else 1.0 * (i == j)
        for p in range(probes):
            for t in range(size):
                weighted[t] = inputs[i, p, t] * inputs[unknowns + 1, p, t]
            for j in range(i + 1):
                normal[i, j] += _dot(weighted, inputs[j, p], size)
        least = _ROUNDING * normal[i, i]
        for j in range(i):
            normal[i, j] = (normal[i, j] - _dot(normal[i], normal[j], j)) / normal[j, j]
        normal[i, i] = math.sqrt(max(normal[i, i] - _dot(normal[i], normal[i], i), least))
    solution, cost = normal[unknowns], 0.0
    for i in range(unknowns - 1, -1, -1):
        solution[i] /= normal[i, i]
        if i >= k:
            solution[i] = min(max(solution[i], 0.0 if i == k else -1.0), 1.0)
        _add(solution[:i], normal[i], -solution[i])
    for i in range(k):
        cost += solution[i] * _dot(prior[i], solution, k) + 2 * math.log(normal[i, i])
    return cost


@step
def _dot(one: Floats, other: Floats, count: int) -> float:
    total = 0.0
    for t in range(count):
        total += one[t] * other[t]
    return total
