"""A history skips the forecasts that nobody would see, and comes to the same. The traffic is simulated."""

import gc

import numpy as np
import pytest

from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.plan import Plan
from tests.support.engine import Rig, readings

DAY, CELLS = 24, 12
HISTORY, HOURS = 12 * DAY, 15 * DAY
GROUPS = {"site": ["c0", "c1"], "ends early": ["c2", "c3"], "with a stranger": ["c4", "nowhere"]}


def fed(size, groups):
    """After a history in batches of this size, and after live hours in which a cell sleeps."""
    traffic = simulated_traffic(CELLS, HOURS, missing=0.02)
    traffic[HISTORY - 9 : HISTORY, 2:4] = np.nan
    traffic[-12:, 5] = 0
    sent = readings(traffic[:HISTORY], START)
    sent.append(sent[-1] | {"value": None, "ts": START + 3600 * HISTORY})
    stream = StreamSettings(plan=Plan(groups=groups), capacities={"c0": 900})
    rig = Rig(EngineSettings(streams={"traffic": stream}))
    for first in range(0, len(sent), size):
        rig.traffic(sent[first : first + size], arrival=START + 3600 * (HISTORY + 2 * DAY))
    loaded = dict(rig.retained)
    for hour in range(HISTORY, HOURS):
        ts = START + 3600 * hour
        rig.traffic(readings(traffic[hour : hour + 1], ts), arrival=ts + 3660)
    return loaded, rig


def assert_alike(one, other):
    (loaded, rig), (other_loaded, other_rig) = one, other
    assert loaded == other_loaded and len(loaded) >= CELLS
    assert rig.retained == other_rig.retained
    assert rig.published("alert") == other_rig.published("alert")
    assert ("c5", "sleeping") in {(alert["cell"], alert.get("cause")) for alert in rig.published("alert")}
    scores = (each.engine.stream(None).fleet.scores()[:3] for each in (rig, other_rig))
    np.testing.assert_allclose(*scores, equal_nan=False)


@pytest.mark.parametrize("size", [100, 10**6])
def test_forecasts_scores_and_alerts_are_those_of_a_history_sent_singly(size):
    assert_alike(fed(size, {}), fed(1, {}))


@pytest.mark.parametrize("size", [100, 10**6])
def test_groups_lose_nothing_by_the_skipping(size, monkeypatch):
    skipping = fed(size, GROUPS)
    monkeypatch.setattr("streamfesn.engine.stream.last_times", lambda names, *_: np.zeros(len(names), int))
    assert_alike(skipping, fed(size, GROUPS))


@pytest.mark.parametrize("in_columns", [False, True])
def test_a_batch_leaves_none_of_its_readings_to_the_garbage_collector(in_columns):
    """The daemon seldom runs it, so whatever a cycle holds would pile up."""
    rig, sent = Rig(), readings(simulated_traffic(CELLS, 3), START)
    batch = {key: [one[key] for one in sent] for key in sent[0]} if in_columns else sent
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        rig.send("streamfesn/traffic", batch)
        gc.collect()
        assert not {type(x) for x in gc.garbage if str(type(x).__module__).startswith("streamfesn.wire")}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
