from collections import defaultdict
from statistics import fmean, geometric_mean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfesn.errors import InputError
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.backtest.run import backtest
from streamfesn.traffic.plan import Plan
from streamfesn.traffic.replay import Replay
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.wire.records import Readings

HOUR = 3600


def history(traffic):
    hour, cell = np.nonzero(~np.isnan(traffic))
    names = [f"cell{i}" for i in range(traffic.shape[1])]
    return Readings(names, cell.astype(np.int32), START + HOUR * hour, traffic[hour, cell])


def replay(traffic, last=None, **chosen):
    """The result, and each forecast as {(cell, hour of origin): (yhat, lower, upper)}."""
    made = {}

    replayed = Replay(history(traffic), ForecastSettings(**chosen), Plan())

    def keep(scored):
        for row, origin, *bands in zip(scored.rows, *scored.forecasts, strict=True):
            made[int(replayed.names[row][4:]), (origin - START) // HOUR] = np.array(bands)

    return backtest(replayed, last, on_scored=keep), made


def ragged():
    """Cells with missing hours that start and end at different times."""
    traffic = simulated_traffic(4, 420, missing=0.05)
    traffic[:250, 0] = traffic[330:, 2] = np.nan
    return traffic


@pytest.mark.parametrize(("horizon", "last"), [(24, None), (60, 100)])
def test_the_scores_equal_a_plain_count_over_the_forecasts(horizon, last):
    traffic = ragged()
    result, made = replay(traffic, last, horizon=horizon)
    points = []
    for (cell, origin), (yhat, lower, upper) in made.items():
        series = traffic[:, cell]
        for h, truth in enumerate(series[origin + 1 : origin + 1 + horizon], 1):
            known = [t for t in range(origin + h, -1, -24) if t <= origin and series[t] >= 0]
            if known and truth >= 0:
                week = next((t for t in known if (origin + h - t) % 168 == 0), known[0])
                errors = [abs(guess - truth) for guess in (yhat[h - 1], series[known[0]], series[week])]
                points.append((cell, h, *errors, lower[h - 1] <= truth <= upper[h - 1]))

    def check(score, points):
        cells = defaultdict(lambda: np.zeros(3))
        for cell, _, *errors, _ in points:
            cells[cell] += errors
        assert score.points == len(points)
        assert [score.mae, score.daily_mae, score.weekly_mae, score.coverage] == pytest.approx(
            [fmean(point[column] for point in points) for column in (2, 3, 4, 5)]
        )
        assert [score.vs_daily, score.vs_weekly] == pytest.approx(
            [geometric_mean(sums[0] / sums[naive] for sums in cells.values()) for naive in (1, 2)]
        )

    check(result.overall, points)
    for score in result.horizons:
        check(score, [point for point in points if point[1] == score.h])
    for score in result.cells:
        check(score, [point for point in points if f"cell{point[0]}" == score.cell])
    assert [cell.vs_daily for cell in result.cells] == sorted(
        (c.vs_daily for c in result.cells), reverse=True
    )


def test_last_counts_back_from_each_cells_own_end():
    traffic = ragged()
    result, made = replay(traffic, 48)
    hours = [np.flatnonzero(series >= 0) for series in traffic.T]
    expected = {(cell, t) for cell, own in enumerate(hours) for t in own if own[-1] - 48 <= t < own[-1]}
    assert set(made) == expected
    assert result.forecasts == len(expected)


@pytest.mark.parametrize("preset", ["default", "paper"])
@settings(max_examples=4)
@given(now=st.integers(30, 280), seed=st.integers(1, 99))
def test_changing_the_future_changes_no_forecast(preset, now, seed):
    traffic = np.hstack([simulated_traffic(3, 300, missing=0.03), np.full((300, 2), np.nan)])
    other = traffic.copy()  # other values, other gaps, new cells, and an earlier end
    other[now + 1 :] = 50 * simulated_traffic(5, 299 - now, seed, missing=0.2)
    made, remade = replay(traffic, preset=preset)[1], replay(other[:-5], preset=preset)[1]
    past = [key for key in made if key[1] <= now]
    assert len(past) > 80
    for key in past:
        np.testing.assert_array_equal(made[key], remade[key])
    assert all((made[key] != remade[key]).any() for key in made.keys() & remade.keys() - set(past))


def test_readings_out_of_bounds_are_counted_and_never_a_target():
    traffic = simulated_traffic(2, 100)
    gappy, spoilt = traffic.copy(), traffic.copy()
    gappy[[50, 99], 0], spoilt[[50, 99], 0] = np.nan, [-5, 1e308]
    result = replay(spoilt)[0]
    assert result.rejected == 2
    assert result.cells == replay(gappy)[0].cells


def test_a_history_too_short_or_too_flat_to_compare_gives_no_figure():
    assert replay(simulated_traffic(2, 10))[0].overall.mae is None
    flat = replay(np.full((100, 1), 7.0))[0].overall
    assert (flat.daily_mae, flat.vs_daily) == (0, None)
    with pytest.raises(InputError, match="no reading"):
        replay(np.full((5, 1), -1.0))
