"""The calendar that a time zone gives, and the days off that no calendar lists. The traffic is simulated."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from streamfesn.errors import InputError
from streamfesn.files.options import FileOptions
from streamfesn.files.traffic.reader import read_traffic
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.backtest.run import backtest
from streamfesn.traffic.calendar import Calendar
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.plan import Plan
from streamfesn.traffic.replay import Replay
from streamfesn.traffic.settings import ForecastSettings
from tests.traffic.test_fleet import DAY, WEEK, ahead, feed

FIRST = date(2024, 1, 1)  # of the simulated traffic


def described(day, **settings):
    calendar = Calendar(ForecastSettings(**settings))
    noon = int(datetime(day.year, day.month, day.day, 12, tzinfo=UTC).timestamp()) // 3600
    calendar.cover(noon)
    return calendar.days[noon // DAY + 1]


def offices(days, off, cells=20, offset=0):
    """Traffic on which the day numbers `off` are like Sundays, on a clock `offset` hours ahead of UTC."""
    day, hour = np.divmod(np.arange(days * DAY)[:, None] + offset, DAY)
    busy = 20 + np.where(np.isin(day, off), 20, 150) * np.exp(-0.5 * ((hour - 13) / 3.5) ** 2)
    return busy * np.random.default_rng(0).lognormal(0, 0.1, (days * DAY, cells))


def weekends(days):
    return [day for day in range(days) if day % 7 > 4]


def afternoon(made, day, origin, offset=0):
    """The forecast for one o'clock on a day, from the hour `origin` of it: 170 at work, and 40 off."""
    return made[day * DAY + origin - offset, :, 0, 12 - origin].mean()


@pytest.mark.parametrize(
    ("settings", "country"),
    [
        ({"timezone": "Europe/Rome"}, "IT"),
        ({"timezone": "Europe/Oslo"}, "NO"),
        ({"timezone": "Asia/Calcutta"}, "IN"),
        ({"timezone": "US/Eastern"}, "US"),
        ({"timezone": "Australia/Melbourne"}, "AU-VIC"),
        ({"timezone": "UTC"}, None),
        ({"timezone": "CET"}, None),
        ({"timezone": "Etc/GMT+3"}, None),
        ({"timezone": "Europe/Rome", "country": "de-by"}, "DE-BY"),
        ({"timezone": "Europe/Rome", "country": "none"}, None),
    ],
)
def test_the_zone_gives_the_country_unless_one_is_named(settings, country):
    assert ForecastSettings(**settings).calendar_country == country


def test_an_unknown_country_is_refused():
    with pytest.raises(InputError, match="or none"):
        ForecastSettings(country="Narnia")


@pytest.mark.parametrize(
    ("zone", "day", "least", "most"),
    [
        ("Europe/Rome", date(2024, 4, 25), 0.95, 1),  # Liberation Day
        ("Europe/Rome", date(2024, 4, 26), 0.2, 0.5),  # the Friday after it
        ("Europe/Rome", date(2024, 4, 23), 0, 0.01),
        ("Europe/Rome", date(2024, 12, 30), 0.2, 0.5),
        ("Europe/London", date(2024, 4, 1), 0.6, 0.9),  # Easter Monday, but for Scotland
        ("Europe/Berlin", date(2024, 5, 30), 0.2, 0.5),  # Corpus Christi, in some states
    ],
)
def test_holidays_regional_ones_and_bridge_days_are_expected_to_their_degree(zone, day, least, most):
    known = described(day, timezone=zone)
    assert least <= known["chance"] * known["degree"] <= most and known["other"] == 6


def test_the_evening_before_a_holiday_is_a_fridays():
    assert [described(date(2024, 4, day), timezone="Europe/Rome")["evening"] for day in (23, 24)] == [1, 4]


def test_a_friday_and_saturday_weekend_comes_with_the_zone():
    readings = read_traffic([Path(__file__).parents[1] / "samples/friday_saturday.csv"], FileOptions())
    replay = Replay(readings, ForecastSettings(timezone="Asia/Riyadh"), Plan())
    assert backtest(replay, last=WEEK).overall.vs_weekly <= 0.8


def test_a_weekend_that_no_calendar_gives_is_learned():
    made = feed(Fleet(), offices(42, [day for day in range(42) if day % 7 in (4, 5)]))
    assert [afternoon(made, day, -1) for day in (38, 39, 40, 41)] == pytest.approx([170, 40, 40, 170], abs=20)


