"""Labels by id, scores, limits and the state."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfesn.circuits.settings import MAX_CLASSES, CircuitSettings
from streamfesn.circuits.station import LABEL_OUTCOMES, Station
from streamfesn.errors import InputError
from streamfesn.state import archive
from tests.support.circuits import DISTINCT, ask, boards, good_boards, passed, station_of, teach, trained

pytestmark = pytest.mark.filterwarnings("error")

BOARD, RETEST = boards(2, 40, "R9_up")[0]
PROBES = np.vstack([boards(26, 41)[0], BOARD])


def opinions(station):
    return [(v.verdict, v.label, v.confidence) for v in ask(station, PROBES)]


def reloaded(station, folder):
    archive.save(folder / "state", station.state())
    return Station.from_state(archive.load(folder / "state"))


@pytest.mark.parametrize(
    "steps",
    [
        [BOARD, "new"],
        ["new", BOARD],
        ["wrong", "new", BOARD],
        [BOARD, "new", "new", BOARD, (BOARD, "new")],
        [(BOARD, "NF"), "new"],
        [(BOARD, "new"), "NF", "new"],
        [(BOARD, "wrong"), "new", (BOARD, "wrong"), "new"],
        [(BOARD, "wrong"), (BOARD, "new")],
        [(RETEST, "NF"), (BOARD, "new")],
        [(BOARD, "new"), (RETEST, "new"), (BOARD, "new")],
        [(RETEST, "wrong"), BOARD, "new"],
        [(RETEST * np.nan, "new"), BOARD],
    ],
    ids=[
        "late",
        "early",
        "early and corrected",
        "twice",
        "corrected",
        "put back",
        "all redelivered",
        "corrected with its response",
        "retested",
        "first test resent",
        "retested, then labelled",
        "retested after a bad capture",
    ],
)
def test_a_board_is_learned_once_with_its_last_label(steps):
    plain, station = trained(), trained()
    plain.respond("b", BOARD, None, "new")
    for step in steps:
        if isinstance(step, str):
            station.label("b", step)
        else:
            samples, label = step if isinstance(step, tuple) else (step, None)
            station.respond("b", samples, None, label)
    assert (station.stats().examples, station.stats().classes) == (521, 14)
    assert opinions(station) == opinions(plain)


def test_label_outcomes_and_the_confusion_table_follow_corrections():
    station = trained()
    before, verdict = station.stats(), station.respond("b", BOARD)
    outcomes = [station.label(*pair) for pair in [("b", "x"), ("b", "x"), ("b", "y"), ("c", "y")]]
    assert outcomes == ["learned", "duplicate", "corrected", "waiting"]
    assert station.stats().confusion == before.confusion | {"y": {verdict.label: 1}}


def test_a_resent_response_gets_its_verdict_again_and_counts_once():
    station = trained()
    first, stats = station.respond("b", BOARD, None, "new"), station.stats()
    assert station.respond("b", BOARD, None, "new") == first
    assert station.stats() == stats


def test_labels_may_all_come_after_the_responses():
    station, (rows, labels) = Station(CircuitSettings()), boards(260, 42)
    for verdict, label in zip(ask(station, rows), labels, strict=True):
        assert station.label(verdict.id, label) == "learned"
    assert station.stats().examples == 260
    assert passed(ask(station, good_boards(30))) >= 29


def test_an_example_can_be_corrected_after_its_response_is_forgotten():
    station = trained().reconfigured(CircuitSettings(remember=5))
    station.respond("b", BOARD, None, "wrong")
    ask(station, good_boards(10))
    assert station.label("b", "new") == "corrected"
    assert station.respond("c", BOARD).label == "new"


def test_a_frozen_station_scores_labels_but_does_not_learn(tmp_path):
    station = trained()
    station.frozen, before = True, opinions(station)
    station = reloaded(station, tmp_path)
    verdicts = teach(station, boards(30, 43, "R9_up")[0], ["new"] * 30)
    assert station.label(verdicts[0].id, "other") == "frozen"
    assert len({verdict.model for verdict in verdicts}) == 1
    assert opinions(station) == before
    assert sum(station.stats().confusion["new"].values()) == 29


def test_escapes_and_false_rejects_are_counted_against_the_good_class():
    station = station_of(good_boards(50, 44), ["ok"] * 50, good="ok", examples=200)
    station.frozen = True
    teach(station, good_boards(1000, 45), ["ok"] * 1000)
    teach(station, [*good_boards(1, 46), *boards(3, 46, "C1_down")[0]], ["C1_down"] * 4)
    assert station.stats().escape_rate == 0.25
    before = station.stats().false_reject_rate
    teach(station, boards(100, 47, "R2_up")[0], ["ok"] * 100)
    assert before < 0.02 < 0.1 <= station.stats().false_reject_rate < 0.12
    assert station.reconfigured(CircuitSettings()).stats().escape_rate is None


def test_good_boards_seen_before_any_could_pass_are_no_false_rejects():
    assert station_of(good_boards(8), ["NF"] * 8).stats().false_reject_rate is None
    assert station_of(*boards(260, 42)).stats().false_reject_rate < 0.1


def test_a_rise_in_error_is_drift_across_a_restart_too(tmp_path):
    station = station_of(*boards(600, 48, *DISTINCT))
    assert station.stats().drifts == 0
    rows, labels = boards(200, 49, *DISTINCT)
    for each in (reloaded(station, tmp_path), station):
        teach(each, rows, labels[::-1])
        assert each.stats().drifts == 1


def test_a_class_past_the_limit_is_refused_and_changes_nothing():
    rows = np.random.default_rng(0).normal(size=(MAX_CLASSES, 4))
    station = Station(CircuitSettings())
    for i, verdict in enumerate(ask(station, rows, None)):
        station.label(verdict.id, f"class {i}")
    before = station.stats()
    with pytest.raises(InputError, match="limit of 100"):
        station.respond("b", rows[0], None, "one more")
    with pytest.raises(InputError, match="limit of 100"):
        station.label("c", "one more")
    assert station.stats() == before


def test_the_state_stops_growing(tmp_path):
    station, sizes = Station(CircuitSettings(examples=200, remember=50)), []
    for seed in range(3):
        station.frozen = False
        teach(station, *boards(1100, seed, "NF", "C1_up", length=64))
        station.frozen = True
        for i, verdict in enumerate(ask(station, good_boards(300, seed, length=64))):
            station.label(verdict.id, f"typo {seed} {i}")
            station.label(f"never captured {seed} {i}", "NF")
        reloaded(station, tmp_path)
        sizes.append((tmp_path / "state").stat().st_size)
    assert sizes[2] < 1.05 * sizes[0]
    assert len(station.stats().confusion) <= MAX_CLASSES + 1
    assert len(station.recent()) == 100


def test_a_trace_shows_the_aligned_response_inside_its_class():
    station, board = trained(), good_boards(1)[0]
    station.respond("b", np.r_[np.zeros(3), board])
    trace = station.trace("b")
    assert trace.samples == pytest.approx(board, abs=1e-5)
    assert trace.label == station.recent()[0].label == "NF"
    assert np.mean((trace.lower <= board) & (board <= trace.upper)) > 0.8
    assert station.trace("nobody") is None


def test_edited_settings_keep_what_was_learned():
    station = trained().reconfigured(CircuitSettings(preset="paper", examples=260))
    assert (station.stats().examples, station.stats().classes) == (260, 13)
    assert passed(ask(station.reconfigured(CircuitSettings()), good_boards(30))) >= 29


@pytest.mark.parametrize("bad", [{"good": ""}, {"examples": 1}, {"remember": 0}, {"max_shift": -1}])
def test_a_bad_setting_is_refused_by_name(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        CircuitSettings(**bad)


@pytest.mark.parametrize("stop", [0, 1, 5, 13, 150])
def test_saving_loading_and_looking_change_nothing(stop, tmp_path):
    steps = [(f"b{i}", row, None, label) for i, (row, label) in enumerate(zip(*boards(220, 50), strict=True))]
    unbroken, station = Station(CircuitSettings()), Station(CircuitSettings())
    expected = [unbroken.respond(*step) for step in steps]
    verdicts = [station.respond(*step) for step in steps[:stop]]
    station.stats(), station.trace("b0"), station.recent()
    station = reloaded(station, tmp_path)
    assert verdicts + [station.respond(*step) for step in steps[stop:]] == expected
    assert station.stats() == unbroken.stats()


_SHAPES = [*boards(6, 51, length=64)[0], np.arange(64.0), np.sin(np.arange(700) / 9), np.ones(3), np.zeros(1)]
_CAPTURES = st.one_of(
    st.builds(np.multiply, st.sampled_from(_SHAPES), st.sampled_from([1, 1, 1, -1, 1e-200, 1e-20, 1e25])),
    st.lists(st.floats(), max_size=4).map(np.array),
)
_STEPS = st.tuples(
    st.integers(0, 40).map(str),
    st.none() | _CAPTURES | _CAPTURES,
    st.sampled_from([None, None, 1e6, 3e6, 1e-6, 1e14]),
    st.sampled_from([None, "NF", "NF", "a", "b"]),
)


@given(st.lists(_STEPS, min_size=30, max_size=60))
def test_any_messages_get_verdicts_that_can_be_published(steps):
    station = Station(CircuitSettings())
    for id, samples, rate_hz, label in steps:
        if samples is None:
            assert station.label(id, label or "NF") in LABEL_OUTCOMES
        else:
            verdict = station.respond(id, samples, rate_hz, label)
            assert 0 <= verdict.confidence <= 1
            assert msgspec.json.decode(msgspec.json.encode(verdict), type=type(verdict)) == verdict
            station.trace(id)
    assert all(count > 0 for row in station.stats().confusion.values() for count in row.values())
