"""The premises of fuzzy rules: fuzzy c-means (Bezdek, 1981) with exponent m = 2, in batch or streaming."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import inlined, routine
from streamfesn.state.archive import State

_TOUCHING = np.float32(1e-30)  # added to squared distances, so that a point on a centre divides by no zero
_SETTLED = 1e-5  # the batch iteration stops when centres move less than this share of the data's range
_MAX_ITERATIONS = 300  # it usually settles in a few tens


@inlined
def memberships(u: NDArray[Any], centres: NDArray[Any], beta: NDArray[Any]) -> None:
    """Fill `beta` (rules) with βᵢ ∝ 1 / ‖u − vᵢ‖², summing to one. `centres` is (rules, inputs).

    Only the first `inputs` elements of u are read.
    """
    rules, inputs = centres.shape
    total = np.float32(0)
    for i in range(rules):
        distance = _TOUCHING
        for j in range(inputs):
            distance += (u[j] - centres[i, j]) * (u[j] - centres[i, j])
        beta[i] = np.float32(1) / distance
        total += beta[i]
    for i in range(rules):
        beta[i] /= total


@routine
def _memberships_of_rows(U: NDArray[Any], centres: NDArray[Any]) -> NDArray[np.float64]:
    beta = np.empty((len(U), len(centres)))
    for t in range(len(U)):
        memberships(U[t], centres, beta[t])
    return beta


class FuzzyRules:
    """Cluster centres (rules, inputs) that start from no data and follow a stream.

    Each centre is the running mean of the inputs, weighted by their squared memberships. Until
    enough distinct inputs have come, the spare rules share a centre with the first.
    """

    def __init__(self, rules: int, inputs: int) -> None:
        self.centres: NDArray[np.float64] = np.zeros((rules, inputs))
        self.mass: NDArray[np.float64] = np.zeros(rules)  # the weight behind each centre
        self.placed = 0

    def memberships(self, U: NDArray[Any]) -> NDArray[np.float64]:
        """β (n, rules) of the rows U (n, inputs)."""
        beta: NDArray[np.float64] = _memberships_of_rows(np.ascontiguousarray(U, np.float64), self.centres)
        return beta

    def add(self, U: NDArray[Any]) -> None:
        """Move the centres toward the rows U (n, inputs). The order of the rows does not matter."""
        if not len(U):
            return
        if self.placed < len(self.centres):
            self._place(U)
        weights = self.memberships(U) ** 2
        weights[:, self.placed :] = 0
        gained = weights.sum(axis=0)
        self.mass += gained
        pull = weights.T @ U - gained[:, None] * self.centres
        self.centres += pull / np.maximum(self.mass, _TOUCHING)[:, None]
        self.centres[self.placed :] = self.centres[0]

    def forget(self, factor: float) -> None:
        """Multiply the weight of past inputs by `factor`, so that the centres keep moving."""
        self.mass *= factor

    def fit(self, U: NDArray[Any]) -> None:
        """Start afresh and minimise Σ βᵢₖ² ‖uₖ − vᵢ‖² over the rows U."""
        self.placed = 0
        tolerance = _SETTLED * np.ptp(U, axis=0).max()
        for _ in range(_MAX_ITERATIONS):
            before = self.centres.copy()
            self.forget(0.0)
            self.add(U)
            if np.abs(self.centres - before).max() <= tolerance:
                break

    def _place(self, U: NDArray[Any]) -> None:
        """Put the first rule at the mean, and each other at the input farthest from those placed."""
        if not self.placed:
            self.centres[:] = U.mean(axis=0)
            self.placed = 1
        U = U[np.lexsort(U.T)]  # so that ties do not depend on the order
        while self.placed < len(self.centres):
            distance = ((U[:, None] - self.centres[: self.placed]) ** 2).sum(axis=2).min(axis=1)
            if not distance.any():
                return
            self.centres[self.placed] = U[distance.argmax()]
            self.placed += 1

    def state(self) -> State:
        return {"centres": self.centres, "mass": self.mass, "placed": self.placed}

    @classmethod
    def from_state(cls, state: State) -> Self:
        rules = cls(0, 0)
        rules.centres, rules.mass, rules.placed = state["centres"], state["mass"], state["placed"]
        return rules
