"""Breaks in the readings, and the ends of what times and bounds may be. The traffic is simulated."""

from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest

from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.plan import Plan
from streamfesn.traffic.replay import Replay
from streamfesn.traffic.settings import ForecastSettings
from tests.traffic.test_fleet import DAY, feed


@pytest.mark.parametrize("days", [3, 10, 40])
def test_after_a_break_of_the_whole_fleet_the_order_of_cells_does_not_matter(days):
    traffic, names = simulated_traffic(10, (38 + days + 2) * DAY), [f"c{cell}" for cell in range(10)]
    traffic[38 * DAY : -2 * DAY], traffic[-2 * DAY, 0] = np.nan, np.nan  # one is back an hour later
    forward, backward = feed(Fleet(), traffic, 0, names), feed(Fleet(), traffic[:, ::-1], 0, names[::-1])
    np.testing.assert_allclose(forward[-2 * DAY :], backward[-2 * DAY :, ::-1], rtol=1e-4)


def test_a_cell_that_returns_after_a_restart_learns_its_last_day_by_the_calendar():
    traffic, back = simulated_traffic(2, 112 * DAY), 110 * DAY
    traffic[400:back, 0] = np.nan
    fleet = Fleet(ForecastSettings(retire_days=200))
    feed(fleet, traffic[:back])
    restarted = Fleet.from_state(deepcopy(fleet.state()))
    np.testing.assert_array_equal(feed(restarted, traffic[back:], back), feed(fleet, traffic[back:], back))


def test_a_group_has_a_forecast_though_its_cells_end_with_a_lone_hour_after_a_break():
    traffic = simulated_traffic(2, 500)
    traffic[400:-1] = np.nan
    hours, cells = np.nonzero(~np.isnan(traffic))
    table = SimpleNamespace(
        names=["a", "b"], cell=cells, ts=START + 3600 * hours, value=traffic[hours, cells]
    )
    fleet = Replay(table, ForecastSettings(), Plan(groups={"site": ["a", "b"]})).to_the_end(outlooks=False)
    made = fleet.standing(fleet.rows(["site"]))
    assert made.origin[0] == START + 3600 * 399
    assert made.yhat.mean() == pytest.approx(2 * traffic[300:400].mean(), rel=0.3)


def test_hours_counted_from_zero_are_learned_west_of_greenwich():
    fleet, hours = Fleet(ForecastSettings(timezone="America/Chicago")), np.arange(14 * DAY)
    fleet.learn(fleet.rows(["a"] * len(hours)), 3600 * hours, 10 + hours % DAY)
    np.testing.assert_allclose(fleet.forecast([0]).yhat[0], 10 + np.arange(DAY), rtol=0.05)


def test_a_minimum_far_below_any_reading_gives_finite_forecasts():
    assert np.isfinite(feed(Fleet(ForecastSettings(minimum=-1e300)), simulated_traffic(2, 100))).all()


def test_an_outage_is_one_at_any_minimum():
    traffic = simulated_traffic(1, 600)
    traffic[:30] = traffic[400:480] = 0
    raised = feed(Fleet(ForecastSettings(minimum=0.1)), traffic + 0.1)
    np.testing.assert_allclose(raised[-DAY:], feed(Fleet(), traffic)[-DAY:] + 0.1, rtol=1e-3)
