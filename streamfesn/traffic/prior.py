"""What a fleet knows before its first reading."""

import numpy as np

from streamfesn.reservoir.fesn import rule_weights
from streamfesn.state.archive import State
from streamfesn.traffic.network import AHEAD, BANDS, DOUBTS, FEATURES, INPUTS
from streamfesn.traffic.readouts import EDGES
from streamfesn.traffic.settings import RULES, UNITS


def load_prior(rules: int, units: int) -> State:
    w_in, w = rule_weights(
        RULES, UNITS, np.array([0.5, 0.5, 0.3, 0.5, 0.7, 0.7]), 0.8, 0.5, np.random.default_rng(0)
    )
    centres = np.array(
        [[0.4, 1.3, 0.15, 0.1], [1.2, 0.7, 0.2, 0.1], [1.8, 0.3, 0.3, 0.1], [1.4, 0.8, 0.6, 0.7]]
    )
    weights, spread = np.zeros((BANDS, FEATURES)), np.zeros((BANDS, DOUBTS))
    weights[:, AHEAD + 7 : RULES * INPUTS : INPUTS] = (
        np.array([1, 0.7, 0.5, 0.2, 0, 0, 0, 0, 0])[:, None] / 2.7
    )
    spread[:, 0], spread[:, 7] = 1, 1
    errors = np.diff(1 / (1 + np.exp(-1.4 * EDGES)))
    return {
        "w_in": w_in * (units > 0),
        "w": w,
        "leak": np.tile([1, 1, 0.5, 0.5, 0.25, 0.25, 0.1, 0.05], RULES),
        "centres": centres * (rules > 1),
        "weights": weights,
        "spread": spread,
        "errors": np.tile(errors, (BANDS, 1)),
    }
