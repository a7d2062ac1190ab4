"""The facts of a format 1 state, in today's layout. What was learned from them is left behind."""

import numpy as np
from numpy.typing import DTypeLike

from streamfesn.compiled import Array
from streamfesn.state.archive import State
from streamfesn.traffic.history import ASIDE, BOOK, TALLY, UP_TO_DATE
from streamfesn.traffic.outlook.calls import CALL, COUNTS


def fleet_from_format_1(state: State) -> State:
    history, board = state["history"], state["board"]
    table = history["table"] | {"book": _recast(history["table"]["book"], BOOK)}
    table["book"]["since"] = UP_TO_DATE
    return {key: state[key] for key in ("settings", "names", "free", "drift")} | {
        "history": {
            "table": table,
            "aside": np.zeros(0, ASIDE),
            "mark": history["mark"],
            "tally": _recast(history["tally"], TALLY),
        },
        "board": board | {"table": board["table"] | {"origin": table["origin"].copy()}},
        "reviewed": state["schedule"][2],
        "learned": {"fingerprint": None},
        "calibration": {"fingerprint": None},
    }


def alerts_from_format_1(state: State) -> State:
    return state | {"calls": {"calls": {"call": np.zeros(0, CALL)}, "counts": np.zeros(1, COUNTS)}}


def _recast(records: Array, dtype: DTypeLike) -> Array:
    """The records under another layout: its fields of the same names, and zero in the others."""
    recast = np.zeros(len(records), dtype)
    for name in set(recast.dtype.names or ()) & set(records.dtype.names or ()):
        recast[name] = records[name]
    return recast
