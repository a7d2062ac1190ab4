import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfesn.state import archive
from streamfesn.traffic.rollup.fate import Fate
from streamfesn.traffic.rollup.rollup import Rollup
from tests.support.rollup import HOUR, Book, T, every, flat, hours_of


@pytest.mark.parametrize("minutes", [1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60])
@pytest.mark.parametrize("declared", [False, True])
def test_any_period_rolls_up_from_any_first_reading(minutes, declared):
    period, parts = minutes if declared else None, 60 // minutes
    for skipped in {0, 1 % parts, parts // 2, parts - 1}:
        readings = every(minutes, 0, 6)[skipped:]
        assert hours_of(readings, period=period) == flat(int(skipped > 0), 6, parts)
        ends = [(ts + minutes * 60, value) for ts, value in readings]
        assert hours_of(ends, period=period, stamp="end") == flat(int(skipped > 0), 6, parts)


@pytest.mark.parametrize(("how", "hour"), [("sum", 12), ("mean", 3), ("max", 6)])
def test_parts_make_an_hour_by_sum_mean_or_maximum(how, hour):
    assert hours_of([(0, 1), (900, 6), (1800, 2), (2700, 3)], how=how) == {0: hour}


@pytest.mark.parametrize(
    "lost", [[1], [2], [3], [1, 3], [4], [5, 7], [5, 6, 7], [17, 19], [17, 18, 19], [1, 2, 3]]
)
def test_an_hour_that_lost_parts_is_not_given(lost):
    readings = [reading for i, reading in enumerate(every(15, 0, 8)) if i not in lost]
    assert hours_of(readings) == {hour: 4 for hour in range(8) if hour != lost[0] // 4}


def test_some_hours_with_only_their_first_part_are_not_taken_for_hourly_data():
    assert hours_of(every(15, 0, 5) + every(60, 5, 10) + every(15, 10, 12)) == flat(0, 5, 4) | flat(10, 12, 4)


def test_a_missing_part_holds_its_sum_back_until_it_is_sent():
    book = Book().add([(0, 1), (900, np.nan), (1800, 1), (2700, 1)])
    assert (book.hours, book.fates[1]) == ({}, Fate.MISSING)
    assert book.add([(900, 0)]).hours == {0: 3}


def losing(quarter, hours=12):
    return [(ts, 1 + ts // 900 % 4) for ts, _ in every(15, 0, hours) if ts // 900 % 4 != quarter]


@pytest.mark.parametrize("period", [None, 15])
@pytest.mark.parametrize("quarter", range(4))
def test_a_mean_or_a_maximum_is_formed_from_most_parts_once_the_hour_is_over(quarter, period):
    kept, hours = [n + 1 for n in range(4) if n != quarter], 11 if quarter == 3 else 12
    assert hours_of(losing(quarter), how="max", period=period) == flat(0, hours, max(kept))
    book = Book(period, "mean").add(losing(quarter))
    assert (book.hours, book.incomplete) == (flat(0, hours, sum(kept) / 3), 0)
    assert book.add([(5 * HOUR + quarter * 900, quarter + 1)]).hours[5] == 2.5


def test_half_of_the_parts_make_no_mean():
    readings = [(ts, 1) for ts, _ in every(15, 0, 8) if ts not in (5 * HOUR, 5 * HOUR + 900)]
    assert hours_of(readings, how="mean") == flat(0, 5, 1) | flat(6, 8, 1)


@pytest.mark.parametrize("quarter", range(4))
def test_a_sums_missing_hour_is_counted_when_it_is_over_and_its_cell_is_heard(quarter):
    book = Book().add(losing(quarter, 3))
    assert (book.hours, book.incomplete) == ({}, 2)
    assert book.rollup.add([0], [T + 3 * HOUR + 1800], [1]).missed.tolist() == [T + 2 * HOUR]


@given(st.permutations(every(15, 0, 3)))
def test_parts_in_any_order_leave_only_complete_hours(readings):
    assert set(Book().add(readings).hours.items()) <= set(flat(0, 3, 4).items())
    assert Book().add(readings, len(readings)).hours == flat(0, 3, 4)


@given(st.permutations(every(15, 4, 24)))
def test_a_known_period_takes_a_day_of_parts_in_any_order(readings):
    assert Book().add(every(15, 0, 4) + readings).hours == flat(0, 24, 4)


def test_parts_that_come_newest_first_roll_up():
    assert hours_of(every(15, 0, 60)[::-1]) == flat(0, 60, 4)


@pytest.mark.parametrize("minutes", [1, 5, 15, 30])
def test_parts_may_follow_an_hourly_history(minutes):
    readings = every(60, 0, 50, 100) + every(minutes, 50, 53.5)
    assert hours_of(readings) == flat(0, 50, 100) | flat(50, 53, 60 / minutes)


@pytest.mark.parametrize("live_hours", [2, 10])
@pytest.mark.parametrize("overlap", [0, 2])
def test_an_hourly_backfill_is_learned_behind_live_parts(live_hours, overlap):
    book = Book().add(every(15, 0, live_hours)).add(every(60, -500, overlap, 4), 100)
    assert book.add(every(15, live_hours, 12)).hours == flat(-500, 12, 4)


def test_a_declared_period_takes_an_hourly_backfill_but_no_hourly_feed():
    book = Book(15).add(every(15, 0, 2) + every(60, -50, 0, 4) + every(60, 2, 30))
    assert book.hours == flat(-50, 2, 4)


@pytest.mark.parametrize(("before", "after"), [(15, 5), (30, 15), (5, 15), (15, 60), (15, 1), (15, 30)])
def test_a_change_of_period_is_followed_and_loses_no_hour(before, after):
    readings = every(before, 0, 6, before) + every(after, 6, 18, after)
    assert hours_of(readings) == flat(0, 18, 60)


@pytest.mark.parametrize("minute", [5, 7, 15, 30, 45])
def test_one_stray_reading_is_refused_and_changes_nothing(minute):
    readings = [*every(60, 0, 6), (5 * HOUR + minute * 60, 99), *every(60, 6, 9)]
    assert hours_of(readings) == flat(0, 9, 1)
    assert Book().add(readings).fates[6] == Fate.OFF_GRID


@pytest.mark.parametrize("minute", [7, 15, 30])
@pytest.mark.parametrize("place", [0, 1])
def test_a_stray_among_a_cells_first_readings_costs_at_most_its_own_hour(minute, place):
    readings = every(60, 0, 9)
    readings.insert(place, (minute * 60, 99))
    assert Book().add(readings).hours | {0: 1} == flat(0, 9, 1)


def test_two_strays_in_a_day_change_nothing_either():
    assert hours_of(sorted([*every(60, 0, 50), (30.5 * HOUR, 9), (40.25 * HOUR, 9)])) == flat(0, 50, 1)


def test_a_stray_among_parts_is_refused():
    readings = sorted([*every(15, 0, 8), (5 * HOUR + 420, 99)])
    assert hours_of(readings) == flat(0, 8, 4)
    assert Book().add(readings).fates.count(Fate.OFF_GRID) == 1


def test_a_jittery_collector_gives_consecutive_hours():
    assert hours_of([(2, 1), (HOUR - 2, 2), (2 * HOUR + 1, 3)]) == {0: 1, 1: 2, 2: 3}
    jitter = np.random.default_rng(0).integers(-100, 100, 300)
    assert hours_of((hour * HOUR + x, 1) for hour, x in enumerate(jitter)) == flat(0, 300, 1)


@pytest.mark.parametrize(("minutes", "spread", "lag"), [(15, 25, 0), (15, 25, 130), (5, 10, 20), (1, 4, 0)])
def test_jittery_parts_roll_up(minutes, spread, lag):
    rng = np.random.default_rng(1)
    readings = [(ts + rng.integers(-spread, spread), 1) for ts, _ in every(minutes, 0, 30, lag=lag)]
    assert hours_of(readings) == flat(0, 30, 60 / minutes)


@pytest.mark.parametrize("again", [-3, 9, 47, 100])
def test_a_correction_with_other_jitter_is_a_correction(again):
    assert Book().add([(2, 1), (again, 5), (HOUR, 2)]).hours == {0: 5, 1: 2}


@pytest.mark.parametrize("lag", [420, 1403, 3100])
def test_a_collector_that_is_always_late_stamps_the_hour_it_runs_in(lag):
    assert hours_of(every(60, 0, 5, lag=lag)) == flat(0, 5, 1)
    assert hours_of(every(60, 0, 5, lag=lag), stamp="end") == flat(-1, 4, 1)


def test_a_collector_may_restart_at_another_minute_or_creep_round_the_clock():
    assert hours_of(every(60, 0, 5, lag=420) + every(60, 5, 10, lag=2400)) == flat(0, 10, 1)
    assert hours_of((hour * (HOUR + 20), 1) for hour in range(150)) == flat(0, 150, 1)


def test_a_history_on_the_hour_joins_a_late_collectors_readings():
    book = Book().add(every(60, 0, 2, lag=1403) + every(60, -30, 0) + every(60, 2, 5, lag=1403))
    assert book.hours == flat(-30, 5, 1)


def test_a_half_hour_zone_keeps_its_grid():
    assert hours_of(every(60, 0.5, 5.5)) == flat(0.5, 5.5, 1)
    assert hours_of(every(15, 0, 5.5), offset=1800) == flat(0.5, 5.5, 4)
    assert hours_of(every(60, -30.5, 5.5, 4) + every(15, 5.5, 8.5)) == flat(-30.5, 8.5, 4)


def test_a_part_may_be_resent_or_corrected_and_its_last_value_stands():
    book = Book().add([*every(15, 0, 4), (4 * HOUR, 1), (4 * HOUR + 2, 1), (4 * HOUR, 3), (900, 5), (900, 1)])
    assert book.fates[-4:] == [Fate.DUPLICATE, Fate.CORRECTED, Fate.HOUR, Fate.HOUR]
    assert book.add(every(15, 4.25, 5)).hours == flat(0, 5, 4) | {4: 6}


def test_a_lone_part_of_an_hour_long_gone_is_too_old_but_the_whole_hour_can_be_sent_again():
    book = Book().add([*every(15, 0, 100), (900, 7)])
    assert (book.fates[-1], book.hours) == (Fate.TOO_OLD, flat(0, 100, 4))
    assert book.add(every(15, 0, 1, 2)).hours == flat(0, 100, 4) | {0: 8}


@pytest.mark.parametrize("period", [15, 60])
def test_readings_seconds_apart_are_refused_under_a_declared_period_and_not_taken_for_corrections(period):
    book = Book(period).add((ts, 1) for ts in range(0, 2 * HOUR, 10))
    assert (book.hours, set(book.fates[4:])) == ({}, {Fate.OFF_GRID})


@pytest.mark.parametrize(("declared", "sent"), [(15, 5), (30, 15), (15, 20)])
def test_data_of_another_period_than_the_declared_one_gives_no_hour(declared, sent):
    book = Book(declared).add(every(sent, 0, 5))
    assert book.hours == {}
    assert Fate.OFF_GRID in book.fates


def test_every_incomplete_hour_is_counted_once():
    ts = T + np.array([ts for ts, _ in every(15, 0, 300) if ts % (10 * HOUR) != 900])
    rollup = Rollup(None, "sum")
    hours = rollup.add(np.zeros(len(ts), int), ts, np.ones(len(ts)))
    assert (len(hours.ts), hours.abandoned) == (270, 30)


@pytest.mark.parametrize("order", ["time", "cell", "none"])
def test_a_file_of_mixed_cells_rolls_up_in_one_call_in_any_order(order):
    periods = [60, 15, 5, 30, 1]
    table = np.array([(c, T + ts, p) for c, p in enumerate(periods) for ts, _ in every(p, 0, 100)])
    key = {"time": table[:, 1], "cell": table[:, 0], "none": np.random.default_rng(0).random(len(table))}
    rows, ts, values = table[np.argsort(key[order], kind="stable")].T
    rollup = Rollup(None, "sum")
    hours = rollup.add(rows, ts, values)
    assert sorted(zip(hours.rows, hours.ts, hours.value, strict=True)) == [
        (cell, T + hour * HOUR, 60) for cell in range(5) for hour in range(100)
    ]
    assert (rows[hours.source] == hours.rows).all()
    assert rollup.periods().tolist() == periods


def test_waiting_parts_survive_a_restart_and_an_edit_but_not_a_reset(tmp_path):
    book = Book().add(every(15, 0, 1.5))
    archive.save(tmp_path / "state", book.rollup.state())
    book.rollup = Rollup.from_state(archive.load(tmp_path / "state")).reconfigured(15, "mean")
    assert book.add(every(15, 1.5, 2.5, 3)).hours == {0: 4, 1: 2}
    book.rollup.reset(np.array([0, 9]))
    assert book.add(every(15, 2.5, 4)).hours == {0: 4, 1: 2, 3: 1}


def test_an_hourly_cell_costs_tens_of_bytes():
    rollup = Rollup(None, "sum")
    rollup.add(np.arange(1000), np.full(1000, T), np.ones(1000))
    assert sum(x.nbytes for x in rollup.state().values() if isinstance(x, np.ndarray)) <= 64_000


@given(
    st.lists(st.tuples(st.integers(0, 2000), st.sampled_from([1.0, 2.0, np.nan])), min_size=1, max_size=400),
    st.sampled_from([7, 60, 300, 900]),
    st.sampled_from([None, 15, 60]),
    st.sampled_from(["auto", "sum", "mean", "max", "counter"]),
)
def test_arbitrary_stamps_give_finite_hours_on_one_grid(readings, step, period, how):
    hours = Book(period, how).add([(ts * step, value) for ts, value in readings]).hours
    assert len({hour % 1 for hour in hours}) <= 1
    assert np.isfinite(list(hours.values())).all()


@pytest.mark.parametrize("minutes", [5, 15, 30])
@pytest.mark.parametrize("stamp", ["start", "end"])
def test_a_lossy_feed_hours_out_of_order_leaves_no_wrong_hour(minutes, stamp):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        readings = np.array(every(minutes, 0, 48, minutes, lag=minutes * 60 * (stamp == "end")))
        order = np.argsort(readings[:, 0] + rng.uniform(0, 8 * HOUR, len(readings)))
        hours = Book(stamp=stamp).add(readings[order[order != 100 % len(order)]]).hours
        assert set(hours.values()) == {60}
        assert 40 <= len(hours) <= 47


def test_a_cell_that_has_become_hourly_for_good_is_known_as_such():
    book = Book().add(every(15, 0, 6, 15) + every(60, 6, 40, 60))
    assert (book.hours, book.rollup.periods().tolist()) == (flat(0, 40, 60), [60])


def test_a_collector_that_moves_to_the_half_hour_keeps_the_cells_grid():
    assert hours_of(every(60, 0, 30) + every(60, 30, 70, lag=1800)) == flat(0, 70, 1)


def wrong_hours(minutes, lost, disorder, stamp="start", cells=1000, hours=120, seed=0):
    """How many of a fleet's standing hours are wrong, and how many are right."""
    rng, rollup, standing = (
        np.random.default_rng(seed),
        Rollup(None, "sum", stamp),
        np.zeros((cells, 2 * hours + 4)),
    )
    rows, ts = np.divmod(
        np.flatnonzero(rng.random(cells * hours * 60 // minutes) >= lost), hours * 60 // minutes
    )
    ts = T + (ts + (stamp == "end")) * minutes * 60
    arrival = ts + rng.uniform(0, disorder * HOUR, len(ts))
    order = np.lexsort((arrival, rows))
    turn = np.arange(len(rows)) - np.searchsorted(rows, rows)  # one reading of each cell at a time
    for n in range(turn.max() + 1):
        batch = order[turn == n]
        given = rollup.add(rows[batch], ts[batch], np.full(len(batch), minutes))
        standing[given.erased_rows, (given.erased_ts - T) // 1800] = 0
        standing[given.rows, (given.ts - T) // 1800] = given.value
    return int((~np.isin(standing, (0, 60))).sum() + np.count_nonzero(standing[:, 1::2])), int(
        (standing == 60).sum()
    )


@pytest.mark.parametrize("stamp", ["start", "end"])
@pytest.mark.parametrize(("lost", "disorder"), [(0.5, 0), (0, 24), (0.1, 24), (0.5, 24)])
def test_half_hours_that_are_lost_or_far_out_of_order_leave_hours_missing_and_never_wrong(
    lost, disorder, stamp
):
    wrong, right = wrong_hours(30, lost, disorder, stamp)
    assert wrong == 0
    assert right > 0.9 * (1 - lost) ** 2 * 120_000


@pytest.mark.parametrize(
    "hours",
    [
        "x. x. x. x. x. x. x. x. .. xx .x x. .x xx",
        "x. x. .. .. .x .. .. .. x. .. .. x. x. x. .. x. x. xx .. .. x. .. x. x.",
        "x. xx x. .. x. x. x. xx x. .. x. .. x. .. .. .. x. x. .. x. xx x. xx ..",
        "x.x. .... x.x. x... x.xx xxxx .... .xxx",
        "x.x. x.x. x.x. ..xx .x.x xxxx .x.. xx.x",
        "...x ...x .x.x .x.x .x.x x... x..x xx.. xxxx",
    ],
)
def test_losses_that_look_like_a_longer_period_on_a_first_day_leave_no_wrong_hour(hours):
    minutes = 60 // hours.index(" ")
    readings = [(60 * minutes * n, minutes) for n, part in enumerate(hours.replace(" ", "")) if part == "x"]
    assert hours_of(readings).items() <= {
        (n, 60) for n, parts in enumerate(hours.split()) if "." not in parts
    }


def test_thirds_that_are_half_lost_leave_no_wrong_hour_either():
    assert wrong_hours(20, 0.5, 0, "end", hours=48)[0] == 0


@pytest.mark.parametrize("days", [40, 365])
@pytest.mark.parametrize(("minutes", "lag"), [(60, 0), (60, 1403), (15, 0), (1, 0)])
@pytest.mark.parametrize("how", ["auto", "mean"])
def test_a_cell_goes_on_after_a_lone_leap_of_the_clock(days, minutes, lag, how):
    leap = 24 * days + 30
    spans = (0, 30), (leap, leap + 1), (31, 150)
    book = Book(how=how).add(x for span in spans for x in every(minutes, *span, lag=lag))
    value = 1 if how == "mean" else 60 / minutes
    assert book.hours == flat(0, 30, value) | flat(31, 150, value) | {leap: value}
    assert set(book.fates[-100 * 60 // minutes :]) <= {Fate.HOUR, Fate.PART}


def test_a_collector_may_still_run_late_or_change_its_period_after_a_leap():
    start = [*every(60, 0, 30, lag=420), (400 * 24 * HOUR + 420, 1), *every(60, 31, 33, lag=420)]
    hours = (
        Book()
        .add([*start, (33 * HOUR + 1111, 1), *every(60, 34, 36, lag=420), *every(15, 36, 40, 0.25)])
        .hours
    )
    assert hours == flat(0, 30, 1) | flat(31, 40, 1) | {400 * 24: 1}
