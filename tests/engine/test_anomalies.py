"""Anomalies through the engine, live, on simulated traffic."""

import numpy as np
import pytest

from streamfesn.engine.engine import Engine
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.alerts import habits
from tests.support.engine import Rig, readings

DAY, WEEK = 24, 168
WARM, CELLS = 3 * WEEK, 8
NOON = WARM + DAY + 12
TRAFFIC = simulated_traffic(CELLS, WARM + 45 * DAY, events=0, noise=0.5)
TRAFFIC = 100 * TRAFFIC / TRAFFIC.mean(axis=0)


class Feed:
    def __init__(self, history=TRAFFIC[:WARM]):
        self.rig, self.hour, self.traffic = Rig(), WARM, TRAFFIC.copy()
        self.rig.traffic(readings(history, START))

    def until(self, stop):
        """Send the hours before `stop` live, and return the anomalies' messages."""
        self.rig.events.clear()
        for hour in range(self.hour, stop):
            ts = START + 3600 * hour
            self.rig.traffic(readings(self.traffic[hour : hour + 1], ts), arrival=ts + 3660)
        self.hour = stop
        sent = [alert for alert in self.rig.published("alert") if alert["kind"] == "anomaly"]
        return [(alert["cell"], alert["state"], alert.get("cause")) for alert in sent]

    @property
    def firing(self):
        return self.rig.engine.stream(None).alerts.firing()["anomaly"]

    def busiest(self, after, cell=0):
        return after + int(TRAFFIC[after : after + DAY, cell].argmax())

    def catches(self, gain, cell=0):
        """The causes that fire within two hours of a fault in the cell's next busiest hour."""
        self.until(start := self.busiest(self.hour, cell))
        self.traffic[start : start + 2, cell] *= gain
        return [cause for *whose, cause in self.until(start + 2) if whose == [f"c{cell}", "firing"]]


GAINS = {"high": 6, "low": 0.1, "sleeping": 0}


@pytest.mark.parametrize(("first", "then"), [(a, b) for a in GAINS for b in GAINS if a != b])
def test_a_new_cause_replaces_the_one_that_is_firing(first, then):
    feed = Feed()
    start = feed.busiest(WARM + DAY) - 3
    feed.traffic[start : start + 3, 0] *= GAINS[first]
    feed.traffic[start + 3 : start + 7, 0] *= GAINS[then]
    assert feed.until(start + 3) == [("c0", "firing", first)]
    assert feed.until(start + 7) == [("c0", "resolved", "replaced"), ("c0", "firing", then)]
    assert feed.until(start + 2 * DAY) == [("c0", "resolved", None)]


@pytest.mark.parametrize("cause", GAINS)
@pytest.mark.parametrize("hours", [3, 12, 20])
def test_a_return_to_the_usual_is_no_new_cause(cause, hours):
    feed = Feed()
    feed.traffic[NOON : NOON + hours, 0] *= GAINS[cause]
    assert feed.until(NOON + 3 * DAY) == [("c0", "firing", cause), ("c0", "resolved", None)]


@pytest.mark.parametrize("cells", [1, CELLS])
@pytest.mark.parametrize("factor", [1e-6, 1e-3, 0.02, 1e3, 1e6])
def test_after_a_change_of_unit_anomalies_resolve_and_an_outage_is_caught(factor, cells):
    feed = Feed()
    feed.traffic[NOON:, :cells] *= factor
    assert len({cell for cell, *_ in feed.until(NOON + DAY)}) == cells
    feed.until(NOON + 4 * DAY)
    assert feed.firing == 0
    assert feed.until(NOON + 6 * DAY) == []
    assert feed.catches(0.002) == ["sleeping"]
    assert feed.catches(0, cell=1) == ["sleeping"]


def test_cells_without_a_rhythm_follow_a_change_of_unit_with_their_fleet():
    flat = np.random.default_rng(0).gamma(20, 5, TRAFFIC.shape)
    feed = Feed(flat[:WARM])
    feed.traffic = flat * np.where(np.arange(len(flat)) < NOON, 1, 1e-3)[:, None]
    feed.until(NOON + DAY)
    assert feed.firing == CELLS
    feed.until(NOON + 4 * DAY)
    assert feed.firing == 0


