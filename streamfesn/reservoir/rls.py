"""Recursive least squares in information form, the readout of every model here."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg.lapack import dposv

from streamfesn.compiled import routine
from streamfesn.state.archive import State


class RLS:
    """Keeps XᵀX (`gram`) and XᵀY (`moment`), and solves (XᵀX + ridge·I) W = XᵀY on request.

    Each row added multiplies the weight of all earlier rows by `forgetting`. The ridge is never
    forgotten, so when the inputs stop varying the weights shrink: unlike the covariance of the
    textbook recursion, nothing can wind up.
    """

    def __init__(self, features: int, outputs: int, ridge: float, forgetting: float = 1.0) -> None:
        self.ridge = float(ridge)
        self.forgetting = float(forgetting)
        self.gram: NDArray[np.float64] = np.zeros((features, features))
        self.moment: NDArray[np.float64] = np.zeros((features, outputs))

    def add(self, X: ArrayLike, Y: ArrayLike, weights: ArrayLike | None = None) -> None:
        """Learn rows X (n, features) and Y (n, outputs), or one row of each. Negative weights unlearn.

        A float32 block is multiplied in single precision, at twice the speed. The sums are always double.
        """
        features, outputs = self.moment.shape
        x = np.asarray(X).reshape(-1, features)
        precision = np.float32 if x.dtype == np.float32 and len(x) > 1 else np.float64
        x = np.ascontiguousarray(x, precision)
        y = np.ascontiguousarray(Y, precision).reshape(len(x), outputs)
        if len(x) == 1:
            weight = 1.0 if weights is None else np.asarray(weights, np.float64).item()
            _add_row(self.gram, self.moment, x[0], y[0], weight, self.forgetting)
            return
        if self.forgetting != 1.0:
            self.forget(self.forgetting ** len(x))
            decay = self.forgetting ** np.arange(len(x) - 1, -1, -1)
            weights = decay if weights is None else decay * np.asarray(weights)
        signed = x
        if weights is not None:  # as roots on both sides, since BLAS halves the work of xᵀx
            column: NDArray[Any] = np.asarray(weights, precision).reshape(-1, 1)
            roots = np.sqrt(np.abs(column))
            x, y = x * roots, y * roots
            signed = x * np.sign(column) if (column < 0).any() else x
        self.gram += signed.T @ x
        self.moment += signed.T @ y

    def forget(self, factor: float) -> None:
        """Multiply the weight of everything learned by `factor`."""
        self.gram *= factor
        self.moment *= factor

    def solve(self) -> NDArray[np.float64]:
        """The weights (features, outputs)."""
        _, weights, failed = dposv(self._regularised().T, self.moment, lower=True, overwrite_a=True)
        if failed:  # singular: no ridge, or one lost in rounding
            weights = np.linalg.lstsq(self._regularised(), self.moment)[0]
        return np.ascontiguousarray(weights, np.float64)

    def _regularised(self) -> NDArray[np.float64]:
        matrix = self.gram.copy()
        matrix.reshape(-1)[:: len(matrix) + 1] += self.ridge
        return matrix

    def state(self) -> State:
        return {"ridge": self.ridge, "forgetting": self.forgetting, "gram": self.gram, "moment": self.moment}

    @classmethod
    def from_state(cls, state: State) -> Self:
        rls = cls(0, 0, state["ridge"], state["forgetting"])
        rls.gram, rls.moment = state["gram"], state["moment"]
        return rls


@routine
def _add_row(
    gram: NDArray[Any], moment: NDArray[Any], x: NDArray[Any], y: NDArray[Any], weight: float, keep: float
) -> None:
    """A rank-one update in place; a matrix product of one row spends its time on temporaries."""
    for i in range(len(x)):
        scaled = weight * x[i]
        for j in range(len(x)):
            gram[i, j] = keep * gram[i, j] + scaled * x[j]
        for j in range(len(y)):
            moment[i, j] = keep * moment[i, j] + scaled * y[j]
