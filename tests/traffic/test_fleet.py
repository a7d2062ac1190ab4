"""The fleet's promises: what each reading means, and forecasts that depend on the hours alone."""

import doctest
from datetime import UTC, date, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamfesn.traffic.fleet
from streamfesn.errors import InputError
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.fleet import Fleet, Outcome
from streamfesn.traffic.history import KEPT_HOURS
from streamfesn.traffic.settings import ForecastSettings

DAY, WEEK = 24, 168


def feed(fleet, traffic, first=0, names=None):
    """Learn (hours, cells) in one call. Returns forecasts (hours, cells, 3, horizon) from each reading."""
    hours, cells = traffic.shape
    rows = fleet.rows(names or [f"c{cell}" for cell in range(cells)])
    made = np.full((traffic.size, 3, fleet.settings.horizon), np.nan, np.float32)
    ts = np.repeat(START + 3600 * np.arange(first, first + hours), cells)
    fleet.learn(np.tile(rows, hours), ts, traffic.ravel(), made)
    return made.reshape(hours, cells, 3, -1)


def ahead(traffic, first, horizon=DAY):
    """What followed (origins, cells, horizon) each origin from `first` on."""
    return np.lib.stride_tricks.sliding_window_view(traffic[first + 1 :], horizon, axis=0)


def send(fleet, name, hour, value):
    return fleet.learn(fleet.rows([name]), [START + 3600 * hour], [value])


def bytes_in(state):
    if isinstance(state, dict | list):
        return sum(map(bytes_in, state.values() if isinstance(state, dict) else state))
    return getattr(state, "nbytes", 8)


def test_the_example_in_the_docstring_runs():
    assert doctest.testmod(streamfesn.traffic.fleet) == (0, 4)


@pytest.mark.parametrize(("cells", "missing"), [(2, 0.2), (7, 0.1), (150, 0.02)])
def test_forecasts_depend_neither_on_order_within_an_hour_nor_batches_nor_rows_nor_restarts(
    cells, missing, tmp_path
):
    traffic = simulated_traffic(cells, 300, missing=missing)
    traffic[:40, 0] = traffic[200:, 1] = traffic[100:130] = np.nan
    whole = feed(Fleet(), traffic)
    rng, fleet = np.random.default_rng(0), Fleet()
    for hour, values in enumerate(traffic):
        for part in np.array_split(rng.permutation(np.flatnonzero(~np.isnan(values))), 3):
            rows = fleet.rows([f"c{cell}" for cell in part])
            fleet.learn(rows, np.full(len(part), START + 3600 * hour), values[part])
            np.testing.assert_allclose(np.stack(fleet.forecast(rows)[1:], 1), whole[hour, part], rtol=1e-5)
            if rng.random() < 0.01:
                fleet.save(tmp_path / "fleet")
                fleet = Fleet.load(tmp_path / "fleet")


