"""What a fleet knows before its first reading: see benchmarks/forecast_prior.py, which learns it.

prior.json holds each weight under the name of its input, so inputs can be added, dropped or reordered.
One that it lacks starts at zero.
"""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamfesn.compiled import Array
from streamfesn.state.archive import State
from streamfesn.traffic.models.fesn.inputs import DRIVES, PREMISES, RULED, SPREAD
from streamfesn.traffic.models.fesn.network import INPUT_NAMES
from streamfesn.traffic.settings import RULES, UNITS

PATH = Path(__file__).with_name("prior.json")
_FEATURES = INPUT_NAMES + [f"{rule}.{name}" for rule in range(RULES) for name in RULED]
_FEATURES += [f"{rule}.state.{unit}" for rule in range(RULES) for unit in range(UNITS)]
# The arrays that have an axis of inputs: that axis, and their names.
NAMED = {"w_in": (0, DRIVES), "centres": (1, PREMISES), "weights": (1, _FEATURES), "spread": (1, SPREAD)}


@cache
def load_prior(rules: int, units: int) -> State:
    """The reservoirs, the rules' centres, the readouts' weights and the distribution of their errors."""
    stored = msgspec.json.decode(PATH.read_bytes())[f"{rules}x{units}"]
    return {key: _in_order(key, held) if key in NAMED else np.array(held) for key, held in stored.items()}


def by_name(prior: State) -> dict[str, Any]:
    """The prior as prior.json holds it."""
    stored = {key: np.asarray(array, np.float64).round(5) for key, array in prior.items()}
    return {
        key: dict(zip(NAMED[key][1], np.moveaxis(array, NAMED[key][0], 0).tolist(), strict=True))
        if key in NAMED
        else array.tolist()
        for key, array in stored.items()
    }


def _in_order(key: str, held: dict[str, list[float]]) -> Array:
    axis, names = NAMED[key]
    zeros = [0.0] * len(next(iter(held.values())))
    return np.stack([held.get(name, zeros) for name in names], axis)
