"""Groups, windows and renaming through the engine, live: what is published, and what must not be."""

import msgspec
import numpy as np
import pytest

from streamfesn.engine.batch import Reload
from streamfesn.engine.events import CommandRefused
from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.engine.summary import StreamSummary
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.plan import Plan, Window
from streamfesn.wire.feed import FeedSettings
from tests.support.engine import TOPICS, Rig, reading, readings

DAY, WEEK = 24, 168
WARM = 3 * WEEK
SITE = {"site": ["c0", "c1", "c2"]}
TRAFFIC = simulated_traffic(6, WARM + 32 * DAY, events=0, noise=0.5)
TRAFFIC = 100 * TRAFFIC / TRAFFIC.mean(axis=0)


def at(hour):
    return START + 3600 * hour


def settings(capacities=None, **plan):
    return EngineSettings(streams={"traffic": StreamSettings(plan=Plan(**plan), capacities=capacities or {})})


def warm(traffic=TRAFFIC, **chosen):
    rig = Rig(settings(**chosen))
    rig.traffic(readings(traffic[:WARM], START), arrival=at(WARM + DAY))
    return rig


def live(rig, traffic, first, stop, edit=lambda hour, sent: sent):
    for hour in range(first, stop):
        if sent := edit(hour, readings(traffic[hour : hour + 1], at(hour))):
            rig.traffic(sent, arrival=at(hour + 1) + 60)
        rig.tick(at(hour + 1) + 900)


def alerts(rig, cell=None):
    return [(a["cell"], a["kind"], a["state"]) for a in rig.published("alert") if cell in (None, a["cell"])]


def test_a_group_is_not_counted_as_a_cell():
    rig = Rig(settings(groups=SITE))
    live(rig, TRAFFIC, 0, 3)
    summary = StreamSummary.of(rig.engine.stream(None))
    assert (summary.cells, summary.groups, summary.expected, summary.heard) == (6, 1, 6, 6)


@pytest.mark.parametrize("member", ["late", "silent", "new", "removed"])
def test_a_member_that_comes_or_goes_raises_nothing_in_its_group(member, tmp_path):
    sent, change = TRAFFIC.copy(), WARM + 14
    sent[slice(change) if member == "new" else slice(change, None), 0] = np.nan
    rig = warm(sent, groups=SITE)
    live(rig, sent, WARM, change)
    if member == "removed":
        rig.reconfigure(settings(groups={"site": ["c1", "c2"]}))
    rig.restart(tmp_path)
    late = (lambda hour, sent: [*sent, reading("c0", at(hour - 2), TRAFFIC[hour - 2, 0])],) * (
        member == "late"
    )
    live(rig, sent, change, change + 4 * DAY, *late)
    assert alerts(rig, "site") == []
    coming = TRAFFIC[change + 4 * DAY :][:DAY, int(member == "removed") : 3].sum()
    assert sum(rig.forecast("site")["yhat"]) == pytest.approx(coming, rel=0.15)


def test_a_group_has_its_own_capacity_and_alerts():
    sent = TRAFFIC.copy()
    sent[WARM + 3 * DAY + 12 :, :3] = 0
    rig = warm(groups=SITE, capacities={"site": 300})
    live(rig, sent, WARM, WARM + 3 * DAY + 16)
    assert {("site", "congestion", "firing"), ("site", "anomaly", "firing")} <= set(alerts(rig))


@pytest.mark.parametrize("how", ["window", "window and silence", "reading", "reading without a value"])
def test_a_month_of_announced_sleep_raises_nothing_and_leaves_the_demand(how):
    def sleep(hour, sent):
        if hour % DAY < 6:
            sent[0] |= {"value": None if how == "reading without a value" else 0} | (
                {} if windows else {"off": True}
            )
        return sent[hour % DAY < 6 and how == "window and silence" :]

    windows = [Window("c0", at(WARM), at(WARM + 6), "off", repeat="daily")] * how.startswith("window")
    rig, end = warm(groups=SITE, windows=windows), WARM + 30 * DAY
    live(rig, TRAFFIC, WARM, end, sleep)
    assert alerts(rig, "c0") == alerts(rig, "site") == []
    assert sum(rig.forecast("c0")["yhat"][:6]) == pytest.approx(TRAFFIC[end : end + 6, 0].sum(), rel=0.3)


@pytest.mark.parametrize(
    ("rollup", "parts"), [("sum", 1), ("sum", 4), ("mean", 4), ("max", 4), ("counter", 4)]
)
@pytest.mark.parametrize("with_value", [True, False])
def test_a_cell_that_says_it_is_off_hands_its_load_over_with_no_alert_and_no_double_count(
    rollup, parts, with_value
):
    plan = Plan(groups={"pair": ["c0", "c1"]}, mean=rollup == "mean")
    rig = Rig(
        EngineSettings(streams={"traffic": StreamSettings(feed=FeedSettings(rollup=rollup), plan=plan)})
    )
    start, end = 2 * WEEK, 2 * WEEK + 4 * DAY
    sent = TRAFFIC[:end].repeat(parts, axis=0) / (parts if rollup in ("sum", "counter") else 1)
    hours = np.arange(len(sent)) / parts
    off = (hours >= start) & (hours % DAY >= 10.25) & (hours % DAY < 15.25)
    sent[off, 1], sent[off, 0] = sent[off, :2].sum(axis=1), 0
    if rollup == "counter":
        sent = sent.cumsum(axis=0) - sent
    mark = {"off": True} | ({} if with_value else {"value": None})
    batches = [readings(sent[n : n + 1], at(hour)) for n, hour in enumerate(hours)]
    for n in np.flatnonzero(off):
        batches[n][0] |= mark
    rig.traffic([one for batch in batches[: start * parts] for one in batch], arrival=at(start))
    for hour, batch in zip(hours[start * parts :], batches[start * parts :], strict=True):
        rig.traffic(batch, arrival=at(hour + 1 / parts))
        rig.tick(at(hour + 1 / parts) + 60)
    assert alerts(rig, "c0") == alerts(rig, "pair") == []
    for name, cells in (("c0", 1), ("pair", 2)):
        demand = TRAFFIC[end + 10 : end + 16, :cells].sum() / (cells if plan.mean else 1)
        assert sum(rig.forecast(name)["yhat"][10:16]) == pytest.approx(demand, rel=0.15)


