"""The steps of a fuzzy echo state network (Peng, Wang and Peng, 2011), one state vector at a time.

Each fuzzy rule has its own reservoir. The functions compute in the precision of their arrays,
float32 or float64, allocate nothing, and can be called from other compiled code.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import inlined
from streamfesn.reservoir.random import random_reservoir

# The [9/8] Padé approximant of tanh, in powers of x², and the x at which it reaches one.
_P1, _P2, _P3, _P4 = (np.float32(c / 34459425) for c in (4729725, 135135, 990, 1))
_Q1, _Q2, _Q3, _Q4 = (np.float32(c / 34459425) for c in (16216200, 945945, 13860, 45))
_SATURATED = np.float32(6.28)
_ONE = np.float32(1)


def rule_weights(
    rules: int,
    units: int,
    input_scale: NDArray[np.float64],
    radius: float,
    density: float,
    rng: np.random.Generator,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Random `w_in` (inputs, rules·units) and `w` (units, rules·units) for `reservoir_step`.

    Input j has weights uniform in ±input_scale[j]. Columns i·units to (i+1)·units belong to rule i, and
    hold its Wᵢⁱⁿ and Wᵢ transposed, so that the inner loops run over adjacent numbers.
    """
    w_in = rng.uniform(-1, 1, (len(input_scale), rules * units)) * input_scale[:, None]
    w = np.hstack([random_reservoir(units, radius, density, rng).T for _ in range(rules)])
    return w_in, np.ascontiguousarray(w)


@inlined
def tanh(x: Any) -> Any:
    """tanh to within 1e-5. Unlike the library's, a loop over it compiles to vector instructions."""
    x = min(max(x, -_SATURATED), _SATURATED)
    s = x * x
    odd = x * (_ONE + s * (_P1 + s * (_P2 + s * (_P3 + s * _P4))))
    return odd / (_ONE + s * (_Q1 + s * (_Q2 + s * (_Q3 + s * _Q4))))


@inlined
def reservoir_step(
    x: NDArray[Any],
    u: NDArray[Any],
    w_in: NDArray[Any],
    w: NDArray[Any],
    leak: NDArray[Any],
    drive: NDArray[Any],
) -> None:
    """Equation (5) for every rule, in place: xᵢ ← (1 − a) xᵢ + a tanh(Wᵢⁱⁿ u + Wᵢ xᵢ).

    x, `leak` (a, one for a plain tanh neuron) and the scratch `drive` are (rules·units). A bias is an
    input held at one, and output feedback is an input holding the last output.
    """
    units, size = w.shape
    for k in range(size):
        drive[k] = 0
    for j in range(len(w_in)):
        value = u[j]
        for k in range(size):
            drive[k] += w_in[j, k] * value
    for first in range(0, size, max(units, 1)):
        start = np.uint64(first)  # unsigned indices need no wrap-around check, which would stop vectorising
        for j in range(units):
            value = x[first + j]
            for n in range(np.uint64(units)):
                drive[start + np.uint64(n)] += w[j, start + np.uint64(n)] * value
    for k in range(size):
        x[k] += leak[k] * (tanh(drive[k]) - x[k])


@inlined
def rule_features(beta: NDArray[Any], x: NDArray[Any], features: NDArray[Any]) -> None:
    """Fill `features` with [β₁, β₁x₁, …, βᵣ, βᵣxᵣ], in which the output is linear: equation (7)."""
    units = len(x) // len(beta)
    for i in range(len(beta)):
        source, target, weight = np.uint64(i * units), np.uint64(i * (units + 1) + 1), beta[i]
        features[i * (units + 1)] = weight
        for n in range(np.uint64(units)):
            features[target + np.uint64(n)] = weight * x[source + np.uint64(n)]
