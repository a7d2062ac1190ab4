import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamfesn.errors import InputError, StoreError
from streamfesn.reservoir.models import ESN, FESN, TS


def system(steps, seed=0):
    """Two inputs and two outputs that need memory and a nonlinearity."""
    U = np.random.default_rng(seed).uniform(-1, 1, (steps, 2))
    before = np.vstack([[0, 0], U[:-1]])
    return U, np.column_stack([U[:, 0] ** 2 + before[:, 1], np.sin(2 * U[:, 1]) - before[:, 0]])


def nrmse(found, truth):
    return np.sqrt(((found - truth) ** 2).mean(axis=0) / truth.var(axis=0)).max()


def ridge(X, Y, strength):
    return np.linalg.solve(X.T @ X + strength * np.eye(X.shape[1]), X.T @ Y)


def test_one_rule_is_the_textbook_esn_with_output_feedback():
    U, Y = system(300)
    model = FESN(rules=1, feedback_scale=0.1, leak=0.7, ridge=0.01, washout=20, standardize=False)
    model.fit(U[:250], Y[:250])

    def step(x, u, last):
        return 0.3 * x + 0.7 * np.tanh(np.r_[u, 1, last] @ model.w_in + x @ model.w)

    x, last, states, expected = np.zeros(30), np.zeros(2), [], []
    for u, y in zip(U[:250], Y[:250], strict=True):
        x, last = step(x, u, last), y
        states.append(np.r_[1, x])
    readout = ridge(np.array(states[20:]), Y[20:250], 0.01)
    for u in U[250:]:
        x = step(x, u, last)
        expected.append(last := np.r_[1, x] @ readout)
    assert_allclose(model.predict(U[250:]), expected, atol=1e-4)
    assert_allclose(
        ESN(**model.state()["settings"]).fit(U[:250], Y[:250]).predict(U[250:]), expected, atol=1e-4
    )


def test_ts_is_a_blend_of_linear_rules_and_the_limit_of_a_fesn_without_echo():
    U, Y = system(300)
    plain = {"rules": 3, "washout": 0, "standardize": False}
    model = TS(ridge=1e-9, **plain).fit(U, Y)
    beta = model.premises.memberships(U)
    X = np.hstack([beta[:, [i]] * np.column_stack([np.ones(300), U]) for i in range(3)])
    assert_allclose(model.predict(U), X @ ridge(X, Y, 1e-9), atol=1e-8)
    nearly_linear = FESN(radius=0, input_scale=1e-3, bias_scale=0, ridge=1e-9, **plain).fit(U, Y)
    assert_allclose(nearly_linear.predict(U), model.predict(U), atol=1e-3)


@pytest.mark.parametrize("kind", [FESN, ESN])
@pytest.mark.parametrize("verb", ["fit", "learn"])
def test_reservoirs_learn_a_system_with_memory_in_any_units(kind, verb):
    U, Y = system(1500)
    U, Y = U * [1e6, 1e-4] + [5e7, 0], Y * [1e-5, 1e9] + [3, 0]
    model = getattr(kind(), verb)(U[:1300], Y[:1300])
    assert nrmse(model.predict(U[1300:]), Y[1300:]) < 0.2
    assert nrmse(TS().fit(U[:1300], Y[:1300]).predict(U[1300:]), Y[1300:]) > 0.5


@pytest.mark.parametrize("kind", [FESN, ESN, TS])
def test_cutting_predicting_and_saving_change_nothing_online(kind, tmp_path):
    U, Y = system(1100)
    whole, pieces = kind(feedback_scale=0.1).learn(U, Y), kind(feedback_scale=0.1)
    for part in np.split(np.arange(1100), [1, 2, 70, 1050]):
        pieces.save(tmp_path / "model")
        pieces = kind.load(tmp_path / "model").learn(U[part], Y[part])
        pieces.predict(U[:5])
    assert_array_equal(pieces.predict(U[:9]), whole.predict(U[:9]))


def test_forgetting_follows_a_system_that_changes():
    U, Y = system(2600)
    Y[1500:] *= -1
    errors = [
        nrmse(FESN(forgetting=f).learn(U[:2500], Y[:2500]).predict(U[2500:]), Y[2500:]) for f in (0.995, 1)
    ]
    assert errors[0] < 0.25 < 0.8 < errors[1]


def test_run_moves_on_and_rewind_returns_to_rest():
    U, Y = system(400)
    model = FESN().fit(U[:300], Y[:300, 0])
    expected = model.predict(U[300:])
    assert expected.shape == (100,)
    assert_allclose(np.r_[model.run(U[300:340]), model.run(U[340:])], expected)
    first = model.rewind().run(U[:10])
    assert_allclose(model.rewind().run(U[:10]), first)


@pytest.mark.parametrize("verb", ["fit", "learn"])
def test_missing_targets_are_skipped(verb):
    U, Y = system(900)
    Y[:800:3] = np.nan
    assert nrmse(getattr(FESN(), verb)(U[:800], Y[:800]).predict(U[800:]), Y[800:]) < 0.25


def test_bad_data_is_refused_by_name_and_harms_nothing(tmp_path):
    U, Y = system(100)
    model = FESN().fit(U, Y)
    expected = model.predict(U)
    for call, cause in [
        (lambda: FESN().predict(U), "no data"),
        (lambda: FESN(leak=0), "leak"),
        (lambda: model.learn(U[:5], Y[:4]), "5 steps"),
        (lambda: model.learn(U, Y[:, 0]), r"targets .*\(steps, 2\)"),
        (lambda: model.predict(U[0]), r"inputs .*\(steps, 2\)"),
        (lambda: model.fit(U * np.nan, Y), "finite"),
        (lambda: model.fit(U, Y * np.nan), "no row"),
        (lambda: model.fit(["a"], [1]), "numbers"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
    assert_array_equal(model.predict(U), expected)
    model.save(tmp_path / "model")
    with pytest.raises(StoreError, match="holds FESN, not TS"):
        TS.load(tmp_path / "model")
