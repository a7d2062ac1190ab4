"""Reservoirs grown with one cluster a class, and their settled state under a constant input.

The method is that of Guo, Lei and Peng (Acta Electronica Sinica, 2011). Its time windows are those of
Nisbach and Kaiser (European Physical Journal B, 2007).
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from streamfesn.reservoir.random import scale_to_radius

_FLOOR = 0.01  # a window never closes altogether
_CANDIDATES = 16  # drawn at once; the first one that finds a link is kept


def time_windows(t: NDArray[np.float64], widths: NDArray[np.float64]) -> NDArray[np.float64]:
    """P(t) = 0.01 + 0.99 [16 t^2λ (t^λ − 1)²]^(1/σ), as (times, clusters). Window i peaks at i / (k + 1)."""
    peaks = np.arange(1, len(widths) + 1) / (len(widths) + 1)
    power = t[:, None] ** (-np.log(2) / np.log(peaks))
    windows: NDArray[np.float64] = _FLOOR + (1 - _FLOOR) * (16 * power**2 * (power - 1) ** 2) ** (1 / widths)
    return windows


@cache
def window_widths(clusters: int, alpha: float) -> NDArray[np.float64]:
    """The σ of each window that makes its integral over [0, 1] equal `alpha`, by bisection."""
    t = (np.arange(1000) + 0.5) / 1000
    low, high = np.full(clusters, 1e-3), np.full(clusters, 1e4)
    for _ in range(22):
        middle = np.sqrt(low * high)
        narrow = time_windows(t, middle).mean(axis=0) < alpha
        low, high = np.where(narrow, middle, low), np.where(narrow, high, middle)
    widths: NDArray[np.float64] = np.sqrt(low * high)
    return widths


def grow_clusters(
    units: int,
    clusters: int,
    rng: np.random.Generator,
    *,
    alpha: float = 0.5,
    beta: float = 0.1,
    gamma: float = 4.0,
) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
    """Return the symmetric links (units, units) and each unit's cluster. The first units are the pioneers.

    A candidate U links to a placed unit V with probability β e^(−γ d) P_U(t) P_V(t), equation (4).
    """
    windows = time_windows(np.arange(units) / units, window_widths(clusters, alpha))
    places = rng.random(units) + 1j * rng.random(units)
    cluster = np.arange(units)
    links = np.zeros((units, units), bool)
    placed = clusters
    while placed < units:
        candidates = rng.random(_CANDIDATES) + 1j * rng.random(_CANDIDATES)
        distance = np.abs(candidates[:, None] - places[:placed])
        nearest = distance[:, :clusters].argmin(axis=1)
        window = windows[placed]
        chance = beta * np.exp(-gamma * distance) * window[nearest, None] * window[cluster[:placed]]
        linked = rng.random(chance.shape) < chance
        first = linked.any(axis=1).argmax()
        if linked[first].any():
            places[placed], cluster[placed] = candidates[first], nearest[first]
            links[placed, :placed] = links[:placed, placed] = linked[first]
            placed += 1
    return links, cluster


def clustered_reservoir(
    units: int, clusters: int, radius: float, rng: np.random.Generator
) -> NDArray[np.float64]:
    """W (units, units): uniform random weights on the grown links, scaled to the spectral radius."""
    links, _ = grow_clusters(units, clusters, rng)
    return scale_to_radius(links * rng.uniform(-1, 1, links.shape), radius)


def settled(reservoir: NDArray[np.float64], input_weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """(I − W)⁻¹ Wⁱⁿ: the map from a held input to the limit of x ← Wⁱⁿ u + W x, equation (3)."""
    return np.asarray(np.linalg.solve(np.eye(len(reservoir)) - reservoir, input_weights), np.float64)
