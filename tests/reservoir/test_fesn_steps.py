import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from streamfesn.reservoir.fesn import reservoir_step, rule_weights, tanh
from streamfesn.reservoir.fuzzy import FuzzyRules
from streamfesn.reservoir.random import random_reservoir, scale_to_radius, spectral_radius

CENTRES = np.array([[-4.0, 0.0], [0.0, 5.0], [4.0, 0.0]])


def clusters(count, seed=0):
    rng = np.random.default_rng(seed)
    return CENTRES[rng.integers(3, size=count)] + rng.normal(0, 0.4, (count, 2))


def by_first_input(rules):
    return rules.centres[rules.centres[:, 0].argsort()]


def test_a_random_reservoir_has_the_asked_radius_and_density():
    W = random_reservoir(50, 0.8, 0.1, np.random.default_rng(0))
    assert spectral_radius(W) == pytest.approx(0.8)
    assert np.count_nonzero(W) == 250


def test_a_reservoir_without_cycles_stays_finite():
    assert_allclose(scale_to_radius(np.array([[0, 2.0], [0, 0]]), 0.5), [[0, 0.5], [0, 0]])


@given(st.floats(allow_nan=False) | st.floats(-8, 8))
def test_the_fast_tanh_is_close_and_bounded(x):
    assert abs(tanh(x) - np.tanh(x)) < 1e-5
    assert abs(tanh(x)) <= 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_rule_steps_its_own_leaky_reservoir(dtype):
    rng = np.random.default_rng(0)
    w_in, w = (a.astype(dtype) for a in rule_weights(3, 7, np.ones(2), 0.9, 0.5, rng))
    x, u, leak = (rng.uniform(0, 1, n).astype(dtype) for n in (21, 2, 21))
    echo = np.concatenate([x[i : i + 7] @ w[:, i : i + 7] for i in (0, 7, 14)])
    expected = (1 - leak) * x + leak * np.tanh(u @ w_in + echo)
    reservoir_step(x, u, w_in, w, leak, np.empty_like(x))
    assert_allclose(x, expected, atol=1e-5)


def test_batch_c_means_ends_at_bezdeks_fixed_point():
    U, rules = clusters(300), FuzzyRules(3, 2)
    rules.fit(U)
    closeness = 1 / ((U[:, None] - rules.centres) ** 2).sum(axis=2)
    beta = closeness / closeness.sum(axis=1, keepdims=True)
    assert_allclose(rules.memberships(U), beta)
    assert_allclose(rules.centres, (beta**2).T @ U / (beta**2).sum(axis=0)[:, None], atol=1e-4)
    assert_allclose(by_first_input(rules), CENTRES, atol=0.15)


def test_streaming_premises_start_from_nothing_and_follow_a_move():
    rules = FuzzyRules(3, 2)
    assert_allclose(rules.memberships(np.zeros((1, 2))), 1 / 3)
    for shift in (0, 1.5):
        for u in clusters(1500) + shift:
            rules.forget(0.99)
            rules.add(u[None])
        assert_allclose(by_first_input(rules), CENTRES + shift, atol=0.25)


def test_a_constant_start_does_not_glue_the_rules_together():
    rules = FuzzyRules(3, 2)
    rules.add(np.tile(CENTRES[0], (100, 1)))
    for block in np.split(clusters(1000), 20):
        rules.add(block)
    assert_allclose(by_first_input(rules), CENTRES, atol=0.25)


def test_the_order_within_a_block_does_not_matter():
    U, forward, backward = clusters(50), FuzzyRules(3, 2), FuzzyRules(3, 2)
    forward.add(U)
    backward.add(U[::-1])
    assert_allclose(forward.centres, backward.centres)
