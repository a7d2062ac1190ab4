"""Jitter and glitches where a response changes faster than it is sampled."""

import functools

import numpy as np
import pytest

from streamfesn.circuits.capture.bench import Bench
from streamfesn.simulate.circuits import RATE_HZ
from tests.support.amplifier import examine, passes, trained_on
from tests.support.circuits import ask, good_boards, passed, trained

pytestmark = pytest.mark.filterwarnings("error")

LENGTH = 120


def pulses(count, seed, rise, start=10.0, decay=30.0, bias=0.0, jitter=0.0):
    """Simulated captures of a pulse's response, with two edges. Times are in samples."""
    rng = np.random.default_rng(seed)
    rises, decays = (usual * rng.uniform(0.96, 1.04, (count, 1)) for usual in (rise, decay))
    times = np.arange(LENGTH) + np.linspace(-jitter, jitter, count)[:, None]

    def edge(at):
        since = (times - at).clip(0)
        return (1 - np.exp(-since / rises)) * np.exp(-since / decays)

    return Bench().capture(bias + edge(start) - edge(start + 50), np.ones(count, bool), 5e5, rng)


@functools.cache
def model(**shape):
    return trained_on(pulses(60, 0, **shape), ["NF"] * 60)


def glitched(places, sign, **shape):
    rows = pulses(len(places), 2, **shape)
    rows[np.arange(len(places)), places] += sign * 0.1 * np.ptp(rows[0])
    return rows


@pytest.mark.parametrize("rise", [0.02, 0.4, 1, 1.7, 5])
@pytest.mark.parametrize("start", [0, 10, 10.3, 10.6])
def test_jitter_fails_no_board_however_steep_its_edge_and_wherever_that_falls(rise, start):
    shape = {"rise": rise, "start": start}
    assert passes(model(**shape), pulses(40, 1, **shape, jitter=0.5)) >= 38


@pytest.mark.parametrize("tenths", [4, 5])
def test_jitter_that_carries_an_edge_over_a_sample_is_not_taken_for_a_lost_start(tenths):
    rows = good_boards(40, length=2570, rate_hz=10 * RATE_HZ)[:, tenths::10][:, :256]
    assert passed(ask(trained(), rows)) >= 39


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("shape", [{"rise": 1.7, "start": 10.6}, {"rise": 3, "decay": 5, "bias": 6}], ids=str)
def test_a_glitch_passes_only_at_the_start_of_an_edge_and_the_way_that_jitter_moves_it(shape, sign):
    like_jitter = {1: {10, 61, 62}, -1: {11, 12, 60}}[sign]
    found = examine(model(**shape), glitched(np.arange(LENGTH), sign, **shape))
    assert {place for place, each in enumerate(found) if each.passed} <= like_jitter


@pytest.mark.parametrize(("place", "sign"), [(10, -1), (11, 1)])
def test_a_glitch_beside_a_step_does_not_pass_where_no_jitter_could_put_it(place, sign):
    shape = {"rise": 0.02, "start": 10.5}
    assert passes(model(**shape), glitched([place] * 20, sign, **shape)) == 0


def test_a_bias_that_differs_between_boards_is_not_taken_for_a_delay():
    shape = {"rise": 1, "decay": 5, "bias": 6}
    assert max(abs(each.shift) for each in examine(model(**shape), pulses(40, 1, **shape))) < 0.6
