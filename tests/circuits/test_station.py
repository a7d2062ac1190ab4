"""Labels by id, scores, limits and the state."""

import msgspec
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from streamfesn.circuits.records import Board
from streamfesn.circuits.samples import Trace
from streamfesn.circuits.settings import MAX_CLASSES, CircuitSettings
from streamfesn.circuits.station import Station
from streamfesn.errors import InputError
from streamfesn.simulate.circuits import RATE_HZ
from streamfesn.state import archive
from tests.support.circuits import (
    DISTINCT,
    ask,
    boards,
    good_boards,
    passed,
    respond,
    station_of,
    teach,
    trained,
)

pytestmark = pytest.mark.filterwarnings("error")

BOARD, RETEST = boards(2, 40, "R9_up")[0]
REPAIRED = good_boards(1, 46)[0]
PROBES = np.vstack([boards(26, 41)[0], BOARD])


def opinions(station):
    return [(v.verdict, v.label, v.confidence) for v in ask(station, PROBES)]


def reloaded(station, folder):
    archive.save(folder / "state", station.state())
    return Station.from_state(archive.load(folder / "state"))


def after(station, *steps):
    """The board "b", after captures, labels, and pairs of both."""
    board = Board("b")
    for at, step in enumerate(steps, 1):
        if step is None or isinstance(step, str):
            station.label(board, step, at)
        else:
            respond(station, board, *(step if isinstance(step, tuple) else [step]), at=at)
    return board


def learned(station):
    return sorted(
        label for key, label in station.diagnoser.classifier.examples.labels.items() if key[0] == "b"
    )


STEPS = {
    "late": [BOARD, "new"],
    "early": ["new", BOARD],
    "early and corrected": ["wrong", "new", BOARD],
    "twice": [BOARD, "new", "new", BOARD, (BOARD, "new")],
    "corrected": [(BOARD, "NF"), "new"],
    "put back": [(BOARD, "new"), "NF", "new"],
    "withdrawn and put back": [(BOARD, "new"), None, "new"],
    "all sent again": [(BOARD, "wrong"), "new", (BOARD, "wrong"), "new"],
    "corrected with its response": [(BOARD, "wrong"), (BOARD, "new")],
    "retested": [(RETEST, "NF"), (BOARD, "new")],
    "first capture put back": [(BOARD, "new"), (RETEST, "new"), (BOARD, "new")],
    "retested, then labelled": [(RETEST, "wrong"), BOARD, "new"],
    "retested after a bad capture": [(RETEST * np.nan, "new"), BOARD],
    "repaired, then labelled": [BOARD, REPAIRED, "new"],
    "a probe slipped between": [BOARD, BOARD * np.nan, REPAIRED, "new"],
}


@pytest.mark.parametrize("steps", STEPS.values(), ids=STEPS)
def test_a_board_is_learned_once_with_its_last_label(steps):
    station = trained()
    after(station, *steps)
    assert (station.stats().examples, station.stats().classes) == (521, 14)
    plain = trained()
    after(plain, (BOARD, "new"))
    example, expected = (each.diagnoser.classifier.examples.of("new") for each in (station, plain))
    assert example == pytest.approx(expected, abs=0.01)


def test_a_repaired_board_is_an_example_of_its_fault_and_of_a_good_board_and_no_escape():
    station = trained()
    escapes = station.stats().escape_rate
    board = after(station, BOARD, REPAIRED, "new", "NF", "new", "NF")
    assert [(test.number, test.verdict.passed, test.label) for test in board.tests] == [
        (1, False, "new"),
        (2, True, "NF"),
    ]
    assert learned(station) == ["NF", "new"]
    assert station.stats().escape_rate <= escapes


def test_a_dead_boards_label_does_not_go_to_its_repair():
    for steps in ([BOARD * 0, "dead", REPAIRED], [BOARD * 0, REPAIRED, "dead"]):
        board = after(station := trained(), *steps)
        assert [test.label for test in board.tests] == ["dead", None]
        assert learned(station) == []


def test_a_label_may_name_its_test():
    board = after(station := trained(), BOARD, REPAIRED)
    assert [station.label(board, "escape", 9, number) for number in (2, 3)] == ["learned", "no_test"]
    assert [test.label for test in board.tests] == [None, "escape"]


