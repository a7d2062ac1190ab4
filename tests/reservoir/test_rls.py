import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from streamfesn.reservoir.rls import RLS


def rows(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 6))
    return X, X @ rng.normal(size=(6, 2)) + rng.normal(size=(count, 2))


@given(st.lists(st.integers(0, 60), max_size=8), st.sampled_from([1.0, 0.95]))
def test_rls_equals_weighted_batch_ridge_however_the_rows_are_cut(cuts, forgetting):
    X, Y = rows(60)
    weights = np.linspace(0.5, 2, 60)
    rls = RLS(6, 2, ridge=0.3, forgetting=forgetting)
    for part in np.split(np.arange(60), sorted([*cuts, 1, 2])):
        rls.add(X[part], Y[part], weights[part])
    root = np.sqrt(weights * forgetting ** np.arange(59, -1, -1))[:, None]
    stacked = np.vstack([root * X, np.sqrt(0.3) * np.eye(6)]), np.vstack([root * Y, np.zeros((6, 2))])
    assert_allclose(rls.solve(), np.linalg.lstsq(*stacked)[0], atol=1e-10)


def textbook(X, Y, ridge, forgetting):
    P, W = np.eye(X.shape[1]) / ridge, np.zeros((X.shape[1], Y.shape[1]))
    for x, y in zip(X, Y, strict=True):
        gain = P @ x / (forgetting + x @ P @ x)
        W = W + np.outer(gain, y - x @ W)
        P = (P - np.outer(gain, x @ P)) / forgetting
        yield W


@given(st.sampled_from([1.0, 0.99, 0.9]))
def test_rls_equals_the_textbook_recursion_at_every_step(forgetting):
    X, Y = rows(80)
    rls = RLS(6, 2, ridge=0.5, forgetting=forgetting)
    for x, y, expected in zip(X, Y, textbook(X, Y, 0.5, forgetting), strict=True):
        rls.add(x, y)
        rls.ridge *= forgetting  # the textbook forgets its ridge too, which is why it winds up
        assert_allclose(rls.solve(), expected, atol=1e-8)


def test_a_long_silence_winds_nothing_up():
    X, Y = rows(300)
    rested, fresh = RLS(6, 2, 0.1, 0.98), RLS(6, 2, 0.1, 0.98)
    rested.add(*rows(50, seed=1))
    rested.add(np.zeros((70_000, 6)), np.zeros((70_000, 2)))
    for rls in (rested, fresh):
        rls.add(X, Y)
    assert_allclose(rested.solve(), fresh.solve())


def test_a_negative_weight_unlearns_a_row():
    X, Y = rows(30)
    mended, clean = RLS(6, 2, 0.1), RLS(6, 2, 0.1)
    mended.add(X, Y)
    mended.add(X[0], Y[0], -1)
    mended.add(X[:4], Y[:4], [1, -1, -1, -1])
    mended.add(X[0], Y[0], -1)
    clean.add(X[4:], Y[4:])
    assert_allclose(mended.solve(), clean.solve())


def test_single_precision_rows_give_the_same_weights_to_rounding():
    X, Y = rows(500)
    single, double = RLS(6, 2, 0.1), RLS(6, 2, 0.1)
    single.add(X.astype(np.float32), Y, np.arange(500))
    double.add(X, Y, np.arange(500))
    assert_allclose(single.solve(), double.solve(), atol=1e-5)


def test_a_singular_problem_without_ridge_gets_the_shortest_solution():
    rls = RLS(3, 1, ridge=0)
    rls.add([[1, 1, 0], [2, 2, 0]], [2, 4])
    assert_allclose(rls.solve()[:, 0], [1, 1, 0], atol=1e-12)
