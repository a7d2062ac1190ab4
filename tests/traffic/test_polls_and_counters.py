"""Readings that are no plain parts: quick or uneven polls, and running totals."""

import numpy as np
import pytest

from streamfesn.traffic.rollup.fate import Fate
from streamfesn.traffic.rollup.measures import named_rollup
from tests.support.rollup import HOUR, Book, every, flat, hours_of


@pytest.mark.parametrize(("seconds", "lag"), [(1, 0), (10, 0), (10, 5), (30, 7)])
@pytest.mark.parametrize("stamp", ["start", "end"])
def test_readings_seconds_apart_make_hours_once_they_are_known_as_such(seconds, lag, stamp):
    readings = [(ts + lag, 2) for ts in range(0, 3 * HOUR + 100, seconds)]
    for how, hour in (("auto", 2 * HOUR / seconds), ("mean", 2), ("max", 2)):
        hours = Book(how=how, stamp=stamp).add(readings, 50).hours
        assert hours == flat(how == "auto", 3, hour)


def test_a_lost_quick_reading_spoils_a_sum_and_not_a_mean():
    readings = [(ts, 1) for ts in range(5, 4 * HOUR + 20, 10) if ts != 2 * HOUR + 605]
    assert hours_of(readings) == {1: 360, 3: 360}
    assert hours_of(readings, how="mean") == flat(0, 4, 1)


def uneven(seed, hours=12):
    ts = np.random.default_rng(seed).integers(60, 900, 20 * hours).cumsum()
    return ts[ts < hours * HOUR + 900]


@pytest.mark.parametrize("seed", range(10))
def test_uneven_polls_give_a_mean_over_time(seed):
    ts = uneven(seed)
    values = np.random.default_rng(seed).uniform(10, 90, len(ts))
    by_second = values[np.searchsorted(ts, np.arange(12 * HOUR), side="right") - 1]
    hours = hours_of(zip(ts, values, strict=True), how="mean")
    assert [hours[hour] for hour in range(4, 12)] == pytest.approx(by_second.reshape(12, -1).mean(axis=1)[4:])


def test_uneven_polls_are_not_summed_unless_a_setting_says_so():
    readings = [(ts, 1) for ts in uneven(0)]
    book = Book(how="auto").add(readings)
    assert (book.hours, set(book.fates[30:])) == ({}, {Fate.UNEVEN})
    assert Book().add(readings).hours[8] == (uneven(0) // HOUR == 8).sum()


@pytest.mark.parametrize("minutes", [1, 15, 60])
def test_a_polled_cell_may_turn_regular(minutes):
    readings = [(ts, 1) for ts in range(0, 2 * HOUR, 10)] + every(minutes, 2, 12)
    assert Book(how="auto").add(readings).hours.items() >= flat(7, 12, 60 / minutes).items()


def total(seconds, hours=6, start=5e6, lag=0):
    """A running total of 1,000 an hour."""
    return [(ts + lag, start + (ts + lag) * 1000 / HOUR) for ts in range(0, hours * HOUR + 1, seconds)]


@pytest.mark.parametrize("seconds", [10, 60, 900, 3600])
def test_a_counter_is_differenced(seconds):
    assert hours_of(total(seconds), how="counter") == pytest.approx(flat(0, 6, 1000))
    assert hours_of(total(seconds, lag=420), how="counter") == pytest.approx(flat(1, 6, 1000))


def test_a_counter_may_be_polled_unevenly_out_of_order_and_corrected():
    readings = [(ts, 5e12 + ts) for ts in np.random.default_rng(0).permutation(uneven(0, 6))]
    assert hours_of(readings, how="counter") == pytest.approx(flat(1, 6, HOUR))
    book = Book(how="counter").add([*total(HOUR, start=5e12), (2 * HOUR + 3, 5e12 + 2100)])
    assert book.hours == flat(0, 6, 1000) | {1: 1100, 2: 900}


@pytest.mark.parametrize("seconds", [60, 900, 3600])
def test_a_counter_is_followed_across_a_wrap_and_a_reset(seconds):
    wrapping = [(ts, value % 2**32) for ts, value in total(seconds, start=2**32 - 2600)]
    assert hours_of(wrapping, how="counter") == pytest.approx(flat(0, 6, 1000))
    reset = [(ts, value - 5_003_000 * (ts > 3 * HOUR)) for ts, value in total(seconds)]
    assert hours_of(reset, how="counter") == pytest.approx(flat(0, 6, 1000))


@pytest.mark.parametrize("bad", [0, 4e6], ids=["zero", "lower"])
def test_one_bad_reading_of_a_counter_leaves_its_hour_missing(bad):
    readings = [(ts, bad if ts == 3 * HOUR + 900 else value) for ts, value in total(900)]
    assert hours_of(readings, how="counter") == flat(0, 3, 1000) | flat(4, 6, 1000)


def test_a_counter_is_not_interpolated_across_a_lost_hour_and_goes_on_after_a_leap():
    readings = [(ts + 400 * 24 * HOUR * (ts == 3 * HOUR), value) for ts, value in total(HOUR, 300)]
    assert Book(how="counter").add(readings).hours == flat(0, 2, 1000) | flat(4, 300, 1000)


@pytest.mark.parametrize("stamp", ["start", "end"])
@pytest.mark.parametrize("seconds", [10, 900, 3600])
def test_a_running_total_is_refused_and_unlearned_where_no_setting_names_it(seconds, stamp):
    book = Book(how="auto", stamp=stamp).add(total(seconds, 10), 3)
    assert (book.hours, book.fates[-1]) == ({}, Fate.RISING)


def test_a_young_running_total_is_known_after_a_day_and_through_a_reset():
    values = np.random.default_rng(0).uniform(1, 9, (2, 30)).cumsum(axis=1).ravel()
    book = Book(how="auto").add(zip(HOUR * np.arange(60), values, strict=True))
    assert (book.hours, set(book.fates[26:])) == ({}, {Fate.RISING})


@pytest.mark.parametrize(
    "value",
    [lambda h: 10 + h % 24, lambda h: 100 + h, lambda h: 100 + 20 * np.sin(h * np.pi / 12), lambda h: 5],
)
@pytest.mark.parametrize("minutes", [5, 60])
def test_traffic_that_rises_for_a_while_is_no_running_total(value, minutes):
    assert len(Book(how="auto").add((ts, value(ts / HOUR)) for ts, _ in every(minutes, 0, 72)).hours) == 72


@pytest.mark.parametrize(
    ("how", "names"),
    [
        (
            "mean",
            "Ave RRC Connected Ue|DL User throughput (Mbps)|L.Traffic.User.Avg|dl_mbps|in (kbit/s)|prb_util",
        ),
        ("mean", "DLThroughput|TCH traffic (Erl)|PRB (%)|平均用户数|bytes_per_second|active_ues"),
        ("max", "pmRrcConnMax|Peak users|L.Traffic.User.Max|最大用户数"),
        (
            "sum",
            "dl_mb|pmPdcpVolDlDrb|L.Thrp.bits.DL|User traffic (GB)|ifHCInOctets|RRC.ConnEstabAtt",
        ),
        ("open", "users|prb|Min users"),
        (None, "value|y|dl|Calendar|Maxwell Road|Mount Pleasant"),
    ],
)
def test_a_name_says_how_readings_make_an_hour(how, names):
    assert {name: named_rollup(name) for name in names.split("|")} == dict.fromkeys(names.split("|"), how)
