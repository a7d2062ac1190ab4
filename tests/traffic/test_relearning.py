"""The history is the truth: what is learned from it can be dropped, and comes back in slices."""

from pathlib import Path

import numpy as np
import pytest

from streamfesn.estimators import FESNForecaster
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.state import FORMAT
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.models import presets
from streamfesn.traffic.settings import ForecastSettings
from tests.fixtures import make_forecasters
from tests.traffic.test_fleet import DAY, WEEK, ahead, feed, send

FIXTURES = Path(make_forecasters.__file__).parent


def upgraded(fleet, monkeypatch):
    state = fleet.state()
    monkeypatch.setattr(presets, "fingerprint", lambda *_: "other code")
    state["learned"]["model"] = "which this code must not read"
    return Fleet.from_state(state)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_what_other_code_learned_is_learned_again_as_well(preset, monkeypatch):
    traffic = simulated_traffic(20 if preset == "default" else 1, 5 * WEEK, events=0)
    known = 4 * WEEK if preset == "default" else 8 * DAY
    unbroken, fleet = Fleet(ForecastSettings(preset=preset)), Fleet(ForecastSettings(preset=preset))
    feed(unbroken, traffic[:known])
    feed(fleet, traffic[:known])
    fleet, later = upgraded(fleet, monkeypatch), traffic[known : known + 3 * DAY]
    assert fleet.pending == traffic.shape[1]
    before, after = (
        np.abs(feed(f, later, known)[:-DAY, :, 0] - ahead(later, 0)).mean() for f in (unbroken, fleet)
    )
    assert after < 1.01 * before


def test_while_cells_are_relearned_their_forecasts_stand_and_no_reading_is_lost(monkeypatch):
    traffic = simulated_traffic(600, 2 * WEEK + 1, events=0)
    fleet, rows = Fleet(), np.arange(600)
    standing = feed(fleet, traffic[:-1])[-1, :, 0]
    fleet = upgraded(fleet, monkeypatch)
    learned = fleet.take(rows, np.full(600, START + 3600 * 2 * WEEK), traffic[-1])
    np.testing.assert_array_equal(learned.expected, standing[:, 0])
    np.testing.assert_array_equal(fleet.standing(rows).yhat, standing)

    slices = []
    while fleet.pending:
        slices.append(fleet.work().tolist())
        fleet = Fleet.from_state(fleet.state()) if len(slices) % 10 == 0 else fleet
    assert sorted(row for some in slices for row in some) == rows.tolist()
    assert max(map(len, slices)) < 600
    assert (fleet.standing(rows).origin == START + 3600 * 2 * WEEK).all()


def test_a_wider_horizon_learns_nothing_again():
    fleet = Fleet()
    yhat = feed(fleet, simulated_traffic(3, 6 * WEEK))[-1, :, 0]
    wider = fleet.reconfigured(ForecastSettings(horizon=48))
    assert (wider.standing([0]).origin == -1).all()
    np.testing.assert_allclose(wider.forecast([0, 1, 2]).yhat[:, :DAY], yhat, rtol=1e-5)


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_forecasters_saved_in_each_format_keep_their_hours_and_forecast_as_well(version):
    traffic = make_forecasters.TRAFFIC
    known, later = traffic[: make_forecasters.HOURS], traffic[make_forecasters.HOURS :]
    fleet = Fleet.load(FIXTURES / f"format-{version}-fleet.zip")
    assert fleet.settings == make_forecasters.SETTINGS
    for cell in range(traffic.shape[1]):
        np.testing.assert_array_equal(fleet.history(fleet.find(f"c{cell}"))[1], known[:, cell].astype("f4"))
    error = make_forecasters.error(feed(fleet, later, len(known))[:, :, 0])
    assert error < 1.01 * make_forecasters.ERROR_THEN

    single = FESNForecaster.load(FIXTURES / f"format-{version}-forecaster.zip")
    single.learn_one(10)
    assert single.forecast(3) == pytest.approx([11, 12, 13], rel=0.01)


@pytest.mark.parametrize("days", [3, 40, 365])
def test_a_lone_leap_of_the_clock_destroys_nothing(days):
    traffic = simulated_traffic(3, 620, events=0)
    traffic[599] = np.nan
    fleet, clean = Fleet(), Fleet()
    feed(fleet, traffic[:599])
    assert np.isfinite(feed(fleet, traffic[598:599], 599 + DAY * days)).all()
    assert (fleet.standing([0]).origin == START + 3600 * (599 + DAY * days)).all()
    np.testing.assert_array_equal(feed(fleet, traffic[600:], 600), feed(clean, traffic)[600:])
    assert len(fleet.history(0)[0]) == 619 and fleet.watermark == clean.watermark


def test_a_second_hour_confirms_a_leap_and_both_are_kept():
    fleet = Fleet()
    feed(fleet, np.ones((DAY, 1)))
    for hour, value in ((240, 5.0), (240, 2.0), (241, 3.0)):
        send(fleet, "c0", hour, value)
    assert fleet.history(0)[1][-3:].tolist() == [1, 2, 3]
    assert fleet.watermark == START + 3600 * 241


def test_a_leap_that_the_servers_clock_takes_back_is_never_learned():
    fleet, row = Fleet(), np.zeros(1, np.int64)
    feed(fleet, np.ones((DAY, 1)))
    for hour in (100, *range(DAY, 100), 101):
        ts = row + START + 3600 * hour
        fleet.take(row, ts, np.ones(1), latest=ts[0] + 3600 * DAY)
    assert START + 3600 * 100 not in fleet.history(0)[0]
