import numpy as np
import pytest

from streamfesn.circuits.classifier import Classifier
from streamfesn.circuits.examples import Example, Examples
from streamfesn.circuits.model import readout
from streamfesn.errors import InputError
from streamfesn.reservoir.rls import RLS
from tests.support.circuits import boards

ROWS, LABELS = boards(390, 60)


def learned(count=260):
    model = Classifier()
    model.learn_many(ROWS[:count], LABELS[:count])
    return model


def test_one_at_a_time_and_in_a_batch_judge_alike():
    model = learned()
    many = model.judge_many(ROWS)
    assert many.probabilities.sum(axis=1) == pytest.approx(1)
    for i in range(0, 390, 30):
        one = model.judge(ROWS[i])
        assert one.label == model.classes[many.best[i]]
        assert one.novelty == pytest.approx(many.novelty[i])
        assert list(model.probabilities(ROWS[i]).values()) == pytest.approx(many.probabilities[i])


def test_the_look_alike_pair_is_found_from_the_data():
    assert learned(390).look_alikes() == [("C2_down", "R4_down")]


def test_recursive_updates_equal_ridge_regression_on_the_same_reservoir():
    model, extra = learned(), boards(10, 61, "C1_up")[0]
    fit = model.fit()
    for row in extra:
        model.learn(row, "C1_up")
    assert model.fit() is fit
    clustered = fit.clustered
    states = np.tanh(fit.projection(np.vstack([ROWS[:260], extra]))[0] @ clustered.drive + clustered.bias)
    y = np.array([model.classes.index(label) for label in LABELS[:260] + ["C1_up"] * 10])
    ridge = states.T @ states + clustered.rls.ridge * np.eye(len(clustered.bias))
    assert clustered.weights == pytest.approx(
        np.linalg.solve(ridge, states.T @ readout.targets(y, 13)), abs=1e-8
    )


def test_left_out_outputs_equal_those_of_a_readout_that_never_saw_the_example():
    rng = np.random.default_rng(0)
    states, wanted = rng.normal(size=(30, 8)), readout.targets(rng.integers(3, size=30), 3)
    rls = RLS(8, 3, ridge=0.5)
    rls.add(states, wanted)
    outputs = readout.left_out_outputs(states, wanted, rls, rls.solve())
    rls.add(states[4], wanted[4], [-1])
    assert outputs[4] == pytest.approx(states[4] @ rls.solve())


def test_an_unlearned_example_leaves_no_trace():
    model = learned()
    model.learn(-ROWS[0], "mistake", key="k")
    assert model.judge(-ROWS[0]).label == "mistake"
    model.unlearn("k")
    assert np.array_equal(model.judge_many(ROWS).probabilities, learned().judge_many(ROWS).probabilities)


@pytest.mark.parametrize("vector", [ROWS[0, :9], ROWS[0] * np.nan, ROWS[0] * 1e300, ROWS[:2], []])
def test_an_unusable_vector_is_refused(vector):
    model = learned()
    for call in (model.judge, lambda x: model.learn(x, "NF")):
        with pytest.raises(InputError):
            call(vector)
    assert len(model.examples) == 260


def test_a_full_store_drops_the_oldest_of_the_commonest_class():
    examples = Examples(capacity=4)
    for i, label in enumerate(["rare", "common", "common", "common", "common", "common"]):
        examples.add(str(i), Example(np.array([i])), label)
    assert examples.of("rare", "common").ravel().tolist() == [0, 3, 4, 5]
