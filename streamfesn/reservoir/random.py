"""Random sparse reservoirs (Jaeger, 2001)."""

import numpy as np
from numpy.typing import NDArray

_NILPOTENT = 1e-9  # a spectral radius this small is rounding: the graph has no cycle


def spectral_radius(W: NDArray[np.float64]) -> float:
    return float(np.abs(np.linalg.eigvals(W)).max(initial=0.0))


def scale_to_radius(W: NDArray[np.float64], radius: float) -> NDArray[np.float64]:
    """W times the factor that gives it this spectral radius. A W without cycles has none to scale, and
    gets that largest singular value instead."""
    if not W.any():
        return np.zeros_like(W)
    present = spectral_radius(W)
    return W * (radius / (present if present > _NILPOTENT else float(np.linalg.norm(W, 2))))


def random_reservoir(
    units: int, radius: float, density: float, rng: np.random.Generator
) -> NDArray[np.float64]:
    """W (units, units) with that share of its links present, uniform in ±1 before scaling."""
    links = rng.choice(units * units, min(max(round(density * units * units), units), units * units), False)
    W = np.zeros(units * units)
    W[links] = rng.uniform(-1, 1, len(links))
    return scale_to_radius(W.reshape(units, units), radius)
