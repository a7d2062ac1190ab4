"""The facts of a format 1 state, in today's layout. What was learned from them is left behind."""

import numpy as np
from numpy.typing import DTypeLike

from streamfesn.compiled import Array
from streamfesn.state.archive import State
from streamfesn.traffic.history import ASIDE, BOOK, TALLY, UP_TO_DATE


def fleet_from_format_1(state: State) -> State:
    history, board = state["history"], state["board"]
    table = history["table"] | {"book": recast(history["table"]["book"], BOOK)}
    table["book"]["since"] = UP_TO_DATE
    return {key: state[key] for key in ("settings", "names", "free", "drift")} | {
        "history": {
            "table": table,
            "aside": np.zeros(0, ASIDE),
            "mark": history["mark"],
            "tally": recast(history["tally"], TALLY),
        },
        "board": board | {"table": board["table"] | {"origin": table["origin"].copy()}},
        "reviewed": state["schedule"][2],
        "learned": {"fingerprint": None},
        "calibration": {"fingerprint": None},
    }


def recast(records: Array, dtype: DTypeLike) -> Array:
    """The records under another layout: its fields of the same names, and zero in the others."""
    result = np.zeros(len(records), dtype)
    for name in set(result.dtype.names or ()) & set(records.dtype.names or ()):
        result[name] = records[name]
    return result