def test_label_outcomes_and_the_confusion_table_follow_corrections():
    station, board = trained(), Board("b")
    before = station.stats()
    respond(station, board, BOARD)
    outcomes = [station.label(board, label) for label in ("x", "x", "X.", "y")]
    assert outcomes == ["learned", "duplicate", "duplicate", "corrected"]
    assert station.stats().confusion == before.confusion | {"y": {board.tests[0].nearest: 1}}
    assert [station.label(board, None) for _ in range(2)] == ["withdrawn", "duplicate"]
    assert (station.stats().confusion, station.stats().classes) == (before.confusion, 13)
    assert station.label(Board("c"), "y") == "waiting"


def test_the_good_label_in_another_case_is_the_good_class():
    after(station := trained(), (REPAIRED, "nf"))
    assert learned(station) == ["NF"]


def test_a_circuit_without_its_good_class_says_so():
    station = station_of(good_boards(20), ["pass"] * 20)
    (verdict,) = ask(station, [REPAIRED])
    assert station.stats().lacks_good and not verdict.passed and "setting `good`" in verdict.reason
    assert not trained().stats().lacks_good


def test_a_resent_response_gets_its_verdict_again_and_counts_once():
    station, board = trained(), Board("b")
    first, stats = respond(station, board, BOARD, "new"), station.stats()
    assert respond(station, board, BOARD, "new") == first
    assert (station.stats().verdicts, station.stats().model) == (stats.verdicts, stats.model)


def test_captures_that_the_broker_redelivers_are_no_new_tests():
    station, board = trained(), Board("b")
    first = [respond(station, board, samples) for samples in (BOARD, REPAIRED)]
    assert [respond(station, board, samples, redelivered=True) for samples in (BOARD, REPAIRED)] == first
    assert respond(station, board, RETEST, redelivered=True).test == 3
    assert respond(station, board, BOARD).test == 4


def test_a_label_that_the_broker_redelivers_does_not_go_to_a_later_test():
    board = after(station := trained(), REPAIRED)
    station.label(board, "NF", packet_id=7)
    respond(station, board, BOARD)
    assert station.label(board, "NF", packet_id=7, redelivered=True) == "duplicate"
    assert station.label(board, "new", packet_id=9, redelivered=True) == "learned"
    assert [test.label for test in board.tests] == ["NF", "new"]


def test_the_same_capture_is_a_new_test_once_its_fate_has_changed():
    station, board = Station(CircuitSettings()), Board("b")
    assert not respond(station, board, REPAIRED).passed
    teach(station, good_boards(60, 7), ["NF"] * 60)
    assert [(v.passed, v.test) for v in (respond(station, board, REPAIRED) for _ in range(2))] == [
        (True, 2)
    ] * 2


def test_labels_may_all_come_after_the_responses():
    station, (rows, labels) = Station(CircuitSettings()), boards(260, 42)
    line = [Board(str(i)) for i in range(260)]
    for board, row in zip(line, rows, strict=True):
        respond(station, board, row)
    assert {station.label(board, label) for board, label in zip(line, labels, strict=True)} == {"learned"}
    assert passed(ask(station, good_boards(30), None)) >= 29


def test_an_example_can_be_corrected_after_its_samples_or_its_record_are_gone():
    board = after(station := trained(), (BOARD, "wrong"))
    board.tests[0].samples = None
    assert (station.label(board, "new"), learned(station)) == ("corrected", ["new"])
    assert (station.label(Board("b"), "other"), learned(station)) == ("corrected", ["other"])


def test_unlabel_puts_back_what_stood_before():
    for steps in ([BOARD, "new", "NF"], [(BOARD, "new"), RETEST, "NF"]):
        board = after(station := trained(), *steps)
        assert (learned(station), station.stats().overruled - trained().stats().overruled) == (["NF"], 1)
        station.frozen = True
        station.unlabel(board, since=3, until=9)
        assert learned(station) == ["new"]


