"""On simulated traffic. The bounds are what the figures promise, with room for chance."""

from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.alerts.settings import AlertSettings
from streamfesn.traffic.backtest.run import backtest
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.outlook import calibration
from streamfesn.traffic.outlook.calibration import Calibration
from streamfesn.traffic.plan import Plan, Window
from streamfesn.traffic.replay import Replay
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.wire.records import Readings

HOUR, QUIET = 3600, (0.3, 0.95)


def replay(traffic, plan=None, **settings):
    hour, cell = np.nonzero(~np.isnan(traffic))
    names = [f"c{i}" for i in range(traffic.shape[1])]
    readings = Readings(names, cell.astype(np.int32), START + HOUR * hour, traffic[hour, cell])
    return Replay(readings, ForecastSettings(**settings), plan or Plan())


def busy_hours(traffic):
    return {f"c{i}": float(value) for i, value in enumerate(np.nanquantile(traffic, 0.97, axis=0))}


def scored(traffic, last, alerts=None, plan=None, **settings):
    return backtest(replay(traffic, plan, **settings), last, alerts, busy_hours(traffic)).outlooks


def standing(fleet, names):
    return fleet.outlooks(fleet.rows(names), np.full(len(names), 600.0), QUIET)


@pytest.mark.parametrize(
    "settings", [{}, {"horizon": 1}, {"horizon": 6, "level": 0.7}, {"horizon": 72}, {"minimum": -50.0}]
)
def test_outlooks_keep_their_promises_at_any_horizon_and_level(settings):
    score = scored(simulated_traffic(60, 35 * 24, missing=0.002), 14 * 24, **settings)
    level = settings.get("level", 0.9)
    assert score.calibration < 0.07
    assert score.f1 > score.f1_yesterday
    assert (score.peak, score.total) == (pytest.approx(1, abs=0.04), pytest.approx(1, abs=0.02))
    assert [score.peak_coverage, score.total_coverage] == pytest.approx([level] * 2, abs=0.04)
    if settings.get("horizon") == 1:
        assert score.quiet_windows == 0
    else:
        assert score.quiet_held >= 0.94 and score.quiet_hours > 0.35


def test_the_paper_presets_cruder_intervals_are_calibrated_too():
    """A fleet this small is high or low together, so its coverage is a few points off by chance."""
    scores = [scored(simulated_traffic(8, 35 * 24, seed=seed), 14 * 24, preset="paper") for seed in range(3)]
    coverage = np.mean([(score.peak_coverage, score.total_coverage) for score in scores], axis=0)
    assert coverage == pytest.approx([0.9, 0.9], abs=0.05)
    assert all(score.quiet_held > 0.92 and score.calibration < 0.12 for score in scores)


def test_hours_that_err_apart_give_a_higher_peak_than_hours_that_err_together():
    """No hourly interval shows that, so the cells get one forecast and differ only in their past."""
    rng, fleet = np.random.default_rng(0), Fleet()
    roots = 20 + np.c_[rng.normal(size=(816, 10)), rng.normal(size=(34, 10)).repeat(24, axis=0)]
    hours, cells = np.indices(roots.shape).reshape(2, -1)
    rows = fleet.rows([f"c{cell}" for cell in range(20)])
    fleet.learn(cells, START + HOUR * hours, roots.ravel() ** 2)
    bands = np.tile((20 + np.float32([[0], [-1.645], [1.645]])) ** 2, (20, 1, 24))
    found = fleet.outlooks(rows, np.full(20, 21.0**2), QUIET, (fleet.origins, bands))["congestion"]
    assert found[:10].min() > 0.5 > found[10:].max()  # in truth, 0.98 and 0.16


def test_a_large_fleet_takes_its_lessons_in_turn_and_holds_as_well(monkeypatch):
    monkeypatch.setattr(calibration, "_ENOUGH", 20)
    traffic = simulated_traffic(80, 21 * 24)
    assert (
        15 < replay(traffic[:-1]).to_the_end().state()["calibration"]["lessons"]["misses"][1, 0, 0].sum() < 40
    )
    score = scored(traffic, 168)
    assert score.calibration < 0.07 and score.quiet_held >= 0.94


