"""Captures as a test line really takes them: late, resampled, or plain bad."""

import numpy as np
import pytest

from streamfesn.simulate.circuits import FAULTS, RATE_HZ
from tests.support.circuits import ask, boards, good_boards, passed, right, station_of, teach, trained

pytestmark = pytest.mark.filterwarnings("error")

GOOD = good_boards(30)
TIMES = np.arange(256)


def later(rows, samples, mode="constant"):
    return np.pad(rows, ((0, 0), (samples, 0)), mode)[:, : rows.shape[1]]


def earlier(rows, samples):
    return np.pad(rows, ((0, 0), (0, samples)), "edge")[:, samples:]


BAD = {
    "10x probe": lambda rows: rows * 10,
    "1x probe": lambda rows: rows / 10,
    "inverted": lambda rows: -rows,
    "flat": lambda rows: rows * 0,
    "only noise": lambda rows: np.random.default_rng(0).normal(0, 0.01, rows.shape),
    "clipped": lambda rows: rows.clip(-2, 2),
    "half": lambda rows: rows[:, :128],
    "half, padded": lambda rows: rows * (TIMES < 128),
    "a NaN": lambda rows: np.where(TIMES == 77, np.nan, rows),
    "an infinity": lambda rows: np.where(TIMES == 77, np.inf, rows),
    "1e308": lambda rows: np.where(TIMES == 77, 1e308, rows),
    "empty": lambda rows: rows[:, :0],
    "cut off": lambda rows: earlier(rows, 3),
}


@pytest.mark.parametrize("samples", [1, 2, 5])
@pytest.mark.parametrize("mode", ["constant", "edge", "wrap"])
def test_a_good_board_that_starts_late_passes(samples, mode):
    assert passed(ask(trained(), later(GOOD, samples, mode))) >= 29


@pytest.mark.parametrize("samples", [1, 5])
def test_a_good_board_that_starts_early_passes_if_the_pulse_is_whole(samples):
    rows, labels = boards(260, 2)
    station = station_of(later(rows, 8), labels)
    assert passed(ask(station, later(GOOD, 8 - samples))) >= 29
    verdicts = [verdict.verdict for verdict in ask(station, earlier(GOOD, samples))]
    assert "known" not in verdicts
    assert verdicts.count("bad_capture") >= 29


def test_examples_with_trigger_jitter_teach_as_well_as_steady_ones():
    rng = np.random.default_rng(0)
    rows, labels = boards(650, 3)
    rows = [later(row[None], rng.integers(6))[0] for row in rows]
    verdicts = ask(station_of(rows[:450], labels[:450]), rows[450:])
    assert right(verdicts, labels[450:]) >= 199
    assert sum(verdict.verdict == "known" for verdict in verdicts) >= 194


@pytest.mark.parametrize("factor", [0.5, 0.8, 1.5, 2, 40])
def test_another_sample_rate_gives_the_same_label(factor):
    rows, labels = boards(65, 4, length=int(256 * factor), rate_hz=RATE_HZ * factor)
    verdicts = ask(trained(), rows, RATE_HZ * factor)
    assert right(verdicts, labels) == 65
    assert sum(verdict.verdict == "known" for verdict in verdicts) >= 63


def test_a_longer_capture_gives_the_same_label():
    rows, labels = boards(65, 5, length=1000)
    verdicts = ask(trained(), rows)
    assert right(verdicts, labels) == 65
    assert sum(verdict.verdict == "known" for verdict in verdicts) >= 63


@pytest.mark.parametrize("length", [160, 200, 245])
def test_a_board_passes_only_on_all_of_its_response(length):
    assert {verdict.verdict for verdict in ask(trained(), GOOD[:, :length])} == {"bad_capture"}


def test_a_shorter_capture_still_names_its_fault_but_teaches_nothing():
    station, (rows, labels) = trained(), boards(60, 5, *FAULTS, length=200)
    verdicts = teach(station, rows, labels)
    assert right(verdicts, labels) == 60
    assert sum(verdict.verdict == "known" for verdict in verdicts) >= 58
    assert station.stats().examples == 520


def test_examples_without_a_rate_are_taken_to_span_the_same_time():
    station = station_of(*boards(260, 2), rate_hz=None)
    assert passed(ask(station, good_boards(30, length=512, rate_hz=2 * RATE_HZ), 2 * RATE_HZ)) >= 29
    assert passed(ask(station, GOOD)) >= 29
    assert passed(ask(station, GOOD[:, :128])) == 0
    assert "known" not in {verdict.verdict for verdict in ask(station, boards(65, 4)[0][:, 2:])}


@pytest.mark.parametrize("share", [0.5, 0.6, 0.7, 0.8, 0.9])
@pytest.mark.parametrize("side", ["low", "high"])
@pytest.mark.parametrize("late", [0, 3])
def test_a_good_board_clipped_at_any_level_does_not_pass(share, side, late):
    low, high = GOOD.min(axis=1, keepdims=True), GOOD.max(axis=1, keepdims=True)
    clipped = later(GOOD.clip(min=share * low) if side == "low" else GOOD.clip(max=share * high), late)
    for station in (trained(), station_of(good_boards(30, 9), ["NF"] * 30)):
        assert passed(ask(station, clipped)) == 0


