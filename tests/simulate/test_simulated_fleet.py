import numpy as np
import pytest

from streamfesn.simulate.fleet import simulated_traffic


def test_a_longer_run_extends_a_shorter_one_of_the_same_seed():
    long = simulated_traffic(7, 100, seed=3)
    assert long.shape == (100, 7)
    assert (long > 0).all()
    np.testing.assert_array_equal(long[:40], simulated_traffic(7, 40, seed=3))
    assert not np.allclose(long, simulated_traffic(7, 100, seed=4))


def test_nights_are_quiet_and_some_cells_have_a_working_week():
    days = simulated_traffic(200, 8 * 168).reshape(8, 7, 24, 200).mean(axis=0)
    assert np.median(days[:, 4].mean(axis=0) / days[:, 14].mean(axis=0)) < 0.35
    sunday_over_tuesday = days[6].sum(axis=0) / days[1].sum(axis=0)
    assert sunday_over_tuesday.min() < 0.5
    assert sunday_over_tuesday.max() > 1


def test_days_follow_local_time():
    calm = {"noise": 0, "events": 0}
    tokyo = simulated_traffic(3, 48, timezone="Asia/Tokyo", **calm)
    np.testing.assert_allclose(tokyo, simulated_traffic(3, 57, **calm)[9:])


def test_the_asked_share_of_readings_is_missing_and_the_rest_are_unchanged():
    gappy = simulated_traffic(100, 200, missing=0.1)
    assert np.isnan(gappy).mean() == pytest.approx(0.1, abs=0.01)
    np.testing.assert_array_equal(gappy[gappy > 0], simulated_traffic(100, 200)[gappy > 0])