def test_chinas_working_sunday_is_a_workday():
    sunday = (date(2024, 2, 4) - FIRST).days
    traffic = offices(sunday + 1, [0, *weekends(sunday)], offset=8)
    for country, wanted in ((None, 170), ("none", 40)):
        made = feed(Fleet(ForecastSettings(timezone="Asia/Shanghai", country=country)), traffic)
        assert afternoon(made, sunday, -1, offset=8) == pytest.approx(wanted, rel=0.15)


@pytest.mark.parametrize("kept", [True, False])
def test_how_far_holidays_are_kept_is_learned(kept):
    holidays = [15, 23, 31, 36, 44, 52]
    settings = ForecastSettings(holidays=tuple(FIRST + timedelta(day) for day in holidays))
    made = feed(Fleet(settings), offices(53, weekends(53) + holidays * kept))
    wanted = 40 if kept else 170
    assert afternoon(made, 15, -1) == pytest.approx(40, rel=0.25)
    assert afternoon(made, 15, 10) == pytest.approx(wanted, rel=0.2)
    assert afternoon(made, 52, -1) == pytest.approx(wanted, rel=0.25)


@pytest.mark.parametrize("cells", [1, 20])
def test_an_unlisted_day_off_is_followed_by_mid_morning_and_does_not_become_habit(cells):
    made = feed(Fleet(), offices(38, [*weekends(38), 30], cells))
    assert afternoon(made, 30, 3) == pytest.approx(170, rel=0.1)
    assert afternoon(made, 30, 10) == pytest.approx(40, rel=0.25)
    assert afternoon(made, 31, -1) == pytest.approx(170, rel=0.15)
    assert afternoon(made, 37, -1) == pytest.approx(170, rel=0.08)


def test_the_fleet_tells_a_cell_of_a_day_off_that_it_could_not_see():
    traffic = offices(31, [*weekends(31), 30])
    traffic[30 * DAY : 30 * DAY + 10, :3] = np.nan
    traffic[30 * DAY + 10, :3] = traffic[29 * DAY + 10, :3] * 0.6
    together, alone = (afternoon(feed(Fleet(), each)[:, :3], 30, 10) for each in (traffic, traffic[:, :3]))
    assert together < (170 + 40) / 2 < alone


def test_a_few_cells_that_go_quiet_make_no_day_off():
    traffic = offices(31, weekends(31))
    traffic[30 * DAY :, :6] *= 0.25
    assert afternoon(feed(Fleet(), traffic)[:, 6:], 30, 10) == pytest.approx(170, rel=0.12)


@pytest.mark.parametrize("factor", [0, 0.1, 10, "a day off"])
@pytest.mark.parametrize("first", [9 * DAY + 3, 23 * DAY + 11, 26 * DAY + 20])
def test_what_befalls_most_cells_spares_the_forecasts_of_the_others(first, factor):
    hours, most, last = first + 4 * DAY, 30, first + 3 * DAY
    clean = simulated_traffic(40, hours, events=0, noise=0.2)
    off = {FIRST + timedelta(first // DAY + day): 1.0 for day in range(4)}
    changed = clean.copy()
    changed[first:, :most] = (
        simulated_traffic(40, hours, events=0, noise=0.2, days_off=off)
        if factor == "a day off"
        else factor * clean
    )[first:, :most]
    errors = [
        np.abs(feed(Fleet(), each)[first:last, most:, 0] - ahead(clean, first)[:, most:])
        for each in (changed, clean)
    ]
    assert errors[0][..., 0].mean() < 1.15 * errors[1][..., 0].mean(), "alerts rest on the hour ahead"
    shown = np.arange(first, last) % DAY >= 7  # before its morning, a cell can only go by the fleet
    assert errors[0][shown].mean() < 1.15 * errors[1][shown].mean()


def test_a_run_of_days_off_is_expected_to_go_on_and_leaves_no_trace():
    made = feed(Fleet(), offices(45, [*weekends(45), *range(28, 33)]))
    assert afternoon(made, 31, -1) < 75
    assert afternoon(made, 35, 10) == pytest.approx(170, rel=0.15)
    assert [afternoon(made, day, -1) for day in (37, 43)] == pytest.approx([170, 170], rel=0.1)


def test_the_simulator_makes_a_day_off_like_a_sunday():
    plain = simulated_traffic(5, WEEK, noise=0, events=0)
    odd = simulated_traffic(5, WEEK, 0, START, noise=0, events=0, days_off={FIRST + timedelta(2): 1.0})
    np.testing.assert_allclose(odd[2 * DAY : 3 * DAY], plain[6 * DAY :])
    np.testing.assert_allclose(odd[3 * DAY :], plain[3 * DAY :])