@pytest.mark.parametrize("label", ["NF", "R4_up"])
def test_two_clipped_samples_teach_nothing(label):
    station, rows = trained(), boards(20, 7, label)[0]
    verdicts = teach(station, rows.clip(min=rows[:, 1:2] + 0.01), [label] * 20)
    assert {verdict.verdict for verdict in verdicts} == {"bad_capture"}
    assert station.stats().examples == 520


def test_a_peak_cut_off_before_the_noise_is_not_taken_for_a_delay():
    noise = np.random.default_rng(0).normal(0, 0.003, GOOD.shape)
    assert passed(ask(trained(), GOOD.clip(min=0.7 * GOOD.min(axis=1, keepdims=True)) + noise)) == 0


@pytest.mark.parametrize("times", [2, 3])
def test_samples_held_at_a_higher_rate_are_not_taken_for_clipping(times):
    assert passed(ask(trained(), GOOD.repeat(times, axis=1), times * RATE_HZ)) >= 29


@pytest.mark.parametrize("step", [1 / 256, 1e-3, 1e-4])
def test_rounded_samples_are_not_taken_for_clipping(step):
    verdicts = ask(trained(), np.round(good_boards(1000) / step) * step)
    assert "bad_capture" not in {verdict.verdict for verdict in verdicts}


def test_an_eight_bit_oscilloscope_takes_no_bad_captures():
    rows, labels = boards(260, 6)
    verdicts = ask(trained(), np.round(rows * 16) / 16)
    assert right(verdicts, labels) == 260
    assert "bad_capture" not in {verdict.verdict for verdict in verdicts}


@pytest.mark.parametrize("kind", BAD)
@pytest.mark.parametrize("label", ["NF", "C1_up"])
def test_a_bad_capture_is_named_and_teaches_nothing(kind, label):
    station = trained()
    before = station.stats()
    verdicts = teach(station, BAD[kind](boards(10, 7, label)[0]), [label] * 10)
    assert {(verdict.verdict, verdict.confidence) for verdict in verdicts} == {("bad_capture", 0)}
    assert all(verdict.reason for verdict in verdicts)
    assert (station.stats().model, station.stats().examples) == (before.model, before.examples)


@pytest.mark.parametrize("kind", BAD)
@pytest.mark.parametrize("seen", [0, 1, 3, 8])
def test_a_bad_capture_never_passes_however_young_the_model(kind, seen):
    assert passed(ask(station_of(GOOD[:seen], ["NF"] * seen), BAD[kind](good_boards(5, 8)))) == 0


@pytest.mark.parametrize("kind", BAD)
@pytest.mark.parametrize("first", [1, 3])
def test_bad_first_captures_do_not_spoil_the_circuit(kind, first):
    station = station_of([*BAD[kind](GOOD[:first]), *good_boards(40, 9)], ["NF"] * (first + 40))
    assert passed(ask(station, GOOD)) >= 29
    assert passed(ask(station, BAD[kind](GOOD))) == 0


@pytest.mark.parametrize("fault", ["inverted", "only noise", "clipped", "10x probe"])
def test_a_fault_that_looks_like_a_bad_capture_is_learned_under_its_own_name(fault):
    station, rows = trained(), BAD[fault](good_boards(40, 10))
    teach(station, rows[:30], ["odd"] * 30)
    assert (
        sum((verdict.verdict, verdict.label) == ("known", "odd") for verdict in ask(station, rows[30:])) >= 9
    )
    assert passed(ask(station, GOOD)) >= 29


def test_ten_captures_through_the_wrong_probe_are_outvoted_by_what_follows():
    station = station_of([*GOOD[:10] * 10, *good_boards(40, 9)], ["NF"] * 50)
    assert passed(ask(station, GOOD)) >= 29
    assert passed(ask(station, GOOD * 10)) == 0


def test_a_long_waveform_is_classified_from_a_small_state():
    options = {"length": 100_000, "rate_hz": 200e6}
    rows, labels = boards(54, 11, "NF", "C1_up", "R2_down", **options)
    station = station_of(rows[:42], labels[:42], 200e6)
    verdicts = ask(station, later(rows[42:], 5), 200e6)
    assert right(verdicts, labels[42:]) == 12
    assert sum(verdict.verdict == "known" for verdict in verdicts) >= 11
    assert passed(ask(station, good_boards(4, length=25_000, rate_hz=50e6), 50e6)) == 4


def test_a_feature_vector_of_another_length_is_a_bad_capture():
    rows = np.random.default_rng(0).normal(size=(30, 6))
    verdict = ask(station_of(rows, ["NF"] * 30, None), rows[:1, :5], None)[0]
    assert (verdict.verdict, verdict.reason) == ("bad_capture", "5 numbers, not 6")
