"""The parts that read a cell's past, each on a few arrays of its own."""

import numpy as np
import pytest
from numba import njit

from streamfesn.traffic.calendar import DAY, LOCAL_DAY
from streamfesn.traffic.history import FRESH, KEPT_HOURS
from streamfesn.traffic.models.fesn import like_days, trend
from streamfesn.traffic.models.fesn.cell import LANES, MISSING, f32
from streamfesn.traffic.models.fesn.network import WORK
from streamfesn.traffic.models.fesn.past import DAYS, recall

NOW = 3 * KEPT_HOURS + 100  # the ring wraps round within four weeks of it
HOURS = np.arange(NOW + 1)
SHAPE = 1 + 0.4 * np.sin(2 * np.pi * HOURS / DAY)
ERROR = f32(0.02)


def scratch(ratios, hour=NOW, value=np.nan, offsets=None):
    """With the past up to `hour` of a cell that has these ratios, a level of 2 and a minimum of -1."""
    ring, new, work = np.full(KEPT_HOURS, np.nan, f32), np.zeros(1, FRESH), np.zeros(1, WORK)
    kept = np.arange(len(ratios))[-KEPT_HOURS:]
    ring[kept % KEPT_HOURS] = (2 * ratios[kept]) ** 2 - 1
    new["hour"], new["value"], work["past"]["ratios"] = hour, value, 77  # left by another cell
    offsets = np.full(hour + 1, DAY, np.uint8) if offsets is None else offsets
    _recall(ring, len(ratios) - 1, new[0], offsets, work)
    return work.reshape(())


@njit
def _recall(ring, newest, new, offsets, works):
    recall(ring, newest, new, offsets, f32(-1), f32(2), works[0].past)


def at_the_origins_hour(work):
    return work["past"]["ratios"][work["past"]["starts"] + DAY]


@pytest.mark.parametrize("hour", [NOW, NOW - 5 * DAY, NOW - 20 * DAY])
def test_the_past_has_what_the_ring_still_holds_and_nothing_of_the_future(hour):
    work, then = scratch(1 + HOURS, hour), hour - DAY * np.arange(DAYS + 1)
    expected = np.where(then > NOW - KEPT_HOURS, 1 + then, MISSING)
    np.testing.assert_allclose(at_the_origins_hour(work), expected, rtol=1e-6)
    assert (work["past"]["ratios"][work["past"]["starts"][0] + DAY + 1 :] == MISSING).all()


def test_the_past_of_a_leap_has_its_reading_and_then_the_break():
    found = at_the_origins_hour(scratch(np.ones(NOW + 1), NOW + 3 * DAY, value=35))
    assert found[:5].tolist() == [3, MISSING, MISSING, 1, 1]


@pytest.mark.parametrize("change", [-1, 1])
def test_past_days_line_up_by_the_local_clock(change):
    offsets = np.where(HOURS > NOW - 100, DAY + change, DAY).astype(np.uint8)
    assert len(set(at_the_origins_hour(scratch(1.0 + (HOURS + offsets) % DAY, offsets=offsets)))) == 1


@njit
def _like_days(days, works):
    work = works[0]
    like_days.weigh_days(work.past, work.inputs.misses, ERROR, work.like)
    like_days.pull_guess(DAYS, DAY - 1, 0, days, work)
    like_days.compare_weeks(ERROR, DAY - 1, 0, work)


def like_days_of(ratios):
    """The scratch once the like days have pulled on a guess that is the plain SHAPE."""
    work = scratch(ratios)
    work["inputs"]["guess"], work["inputs"]["unit"] = SHAPE[NOW % DAY :][:LANES], ERROR
    _like_days(np.zeros(DAYS + 3, LOCAL_DAY), work[None])
    return work


def day(back):
    """The 24 hours up to the origin's, so many days ago."""
    return np.s_[NOW + 1 - DAY * (back + 1) : NOW + 1 - DAY * back]


def test_the_day_that_ran_as_today_weighs_most_at_any_level():
    ratios = SHAPE.copy()
    ratios[day(0)], ratios[day(10)] = SHAPE[day(0)][::-1], 5 * SHAPE[day(0)][::-1]
    like = like_days_of(ratios)["like"]
    assert like["weight"][10] > 0.99 * like["weight"][1 : DAYS + 1].sum()
    assert like["scale"][10] == pytest.approx(0.2, rel=0.01)


def test_like_days_pull_toward_their_habit_and_not_toward_a_wild_reading():
    ratios = SHAPE + 2 * ERROR * (HOURS % DAY == (NOW + 5) % DAY)
    ratios[NOW + 12 - 3 * DAY] = 1e4
    pull = like_days_of(ratios)["inputs"]["target"]["like"][1 : DAY + 1]
    assert 1 < pull[4] < 2 and np.abs(np.delete(pull, 4)).max() < 0.1


def test_a_weekly_habit_needs_both_of_the_last_weeks():
    ratios = SHAPE.copy()
    ratios[[NOW + 5 - 7 * DAY, NOW + 5 - 14 * DAY, NOW + 9 - 7 * DAY]] += 10 * ERROR
    weekly = like_days_of(ratios)["inputs"]["target"]["weekly"]
    assert weekly[5] == pytest.approx(10, rel=0.05) and abs(weekly[9]) < 0.01


@njit
def _trend(before, works):
    work = works[0]
    trend.follow_trend(work.past, f32(1), before, work.correction, work.inputs.guess)
    return trend.steadiness(work.past)


@pytest.mark.parametrize("before", [0, 6 * DAY])
def test_a_steady_change_is_carried_on(before):
    growing, ahead = SHAPE + 0.0005 * HOURS, NOW + before + np.arange(1, DAY + 1)
    work = scratch(growing)
    work["inputs"]["guess"][1 : DAY + 1] = growing[day(0)]
    assert _trend(before, work[None]) > 0.75
    expected = SHAPE[ahead % DAY] + 0.0005 * ahead
    np.testing.assert_allclose(work["inputs"]["guess"][1 : DAY + 1], expected, atol=1e-4)


def test_neither_noise_nor_a_few_days_make_a_cell_steady():
    assert _trend(0, scratch(SHAPE + np.random.default_rng(0).normal(0, ERROR, len(HOURS)))[None]) < 0.01
    assert _trend(0, scratch(np.where(HOURS > NOW - 4 * DAY, SHAPE + 0.0005 * HOURS, np.nan))[None]) == 0
