"""Readings that are not whole hours, from the message to the cell's history and its alerts."""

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


def test_an_hour_with_a_part_that_is_off_is_not_learned():
    assert learned(fed([1] * 5 + [0] + [1] * 6, {5: {"off": True}})) == [4, 4]


@pytest.mark.parametrize(("rollup", "incomplete"), [("sum", 9), ("mean", 0)])
def test_a_cell_that_loses_a_quarter_each_hour_is_not_silent_and_a_quiet_one_is(rollup, incomplete):
    rig = Rig(EngineSettings(streams={"traffic": StreamSettings(feed=FeedSettings(rollup=rollup))}))
    for n in range(4 * 16):
        cells = ["a", "b", *["lossy"] * (n < 24 or n % 4 != 2), *["quiet"] * (n < 24)]
        rig.traffic([reading(cell, T + 900 * n, 5) for cell in cells], arrival=T + 900 * (n + 1))
        rig.tick(T + 900 * (n + 1) + 700)
    assert [alert["cell"] for alert in rig.published("alert") if alert["kind"] == "silent"] == ["quiet"]
    assert rig.engine.stream(None).incomplete_hours == incomplete
