"""Examples are facts; what is fitted can be dropped, and is refitted no more often than is fair."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from streamfesn.circuits import classifier
from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.diagnoser import Diagnoser
from streamfesn.circuits.migrations import diagnoser_from_format_1
from streamfesn.circuits.model import refit, storage
from streamfesn.estimators import ClusteredESNClassifier
from streamfesn.simulate.circuits import simulated_responses
from streamfesn.state import FORMAT, archive
from tests.fixtures.make_circuits import CLASSES, LONG, SHORT, TESTS
from tests.support.amplifier import FAULTS, capture, examine, passes, responses, teach, trained_on

pytestmark = pytest.mark.filterwarnings("error")

ROWS, LABELS = responses(600, 0, ("NF", *FAULTS))


@pytest.fixture
def refits(monkeypatch):
    """The number of examples at each refit."""
    sizes = []
    monkeypatch.setattr(
        classifier, "refit", lambda *given: sizes.append(len(given[0])) or refit.refit(*given)
    )
    return sizes


@pytest.fixture(scope="module", params=[f"format-{version}" for version in range(1, FORMAT + 1)])
def released(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param, numbered=False)
    with zipfile.ZipFile(Path(__file__).parents[1] / "fixtures" / f"{request.param}-circuits.zip") as fixture:
        fixture.extractall(folder)
    return folder, json.loads((folder / "expected.json").read_text())


def opened(folder, name):
    if folder.name != "format-1":  # which could not export a circuit, so its files are whole stations
        return Diagnoser.load(folder / name)
    return Diagnoser.from_state(diagnoser_from_format_1(archive.load(folder / name)["diagnoser"]))


@pytest.mark.parametrize(("name", "count", "options"), [("short", 120, SHORT), ("long", 60, LONG)])
def test_a_circuit_of_each_format_opens_whole_and_classifies_as_well(released, name, count, options):
    diagnoser, (rows, labels, rate_hz) = opened(released[0], name), simulated_responses(**TESTS, **options)
    assert len(diagnoser.classifier.examples) == count
    before = np.mean(np.array(released[1][name]) == labels)
    for key in range(2):  # and when examples with their detail have joined those without
        found = diagnoser.examine_many([Capture(row, rate_hz) for row in rows])
        right = [
            (each.verdict, each.label) == ("known", label) for each, label in zip(found, labels, strict=True)
        ]
        assert np.mean(right) >= before - 0.01
        for i, (row, label) in enumerate(
            zip(*simulated_responses(60, 3, classes=CLASSES, **options)[:2], strict=True)
        ):
            assert diagnoser.learn(f"{key} {i}", Capture(row, rate_hz), label)


def test_a_young_circuit_of_each_format_goes_on_from_its_first_captures(released):
    diagnoser, (rows, labels, rate_hz) = (
        opened(released[0], "young"),
        simulated_responses(20, 3, classes=CLASSES, **SHORT),
    )
    for i, (row, label) in enumerate(zip(rows, labels, strict=True)):
        diagnoser.learn(str(i), Capture(row, rate_hz), label)
    assert len(diagnoser.classifier.examples) == 25


def test_an_estimator_of_each_format_opens_whole_and_classifies_as_well(released):
    model, (rows, labels, _) = (
        ClusteredESNClassifier.load(released[0] / "estimator"),
        simulated_responses(**TESTS, **SHORT),
    )
    assert sum(len(members["keys"]) for members in model.state()["model"]["examples"].values()) == 120
    now = np.array([model.predict_one(dict(enumerate(row))) for row in rows.tolist()])
    assert np.mean(now == labels) >= np.mean(np.array(released[1]["estimator"]) == labels) - 0.01


@pytest.mark.parametrize("length", [257, 1500])
def test_what_other_code_learned_is_dropped_and_learned_again(length, tmp_path, monkeypatch, refits):
    rows, labels = responses(150, 1, ("NF", *FAULTS), length=length)
    rows[100::2, 77] += 0.2
    diagnoser = trained_on(rows[:100], labels[:100])
    expected = [each.judgement for each in examine(diagnoser, rows[100:])]
    diagnoser.save(tmp_path / "model")
    refits.clear()
    assert [each.judgement for each in examine(Diagnoser.load(tmp_path / "model"), rows[100:])] == expected
    assert refits == []

    state = diagnoser.state()
    state["classifier"]["learned"] |= {"fit": ["of another layout"], "schedule": None}
    monkeypatch.setattr(storage, "fingerprint", lambda *parts: "of later code")
    assert [each.judgement for each in examine(Diagnoser.from_state(state), rows[100:])] == expected
    assert refits == [100]


@pytest.mark.parametrize("boards", [3, 600])
@pytest.mark.parametrize("relabelled", [False, True])
def test_a_flood_of_retests_costs_a_bounded_share_of_refits(boards, relabelled, refits):
    diagnoser = trained_on(ROWS, LABELS)
    for i in range(1500):
        label = FAULTS[i // boards % 2] if relabelled else LABELS[i % boards]
        diagnoser.learn(str(i % boards), capture(ROWS[i % boards]), label)
    assert len(refits) <= (120 if relabelled else 8)


def test_a_correction_takes_effect_at_once_and_after_a_flood_soon():
    diagnoser, odd = trained_on(ROWS, LABELS), responses(5, 2, ["droop_up"])[0]
    keys = teach(diagnoser, odd, "wrong")
    for label in ["right", "wrong"] * 50 + ["last"]:
        for key in keys:
            diagnoser.relabel(key, label)
        found = examine(diagnoser, odd[:1])[0]
        assert found.label == label or (diagnoser.classifier.version > 800 and found.verdict != "known")
    examine(diagnoser, ROWS[:100])
    assert examine(diagnoser, odd[:1])[0].label == "last"


def test_long_captures_are_all_learned_in_a_bounded_state(tmp_path):
    diagnoser = trained_on(*responses(12, 3, length=100_000))
    for seed in range(4):
        teach(diagnoser, responses(15, seed, ["gain_up"], length=100_000)[0], "gain_up")
    diagnoser.save(tmp_path / "model")
    assert len(diagnoser.classifier.examples) == 72
    assert (tmp_path / "model").stat().st_size < 5e6
    rows = responses(4, 9, length=100_000)[0]
    rows[2:, 55_555] += 0.15
    assert (passes(diagnoser, rows[:2]), passes(diagnoser, rows[2:])) == (2, 0)
