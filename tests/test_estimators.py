import copy
import doctest
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from river import checks, compose, datasets, evaluate, metrics, preprocessing

from streamfesn import estimators
from streamfesn.errors import InputError
from streamfesn.estimators import ClusteredESNClassifier, FESNForecaster
from streamfesn.simulate.circuits import simulated_responses
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.fleet import Fleet

SERIES = simulated_traffic(1, 700)[:, 0].tolist()


def at(hour):
    return {"ts": datetime.fromtimestamp(START, UTC) + timedelta(hours=hour)}


def sawtooth(hours, **params):
    model = FESNForecaster(**params)
    for hour in range(hours):
        model.learn_one(10 + hour % 24, at(hour))
    return model


@pytest.mark.parametrize("model", [FESNForecaster(), ClusteredESNClassifier()], ids=str)
def test_rivers_conventions_hold(model):
    checks.check_estimator(model)


def test_the_docstrings_examples_run():
    failed, attempted = doctest.testmod(estimators)
    assert attempted
    assert not failed


def test_the_forecaster_is_a_fleet_of_one_cell():
    model, fleet = FESNForecaster(), Fleet()
    for y in SERIES:
        model.learn_one(y)
    fleet.learn(fleet.rows(["series"] * 700), START + 3600 * np.arange(700), SERIES)
    _, *bands = fleet.forecast([0])
    np.testing.assert_allclose(model.forecast_interval(24), np.vstack(bands), rtol=1e-5)
    assert model.forecast(5) == model.forecast_interval(24).yhat[:5]


def test_missing_hours_and_longer_horizons_stay_on_the_right_hour():
    model = sawtooth(400)
    for missing in (None, np.nan, None):
        model.learn_one(missing)
    for horizon in (24, 168):
        assert model.forecast(horizon) == pytest.approx(
            [10 + h % 24 for h in range(403, 403 + horizon)], abs=0.5
        )


def test_times_may_be_spelt_in_any_way_and_choose_the_hours_forecast():
    model = sawtooth(336, timezone="Asia/Tokyo")
    spellings = ["2024-01-15T09:00:02", START * 1000 + 337 * 3_600_000, np.datetime64("2024-01-15T11:00")]
    for y, ts in enumerate(spellings, 10):
        model.learn_one(y, {"ts": ts})
    assert model.forecast(2) == pytest.approx([13, 14], abs=0.3)
    assert model.forecast(2, [at(345), at(24 * 30 + 1)]) == pytest.approx([19, 11], abs=0.3)


@pytest.mark.parametrize(
    ("y", "x", "cause"),
    [
        (-1, None, "minimum"),
        (np.inf, None, "minimum"),
        ("many", None, "not a number"),
        (5, at(100.25), "whole number of hours"),
        (5, at(-2000), "older"),
        (5, {"ts": "soon"}, "ISO 8601"),
    ],
)
def test_a_bad_reading_is_refused_and_changes_nothing(y, x, cause):
    model = sawtooth(100)
    before = model.forecast(24)
    with pytest.raises(InputError, match=cause):
        model.learn_one(y, x)
    assert model.forecast(24) == before


def test_in_a_pipeline_under_rivers_evaluation_the_forecaster_beats_yesterday():
    pipeline = compose.Select("ts") | FESNForecaster()
    dataset = [(at(hour) | {"other": 1}, y) for hour, y in enumerate(SERIES)]
    errors = evaluate.evaluate(dataset, pipeline, metrics.MAE(), horizon=12).get()
    assert np.mean(errors) < np.mean(np.abs(np.subtract(SERIES[24:], SERIES[:-24])))


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_saved_or_copied_forecaster_goes_on_as_the_original(preset, tmp_path):
    model = sawtooth(200, preset=preset, holidays=[date(2024, 1, 10)], level=0.8)
    model.save(tmp_path / "model")
    twins = [copy.deepcopy(model), FESNForecaster.load(tmp_path / "model")]
    for each in (model, *twins):
        for y in SERIES[:30]:
            each.learn_one(y)
    for twin in twins:
        assert repr(twin) == repr(model)
        assert twin.forecast_interval(24) == model.forecast_interval(24)


def responses(count):
    samples, labels, _ = simulated_responses(count, 0)
    return [
        ({f"s{i}": v for i, v in enumerate(row)}, y) for row, y in zip(samples.tolist(), labels, strict=True)
    ]


def test_the_classifier_learns_responses_as_they_come_and_notices_a_strange_one():
    rows, model = responses(500), ClusteredESNClassifier()
    assert evaluate.progressive_val_score(rows, model, metrics.Accuracy()).get() > 0.85
    usual = rows[0][0]
    assert model.novelty_one(usual) < 1 < model.novelty_one({name: -v for name, v in usual.items()})


def test_the_classifier_works_in_a_pipeline_with_labels_that_are_not_text():
    pipeline = preprocessing.StandardScaler() | ClusteredESNClassifier()
    assert evaluate.progressive_val_score(datasets.Phishing(), pipeline, metrics.ROCAUC()).get() > 0.93


def test_a_feature_that_comes_late_is_used_and_an_absent_one_is_bridged():
    rng, model = np.random.default_rng(0), ClusteredESNClassifier()
    for i in range(300):
        x = {"noise": rng.normal(), "volts": 1000 + rng.normal()}
        model.learn_one(x | ({"late": 5.0 * (i % 2) - 2.5} if i >= 20 else {}), i % 2)
    for volts in ({"volts": 1000}, {"volts": None}, {}):
        assert [model.predict_one(volts | {"noise": 0, "late": late}) for late in (-2.5, 2.5)] == [0, 1]


def test_a_bad_row_is_refused_and_a_saved_classifier_goes_on_as_the_original(tmp_path):
    rows, model = [(x, (y, 1)) for x, y in responses(120)], ClusteredESNClassifier()
    for x, y in rows[:80]:
        model.learn_one(x, y)
    model.save(tmp_path / "model")
    twin = ClusteredESNClassifier.load(tmp_path / "model")
    for bad, cause in (({"s3": "high"}, "'s3'"), ({"new": np.inf}, "infinite")):
        with pytest.raises(InputError, match=cause):
            model.learn_one(rows[0][0] | bad, "other")
    for x, y in rows[80:]:
        assert twin.predict_proba_one(x) == model.predict_proba_one(x)
        for each in (model, twin):
            each.learn_one(x, y)
