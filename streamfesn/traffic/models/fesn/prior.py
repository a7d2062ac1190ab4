"""What a fleet knows before its first reading: see benchmarks/forecast_prior.py, which learns it."""

from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from streamfesn.state.archive import State


@cache
def load_prior(rules: int, units: int) -> State:
    """The reservoirs, the rules' centres, the readouts' weights and the spread of their errors."""
    variant = f"{rules}x{units} "
    stored = msgspec.json.decode(Path(__file__).with_name("prior.json").read_bytes())
    return {
        key.removeprefix(variant): np.array(array) for key, array in stored.items() if key.startswith(variant)
    }
