"""Groups and announced windows, on the fleet itself."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfesn.errors import InputError
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.plan import Plan, Window
from streamfesn.traffic.planned import PlannedFleet
from streamfesn.traffic.settings import ForecastSettings

DAY, WEEK = 24, 168
SITE = Plan(groups={"site": ["c0", "c1", "c2"]})


def at(hour):
    return START + 3600 * hour


def follow(fleet, traffic, first=0, off=None):
    """Send (hours, cells) but for NaN, and return each part that was taken."""
    hours, cells = np.nonzero(~np.isnan(traffic))
    rows, parts = fleet.rows([f"c{cell}" for cell in cells]), []
    marks = None if off is None else off[hours, cells]
    fleet.follow(
        rows, at(first + hours), traffic[hours, cells], marks, with_forecasts=True, then=parts.append
    )
    fleet.catch_up()
    return parts


def fed(traffic, plan=None, **settings):
    follow(fleet := PlannedFleet(ForecastSettings(**settings), plan), traffic)
    return fleet


def kept(fleet, name):
    return fleet.history(fleet.find(name))[1]


def yhat(fleet, name):
    return fleet.forecast([fleet.find(name)]).yhat[0]


def apart(one, other):
    return np.abs(one - other).sum() / other.sum()


@pytest.mark.parametrize("mean", [False, True])
def test_a_group_is_the_sum_or_mean_of_its_cells_and_has_its_own_forecast(mean):
    traffic = simulated_traffic(4, 3 * WEEK + DAY, events=0)
    groups = {"site": ["c0", "c1", "c2"], "pair": ["c2", "c3", "never heard"]}
    fleet = fed(traffic[:-DAY], Plan(groups=groups, mean=mean))
    for name, cells in (("site", [0, 1, 2]), ("pair", [2, 3])):
        whole = (np.mean if mean else np.sum)(traffic[:, cells], axis=1)
        np.testing.assert_allclose(kept(fleet, name), whole[:-DAY], rtol=1e-6)
        assert apart(yhat(fleet, name), whole[-DAY:]) < 0.15


@given(st.permutations(range(36)), st.sets(st.integers(1, 35), max_size=8))
def test_in_whatever_order_readings_come_a_group_ends_as_their_sum(order, cuts):
    values, fleet = 1.0 + np.arange(36) % 7, PlannedFleet(plan=SITE)
    for some in np.split(np.array(order), sorted(cuts)):
        rows = fleet.rows([f"c{cell}" for cell in some % 3])
        fleet.follow(rows, at(some // 3), values[some], then=lambda _: None)
    fleet.catch_up()
    assert kept(fleet, "site").tolist() == values.reshape(12, 3).sum(axis=1).tolist()


def test_a_late_member_is_waited_for_then_stood_in_for_then_counted():
    traffic = simulated_traffic(3, 3 * WEEK + 12, events=0)
    late = traffic.copy()
    late[-2:, 0] = np.nan
    fleet = fed(late[:-1], SITE)
    assert len(kept(fleet, "site")) == len(traffic) - 2
    follow(fleet, late[-1:], len(late) - 1)
    assert apart(kept(fleet, "site")[-2:], traffic[-2:].sum(axis=1)) < 0.15
    follow(fleet, traffic[-2:, :1], len(late) - 2)
    np.testing.assert_allclose(kept(fleet, "site"), traffic.sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize("member", ["silent", "new", "removed", "forgotten"])
def test_a_change_of_members_is_no_step_in_the_group(member):
    traffic = simulated_traffic(3, 4 * WEEK + DAY, events=0)
    traffic /= traffic.mean(axis=0)
    sent, change = traffic[:-DAY].copy(), 3 * WEEK + 10
    sent[slice(change) if member == "new" else slice(change, None), 0] = np.nan
    fleet = fed(sent[:change], SITE)
    if member == "removed":
        fleet.replan(Plan(groups={"site": ["c1", "c2"]}))
    elif member == "forgotten":
        fleet.forget([fleet.find("c0")])
    parts = [part for part in follow(fleet, sent[change:], change) if part.source is None]
    whole = traffic[:, 0 if member in ("silent", "new") else 1 :].sum(axis=1)
    assert not (np.abs(np.concatenate([part.learned.surprise for part in parts])) > 6).any()
    assert apart(kept(fleet, "site"), whole[:-DAY]) < 0.1
    assert apart(yhat(fleet, "site"), whole[-DAY:]) < 0.15


def test_a_group_made_later_has_the_past_of_its_cells():
    traffic = simulated_traffic(3, 2 * WEEK, events=0)
    fleet = fed(traffic)
    fleet.replan(SITE)
    assert apart(yhat(fleet, "site"), yhat(fed(traffic, SITE), "site")) < 0.02
    fleet.replan(Plan())
    assert fleet.dropped_groups().tolist() == [fleet.find("site")]


def test_groups_that_could_be_wrong_are_refused():
    with pytest.raises(InputError, match="name of a cell"):
        fed(np.ones((1, 2))).replan(Plan(groups={"c1": ["c0"]}))
    with pytest.raises(InputError, match="maximum"):
        PlannedFleet(ForecastSettings(maximum=100), SITE)


@pytest.mark.parametrize("told", ["before", "afterwards", "on the reading", "and then no reading comes"])
def test_after_a_month_of_announced_sleep_the_night_forecast_is_still_demand(told):
    demand = simulated_traffic(3, 7 * WEEK - 2, events=0)
    hours = np.arange(len(demand))
    asleep = np.outer(
        (hours >= len(hours) - 30 * DAY) & (hours % DAY >= 1) & (hours % DAY < 5), [True, False, False]
    )
    first = int(hours[asleep[:, 0]][0])
    nightly = Plan(
        groups=SITE.groups, windows=[Window("c0", at(first), at(first + 4), "off", repeat="daily")]
    )
    fleet = PlannedFleet(plan=SITE if told in ("afterwards", "on the reading") else nightly)
    sent = np.where(asleep, np.nan if told == "and then no reading comes" else 0, demand)
    follow(fleet, sent, off=asleep if told == "on the reading" else None)
    if told == "afterwards":
        assert yhat(fleet, "c0")[3:7].sum() < 0.3 * yhat(fed(demand), "c0")[3:7].sum()
        fleet.replan(nightly)
    awake = fed(demand, SITE)
    for name in ("c0", "site"):
        assert apart(yhat(fleet, name)[3:7], yhat(awake, name)[3:7]) < 0.2
    np.testing.assert_allclose(
        kept(fleet, "c0"), sent[~np.isnan(sent[:, 0]), 0][-len(kept(fleet, "c0")) :], 1e-6
    )


def test_a_window_that_is_withdrawn_gives_its_hours_back():
    traffic = simulated_traffic(1, 2 * WEEK, events=0)
    fleet = fed(traffic, Plan(windows=[Window("*", at(WEEK), at(2 * WEEK), "off")]))
    assert fleet.forecast([0]).origin == at(2 * WEEK - 1)
    assert np.flatnonzero(fleet.hidden(0)).tolist() == list(range(WEEK, 2 * WEEK))
    fleet = PlannedFleet.from_state(fleet.state())
    fleet.replan(Plan())
    assert apart(yhat(fleet, "c0"), yhat(fed(traffic), "c0")) < 0.05
    assert not fleet.hidden(0).any()


def test_a_window_repeats_by_the_local_clock_and_covers_each_hour_that_it_touches():
    rome = ZoneInfo("Europe/Rome")
    start = int(datetime(2024, 3, 28, 4, 30, tzinfo=rome).timestamp())
    plan = Plan(windows=[Window("c0", start, start + 3600, "off", repeat="daily")])
    fleet = PlannedFleet(ForecastSettings(timezone="Europe/Rome"), plan)
    follow(fleet, np.ones((WEEK, 1)), 85 * DAY)
    off = [datetime.fromtimestamp(ts, rome) for ts in fleet.history(0)[0][fleet.hidden(0) > 0].tolist()]
    assert [(t.day, t.hour) for t in off] == [(day, hour) for day in (28, 29, 30, 31, 1) for hour in (4, 5)]


@pytest.mark.parametrize("factor", [3.0, None])
@pytest.mark.parametrize("whose", ["c0", "site"])
def test_an_event_scales_the_forecast_and_does_not_become_habit(factor, whose):
    usual = simulated_traffic(3, 4 * WEEK + 12, events=0, noise=0.3)
    evenings = [day * DAY + 19 for day in (10, 17, 26, 27, 28)]
    windows = [Window(whose, at(hour), at(hour + 3), "event", factor) for hour in evenings]
    sent, crowded = usual.copy(), slice(1 if whose == "c0" else 3)
    for hour in evenings:
        sent[hour : hour + 3, crowded] *= 3
    fleet, plain = (
        fed(sent, Plan(groups=SITE.groups, windows=windows), horizon=48),
        fed(usual, SITE, horizon=48),
    )
    wanted = np.array([yhat(plain, f"c{cell}") for cell in range(3)])
    wanted[crowded, 7:10] *= 3
    for name, right in (("c0", wanted[0]), ("c2", wanted[2]), ("site", wanted.sum(axis=0))):
        for evening in (slice(7, 10), slice(31, 34)):
            assert apart(yhat(fleet, name)[evening], right[evening]) < 0.15


@pytest.mark.parametrize("already_reporting", [False, True])
def test_a_renamed_cell_keeps_its_past_and_its_place_in_a_group(already_reporting):
    traffic = simulated_traffic(2, 3 * WEEK, events=0)
    switch = len(traffic) - 5 * already_reporting
    plan, renamed = (
        Plan(groups={"site": ["c1", "c2"]}),
        np.c_[np.full(len(traffic), np.nan), traffic[:, ::-1]],
    )
    fleet = fed(traffic[:switch], plan)
    follow(fleet, renamed[switch:], switch)
    fleet.rename(fleet.find("c0"), "c2")
    assert fleet.find("c0") is None
    assert apart(yhat(fleet, "c2"), yhat(fed(renamed, plan), "c2")) < 0.03  # as for history that comes late
    np.testing.assert_allclose(kept(fleet, "site"), traffic.sum(axis=1), rtol=1e-6)


def test_cells_that_reported_before_there_was_any_group_are_no_new_members():
    traffic = simulated_traffic(3, 2 * WEEK + 3 * DAY + 1, events=0)
    fleet = fed(traffic[: 2 * WEEK])
    fleet.replan(SITE)
    fleet.catch_up()
    made = [part for part in follow(fleet, traffic[2 * WEEK :], 2 * WEEK) if part.source is None]
    assert [len(part.ts) for part in made] == [1] * (3 * DAY + 1)