def test_a_frozen_station_scores_labels_but_does_not_learn(tmp_path):
    station = trained()
    station.frozen, before = True, opinions(station)
    station = reloaded(station, tmp_path)
    teach(station, boards(30, 43, "R9_up")[0], ["new"] * 30)
    board = after(station, BOARD, "other")
    assert opinions(station) == before
    assert sum(station.stats().confusion["new"].values()) == 30
    station.frozen = False
    assert station.label(board, "other") == "learned"


def test_escapes_and_false_rejects_are_counted_against_the_good_class():
    station = station_of(good_boards(50, 44), ["ok"] * 50, good="ok", examples=200)
    station.frozen = True
    teach(station, good_boards(1000, 45), ["ok"] * 1000)
    teach(station, [REPAIRED, *boards(3, 46, "C1_down")[0]], ["C1_down"] * 4)
    assert station.stats().escape_rate == 0.25
    before = station.stats().false_reject_rate
    teach(station, boards(100, 47, "R2_up")[0], ["ok"] * 100)
    assert before < 0.02 < 0.1 <= station.stats().false_reject_rate < 0.12
    station.diagnoser.reconfigure(CircuitSettings())
    assert station.stats().escape_rate is None


def test_good_boards_seen_before_any_could_pass_are_no_false_rejects():
    assert station_of(good_boards(8), ["NF"] * 8).stats().false_reject_rate is None
    assert station_of(*boards(260, 42)).stats().false_reject_rate < 0.1


def test_the_yield_and_the_commonest_faults_are_of_first_tests_alone():
    station = trained()
    assert station.stats().first_pass_yield is None  # examples are no boards of the line
    after(station, BOARD * np.nan, REPAIRED, BOARD)
    ask(station, [*[REPAIRED] * 6, *boards(3, 47, "R2_up")[0]])
    stats = station.stats()
    assert (stats.first_pass_yield, stats.first_tests) == (0.6, {"pass": 6, "fail": 4})
    assert list(stats.commonest_faults.items()) == [("R2_up", 3), ("bad_capture", 1)]


def test_a_rise_in_error_is_drift_across_a_restart_too(tmp_path):
    station = station_of(*boards(600, 48, *DISTINCT))
    assert station.stats().drifts == 0
    rows, labels = boards(200, 49, *DISTINCT)
    for each in (reloaded(station, tmp_path), station):
        teach(each, rows, labels[::-1])
        assert each.stats().drifts == 1


def test_a_creeping_bench_is_drift_without_any_label_and_a_steady_line_is_none():
    station = trained()
    ask(station, boards(1500, 52, *["NF"] * 9, "R2_up")[0])
    assert station.stats().drifts == 0
    rows, creep = good_boards(600, 53), np.linspace(0, 1, 600)[:, None] ** 2
    verdicts = ask(station, rows * (1 + 0.1 * creep) + 0.05 * np.ptp(rows) * creep)
    assert passed(verdicts[-50:]) == 0
    assert station.stats().drifts_in["yield"] and station.stats().drifts_in["distance"]


def test_a_class_past_the_limit_is_refused_and_changes_nothing():
    rows = np.random.default_rng(0).normal(size=(MAX_CLASSES, 4))
    station, line = Station(CircuitSettings()), [Board(str(i)) for i in range(MAX_CLASSES)]
    for board, row in zip(line, rows, strict=True):
        respond(station, board, row)
    for board in line:
        station.label(board, f"class {board.id}")
    before = station.stats()
    for step in ((rows[0], "one more"), "one more"):
        with pytest.raises(InputError, match="limit of 100"):
            after(station, step)
    assert station.stats() == before


def test_the_state_stops_growing(tmp_path):
    station, sizes = Station(CircuitSettings(examples=200)), []
    for seed in range(3):
        station.frozen = False
        teach(station, *boards(1100, seed, "NF", "C1_up", length=64))
        station.frozen = True
        teach(station, good_boards(300, seed, length=64), [f"typo {seed} {i}" for i in range(300)])
        reloaded(station, tmp_path)
        sizes.append((tmp_path / "state").stat().st_size)
    assert sizes[2] < 1.05 * sizes[0]
    assert len(station.stats().confusion) <= MAX_CLASSES + 1


