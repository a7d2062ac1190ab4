import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamfesn.reservoir.models import FESN
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.models.paper import Recipe
from streamfesn.traffic.settings import ForecastSettings

PAPER = ForecastSettings(preset="paper")


def feed(fleet, traffic, first=0):
    """Learn (hours, cells), and return the forecast from each reading."""
    hour, cell = np.indices(traffic.shape).reshape(2, -1)
    made = np.full((traffic.size, 3, fleet.settings.horizon), np.nan, np.float32)
    fleet.learn(fleet.rows([f"c{c}" for c in cell]), START + 3600 * (first + hour), traffic.ravel(), made)
    return made.reshape(*traffic.shape, 3, -1)


def test_the_recipe_is_the_papers_fesn_fed_back():
    series = simulated_traffic(1, 696)[:, 0]
    d = list(series / series.mean())
    fesn = FESN(rules=4, units=30, radius=0.65, input_scale=0.01, bias_scale=0, ridge=1e-3, standardize=False)
    fesn.fit([d[k : k + 97 : 24] for k in range(696 - 97)], d[97:])
    for k in range(696 - 97, 720 - 97):
        d.append(fesn.run([d[k : k + 97 : 24]])[0])
    recipe = Recipe()
    assert_allclose(recipe.predict(recipe.fit(series), series, 696, 24) / series.mean(), d[696:], atol=1e-6)


def test_the_preset_follows_a_daily_shape_through_gaps_with_fair_intervals():
    hours = np.arange(500)
    clean = 100 + 60 * np.sin(2 * np.pi * hours / 24)
    noisy = clean + np.random.default_rng(0).normal(0, 3, 500)
    noisy[[5, 100, 101, 380]] = np.nan
    yhat, lower, upper = feed(Fleet(PAPER), noisy[:, None])[400:476, 0].swapaxes(0, 1)
    ahead = hours[400:476, None] + np.arange(1, 25)
    assert np.abs(yhat - clean[ahead]).mean() < 6  # a tenth of the daily swing
    assert 0.8 < np.mean((lower <= noisy[ahead]) & (noisy[ahead] <= upper)) < 0.99


def test_each_cell_has_its_own_model_whatever_the_batching():
    traffic, fleet = simulated_traffic(2, 250), Fleet(PAPER)
    together = np.vstack([feed(fleet, traffic[hour : hour + 1], hour) for hour in range(250)])
    assert_array_equal(together[:, :1], feed(Fleet(PAPER), traffic[:, :1]))


def test_odd_cells_get_finite_forecasts_inside_the_bounds():
    traffic = np.zeros((220, 3))
    traffic[:, 1], traffic[200, 2] = 100, 90
    made = feed(Fleet(ForecastSettings(preset="paper", maximum=100, horizon=168)), traffic)
    assert ((made >= 0) & (made <= 100)).all()
    assert made[-1, :2, 0, -1] == pytest.approx([0, 100], abs=0.1)


def test_a_fleet_can_change_to_the_preset_and_back():
    traffic, fleet = simulated_traffic(2, 300), Fleet()
    default = feed(fleet, traffic)[-1, :, 0]
    fleet = fleet.reconfigured(PAPER)
    recipe, series = Recipe(), traffic[:, 0].astype(np.float32).astype(float)
    assert_allclose(
        fleet.forecast([0]).yhat[0], recipe.predict(recipe.fit(series), series, 300, 24), rtol=1e-4
    )
    assert_allclose(fleet.reconfigured(ForecastSettings()).forecast([0, 1]).yhat, default, rtol=0.15)
