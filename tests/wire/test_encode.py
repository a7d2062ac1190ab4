import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfesn.wire.forecast_json import ForecastJson

T = 1_772_445_600


def encoded(lower, yhat, upper, **options):
    curves = (np.array([[x]], np.float32) for x in (yhat, lower, upper))
    (payload,) = ForecastJson(["a"], np.array([T]), *curves, **options).each()
    forecast = json.loads(payload, parse_constant=pytest.fail)
    return [forecast[key][0] for key in ("lower", "yhat", "upper")]


def test_a_forecast_has_five_digits_at_any_scale():
    assert encoded(0.00123456, 812.5432, 1.23456789e12) == [0.0012346, 812.54, 1.2346e12]
    assert encoded(-1.5, 0, 99999.7) == [-1.5, 0, 100000]


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=3, max_size=3))
def test_rounding_keeps_the_order_and_the_value(values):
    rounded = encoded(*sorted(values))
    assert rounded == sorted(rounded) == pytest.approx(sorted(values), rel=1e-4, abs=1e-17)


def test_each_size_of_number_is_written_shortly():
    numbers = [0, 1.5e-7, 0.00025, 0.5, 1, -12.5, 1000, 1234.56, 20000, 1.23e9, 1e10, 1.2345e38]
    (payload,) = ForecastJson(["a"], np.array([T]), *[np.array([numbers])] * 3).each()
    assert (
        b"[0.0,1.5e-07,0.00025,0.5,1.0,-12.5,1000.0,1234.6,20000.0,1230000000.0,1.0e10,1.2345e38]" in payload
    )


def test_rounding_stays_within_the_bounds():
    assert encoded(0.123451, 5, 123456, bounds=(0.123451, 123456)) == [0.123451, 5, 123456]


def test_what_is_not_finite_is_null():
    assert encoded(-np.inf, np.nan, np.inf) == [None] * 3


def test_a_batch_is_the_array_of_its_forecasts():
    names, yhat = [f'"东\n{i}\\' for i in range(150)], np.arange(300.0).reshape(150, 2)
    batch = json.loads(ForecastJson(names, np.full(150, T), yhat, yhat - 1, yhat + 1).together())
    assert [forecast["cell"] for forecast in batch] == names
    assert batch[149] == {
        "cell": names[149],
        "origin": "2026-03-02T10:00:00Z",
        "yhat": [298, 299],
        "lower": [297, 298],
        "upper": [299, 300],
    }