def test_a_trace_shows_the_aligned_response_beside_its_class_and_the_good_boards():
    station = trained()
    trace = Trace.of(after(station, np.r_[np.zeros(3), REPAIRED]).tests[0], station.diagnoser)
    assert trace.samples == pytest.approx(REPAIRED, abs=0.01 * np.ptp(REPAIRED))
    assert np.mean((trace.lower <= REPAIRED) & (trace.upper >= REPAIRED)) > 0.8
    failed = Trace.of(after(station, boards(1, 47, "R2_up")[0][0]).tests[0], station.diagnoser)
    assert (failed.label, failed.good_lower) == ("R2_up", trace.lower) and failed.lower != trace.lower


def test_a_trace_of_a_long_capture_is_short():
    station = Station(CircuitSettings())
    respond(station, board := Board("b"), good_boards(1, length=10_000, rate_hz=40 * RATE_HZ)[0])
    assert len(Trace.of(board.tests[0], station.diagnoser).samples) <= 512


def test_edited_settings_keep_what_was_learned():
    station = trained()
    station.diagnoser.reconfigure(CircuitSettings(preset="paper", examples=260))
    assert (station.stats().examples, station.stats().classes) == (260, 13)
    station.diagnoser.reconfigure(CircuitSettings())
    assert passed(ask(station, good_boards(30))) >= 29


@pytest.mark.parametrize("bad", [{"good": ""}, {"examples": 1}, {"remember": 0}, {"max_shift": -1}])
def test_a_bad_setting_is_refused_by_name(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        CircuitSettings(**bad)


@pytest.mark.parametrize("stop", [0, 1, 5, 13, 150])
def test_saving_loading_and_looking_change_nothing(stop, tmp_path):
    steps = list(zip(*boards(220, 50), strict=True))
    unbroken, station = Station(CircuitSettings()), Station(CircuitSettings())
    line, other = ([Board(str(i)) for i in range(220)] for _ in range(2))
    expected = [respond(unbroken, board, *step) for board, step in zip(other, steps, strict=True)]
    verdicts = [respond(station, board, *step) for board, step in zip(line[:stop], steps, strict=False)]
    station.stats(), [Trace.of(board.tests[0], station.diagnoser) for board in line[:stop][-1:]]
    station = reloaded(station, tmp_path)
    verdicts += [
        respond(station, board, *step) for board, step in zip(line[stop:], steps[stop:], strict=True)
    ]
    assert verdicts == expected
    assert station.stats() == unbroken.stats()


_SHAPES = [*boards(6, 51, length=64)[0], np.arange(64.0), np.sin(np.arange(700) / 9), np.ones(3), np.zeros(1)]
_CAPTURES = st.one_of(
    st.builds(np.multiply, st.sampled_from(_SHAPES), st.sampled_from([1, 1, 1, -1, 1e-200, 1e-20, 1e25])),
    st.lists(st.floats(), max_size=4).map(np.array),
)
_STEPS = st.tuples(
    st.integers(0, 20).map(str),
    st.none() | _CAPTURES | _CAPTURES,
    st.sampled_from([None, None, 1e6, 3e6, 1e-6, 1e14]),
    st.sampled_from([None, "NF", "NF", "a", "b"]),
)


@settings(phases=[Phase.generate])  # shrinking a failure of so many steps takes minutes
@given(st.lists(_STEPS, min_size=30, max_size=60))
def test_any_messages_get_verdicts_that_can_be_published(steps):
    station, line = Station(CircuitSettings()), {}
    for at, (id, samples, rate_hz, label) in enumerate(steps):
        board = line.setdefault(id, Board(id))
        if samples is None:
            station.label(board, label, at)
        else:
            verdict = respond(station, board, samples, label, rate_hz, at=at)
            assert 0 <= verdict.confidence <= 1 and (verdict.label == "NF") == verdict.passed
            assert msgspec.json.decode(msgspec.json.encode(verdict), type=type(verdict)) == verdict
            Trace.of(board.tests[-1], station.diagnoser)
    assert all(count > 0 for row in station.stats().confusion.values() for count in row.values())
    examples = {test.example: test.label for board in line.values() for test in board.tests}
    assert station.diagnoser.classifier.examples.labels.items() <= examples.items()
