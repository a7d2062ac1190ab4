"""Traffic as it really behaves, sent to the engine as messages. All of it is simulated."""

import json
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pytest

from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.errors import InputError
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.wire.encode import iso
from tests.support.engine import NOW, Rig, reading, readings

DAY, WEEK = 24, 168


def steady(cells, hours, seed=0, **options):
    """Noisy traffic without shifts or bursts of its own."""
    return simulated_traffic(cells, hours, seed, events=0, **options)


def ramp(hours, first=0):
    return 10.0 + np.arange(first, first + hours)[:, None] % DAY


def wave(cells, hours):
    """A smooth day, each cell at its own phase."""
    return 100 + 60 * np.sin(2 * np.pi * (np.arange(hours)[:, None] - np.linspace(7, 11, cells)) / DAY)


def fed(traffic, start=START, **settings):
    rig = Rig(**settings)
    rig.traffic(readings(traffic, start))
    return rig


def yhat(rig, cell=0):
    return np.array(rig.forecast(f"c{cell}")["yhat"])


def errors(traffic, first, last, start=START, rig=None, every=6, **settings):
    """Each cell's day-ahead error over its mean, from origins between the hours `first` and `last`.

    A `rig` has had the hours before `first` already.
    """
    rig = rig or fed(traffic[:first], start, **settings)
    missed = []
    for hour in range(first, last, every):
        rig.traffic(readings(traffic[hour : hour + every], start + 3600 * hour))
        truth = traffic[hour + every : hour + every + DAY].T
        missed.append([np.abs(yhat(rig, cell) - truth[cell]).mean() for cell in range(len(truth))])
    return np.mean(missed, axis=0) / traffic[first : last + DAY].mean(axis=0)


@pytest.mark.parametrize("fault", ["left out", "sent twice"])
def test_forecasts_stay_on_the_right_hour(fault):
    sent = readings(ramp(3 * WEEK), START)
    sent[-30:-29] = [] if fault == "left out" else [sent[-30]] * 2
    rig = Rig()
    rig.traffic(sent)
    np.testing.assert_allclose(yhat(rig), ramp(DAY)[:, 0], atol=0.1)
    assert rig.outcomes["duplicate"] == (fault == "sent twice")


@pytest.mark.parametrize("floor", [0.0, 10.0])
def test_a_daily_spike_is_forecast_at_its_hour_up_to_a_week_ahead(floor):
    traffic = np.where(np.arange(4 * WEEK + 19) % DAY == 18, 100.0, floor)[:, None]
    ahead = np.arange(1, WEEK + 1)
    np.testing.assert_allclose(yhat(fed(traffic, horizon=WEEK)), np.where(ahead % DAY, floor, 100), atol=2)


@pytest.mark.parametrize("value", ["NaN", "Infinity", "null", '"high"', "-5", "1e308"])
def test_a_value_that_is_no_traffic_is_counted_and_harms_nothing(value):
    traffic = steady(1, WEEK)
    traffic[100] = np.nan
    rig = fed(traffic[:100])
    rig.send("streamfesn/traffic/c0", f'{{"ts": {START + 100 * 3600}, "value": {value}}}'.encode())
    rig.traffic(readings(traffic[100:], START + 100 * 3600))
    assert rig.outcomes["missing"] + len([r for r in rig.rejections if r.reason]) == 1
    assert rig.forecast("c0") == fed(traffic).forecast("c0")


@pytest.mark.parametrize("hour", [4 * WEEK + 3, 4 * WEEK + 20])
def test_a_reading_a_thousand_times_too_large_is_forgotten_in_a_day(hour):
    clean = steady(4, 6 * WEEK)
    spoiled = clean.copy()
    spoiled[hour, 0] *= 1000
    ratio = errors(spoiled, hour + DAY, hour + 9 * DAY) / errors(clean, hour + DAY, hour + 9 * DAY)
    assert ratio[0] < 1.1
    np.testing.assert_allclose(ratio[1:], 1, atol=0.01)


