"""Readings that are not whole hours, from the message to the cell's history and its alerts."""

import numpy as np
import pytest

from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.wire.feed import FeedSettings
from tests.support.engine import Rig, reading

T, HOUR = 1_773_619_200, 3600


def fed(values, more=None, **feed):
    """One cell's quarters, a message each."""
    rig = Rig(EngineSettings(streams={"traffic": StreamSettings(feed=FeedSettings(**feed))}))
    for n, value in enumerate(values):
        rig.traffic([reading("K1", T + 900 * n, value) | (more or {}).get(n, {})])
    return rig


def learned(rig):
    return [value for value in rig.engine.stream(None).fleet.history(0)[1].tolist() if value == value]


def test_a_running_total_is_differenced_once_its_refusal_has_named_the_setting():
    totals = [5_000_000 + 250 * n for n in range(13)]
    rig = fed(totals)
    assert (learned(rig), rig.retained) == ([], {})
    assert '`rollup` to "counter"' in rig.rejections[0].reason
    assert learned(fed(totals, rollup="counter")) == [1000] * 3


def test_the_name_of_a_streams_field_says_how_its_parts_combine():
    assert learned(fed([1, 2, 3, 2], value="dl_mb")) == [8]
    assert learned(fed([1, 2, 3, 2], value="dl_mbps")) == [2]
    assert learned(fed([1, 2, 3, 2], value="users", rollup="max")) == [3]
    rig = fed([1, 2, 3, 2], value="users")
    assert learned(rig) == []
    assert "`rollup`" in rig.rejections[0].reason


def hidden(rig, cell="K1"):
    """The hours, counted from T, that are kept from the model."""
    fleet = rig.engine.stream(None).fleet
    row = fleet.find(cell)
    return ((fleet.history(row)[0][fleet.hidden(row) > 0] - T) // HOUR).tolist()


@pytest.mark.parametrize("rollup", ["sum", "mean", "max"])
@pytest.mark.parametrize("stamp", ["start", "end"])
@pytest.mark.parametrize("value", [0, None])
@pytest.mark.parametrize("quarter", [0, 4, 13, 15])
def test_an_hour_with_a_part_that_is_off_is_not_learned(rollup, stamp, value, quarter):
    rig = Rig(
        EngineSettings(streams={"traffic": StreamSettings(feed=FeedSettings(rollup=rollup, stamp=stamp))})
    )
    for n in range(24):
        mark = {"value": value, "off": True} if n == quarter else {}
        rig.traffic([reading("K1", T + 900 * (n + (stamp == "end")), 1) | mark])
    kept = [hour for hour in range(6) if hour != quarter // 4]
    fleet = rig.engine.stream(None).fleet
    seen = fleet.values_at(np.zeros(6, int), T + HOUR * np.arange(6))
    assert np.flatnonzero(~np.isnan(seen)).tolist() == kept
    assert set(seen[kept]) == {4 if rollup == "sum" else 1}
    assert (rig.outcomes.total(), rig.rejections) == (24, [])


def test_a_total_that_is_off_marks_the_hours_that_it_ends_and_starts():
    totals = [5_000_000 + 250 * n for n in range(25)]
    assert hidden(fed(totals, {5: {"off": True}, 16: {"off": True}}, rollup="counter")) == [1, 3, 4]


def test_a_mark_outlasts_a_restart_and_corrections_and_may_come_afterwards(tmp_path):
    rig = fed([1] * 14, {13: {"off": True}})
    rig.restart(tmp_path)
    rig.traffic([reading("K1", T + 900 * n, 1) for n in range(14, 24)])
    rig.traffic([reading("K1", T + 900 * 14, 2), reading("K1", T + 900 * 5, 1) | {"off": True}])
    assert (hidden(rig), learned(rig)) == ([1, 3], [4, 4, 4, 5, 4, 4])
    rig.traffic([reading("K1", T + 900 * 13, 3)])
    assert hidden(rig) == [1]


@pytest.mark.parametrize(("rollup", "hour"), [("sum", 4000), ("mean", 1000), ("counter", 1000)])
def test_a_part_sent_again_without_its_mark_is_learned_unless_another_has_one(rollup, hour):
    values = [5_000_000 + 250 * n if rollup == "counter" else 1000 for n in range(25)]
    rig = fed(values, {n: {"off": True} for n in (5, 13, 14)}, rollup=rollup)
    rig.traffic([reading("K1", T + 900 * n, values[n]) for n in (5, 13)])
    assert (hidden(rig), learned(rig)) == ([3], [hour] * 6)
    rig.traffic([reading("K1", T + 900 * 14, values[14])])
    assert (hidden(rig), learned(rig)) == ([], [hour] * 6)


@pytest.mark.parametrize("delay", [0, 420, 2400])
def test_a_mark_without_a_value_hides_an_hourly_reading_and_keeps_it(delay):
    rig = Rig()
    rig.traffic([reading("K1", T + HOUR * n + delay, 7) for n in range(6)])
    rig.traffic([reading("K1", T + HOUR * n + delay, None) | {"off": True} for n in (4, 6)])
    assert (hidden(rig), learned(rig)) == ([4, 6], [7] * 6 + [0])


@pytest.mark.parametrize(("rollup", "incomplete"), [("sum", 9), ("mean", 0)])
def test_a_cell_that_loses_a_quarter_each_hour_is_not_silent_and_a_quiet_one_is(rollup, incomplete):
    rig = Rig(EngineSettings(streams={"traffic": StreamSettings(feed=FeedSettings(rollup=rollup))}))
    for n in range(4 * 16):
        cells = ["a", "b", *["lossy"] * (n < 24 or n % 4 != 2), *["quiet"] * (n < 24)]
        rig.traffic([reading(cell, T + 900 * n, 5) for cell in cells], arrival=T + 900 * (n + 1))
        rig.tick(T + 900 * (n + 1) + 700)
    assert [alert["cell"] for alert in rig.published("alert") if alert["kind"] == "silent"] == ["quiet"]
    assert rig.engine.stream(None).incomplete_hours == incomplete


@pytest.mark.parametrize("whole_hours", [0, 6])
def test_a_lossy_cell_that_stops_was_last_heard_in_its_last_part(whole_hours):
    rig = Rig(EngineSettings(streams={"traffic": StreamSettings(feed=FeedSettings(period_minutes=15))}))
    for n in range(4 * 20):
        cells = ["a", "b", *["lossy"] * (n < 4 * 14 and (n < 4 * whole_hours or n % 4 != 2))]
        rig.traffic([reading(cell, T + 900 * n, 5) for cell in cells], arrival=T + 900 * (n + 1))
        rig.tick(T + 900 * (n + 1) + 700)
    (alert,) = rig.published("alert")
    assert alert["last_heard"] in [reading("lossy", T + HOUR * hour, 5)["ts"] for hour in (12, 13)]
