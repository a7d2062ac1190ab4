"""The facts of a format 1 state, in today's layout. What was learned from them is left behind."""

import numpy as np
from numpy.typing import DTypeLike

from streamfesn.compiled import Array
from streamfesn.state.archive import State
from streamfesn.traffic.alerts.anomaly import ANOMALY
from streamfesn.traffic.alerts.habits import HIGH, LOW, SLEEPING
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
    calls = {"calls": {"call": np.zeros(0, CALL)}, "counts": np.zeros(1, COUNTS)}
    cells = dict(state["cells"])
    watch = cells.pop("watch")
    cells["anomaly"] = anomalies = _recast(watch, ANOMALY)
    shown = [watch["idle"] > 0, watch["surprise"] > 0, watch["surprise"] < 0]  # by its newest hour
    anomalies["cause"] = np.select(shown, [SLEEPING, HIGH, LOW])
    anomalies["since"] = watch["hour"] // 3600 - watch["idle"]
    return state | {"cells": cells, "calls": calls, "habits_fingerprint": None}


def _recast(records: Array, dtype: DTypeLike) -> Array:
    """The records under another layout: its fields of the same names, and zero in the others."""
    recast = np.zeros(len(records), dtype)
    for name in set(recast.dtype.names or ()) & set(records.dtype.names or ()):
        recast[name] = records[name]
    return recast