def test_a_group_keeps_no_hour_that_only_former_members_had():
    sent = TRAFFIC.copy()
    sent[: WARM - 2 * DAY, 5] = np.nan
    rig = warm(sent, groups=SITE)
    rig.reconfigure(settings(groups={"site": ["c5"]}))
    assert sum(rig.forecast("site")["yhat"]) == pytest.approx(sum(rig.forecast("c5")["yhat"]), rel=0.05)
    rig.command("forget", "c5")
    assert TOPICS.forecast("traffic", "site") not in rig.retained


def test_a_small_member_that_always_sleeps_counts_with_the_hours_beside_its_sleep():
    sent = TRAFFIC * [0.1, 1, 1, 1, 1, 1]
    nightly = Window("c0", at(1), at(5), "off", repeat="daily")
    fleet = warm(sent, groups=SITE, windows=[nightly]).engine.stream(None).fleet
    nights = np.flatnonzero(np.isin(np.arange(WARM) % DAY, range(1, 5)))[4:]
    made = fleet.values_at(np.full(len(nights), fleet.find("site")), at(nights))
    counted = ~np.isnan(made)
    assert counted.mean() > 0.3
    assert (made - sent[nights, 1:3].sum(axis=1))[counted].sum() < 1.5 * sent[nights[counted], 0].sum()


def test_maintenance_of_every_cell_is_no_silent_feed():
    rig = warm(windows=[Window("*", at(WARM + 5), at(WARM + 15), "off")])
    live(rig, TRAFFIC, WARM, WARM + DAY, lambda hour, sent: [] if 5 <= hour - WARM < 15 else sent)
    assert alerts(rig) == []
    live(rig, TRAFFIC, WARM + DAY, WARM + DAY + 5, lambda *_: [])
    assert alerts(rig) == [(None, "silent", "firing")]


def test_a_group_takes_no_readings_and_goes_with_its_line_in_the_file():
    rig = warm(groups=SITE)
    rig.traffic([reading("site", at(WARM), 1)])
    assert "group" in rig.rejections[0].reason
    for action in ("forget", "rename"):
        assert "groups file" in rig.command(action, "site", new_name="x")[0].reason
    rig._apply(Reload(at(WARM), settings()))
    assert TOPICS.forecast("traffic", "site") not in rig.retained
    assert rig.engine.stream(None).fleet.find("site") is None


@pytest.mark.parametrize("new_hours", [0, 3])
def test_a_renamed_cell_is_published_under_its_new_name_with_its_past(new_hours):
    def renamed(_, sent):
        return [sent[0] | {"cell": "north"}, *sent[1:]]

    rig, unbroken = warm(), warm()
    live(rig, TRAFFIC, WARM, WARM + new_hours, renamed)
    assert not any(isinstance(e, CommandRefused) for e in rig.command("rename", "c0", new_name="north"))
    assert TOPICS.forecast("traffic", "c0") not in rig.retained and rig.forecast("north")
    live(rig, TRAFFIC, WARM + new_hours, WARM + 10, renamed)
    live(unbroken, TRAFFIC, WARM, WARM + 10)
    assert rig.forecast("north")["yhat"] == pytest.approx(unbroken.forecast("c0")["yhat"], rel=0.05)
    assert [alert for alert in alerts(rig) if alert[1] != "silent"] == []


def test_an_edited_capacity_shows_in_the_forecast_and_the_alert_before_the_next_reading():
    rig = warm(capacities={"c0": 50})
    live(rig, TRAFFIC, WARM, WARM + 1)
    assert alerts(rig) == [("c0", "congestion", "firing")]
    rig.reconfigure(settings(capacities={"c0": 5000, "c1": 50}), now=at(WARM + 2))
    assert alerts(rig)[1:] == [("c0", "congestion", "resolved"), ("c1", "congestion", "firing")]
    assert rig.forecast("c0")["congestion"] < 0.1 < 0.9 < rig.forecast("c1")["congestion"]


@pytest.mark.parametrize("listed", [{"capacities": {"c0": 5}}, {"groups": SITE}])
def test_a_rename_that_would_cost_a_cell_its_line_in_a_file_is_refused(listed):
    rig = Rig(settings(**listed))
    rig.traffic(readings(TRAFFIC[:2], START))
    assert "edit it and reload first" in rig.command("rename", "c0", new_name="north")[0].reason
    assert rig.forecast("c0")


def test_a_plan_survives_being_stored():
    planned = settings(groups=SITE, windows=[Window("*", 1, 2, "event", 2.5, "weekly")])
    assert msgspec.convert(msgspec.to_builtins(planned), EngineSettings) == planned