def test_no_forecast_depends_on_another_cells_reading_of_the_same_hour():
    traffic = simulated_traffic(3, 60)
    made = feed(Fleet(), traffic)
    for hour in range(1, 60):
        other = traffic[: hour + 1].copy()
        other[hour, 0] *= 3
        assert (feed(Fleet(), other)[hour, 1:] == made[hour, 1:]).all()


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 5), st.integers(0, 3)), max_size=40))
def test_the_last_value_stands_even_one_seen_before(sent):
    seen, wanted = {}, []
    for cell, hour, value in sent:
        values = seen.setdefault((cell, hour), [])
        wanted.append(
            Outcome.DUPLICATE if [value] == values[-1:] else Outcome.CORRECTED if values else Outcome.ACCEPTED
        )
        values.append(value)
    fleet = Fleet()
    fleet.rows(["a", "b"])
    rows, hours, values = np.array(sent, np.int64).reshape(-1, 3).T
    half, ts = len(sent) // 2, START + 3600 * hours
    outcomes = fleet.learn(rows[:half], ts[:half], values[:half]).outcome.tolist()
    fleet = Fleet.from_state(fleet.state())
    assert outcomes + fleet.learn(rows[half:], ts[half:], values[half:]).outcome.tolist() == wanted
    kept = {(row, (t - START) // 3600): v for row in (0, 1) for t, v in zip(*fleet.history(row), strict=True)}
    assert kept == {key: values[-1] for key, values in seen.items()}


SIZES = st.sampled_from([0, 1e-38, 1e-12, 1, 1e12, 1e30, 1e308, np.nan, -1])


@given(st.lists(st.tuples(SIZES, SIZES, st.integers(1, 200), st.integers(0, 900)), min_size=1, max_size=6))
def test_no_readings_break_a_forecast_or_harm_another_cell(spells):
    wild = np.concatenate(
        [[1.0], *(np.r_[np.resize([a, a, b], n), [np.nan] * (gap // 9)] for a, b, n, gap in spells)]
    )
    calm = simulated_traffic(3, len(wild), events=0)
    made = feed(Fleet(), np.c_[wild, calm])
    yhat, lower, upper = made[np.c_[(wild >= 0) & (wild <= 1e30), calm > 0]].swapaxes(0, 1)
    assert np.isfinite(upper).all() and ((lower >= 0) & (lower <= yhat) & (yhat <= upper)).all()
    if len(wild) > WEEK:
        truth = ahead(calm, 3 * DAY)
        alone, beside = (
            np.abs(m[3 * DAY : -DAY, -3:, 0] - truth).mean() for m in (feed(Fleet(), calm), made)
        )
        assert beside < 1.1 * alone


def test_a_few_fast_clocks_do_not_move_the_watermark():
    fleet = Fleet()
    rows = fleet.rows([f"c{cell}" for cell in range(10)])
    for hour in range(30):
        fleet.learn(rows[:2], [START + 3600 * (hour + 2)] * 2, [1, 1])
        fleet.learn(rows[2:], [START + 3600 * hour] * 8, [1] * 8)
        assert hour < 6 or fleet.watermark == START + 3600 * hour


def test_the_watermark_goes_on_when_most_cells_stop():
    traffic = np.ones((150, 40))
    traffic[50:, 2:] = np.nan
    fleet = Fleet()
    assert fleet.watermark == -1
    feed(fleet, traffic)
    assert fleet.watermark == START + 3600 * 149


def test_a_pause_of_the_whole_fleet_retires_only_the_cells_that_do_not_return():
    fleet = Fleet()
    feed(fleet, np.ones((DAY, 5)))
    feed(fleet, np.ones((2, 3)), first=200 * DAY)
    assert fleet.watermark == START + 3600 * (200 * DAY + 1)
    assert not len(fleet.stale())
    feed(fleet, np.ones((DAY, 4)), first=200 * DAY + 2)
    assert fleet.stale().tolist() == [4]


def test_a_forgotten_row_serves_a_new_cell_afresh():
    fleet = Fleet()
    feed(fleet, simulated_traffic(2, 100))
    send(fleet, "c0", 99, 7.0)
    fleet.forget([0])
    assert (len(fleet), fleet.names, fleet.find("c0")) == (1, ["", "c1"], None)
    assert send(fleet, "new", 99, 1e6).changed.tolist() == [0]
    assert fleet.history(0)[1].tolist() == [1e6]
    assert fleet.forecast([0]).yhat.min() > 1e5


def test_an_erased_hour_is_as_if_never_seen():
    traffic = simulated_traffic(1, 10)
    fleet, without = Fleet(), Fleet()
    feed(fleet, traffic)
    feed(without, traffic[:-1])
    assert fleet.erase([0, 0, 5], [START + 3600 * 9, START + 1800, START]).tolist() == [0]
    for made, wanted in zip(fleet.forecast([0]), without.forecast([0]), strict=True):
        np.testing.assert_array_equal(made, wanted)


def test_a_surprise_is_about_one_and_large_for_a_cell_gone_dark():
    traffic = simulated_traffic(200, 3 * WEEK + 13, events=0)
    fleet = Fleet()
    feed(fleet, traffic[:-1])
    standing = fleet.forecast(np.arange(200)).yhat[:, 0]
    learned = fleet.learn(np.arange(200), np.full(200, fleet.watermark + 3600), np.r_[0, traffic[-1, 1:]])
    np.testing.assert_array_equal(learned.expected, standing)
    assert learned.surprise[0] < -8
    assert 0.7 < np.abs(learned.surprise[1:]).mean() < 1.3


@pytest.mark.parametrize(
    ("level", "cells", "noise"), [(0.9, 30, 1), (0.9, 2, 5), (0.5, 30, 1), (0.99, 30, 0.3)]
)
def test_intervals_hold_their_level_near_and_far_by_night_and_by_day(level, cells, noise):
    traffic = simulated_traffic(cells, (8 if cells > 2 else 30) * WEEK, noise=noise)
    made = feed(Fleet(ForecastSettings(level=level, horizon=48)), traffic)[2 * WEEK : -48]
    truth = ahead(traffic, 2 * WEEK, 48)
    inside = ((made[:, :, 1] <= truth) & (truth <= made[:, :, 2])).mean(axis=1)
    night = (np.arange(len(inside))[:, None] + np.arange(1, 49)) % DAY < 6
    for step in (0, 5, 23, 47):
        for when in (night, ~night):
            assert inside[when[:, step], step].mean() == pytest.approx(
                level, abs=0.1 * np.sqrt(level * (1 - level))
            )


def test_the_live_scores_match_the_forecasts_and_beat_yesterday():
    traffic = simulated_traffic(100, 4 * WEEK, events=0)
    fleet = Fleet()
    assert np.isnan(fleet.scores().error).all()
    made = feed(fleet, traffic)[2 * WEEK : -DAY, :, 0]
    error = np.abs(made - ahead(traffic, 2 * WEEK)) / traffic.mean(axis=0)[:, None]
    scores, (own, naive) = fleet.scores(), fleet.cell_errors()
    assert scores.error.mean() == pytest.approx(error.mean(), rel=0.15)
    assert (scores.error < scores.naive_error).all() and np.median(own / naive) < 0.7
    assert scores.coverage.mean() == pytest.approx(0.9, abs=0.04)
    assert scores.drifts == 0


def test_a_rise_in_the_fleets_error_is_counted_as_a_drift_and_the_intervals_follow():
    calm, rough = (simulated_traffic(20, 8 * WEEK, noise=noise, events=0) for noise in (1, 3))
    fleet = Fleet()
    feed(fleet, calm[: 5 * WEEK])
    assert fleet.scores().drifts == 0
    made = feed(fleet, rough[5 * WEEK :], 5 * WEEK)[2 * WEEK : -DAY]
    truth = ahead(rough, 7 * WEEK)
    assert fleet.scores().drifts == 1
    assert ((made[:, :, 1] <= truth) & (truth <= made[:, :, 2])).mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("calendar", [{"country": "it"}, {"holidays": (date(2024, 4, 25),)}])
def test_a_public_holiday_is_forecast_like_a_sunday(calendar):
    holiday = (date(2024, 4, 25) - date(2024, 1, 1)).days  # a Thursday: Italy's Liberation Day
    day, hour = np.divmod(np.arange((holiday - 21) * DAY, holiday * DAY), DAY)
    traffic = np.where((day % 7 < 5) & (hour >= 9) & (hour < 18), 100.0, 20.0)[:, None]
    noon = [
        feed(Fleet(ForecastSettings(**settings)), traffic, day[0] * DAY)[-1, 0, 0, 12]
        for settings in (calendar, {})
    ]
    assert noon == pytest.approx([20, 100], rel=0.1)


def test_a_country_with_a_friday_weekend_gets_it():
    day, hour = np.divmod(np.arange(11 * DAY), DAY)
    traffic = np.where(~np.isin(day % 7, (4, 5)) & (hour >= 9) & (hour < 18), 100.0, 20.0)[:, None]
    assert feed(Fleet(ForecastSettings(country="SA")), traffic)[-1, 0, 0, 12] < 30


def test_forecasts_stay_inside_the_bounds_and_readings_outside_are_invalid():
    fleet = Fleet(ForecastSettings(minimum=-20, maximum=100))
    traffic = simulated_traffic(5, 2 * WEEK)
    made = feed(fleet, np.minimum(traffic / traffic.mean(axis=0) * 80, 120) - 20)
    assert made.min() >= -20 and made.max() == 100 and made[:, :, 0].min() < 0
    assert send(fleet, "c0", 2 * WEEK, 101).outcome.tolist() == [Outcome.INVALID]


def test_a_cell_takes_about_10_kb_and_the_state_stops_growing():
    fleet, sizes = Fleet(), []
    for first in range(0, 4 * KEPT_HOURS, KEPT_HOURS):
        feed(fleet, simulated_traffic(5, KEPT_HOURS, seed=first), first)
        sizes.append(bytes_in(fleet.state()))
    assert max(sizes) < 1.01 * sizes[0]
    fleet.rows([f"new{cell}" for cell in range(1000)])
    assert bytes_in(fleet.state()) - sizes[-1] < 10_200 * 1000  # the daemon adds 0.8 KB, and may take 11


def test_misshapen_arguments_are_refused():
    fleet = Fleet()
    with pytest.raises(InputError, match="one length"):
        fleet.learn(fleet.rows(["a"]), [START, START], [1.0])
    with pytest.raises(IndexError):
        fleet.learn([1], [START], [1.0])


@pytest.mark.parametrize(
    ("ts", "cause"),
    [
        (1000 * (START + 3600 * np.arange(3)), "smaller unit"),
        (START // 3600 + np.arange(3), "whole number of hours"),
        (START + 900 * np.arange(3), "rolling up"),
        ([datetime(2024, 1, 1, hour) for hour in range(3)], "time zone"),
        (np.arange("2024-01-01T00", "2024-01-01T03", dtype="M8[h]"), "time zone"),
        ([START, np.nan, START], "seconds since 1970"),
    ],
)
def test_times_that_would_be_misread_are_refused_and_change_nothing(ts, cause):
    fleet = Fleet(ForecastSettings(timezone="Europe/Rome"))
    with pytest.raises(InputError, match=cause):
        fleet.learn(fleet.rows(["a"] * 3), ts, [1, 2, 3])
    assert fleet.origins.tolist() == [-1]


@pytest.mark.parametrize(
    "ts",
    [
        [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in range(3)],
        np.arange("2024-01-01T00", "2024-01-01T03", dtype="M8[h]").astype("M8[ns]"),
    ],
)
def test_datetimes_are_read_rightly(ts):
    fleet = Fleet()
    fleet.learn(fleet.rows(["a"] * 3), ts, [1, 2, 3])
    assert fleet.history(0)[0].tolist() == [START, START + 3600, START + 7200]