@pytest.mark.parametrize("signalling", [0, 0.2])
def test_a_sleeping_cell_fires_until_it_wakes_even_if_its_habits_are_dropped(signalling, monkeypatch):
    feed, wakes = Feed(), NOON + 20 * DAY
    feed.traffic[NOON:wakes, 0] = signalling * np.random.default_rng(0).uniform(0.5, 1.5, wakes - NOON)
    assert feed.until(NOON + 10 * DAY) == [("c0", "firing", "sleeping")]
    drop_habits(feed, monkeypatch)
    assert feed.until(wakes) == []
    assert feed.until(wakes + 2 * DAY) == [("c0", "resolved", None)]


def drop_habits(feed, monkeypatch):
    """Open a state in which other code has kept its habits, in another layout."""
    with monkeypatch.context() as other_code:
        other_code.setattr(habits, "habits_fingerprint", lambda: "another")
        state = feed.rig.engine.state()
    state["streams"]["traffic"]["alerts"]["cells"]["habits"] = np.ones(CELLS)
    feed.rig.engine = Engine.from_state(state)


@pytest.mark.parametrize(("gain", "cause"), [(0, "sleeping"), (0.2, "low"), (3, "high")])
def test_a_huge_reading_on_two_days_running_fires_and_blinds_nothing(gain, cause):
    feed = Feed()
    feed.traffic[[NOON, NOON + DAY], 0] = 4294967295
    assert feed.until(NOON + 2 * DAY) == [("c0", "firing", "high"), ("c0", "resolved", None)] * 2
    assert feed.catches(gain) == [cause]


@pytest.mark.parametrize("begins", [2, 12])
def test_a_cell_that_is_idle_each_night_raises_nothing_until_it_is_idle_by_day(begins):
    traffic, quietest = TRAFFIC.copy(), int(TRAFFIC[:DAY, 0].argmin())
    for hour in (-1, 0, 1):
        traffic[(quietest + hour) % DAY :: DAY, 0] = 0
    feed, start = Feed(traffic[:WARM]), WARM + 2 * DAY + quietest + begins
    feed.traffic = traffic
    traffic[start:, 0] = 0
    assert feed.until(start) == []
    assert feed.until(start + 5) == [("c0", "firing", "sleeping")]


def test_habits_are_learned_again_from_the_kept_hours(monkeypatch):
    traffic = TRAFFIC.copy()
    for day in range(0, len(traffic) - DAY, DAY):  # idle for three hours a day, at no fixed time
        traffic[day + 8 + day // DAY * 5 % 12 :][:3, 1] = 0
    feed, unbroken = Feed(traffic[:WARM]), Feed(traffic[:WARM])
    feed.traffic = unbroken.traffic = traffic
    drop_habits(feed, monkeypatch)
    assert len(feed.until(WARM + 4 * DAY)) <= len(unbroken.until(WARM + 4 * DAY)) < 2 * 4
    drop_habits(feed, monkeypatch)
    assert feed.catches(0) == ["sleeping"]


def test_habits_follow_a_history_that_is_sent_again_in_the_right_unit():
    feed = Feed(1e6 * TRAFFIC[:WARM])
    feed.rig.traffic(readings(TRAFFIC[:WARM], START))
    assert feed.until(WARM + 3) == []
    assert feed.catches(0.2) == ["low"]


@pytest.mark.parametrize("first", range(WARM, WARM + WEEK, 29))
def test_an_outage_of_most_cells_raises_nothing_in_the_others(first):
    feed = Feed()
    feed.traffic[first : first + 15, 2:] = 0
    assert {cell for cell, _, _ in feed.until(first + DAY)} == {f"c{cell}" for cell in range(2, CELLS)}


def test_an_outage_in_the_history_blinds_no_cell():
    history = TRAFFIC[:WARM].copy()
    history[WARM - 4 * DAY :][:12, 0] *= 30
    assert Feed(history).catches(0.1) == ["low"]
