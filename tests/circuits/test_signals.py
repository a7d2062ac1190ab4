"""Signals without a trigger, and faults that have a size."""

import numpy as np
import pytest
from scipy.signal import lfilter

from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.classifier import Classifier
from streamfesn.circuits.crossval import cross_validate
from streamfesn.circuits.diagnoser import Diagnoser, Labelled
from streamfesn.circuits.settings import CircuitSettings
from tests.support.amplifier import capture, responses
from tests.support.circuits import boards

pytestmark = pytest.mark.filterwarnings("error")


def humming(count, seed, frequency, length=500):
    """Noise through a resonance at so many radians a sample."""
    noise = np.random.default_rng(seed).standard_normal((count, length + 100))
    return lfilter([1], [1, -1.9 * np.cos(frequency), 0.9025], noise)[:, 100:]


@pytest.mark.parametrize(("frequency", "length"), [(0.2, 500), (1.5, 500), (0.1, 3000)])
def test_signals_without_a_trigger_are_told_apart(frequency, length):
    rows = {"NF": humming(100, 0, frequency, length), "off": humming(100, 1, 1.3 * frequency, length)}
    examples = [Labelled(Capture(row), label) for label in rows for row in rows[label]]
    result = cross_validate(examples, CircuitSettings(), repeats=1)
    assert result.error <= 0.03
    assert result.false_reject_rate <= 0.05


@pytest.mark.parametrize("fault", [lambda rows: 0.4 * rows, lambda rows: humming(50, 2, 0.4)])
def test_without_a_trigger_good_boards_alone_fail_a_weak_or_mistuned_one(fault):
    good = humming(200, 0, 0.2)
    diagnoser = Diagnoser.trained_on([Labelled(Capture(row), "NF") for row in good[:150]], CircuitSettings())
    assert sum(diagnoser.examine(Capture(row)).passed for row in good[150:]) >= 48
    assert not any(diagnoser.examine(Capture(row)).passed for row in fault(good[150:]))


def test_the_temporal_readout_goes_on_learning_between_refits():
    model = Classifier()
    model.learn_many(np.vstack([humming(60, 0, 0.2), humming(10, 1, 0.26)]), ["a"] * 60 + ["b"] * 10)
    fit, tests = model.fit(), humming(50, 2, 0.26)
    before = model.judge_many(tests).probabilities[:, 1].mean()
    for row in humming(25, 3, 0.26):
        model.learn(row, "b")
    assert model.judge_many(tests).probabilities[:, 1].mean() > before
    assert model.fit() is fit


def test_small_changes_of_shape_are_left_to_the_principal_components():
    model = Classifier()
    model.learn_many(*boards(390, 0))
    assert model.fit().temporal is None


def test_crossval_finds_part_and_size_and_names_what_the_probes_cannot_see_or_separate():
    ranges = {"R1_up": "gain_up", "R2_up": "gain_up", "C1_up": "droop_up", "C2_up": "rise_up", "R3_up": "NF"}
    examples = [Labelled(capture(row), "NF") for row in responses(60, 0)[0]]
    for seed, (label, effect) in enumerate(ranges.items(), 1):
        sizes = np.exp(np.random.default_rng(seed).uniform(np.log(1.2), np.log(3), 60))
        rows = responses(60, seed, [effect], sizes=sizes)[0]
        examples += [
            Labelled(capture(row), label, label[:2], size) for row, size in zip(rows, sizes, strict=True)
        ]
    result = cross_validate(examples, CircuitSettings(), repeats=1)
    assert (result.unseen, result.inseparable) == (["R3"], [("R1", "R2")])

    seen = [example for example in examples if example.part != "R3"]
    result = cross_validate(seen, CircuitSettings(), repeats=1)
    assert result.right_part >= 0.95
    assert result.size_error <= 0.05
