"""Simulated traffic as MQTT messages."""

import numpy as np

from streamfesn.simulate.fleet import START, simulated_traffic
from tests.support.engine import Rig, readings


def history(cells, hours, seed=0):
    return readings(simulated_traffic(cells, hours, seed).round(3), START)


def singly(readings):
    return [(f"streamfesn/traffic/{r['cell']}", {"ts": r["ts"], "value": r["value"]}) for r in readings]


def undisturbed(readings):
    """The retained forecasts that `readings` should leave, by topic."""
    rig = Rig()
    rig.traffic(readings)
    return rig.retained


def same_forecast(one, other):
    """To the five digits that are published."""
    return (
        one is not None
        and one["origin"] == other["origin"]
        and all(np.allclose(one[key], other[key], rtol=3e-4) for key in ("yhat", "lower", "upper"))
    )


def write_history(path, readings):
    path.write_text("cell,ts,value\n" + "".join(f"{r['cell']},{r['ts']},{r['value']}\n" for r in readings))
    return path
