"""Late and corrected hours, which are replayed through the code that learns fresh ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.settings import ForecastSettings
from tests.traffic.test_fleet import DAY, SIZES, WEEK, ahead, feed, send


def resend(fleet, traffic, hour):
    rows = np.arange(traffic.shape[1])
    return fleet.learn(rows, np.full(len(rows), START + 3600 * hour), traffic[hour])


@pytest.mark.parametrize("cells", [1, 20])
@pytest.mark.parametrize(("age", "now"), [(0, 11), (0, 1), (2, 1), (15, 11), (23, 24)])
@pytest.mark.parametrize("factor", [1e6, 0.5, 0, np.nan])
def test_an_hour_corrected_within_a_day_leaves_no_trace_then_or_later(factor, age, now, cells):
    traffic = simulated_traffic(cells, 7 * WEEK, events=0)  # longer than the kept history
    end, rows = 6 * WEEK + now, np.arange(min(cells, 5))
    hour, wrong = end - 1 - age, traffic[:end].copy()
    wrong[hour, rows] *= factor
    fleet, right = Fleet(), feed(Fleet(), traffic)
    feed(fleet, wrong)
    assert resend(fleet, traffic, hour).changed.tolist() == rows.tolist()
    np.testing.assert_allclose(np.stack(fleet.forecast(rows)[1:], 1), right[end - 1, rows], rtol=1e-3)
    np.testing.assert_allclose(feed(fleet, traffic[end:], end)[2:], right[end + 2 :], rtol=1e-3)


def test_a_correction_followed_by_days_of_hours_in_one_call_is_as_if_sent_apart():
    traffic, fleets = simulated_traffic(1, 7 * WEEK, events=0), (Fleet(), Fleet())
    hours = np.arange(6 * WEEK - 1, 7 * WEEK)
    for fleet, parts in zip(fleets, ([hours], [hours[:1], hours[1:]]), strict=True):
        feed(fleet, np.r_[traffic[: hours[0]], [[0.0]]])
        for part in parts:
            fleet.learn(0 * part, START + 3600 * part, traffic[part, 0])
    np.testing.assert_allclose(*(fleet.forecast([0]).yhat for fleet in fleets), rtol=1e-3)


def test_an_hour_that_is_late_every_day_is_learned():
    hours = np.arange(4 * WEEK)
    traffic = np.where((hours % DAY == 18) & (hours > WEEK), 110.0, 100.0)[:, None]
    traffic *= np.random.default_rng(0).normal(1, 0.02, traffic.shape)
    fleet = Fleet()
    for hour in hours + (hours > WEEK) * ((hours % DAY == 18) * 1 - (hours % DAY == 19)):
        send(fleet, "c0", hour, traffic[hour, 0])
    in_order = feed(Fleet(), traffic)[-1, 0, 0]
    assert in_order[18] > 105
    np.testing.assert_allclose(fleet.forecast([0]).yhat[0], in_order, rtol=1e-3)


def test_a_feed_that_corrects_every_hour_is_forecast_as_well_as_a_clean_one():
    traffic = simulated_traffic(10, 4 * WEEK, events=0)
    first, fleet, made = 2 * WEEK, Fleet(), []
    feed(fleet, traffic[:first])
    for hour in range(first, len(traffic) - DAY):
        resend(fleet, 0.7 * traffic, hour)
        made.append(fleet.forecast(resend(fleet, traffic, hour).changed).yhat)
    clean, corrected = (
        (np.abs(each - ahead(traffic, first)) / traffic.mean(axis=0)[:, None]).mean()
        for each in (feed(Fleet(), traffic)[first:-DAY, :, 0], np.array(made))
    )
    assert corrected < 1.001 * clean


def test_a_day_of_zeros_that_is_corrected_leaves_no_trace():
    traffic = simulated_traffic(1, 3 * WEEK, events=0)
    fleet = Fleet()
    feed(fleet, np.r_[traffic[:-DAY], np.zeros((DAY, 1))])
    feed(fleet, traffic[-DAY:], len(traffic) - DAY)
    np.testing.assert_allclose(fleet.forecast([0]).yhat[0], feed(Fleet(), traffic)[-1, 0, 0], rtol=0.03)


def test_history_in_many_messages_is_replayed_once_when_a_forecast_is_wanted():
    fleet = Fleet()
    for hour in (800, *range(800)):
        send(fleet, "c0", hour, 1.0 + hour % DAY)
    assert fleet.pending == 1 and fleet.standing([0]).yhat[0, 0] == pytest.approx(9, rel=0.1)
    assert fleet.forecast([0]).yhat[0, 9] == pytest.approx(19, rel=0.05)
    assert fleet.pending == 0


def test_the_papers_recipe_uses_a_correction_too():
    fleet = Fleet(ForecastSettings(preset="paper"))
    feed(fleet, np.ones((3 * DAY, 1)))
    send(fleet, "c0", 3 * DAY - 1, 2.0)
    assert fleet.forecast([0]).yhat[0, -1] == 2


@given(SIZES, st.lists(st.tuples(st.integers(0, 150), SIZES), max_size=12))
def test_no_correction_breaks_a_forecast(size, changes):
    fleet = Fleet()
    feed(fleet, np.r_[np.resize([size, size / 2, size, size / 3, np.nan], 149), 1][:, None])
    for hour, value in (*changes, (151, 1.0)):
        send(fleet, "c0", hour, value)
        _, yhat, lower, upper = fleet.forecast([0])
        assert np.isfinite(upper).all() and ((lower >= 0) & (lower <= yhat) & (yhat <= upper)).all()