@pytest.mark.parametrize("hour", [0, 13, 30])
def test_a_wild_reading_among_the_very_first_does_not_stay(hour):
    clean = steady(4, 3 * WEEK)
    spoiled = clean.copy()
    spoiled[hour] *= 1000
    assert errors(spoiled, WEEK, 2 * WEEK).mean() < 1.15 * errors(clean, WEEK, 2 * WEEK).mean()


def test_wild_hours_on_a_cells_first_saturday_do_not_stay():
    clean = steady(4, 3 * WEEK)
    spoiled = clean.copy()
    spoiled[5 * DAY + 10 : 5 * DAY + 13] *= 1000
    assert errors(spoiled, WEEK, 2 * WEEK).mean() < 2 * errors(clean, WEEK, 2 * WEEK).mean()


@pytest.mark.parametrize("cells", [np.s_[:1], np.s_[:]])
def test_a_cell_recovers_in_three_days_from_a_week_of_zeros(cells):
    clean = steady(6, 6 * WEEK)
    spoiled = clean.copy()
    spoiled[3 * WEEK : 4 * WEEK, cells] = 0
    assert yhat(fed(spoiled[: 4 * WEEK])).max() < 0.01 * clean[:, 0].mean()
    span = 4 * WEEK + 3 * DAY, 4 * WEEK + 6 * DAY
    assert errors(spoiled, *span)[cells].mean() < 1.25 * errors(clean, *span)[cells].mean()


@pytest.mark.parametrize("noise", [0.1, 1, 2.5])
@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_lasting_shift_of_level_is_followed_within_two_days(factor, noise):
    clean = steady(8, 5 * WEEK, noise=noise)
    shifted = clean.copy()
    shifted[4 * WEEK + 10 :] *= factor
    span = 4 * WEEK + 10 + 2 * DAY, 4 * WEEK + 10 + 3 * DAY
    assert errors(shifted, *span).mean() < 1.2 * errors(clean, *span).mean() + 0.01


def test_a_shift_is_followed_though_the_nights_are_too_noisy_to_show_it():
    clean = np.maximum(wave(12, 5 * WEEK) + np.random.default_rng(0).normal(0, 11, (5 * WEEK, 12)), 0)
    shifted = clean.copy()
    shifted[4 * WEEK + 3 :] /= 2
    span = 4 * WEEK + 3 + 2 * DAY, 4 * WEEK + 3 + 3 * DAY
    assert (errors(shifted, *span) < 1.3 * errors(clean, *span)).all()


def test_cells_of_a_few_calls_an_hour_recover_from_a_week_of_zeros():
    clean = np.random.default_rng(0).poisson(wave(8, 6 * WEEK) / 25).astype(float)
    spoiled = clean.copy()
    spoiled[3 * WEEK : 4 * WEEK] = 0
    span = 4 * WEEK + 3 * DAY, 4 * WEEK + 6 * DAY
    assert (errors(spoiled, *span) < 1.25 * errors(clean, *span)).all()


@pytest.mark.parametrize("constant", [0.0, 50.0])
def test_a_cell_learns_again_after_eight_years_of_a_constant(constant):
    idle = 417 * WEEK
    rig = fed(np.full((idle, 1), constant), START - 3600 * idle)
    np.testing.assert_allclose(yhat(rig), constant, rtol=1e-3)
    traffic = steady(1, 4 * WEEK)
    rig.traffic(readings(traffic[:WEEK], START))
    for week, slack in ((1, 1.5), (2, 1.25)):  # against a cell that had no past
        span = week * WEEK, (week + 1) * WEEK
        assert errors(traffic, *span, rig=rig) < slack * errors(traffic, *span)


def test_cells_of_any_size_and_an_almost_empty_one_are_each_as_good_as_alone():
    traffic = steady(3, 5 * WEEK) * [1e-6, 1e9, 1]
    traffic[np.random.default_rng(0).random(len(traffic)) < 0.9, 2] = 0
    rig = fed(traffic[: 3 * WEEK])
    together = errors(traffic, 3 * WEEK, 4 * WEEK, rig=rig)
    alone = [errors(traffic[:, [cell]], 3 * WEEK, 4 * WEEK)[0] for cell in range(3)]
    assert (together < 1.05 * np.array(alone)).all()
    assert min(min(rig.forecast(f"c{cell}")["lower"]) for cell in range(3)) >= 0


