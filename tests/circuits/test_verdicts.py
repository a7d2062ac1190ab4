"""What is known, what is unknown, and how sure the station may be."""

import numpy as np
import pytest

from streamfesn.circuits.classifier import Classifier
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.circuits.station import Station
from streamfesn.simulate.circuits import FAULTS, OTHER_FAULTS
from tests.support.circuits import (
    DISTINCT,
    LOOK_ALIKES,
    ask,
    boards,
    good_boards,
    passed,
    right,
    station_of,
    teach,
    trained,
)

pytestmark = pytest.mark.filterwarnings("error")


def test_the_first_response_is_untrained_and_has_no_label():
    first, second = teach(Station(CircuitSettings()), good_boards(2), ["NF"] * 2)
    assert (first.verdict, first.label, first.confidence) == ("untrained", None, 0)
    assert (second.verdict, second.label, second.candidates) == ("untrained", None, ["NF"])
    assert second.model > first.model


def test_known_faults_get_their_labels_and_are_seldom_unknown():
    rows, labels = boards(1300, 20)
    verdicts = ask(trained(), rows)
    assert right(verdicts, labels) >= 1297
    assert sum(verdict.verdict != "known" for verdict in verdicts) <= 0.015 * 1300


def test_new_kinds_of_fault_are_unknown_and_never_confident():
    verdicts = ask(trained(), boards(160, 21, *OTHER_FAULTS)[0])
    unknown = [verdict for verdict in verdicts if verdict.verdict == "unknown"]
    assert len(unknown) >= 0.95 * 160
    assert all(verdict.candidates and verdict.confidence < 0.5 for verdict in unknown)


def test_look_alikes_are_candidates_together_at_about_even_odds():
    verdicts = ask(trained(), boards(100, 22, *sorted(LOOK_ALIKES))[0])
    assert all(set(verdict.candidates) >= LOOK_ALIKES for verdict in verdicts)
    assert all(verdict.candidates[0] == verdict.label for verdict in verdicts)
    assert 0.45 < np.mean([verdict.confidence for verdict in verdicts]) < 0.68
    assert all(verdict.candidates == ["C1_up"] for verdict in ask(trained(), boards(20, 22, "C1_up")[0]))


def test_a_rare_look_alike_of_a_common_class_is_among_the_candidates():
    station, (rows, labels) = station_of(*boards(600, 38, *DISTINCT)), boards(25, 39, "R4_down")
    teach(station, rows[:5], labels[:5])
    assert all(set(verdict.candidates) >= LOOK_ALIKES for verdict in ask(station, rows[5:]))


def test_classes_that_merely_overlap_are_no_look_alikes():
    y = np.arange(400) % 2
    model = Classifier()
    model.learn_many(
        np.random.default_rng(0).normal(size=(400, 3)) + y[:, None] * 1.2, y.astype(str).tolist()
    )
    assert model.look_alikes() == []


@pytest.mark.parametrize("noise", [0, 0.005])
def test_many_retests_of_a_few_golden_boards_do_not_narrow_the_good_class(noise):
    rng = np.random.default_rng(0)
    rows = good_boards(25, 24)[rng.integers(25, size=500)] + rng.normal(0, noise, (500, 256))
    assert passed(ask(station_of(rows, ["NF"] * 500), good_boards(200))) >= 192


def test_confidence_matches_accuracy_on_noisy_captures():
    rows, labels = boards(2000, 23, snr_db=5)
    verdicts = ask(station_of(rows[:650], labels[:650]), rows[650:])
    pairs = zip(verdicts, labels[650:], strict=True)
    confidence, correct = np.array([(v.confidence, v.label == y) for v, y in pairs if v.verdict == "known"]).T
    for band in (confidence < 0.8, confidence >= 0.8):
        assert band.sum() > 100
        assert correct[band].mean() == pytest.approx(confidence[band].mean(), abs=0.08)


@pytest.mark.parametrize("seen", [15, 100])
def test_from_good_boards_alone_good_ones_pass_and_faulty_ones_are_unknown(seen):
    station = station_of(good_boards(seen, 24), ["NF"] * seen)
    assert passed(ask(station, good_boards(200))) >= 192
    faulty = ask(station, boards(240, 25, *FAULTS)[0])
    assert sum(verdict.verdict == "unknown" for verdict in faulty) >= 235


@pytest.mark.parametrize("seen", range(1, 8))
def test_nothing_passes_on_the_word_of_a_few_good_boards(seen):
    rows, labels = boards(60, 26, "C1_up", "R2_down")
    for others in (0, 60):
        station = station_of([*rows[:others], *good_boards(seen)], [*labels[:others], *["NF"] * seen])
        assert passed(ask(station, boards(26, 27)[0])) == 0


def test_a_class_first_seen_after_a_thousand_is_learned_from_a_handful():
    station = station_of(*boards(1000, 28))
    rows, labels = boards(55, 29, "R9_up")
    assert teach(station, rows[:5], labels[:5])[0].verdict == "unknown"
    verdicts = ask(station, rows[5:])
    assert right(verdicts, labels[5:]) >= 49
    assert sum(verdict.verdict == "known" for verdict in verdicts) >= 40
    rows, labels = boards(260, 30)
    assert right(ask(station, rows), labels) >= 259


def test_rare_faults_are_found_and_kept_among_99_percent_good_boards():
    rare = ("C1_up", "R2_down", "R4_up")
    station = station_of(*boards(3000, 31, *["NF"] * 297, *rare), examples=200)
    assert station.stats().examples == 200
    rows, labels = boards(90, 32, *rare)
    verdicts = ask(station, rows)
    assert right(verdicts, labels) >= 89
    assert passed(verdicts) <= 1
    assert passed(ask(station, good_boards(300))) >= 294


def test_a_few_mislabelled_faults_do_not_open_the_good_class():
    station = station_of(good_boards(100, 33), ["NF"] * 100)
    teach(station, [*boards(2, 34, "C1_down", "R2_up")[0], *good_boards(100, 35)], ["NF"] * 102)
    assert passed(ask(station, boards(60, 36, "C1_down", "R2_up")[0])) == 0


@pytest.mark.parametrize("gain", [0.5, 2])
def test_a_few_good_boards_captured_at_a_wrong_gain_do_not_let_faults_of_gain_pass(gain):
    rows = good_boards(80, 33)
    rows[20:25] *= gain
    station = station_of(rows, ["NF"] * 80)
    assert passed(ask(station, np.vstack([good_boards(30) * 0.5, good_boards(30) * 2]))) == 0
    assert passed(ask(station, good_boards(100))) >= 97


def test_a_second_kind_of_good_board_passes_once_it_is_common():
    rows = good_boards(120, 33)
    rows[60::2] *= 2
    assert passed(ask(station_of(rows, ["NF"] * 120), good_boards(30) * 2)) >= 27


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_measurements_of_mixed_scales_need_no_flags(preset):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=400)
    rows = rng.normal(size=(400, 5)) + 6 * np.eye(5)[y]
    rows = rows * [1e-12, 1e-3, 1, 1e9, 0] + [0, 1e4, 0, 0, 7]
    labels = [str(c) for c in y]
    verdicts = ask(station_of(rows[:200], labels[:200], None, preset=preset), rows[200:], None)
    assert right(verdicts, labels[200:]) >= 197
    assert sum(verdict.verdict == "known" for verdict in verdicts) >= 194


def test_the_papers_preset_learns_the_biquad():
    rows, labels = boards(720, 37, *DISTINCT)
    assert right(ask(station_of(rows[:480], labels[:480], preset="paper"), rows[480:]), labels[480:]) >= 225
