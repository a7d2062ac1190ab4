"""The alerts of a format 1 state, in today's layout. Their habits are learned again."""

import numpy as np

from streamfesn.state.archive import State
from streamfesn.traffic.alerts.anomaly import ANOMALY
from streamfesn.traffic.alerts.habits import HIGH, LOW, SLEEPING
from streamfesn.traffic.migrations import recast
from streamfesn.traffic.outlook.calls import CALL, COUNTS


def alerts_from_format_1(state: State) -> State:
    calls = {"calls": {"call": np.zeros(0, CALL)}, "counts": np.zeros(1, COUNTS)}
    cells = dict(state["cells"])
    watch = cells.pop("watch")
    cells["anomaly"] = anomalies = recast(watch, ANOMALY)
    shown = [watch["idle"] > 0, watch["surprise"] > 0, watch["surprise"] < 0]  # by its newest hour
    anomalies["cause"] = np.select(shown, [SLEEPING, HIGH, LOW])
    anomalies["since"] = watch["hour"] // 3600 - watch["idle"]
    return state | {"cells": cells, "calls": calls, "habits_fingerprint": None}
