"""Each part of the default model by itself, through the state that it keeps. The traffic is simulated."""

import numpy as np
import pytest
from numba import njit

from streamfesn.simulate.fleet import simulated_traffic
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.models.fesn import days_off, inputs, network, prior
from streamfesn.traffic.models.fesn.cell import TERMS
from streamfesn.traffic.models.fesn.examples import EXAMPLE
from streamfesn.traffic.models.fesn.readouts import Readouts
from streamfesn.traffic.settings import RULES, UNITS
from tests.traffic.test_fleet import DAY, WEEK, feed

HOURS = np.arange(6 * WEEK + 1)  # one hour into a Monday, so that six weeks are learned
SHAPE = 1 + 0.4 * np.sin(2 * np.pi * HOURS / DAY)


def cell_after(roots, noise=0.01):
    fleet = Fleet()
    feed(fleet, (roots * np.random.default_rng(0).normal(1, noise, len(roots)))[:, None] ** 2)
    return fleet.state()["learned"]["model"]["table"]["cell"][0]


def test_the_level_is_the_mean_root_and_the_shape_the_rest():
    cell = cell_after(30 * SHAPE)
    assert cell["level"] == pytest.approx(30, rel=0.01)
    np.testing.assert_allclose(cell["kind"], [SHAPE[:DAY]] * 2, rtol=0.02)


def test_the_level_grows_with_the_traffic():
    assert cell_after(SHAPE * 1.004 ** (HOURS / DAY), 0.001)["growth"] == pytest.approx(0.004, rel=0.3)


@pytest.mark.parametrize(("hours", "level"), [(24, 30), (48, 15)])
def test_the_level_ignores_a_day_and_jumps_within_two(hours, level):
    roots = 30 * SHAPE
    roots[-hours:] /= 2
    assert cell_after(roots)["level"] == pytest.approx(level, rel=0.03)


def test_the_level_returns_within_hours():
    roots = 30 * SHAPE
    roots[-100:-4] = 0
    assert cell_after(roots)["level"] == pytest.approx(30, rel=0.02)


def test_the_shapes_part_days_off_and_a_weekdays_habit():
    off, friday_night = HOURS // DAY % 7 > 4, np.isin(HOURS % WEEK, range(4 * DAY + 18, 5 * DAY))
    cell = cell_after(30 * SHAPE * np.where(off, 0.6, 1) * np.where(friday_night, 1.3, 1))
    np.testing.assert_allclose(cell["kind"][1, :18] / cell["kind"][0, :18], 0.6, rtol=0.05)
    thursday, friday = cell["kind"][0] + cell["weekday"][3:5]
    np.testing.assert_allclose(friday / thursday, np.where(np.arange(DAY) < 18, 1, 1.3), rtol=0.05)
    assert cell["distinct"] > 0.99 and cell["weekday_share"][4] > 0.9


@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_the_typical_error_is_measured_and_follows_the_hour(noise):
    cell = cell_after(30 * SHAPE, noise)
    assert cell["error"] == pytest.approx(0.8 * noise, rel=0.25)
    assert cell["noise"][4:9].mean() > 1.4 * cell["noise"][16:21].mean() and abs(cell["hourly"]) < 0.15


def test_the_first_guess_leans_on_yesterday_only_where_days_wander():
    steps = np.random.default_rng(1).normal(0, 0.02, (43, DAY))
    weights = [
        cell_after(30 * (SHAPE + days.ravel()[: len(HOURS)]), 0.001)["weights"][TERMS.index("yesterday")]
        for days in (steps, steps.cumsum(axis=0))
    ]
    assert weights[0] < 0.15 and weights[1] > 0.45


def test_a_degree_is_the_calendars_without_evidence_and_the_estimate_with_much():
    posterior = njit(lambda *arguments: days_off.posterior(*arguments))
    assert posterior(0.7, 0.4, 1.0, 1e4) == pytest.approx(0.28, abs=0.01)
    assert posterior(0.004, 0.7, 1.0, 0.001) == pytest.approx(1, abs=0.05)
    assert posterior(0.004, 0.7, 0.15, 0.001) < 0.01
    assert posterior(0.99, 1.0, 0.0, 0.001) < 0.1


def test_every_input_is_set_and_bounded():
    traffic = simulated_traffic(40, 3 * WEEK, events=5)
    traffic[np.random.default_rng(0).random(traffic.shape) < 0.01] = 0
    traffic[:100, 20:], traffic[400] = np.nan, 1e12
    fleet, seen = Fleet(), []
    for first in range(0, len(traffic), 12):
        feed(fleet, traffic[first : first + 12], first)
        waiting = fleet.state()["learned"]["model"]["panel"]["waiting"]
        seen.append(np.c_[waiting["inputs"], waiting["spread_inputs"]])
    largest = np.abs(np.concatenate(seen)).max(axis=0)
    names = [*inputs.TARGET, *inputs.ORIGIN, *inputs.SPREAD]
    assert [name for name, size in zip(names, largest, strict=True) if not 0 < size < 100] == []


def test_a_readout_finds_the_median_and_its_intervals_the_level():
    rng, known = np.random.default_rng(0), prior.load_prior(RULES, UNITS)
    known = known | {"weights": 0 * known["weights"]}
    examples, shared = np.zeros(20_000, EXAMPLE), np.zeros((), network.SHARED)
    examples["unit"] = examples["spread"] = examples["weight"] = examples["stake"] = examples["gates"][
        :, 0
    ] = 1
    examples["spread_inputs"][:, 0] = 1
    examples["inputs"][:, 0] = x = rng.normal(size=len(examples))
    examples["target"] = rng.permutation(len(examples))
    noise = rng.normal(size=len(x))
    roots = 0.5 * x + np.where(rng.random(len(x)) < 0.03, 500 * x, noise)
    for _ in range(8):  # as its own errors shrink
        readouts = Readouts(known, 0.8)
        readouts.add(examples, np.arange(len(x)), roots)
        readouts.solve(shared)
        examples["correction"] = shared["weights"][0, 0] * x
    assert shared["weights"][0, 0] == pytest.approx(0.5, abs=0.05)
    lower, upper = shared["quantiles"][0, 0]
    errors = roots - examples["correction"]
    assert ((lower < errors) & (errors < upper)).mean() == pytest.approx(0.8, abs=0.01)