def test_an_outage_that_nobody_announced_is_not_offered_as_a_quiet_window():
    demand, first, made = simulated_traffic(30, 24 * 24, events=0), 20 * 24 + 9, []
    sent = demand.copy()
    sent[first : first + 30, :10] = 0
    capacities = busy_hours(demand)
    backtest(replay(sent), len(sent) - first, None, capacities, on_scored=made.append)
    held = [
        demand[(start - START) // HOUR : (end - START) // HOUR, row].max(initial=0)
        <= 0.3 * capacities[f"c{row}"]
        for part in made
        for row, (start, end) in zip(
            part.rows, part.outlooks[["quiet_start", "quiet_end"]].tolist(), strict=True
        )
        if row < 10 and end > 0
    ]
    assert len(held) > 200 and np.mean(held) > 0.92


def test_a_cold_start_errs_on_the_safe_side():
    score = scored(simulated_traffic(100, 5 * 24), None)
    assert min(score.peak_coverage, score.total_coverage) > 0.8
    assert score.quiet_windows > 1000 and score.quiet_held > 0.92


def test_a_safer_window_is_shorter():
    traffic = simulated_traffic(40, 28 * 24, noise=2)
    bold, safe = (scored(traffic, 168, AlertSettings(quiet_probability=p)) for p in (0.8, 0.99))
    assert bold.quiet_hours > safe.quiet_hours > 0
    assert safe.quiet_held > 0.98 > bold.quiet_held > 0.78


def test_a_network_unlike_the_built_in_figures_is_learned(monkeypatch):
    """Whole days are high or low together, so totals are far less sure than their hours suggest."""
    days = np.random.default_rng(0).lognormal(0, 0.3, (35, 60)).repeat(24, axis=0)
    traffic = simulated_traffic(60, 35 * 24, noise=0.2, events=0) * days
    learned = scored(traffic, 168).total_coverage
    monkeypatch.setattr(Calibration, "learn", lambda *_: None)
    assert abs(learned - 0.9) < 0.04 < abs(scored(traffic, 168).total_coverage - 0.9)


def test_the_scores_equal_a_plain_count_over_the_outlooks():
    traffic, made = simulated_traffic(6, 400, noise=2), []
    capacities = busy_hours(traffic)
    keep = lambda part: made.extend(zip(part.rows, part.outlooks, strict=True))  # noqa: E731
    score = backtest(replay(traffic), 200, None, capacities, on_scored=keep).outlooks
    days = []
    for cell, outlook in made:
        t, capacity = (outlook["origin"] - START) // HOUR + 1, capacities[f"c{cell}"]
        if len(day := traffic[t : t + 24, cell]) == 24:
            start, end = ((outlook[key] - START) // HOUR for key in ("quiet_start", "quiet_end"))
            runs = [len(list(run)) for quiet, run in groupby(day <= 0.3 * capacity) if quiet]
            days.append(
                (
                    *(outlook["congestion"] >= 0.5, day.max() > capacity),
                    traffic[t - 24 : t, cell].max() > capacity,
                    *(
                        outlook["peak"] / day.max(),
                        outlook["total_lower"] <= day.sum() <= outlook["total_upper"],
                    ),
                    *(end - start, end > start and traffic[start:end, cell].max() <= 0.3 * capacity),
                    max((run for run in runs if run > 1), default=0),
                )
            )
    called, came, yesterday, peaks, inside, offered, held, possible = map(np.array, zip(*days, strict=True))
    assert (score.calls, score.quiet_windows) == (len(days), np.count_nonzero(offered))
    assert [score.f1, score.f1_yesterday] == pytest.approx(
        [2 * (call & came).sum() / (call.sum() + came.sum()) for call in (called, yesterday)]
    )
    assert [score.peak, score.total_coverage, score.quiet_held, score.quiet_hours] == pytest.approx(
        [np.median(peaks), inside.mean(), held.sum() / score.quiet_windows, offered.sum() / possible.sum()]
    )


def test_what_an_announced_hour_carried_is_not_scored_and_teaches_nothing():
    traffic = simulated_traffic(6, 500)
    plan = Plan(windows=[Window("*", START + 12 * HOUR, START + 15 * HOUR, "off", None, "daily")])
    other, hours = traffic.copy(), np.arange(500) % 24
    other[(hours >= 12) & (hours < 15)] *= 100

    def outcome(values):
        result = backtest(replay(values, plan), 168, None, busy_hours(traffic))
        return (
            result.overall,
            result.outlooks,
            replay(values, plan).to_the_end().state()["calibration"]["lessons"],
        )

    (overall, outlooks, lessons), spoilt = outcome(traffic), outcome(other)
    assert outlooks.calls > 800 and lessons["misses"].sum() > 50
    assert (overall, outlooks, lessons.tobytes()) == (*spoilt[:2], spoilt[2].tobytes())


def test_groups_are_scored_apart_against_the_sum_of_their_cells():
    traffic = simulated_traffic(6, 400)
    plan, made = Plan(groups={"site": ["c0", "c1", "c2"]}), []
    alone = backtest(replay(traffic), 100, None, busy_hours(traffic))
    capacities = busy_hours(traffic) | {"site": np.quantile(traffic[:, :3].sum(axis=1), 0.9)}
    result = backtest(replay(traffic, plan), 100, None, capacities, on_scored=made.append)
    errors = [
        abs(yhat - truth)
        for part in made
        for row, origin, course in zip(part.rows, *part.forecasts[:2], strict=True)
        for yhat, truth in zip(course, traffic[(origin - START) // HOUR + 1 :, :3].sum(axis=1), strict=False)
        if row == 0
    ]
    assert [(g.cell, g.points, g.mae) for g in result.groups] == [
        ("site", len(errors), pytest.approx(np.mean(errors)))
    ]
    assert (result.group_outlooks.calls, result.outlooks.calls) == (77, alone.outlooks.calls)
    assert result.overall.points == alone.overall.points


def test_order_batching_restarts_and_skipped_forecasts_change_no_outlook(tmp_path):
    traffic, rng = simulated_traffic(12, 17 * 24 + 1, missing=0.02), np.random.default_rng(0)
    traffic[-1] = traffic[-25]  # the last hour starts a day, and so a new calibration
    traffic[-40:, 3] = np.nan
    names, fleet = [f"c{i}" for i in range(12)], Fleet()
    rows = fleet.rows(names[::-1])[::-1]
    for hour, values in enumerate(traffic):
        for some in np.array_split(rng.permutation(12), 3):
            fleet.learn(rows[some], np.full(4, START + HOUR * hour), values[some])
        if hour % 100 == 99:
            fleet.save(tmp_path / "fleet")
            fleet = Fleet.load(tmp_path / "fleet")
    found, replayed = standing(fleet, names), standing(replay(traffic).to_the_end(), names)
    for field in found.dtype.names:
        np.testing.assert_allclose(
            found[field], replayed[field], rtol=1e-4 * (found[field].dtype.kind == "f")
        )


def test_other_code_drops_what_was_learned_and_starts_from_the_built_in_figures(monkeypatch):
    fleet = replay(simulated_traffic(20, 400)).to_the_end()
    names, state = fleet.names, fleet.state()
    before = standing(fleet, names)
    assert standing(Fleet.from_state(state), names).tobytes() == before.tobytes()
    monkeypatch.setattr(calibration, "fingerprint", lambda *_: "another")
    upgraded = Fleet.from_state(state)
    assert not upgraded.state()["calibration"]["lessons"]["misses"].any()
    assert standing(upgraded, names)["peak"] == pytest.approx(before["peak"], rel=0.1)


SIZES = st.one_of(st.just(0.0), st.floats(2.0**-20, 2.0**90, width=32), st.floats(90, 100, width=32))


@given(st.integers(1, 30).flatmap(lambda h: arrays(np.float32, (3, h), elements=SIZES)), st.booleans())
def test_an_outlook_agrees_with_itself_and_with_its_forecast(bands, bounded):
    settings = ForecastSettings(horizon=bands.shape[1], maximum=100.0 if bounded else None)
    lower, yhat, upper = np.sort(bands, axis=0).clip(0, settings.maximum)
    capacities = np.r_[np.geomspace(1e-3, 1e29, 40), 95, 100]
    capacities.sort()
    forecasts, origins = np.tile([yhat, lower, upper], (42, 1, 1)), np.full(42, START)
    fleet, hours = Fleet(settings), np.arange(-10 * 24, 1)
    fleet.learn(fleet.rows(["c"] * len(hours)), START + HOUR * hours, np.resize(bands, len(hours)))
    found = fleet.outlooks(np.zeros(42, np.int64), capacities, QUIET, (origins, forecasts))
    one, chance = found[0], found["congestion"]
    assert 0 <= one["peak_lower"] <= one["peak"] <= one["peak_upper"] <= (settings.maximum or 1e38)
    assert 0 <= one["total_lower"] <= one["total"] <= one["total_upper"] < np.inf
    assert one["peak"] >= 0.9999 * yhat.max() == 0.9999 * yhat[(one["peak_ts"] - START) // HOUR - 1]
    assert (np.diff(chance) <= 0).all() and 0 <= chance[-1] <= chance[0] <= 1
    assert (chance[capacities < 0.999 * one["peak"]] >= 0.5).all()
    assert (chance[capacities > 1.001 * one["peak"]] <= 0.5).all()
    for outlook in found[found["quiet_end"] > 0]:
        start, end = ((outlook[key] - START) // HOUR - 1 for key in ("quiet_start", "quiet_end"))
        assert 0 <= start <= end - 2 and end <= len(yhat)
        assert (yhat[start:end] <= 0.3 * outlook["capacity"]).all()