def test_a_first_reading_gives_a_sensible_forecast_with_a_wide_interval():
    forecast = fed(np.array([[800.0]])).forecast("c0")
    assert min(forecast["yhat"]) > 500 and max(forecast["yhat"]) < 1200
    assert max(forecast["lower"][6:]) < 400 and min(forecast["upper"][6:]) > 1400


def test_the_first_friday_is_forecast_like_a_workday():
    traffic = steady(4, 3 * WEEK)
    sparse = np.where(np.arange(len(traffic))[:, None] // DAY % 7 == 4, np.nan, traffic)
    friday = 2 * WEEK + 4 * DAY
    rig = fed(sparse[:friday])
    forecasts = [rig.forecast(f"c{cell}") for cell in range(4)]
    made, lower, upper = (np.array([each[key] for each in forecasts]).T for key in ("yhat", "lower", "upper"))
    truth = traffic[friday : friday + DAY]
    assert np.abs(made / truth - 1).mean() < 0.2
    assert ((lower <= truth) & (truth <= upper)).mean() > 0.8


@pytest.mark.parametrize("weekday", [0, 3, 5])
def test_a_new_cell_in_a_trained_fleet_beats_yesterday_from_its_third_day(weekday):
    traffic = steady(40, 5 * WEEK)
    born = 3 * WEEK + weekday * DAY
    seen = traffic.copy()
    seen[:born, 20:] = np.nan
    rig = fed(seen[: born + 2 * DAY])
    third = np.s_[born + 2 * DAY : born + 3 * DAY, 20:]
    made = np.array([yhat(rig, cell) for cell in range(20, 40)]).T
    naive = np.roll(traffic, DAY, axis=0)[third]
    assert np.mean(np.abs(made - traffic[third]).sum(axis=0) / np.abs(naive - traffic[third]).sum(axis=0)) < 1


@pytest.mark.parametrize("weekday", [4, 5, 6])
def test_a_new_office_cell_knows_workdays_from_days_off_once_it_has_seen_both(weekday):
    day, hour = np.divmod(np.arange(2 * WEEK)[:, None], DAY)
    office = 15 + np.where(day % 7 < 5, 200, 20) * np.exp(-0.5 * ((hour - 13) / 3) ** 2)
    traffic = office * np.random.default_rng(0).lognormal(0, 0.05, (2 * WEEK, 5))
    born, now = weekday * DAY, (7 if weekday == 4 else 8) * DAY
    rig = fed(traffic[born:now], START + 3600 * born)
    for cell in range(5):
        assert yhat(rig, cell).sum() == pytest.approx(office[now : now + DAY].sum(), rel=0.15)


@pytest.mark.parametrize("change", [datetime(2024, 3, 31, tzinfo=UTC), datetime(2024, 10, 27, tzinfo=UTC)])
def test_a_daily_shape_follows_local_time_across_a_change_of_clocks(change):
    start, zone = int(change.timestamp()) - 3600 * 4 * WEEK, ZoneInfo("Europe/Rome")
    local = [datetime.fromtimestamp(start + 3600 * hour, zone).hour for hour in range(6 * WEEK)]
    traffic = 10.0 + np.array(local)[:, None]
    assert errors(traffic, 4 * WEEK - DAY, 5 * WEEK + DAY, start, timezone="Europe/Rome") < 0.002


def test_a_grid_on_the_half_hour_is_kept():
    rig = Rig(timezone="Asia/Kolkata")
    times = [f"2024-01-{1 + hour // DAY:02}T{hour % DAY:02}:00:00+05:30" for hour in range(WEEK + 18)]
    rig.traffic([{"cell": "c0", "ts": ts, "value": 10 + hour % DAY} for hour, ts in enumerate(times)])
    assert rig.outcomes == {"accepted": len(times)}
    assert rig.forecast("c0")["origin"] == "2024-01-08T11:30:00Z"
    np.testing.assert_allclose(yhat(rig), ramp(DAY, 18)[:, 0], atol=0.3)


def test_a_jittery_collector_gives_consecutive_hours():
    rig = Rig()
    for time in ("10:00:02", "10:59:58", "12:00:01"):
        rig.send("streamfesn/traffic/c0", {"ts": f"2024-01-01T{time}Z", "value": 5})
    assert rig.outcomes == {"accepted": 3}
    assert rig.engine.stream(None).fleet.history(0)[0].tolist() == [START + 3600 * h for h in (10, 11, 12)]


@pytest.mark.parametrize("wild", ["2099-01-01T00:00:00Z", "1970-01-02T00:00:00Z"])
def test_a_wild_date_freezes_neither_the_cell_nor_the_fleet(wild):
    traffic = steady(3, WEEK)
    sent = readings(traffic, START)
    rig = Rig()
    rig.traffic([*sent[:90], {"cell": "c0", "ts": wild, "value": 5}, *sent[90:]])
    assert len(rig.rejections) == 1
    assert rig.retained == fed(traffic).retained


def test_epochs_are_read_in_each_unit():
    rig = Rig()
    for hour, unit in enumerate((1, 10**3, 10**6, 10**9)):
        rig.send("streamfesn/traffic/c0", {"ts": (START + 3600 * hour) * unit, "value": 5})
        assert rig.forecast("c0")["origin"] == iso(START + 3600 * hour)


def test_a_late_hour_is_used():
    traffic = steady(1, 10)
    sent = readings(traffic, START)
    rig = Rig()
    rig.traffic([*sent[:7], *sent[8:]])
    before = yhat(rig)
    rig.traffic([sent[7]])
    assert yhat(rig).tolist() == yhat(fed(traffic)).tolist() != before.tolist()


def test_the_last_value_of_an_hour_stands_even_if_it_was_replaced_before():
    traffic = steady(1, 3 * WEEK)
    wrong = traffic.copy()
    wrong[-2] *= 0.5
    rig, right = fed(wrong), yhat(fed(traffic))
    before = np.abs(yhat(rig) / right - 1).max()
    for source in (traffic, wrong, traffic, traffic):
        rig.traffic(readings(source, START)[-2:-1])
    assert rig.outcomes == Counter(accepted=3 * WEEK, corrected=3, duplicate=1)
    assert np.abs(yhat(rig) / right - 1).max() < before / 2


@pytest.mark.parametrize("order", ["by time", "cell by cell", "newest first"])
def test_history_loaded_after_live_readings_is_as_good_as_if_it_had_come_first(order):
    traffic = simulated_traffic(10, 6 * WEEK)
    live, now = 4 * WEEK, 4 * WEEK + 6
    rig = fed(traffic[live:now], START + 3600 * live)
    history = readings(traffic[:live], START)
    if order == "cell by cell":
        history.sort(key=lambda each: each["cell"])
    elif order == "newest first":
        history.reverse()
    for first in range(0, len(history), 100):
        rig.traffic(history[first : first + 100])
    in_order = fed(traffic[:now])
    if order != "newest first":  # there, the oldest hours wait for the next live one
        for cell in range(10):
            assert np.abs(yhat(rig, cell) / yhat(in_order, cell) - 1).mean() < 0.03
    late, early = (errors(traffic, now, now + WEEK, rig=each).mean() for each in (rig, in_order))
    assert late < 1.01 * early


def test_what_is_too_old_to_use_is_reported():
    rig = fed(ramp(1))
    rig.traffic([reading("c0", START - 3600 * 5 * WEEK, 1), reading("c0", START - 3600 * 6 * WEEK, 1)])
    assert rig.outcomes["accepted"] == 2
    assert [rejection.kind for rejection in rig.rejections] == ["too_old"]


def test_a_cell_silent_for_a_month_resumes():
    traffic = steady(4, 9 * WEEK)
    seen = traffic.copy()
    seen[3 * WEEK : 8 * WEEK - 4 * DAY, 0] = np.nan
    span = 8 * WEEK - 3 * DAY, 8 * WEEK + 3 * DAY
    assert errors(seen, *span)[0] < 1.2 * errors(traffic, *span)[0]


def test_a_cell_gone_for_good_is_dropped_after_the_stated_time():
    traffic = steady(3, 2 * WEEK)
    traffic[DAY:, 0] = np.nan
    rig = Rig(retire_days=10)
    for day in range(14):
        now = START + 86400 * (day + 1)
        rig.traffic(readings(traffic[day * DAY : (day + 1) * DAY], now - 86400), arrival=now)
        rig.tick(now)
        assert len(rig.retained) == (3 if day <= 10 else 2)


GO_ON = """
import json, pathlib, sys
from streamfesn.engine.engine import Engine
from streamfesn.state import archive
from tests.support.engine import Rig
rig = Rig()
rig.engine = Engine.from_state(archive.load(pathlib.Path(sys.argv[1])))
rig.traffic(json.load(sys.stdin))
json.dump(rig.retained, sys.stdout)
"""


def test_a_new_process_goes_on_as_an_unbroken_run(tmp_path, request):
    traffic = simulated_traffic(5, 2 * WEEK, missing=0.05)
    fed(traffic[:200]).restart(tmp_path)
    rest = json.dumps(readings(traffic[200:], START + 3600 * 200))
    command = [sys.executable, "-c", GO_ON, tmp_path / "state.zip"]
    done = subprocess.run(command, input=rest, capture_output=True, text=True, cwd=request.config.rootpath)
    assert json.loads(done.stdout) == fed(traffic).retained


@pytest.mark.parametrize(
    "edit", [{"horizon": 48}, {"horizon": 6}, {"level": 0.5}, {"timezone": "Asia/Tokyo"}, {"maximum": 1e5}]
)
def test_an_edited_setting_applies_and_nothing_learned_is_lost(edit):
    traffic = steady(4, 4 * WEEK)
    rig, wanted = fed(traffic[:-1]), fed(traffic, **edit)
    rig.reconfigure(EngineSettings(streams={"traffic": StreamSettings(forecast=ForecastSettings(**edit))}))
    rig.traffic(readings(traffic[-1:], START + 3600 * (len(traffic) - 1)), arrival=NOW)
    for key in ("yhat", "lower", "upper"):
        made, want = rig.forecast("c0")[key], wanted.forecast("c0")[key]
        assert len(made) == len(want)
        np.testing.assert_allclose(made[:DAY], want[:DAY], rtol=0.1)


@pytest.mark.parametrize(
    "bad", [{"horizon": 0}, {"horizn": 24}, {"level": 90}, {"timezone": "Rome"}, {"country": "Atlantis"}]
)
def test_a_bad_setting_is_refused_by_name(bad):
    with pytest.raises((InputError, msgspec.ValidationError), match=next(iter(bad))):
        msgspec.convert(bad, ForecastSettings)


@pytest.mark.parametrize("days", [40, 365])
@pytest.mark.parametrize("parts", [1, 4])
def test_the_servers_clock_leaps_for_one_hour_and_nothing_is_lost(days, parts):
    traffic, rig = steady(3, 620), Rig()
    for hour, values in enumerate(traffic.tolist()):
        start = START + 3600 * (hour + DAY * days * (hour == 599))
        sent = [
            {"cell": f"c{cell}", "ts": start + 3600 * part // parts, "value": value / parts}
            for part in range(parts)
            for cell, value in enumerate(values)
        ]
        rig.traffic(sent, arrival=start + 3660)
        rig.tick(start + 4500)
    fleet = rig.engine.stream(None).fleet
    assert not rig.rejections and not rig.published("alert")
    np.testing.assert_allclose(fleet.history(0)[1], np.delete(traffic[:, 0], 599), rtol=1e-6)
    assert fleet.watermark == fleet.standing([0]).origin == START + 3600 * 619
