"""Extreme stretches leave no trace, and lasting changes are followed. All the traffic is simulated."""

import numpy as np
import pytest

from streamfesn.simulate.fleet import simulated_traffic
from streamfesn.traffic.fleet import Fleet
from tests.traffic.test_fleet import DAY, WEEK, ahead, feed


def error(traffic, first, last, made=None):
    """Each cell's day-ahead error from the origins `first` to `last`, and that of "same hour yesterday"."""
    made = feed(Fleet(), traffic[:last]) if made is None else made
    truth, naive = (ahead(traffic, start)[: last - first] for start in (first, first - DAY))
    return (np.abs(each - truth).mean(axis=(0, 2)) for each in (made[first:last, :, 0], naive))


@pytest.mark.parametrize("hours", [1, 3])
@pytest.mark.parametrize("days", [2, 3])
@pytest.mark.parametrize("at", [3, 20])
def test_an_overflowed_counter_on_days_running_leaves_no_trace(at, days, hours):
    clean = simulated_traffic(8, 6 * WEEK, events=0)
    spoiled, first = clean.copy(), 3 * WEEK + at
    for day in range(days):
        spoiled[first + DAY * day :][:hours] = 4294967295
    soon = first + DAY * (days + 1)
    for span in ((soon, soon + DAY), (soon, soon + 2 * WEEK)):
        assert next(error(spoiled, *span)).mean() < 1.15 * next(error(clean, *span)).mean()


@pytest.mark.parametrize("factor", [1e-12, 1e-3, 0.3, 8, 1e6, 1e15])
@pytest.mark.parametrize("at", [0, 13, 5 * DAY + 22])
def test_a_change_of_unit_is_followed_as_a_doubling_is(at, factor):
    clean = simulated_traffic(8, 5 * WEEK, events=0)
    changed, first = clean.copy(), 3 * WEEK + at
    changed[first:] *= factor
    made = feed(Fleet(), changed)
    soon = first + 2 * DAY, first + 3 * DAY
    assert next(error(changed, *soon, made)).mean() < 1.25 * factor * next(error(clean, *soon)).mean()
    own, naive = error(changed, first + 3 * DAY, first + WEEK, made)
    assert own.mean() < 0.85 * naive.mean()
    _, lower, upper = made[first + 3 * DAY : -DAY].transpose(2, 0, 1, 3)
    truth = ahead(changed, first + 3 * DAY)
    assert 0.8 < ((lower <= truth) & (truth <= upper)).mean() < 0.97


@pytest.mark.parametrize("noise", [0.05, 0.1])
@pytest.mark.parametrize("later", [2, 5])
def test_a_day_that_moves_by_hours_is_followed_both_ways(later, noise):
    there, back = 3 * WEEK + 2 * DAY, 7 * WEEK + 3 * DAY
    hours = np.arange(9 * WEEK)
    clock = (hours - later * ((hours >= there) & (hours < back)))[:, None] % DAY
    busy = 25 + 70 * np.exp(-0.5 * ((clock - 11) / 2.5) ** 2) + 90 * np.exp(-0.5 * ((clock - 19) / 1.8) ** 2)
    traffic = busy * np.random.default_rng(0).lognormal(0, noise, (len(hours), 4))
    made = feed(Fleet(), traffic)
    for change in (there, back):
        own, naive = error(traffic, change + DAY - 1, change + WEEK, made)
        assert (own < 1.5 * naive).all()
    own, naive = error(traffic, there + WEEK, back - DAY, made)
    assert (own < naive).all()


@pytest.mark.parametrize("factor", [0, 0.3, 4])
@pytest.mark.parametrize("at", [0, 10])
def test_a_cells_own_odd_day_does_not_become_habit(at, factor):
    clean = simulated_traffic(12, 6 * WEEK, events=0)
    odd, first = clean.copy(), 4 * WEEK + DAY + at
    unseen = clean.copy()  # the best that can be done, since the day as it would have been is lost
    odd[first : first + DAY, :4] *= factor
    unseen[first : first + DAY, :4] = np.nan
    made = [feed(Fleet(), each) for each in (odd, unseen)]
    for soon in (first + 2 * DAY, first + WEEK - DAY):
        own, best = (next(error(clean, soon, soon + DAY, each))[:4].mean() for each in made)
        assert own < 1.1 * best


def test_a_new_cell_starts_from_the_fleets_shape():
    traffic = simulated_traffic(60, 2 * WEEK + 2 * DAY, events=0)
    seen, born = traffic.copy(), 2 * WEEK + 19
    seen[:born, 40:] = np.nan
    yhat, truth = feed(Fleet(), seen[: born + 1])[-1, 40:, 0], ahead(traffic, born)[0, 40:]
    flat = traffic[born, 40:, None]
    assert np.abs(yhat - truth).mean() < 0.6 * np.abs(flat - truth).mean()


def test_hours_that_a_cell_has_never_shown_lie_between_their_neighbours():
    traffic = np.where(np.arange(3 * WEEK)[:, None] % DAY < 7, 30.0, 120.0)
    traffic[np.isin(np.arange(3 * WEEK) % DAY, range(1, 5))] = np.nan
    np.testing.assert_allclose(feed(Fleet(), traffic)[-1, 0, 0, 1:5], 30, rtol=0.1)


def test_a_cell_that_only_grows_is_forecast_far_better_than_by_yesterday():
    hours = np.arange(4 * WEEK)[:, None]
    traffic = (100 + 40 * np.sin(hours * np.pi / 12 + np.arange(4))) * (1 + hours / 2000) ** 2
    own, naive = error(traffic.round(1), 2 * WEEK, 4 * WEEK - DAY)
    assert (own < 0.3 * naive).all()


def test_a_cell_whose_days_are_of_two_sorts_follows_the_like_ones_within_the_day():
    rng, clock = np.random.default_rng(0), np.arange(DAY)
    sorts = np.array([50 + 100 * np.exp(-0.5 * ((clock - 12) / 4) ** 2)] * 2)
    sorts[1] *= np.where(clock < 12, 1.3, 0.75)  # a busy morning brings a slack afternoon
    traffic = sorts[rng.integers(2, size=(42, 8))].transpose(0, 2, 1).reshape(-1, 8)
    traffic *= rng.lognormal(0, 0.03, traffic.shape)
    noon = np.arange(4 * WEEK + 11, 6 * WEEK, DAY)
    yhat, truth = (
        feed(Fleet(), traffic)[noon, :, 0, 2:8],
        ahead(np.r_[traffic, traffic[:DAY]], 0)[noon, :, 2:8],
    )
    assert np.abs(yhat - truth).mean() < np.abs(sorts.mean(axis=0)[14:20] - truth).mean()


@pytest.mark.parametrize("weekend", [(1, 2), (3, 4), (4, 5)])
def test_a_cells_own_weekend_is_no_change_of_regime(weekend):
    hours = np.arange(6 * WEEK)[:, None]
    busy = np.where(np.isin(hours // DAY % 7, weekend), 30, 200) * np.exp(
        -0.5 * ((hours % DAY - 13) / 3) ** 2
    )
    traffic = (10 + busy) * np.random.default_rng(0).lognormal(0, 0.08, (len(hours), 4))
    own, naive = error(traffic, 4 * WEEK, 6 * WEEK - DAY)
    assert (own < 0.5 * naive).all()
