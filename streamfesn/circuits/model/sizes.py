"""By how much a part is off, for faults that were trained over a range.

Each such class has a ridge regression of ln(size) on the principal coordinates. A line suffices: the curve
that a growing fault traces has coordinates of its own for its bends.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamfesn.circuits.examples import Example
from streamfesn.circuits.model.features import Floats

_FEWEST = 5  # examples with a size; fewer give their mean
_RIDGES = np.geomspace(1e-7, 1, 8)  # of the largest eigenvalue; leave-one-out error picks one


class Sizer(NamedTuple):
    part: str
    weights: Floats  # ln(size) = coordinates · weights + intercept
    intercept: float
    low: float  # the range of ln(size) in the examples, outside which nothing is known
    high: float

    @classmethod
    def of(cls, examples: Sequence[Example], coordinates: Floats) -> Self | None:
        """None unless some examples of the class name a part and its size."""
        parts = Counter(example.part for example in examples if example.part and example.size)
        if not parts:
            return None
        part = parts.most_common(1)[0][0]
        sized = [example.part == part and bool(example.size) for example in examples]
        wanted = np.log([example.size or 1.0 for example in examples])[sized]
        centre, mean = coordinates[sized].mean(axis=0), wanted.mean()
        weights: Floats = np.zeros(len(centre))
        if len(wanted) >= _FEWEST:
            weights = _ridge(coordinates[sized] - centre, wanted - mean)
        return cls(part, weights, float(mean - centre @ weights), float(wanted.min()), float(wanted.max()))

    def __call__(self, coordinates: Floats) -> float:
        return math.exp(min(max(float(coordinates @ self.weights) + self.intercept, self.low), self.high))


def _ridge(inputs: Floats, wanted: Floats) -> Floats:
    left, values, right = np.linalg.svd(inputs, full_matrices=False)
    kept = values**2 / (values**2 + _RIDGES[:, None] * values[0] ** 2 + 1e-300)
    along = left.T @ wanted
    errors = (wanted - kept * along @ left.T) / np.maximum(1 - 1 / len(wanted) - kept @ left.T**2, 1e-9)
    weights: Floats = kept[np.abs(errors).sum(axis=1).argmin()] * along / (values + 1e-300) @ right
    return weights
