"""A backtest: a history is replayed, and each forecast and outlook is scored against what followed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.compiled import Array
from streamfesn.errors import InputError
from streamfesn.traffic.alerts.capacities import listed_capacities
from streamfesn.traffic.alerts.settings import AlertSettings
from streamfesn.traffic.backtest.outlook_scores import OutlookScore, OutlookScorer
from streamfesn.traffic.backtest.scores import CellScore, ForecastScore, ForecastScorer, HorizonScore
from streamfesn.traffic.backtest.series import HOUR, Series
from streamfesn.traffic.fleet import Forecasts, Outcome
from streamfesn.traffic.history import NEVER
from streamfesn.traffic.planned import Hours, PlannedFleet
from streamfesn.traffic.replay import Progress, Replay
from streamfesn.traffic.settings import ForecastSettings


class Backtest(Struct, kw_only=True, omit_defaults=True):
    settings: ForecastSettings
    last: int | None  # the hours scored at the end of each cell; None for all
    start: int  # the first and the last hour read, in seconds since 1970
    end: int
    readings: int  # learned
    rejected: int  # outside the bounds: neither learned nor scored against
    forecasts: int
    overall: ForecastScore  # of the cells
    horizons: list[HorizonScore]
    cells: list[CellScore]  # the worst first
    groups: list[CellScore] = []  # likewise
    outlooks: OutlookScore | None = None  # of the cells, if any has a capacity
    group_outlooks: OutlookScore | None = None


class Scored(NamedTuple):
    """Forecasts as they are scored, in time order."""

    rows: NDArray[np.int64]  # into the replay's `names`
    forecasts: Forecasts
    outlooks: Array | None
    series: Series
    places: NDArray[np.int64]  # of their origins, in `series`


def backtest(
    replay: Replay,
    last: int | None = None,
    alerts: AlertSettings | None = None,
    capacities: dict[str, float] | None = None,
    *,
    with_outlooks: bool = False,
    on_scored: Callable[[Scored], None] | None = None,
    on_progress: Progress = lambda share: None,
) -> Backtest:
    """Score the forecasts whose first step lies in each cell's `last` hours.

    Outlooks are made if there is a capacity, or `with_outlooks`.
    """
    if last is not None and last < 1:
        raise InputError("last must be at least 1 hour")
    settings, alerts, groups = replay.settings, alerts or AlertSettings(), len(replay.plan.groups)
    rehearsal = 0.3 if groups or replay.plan.windows else 0.0  # of the time
    readings = replay.rows, replay.ts, replay.values, np.zeros(len(replay.ts), np.bool_)
    if rehearsal:
        readings = _planned_hours(replay, lambda share: on_progress(rehearsal * share))
    series = Series(replay.names, *readings, last)
    del readings

    capacity = listed_capacities(replay.names, replay.plan, capacities or {}, alerts.capacity)
    with_outlooks = with_outlooks or not np.isnan(capacity).all()
    scorer = ForecastScorer(series, settings.horizon)
    of_cells, of_groups = (OutlookScorer(series, settings.horizon, alerts) for _ in range(2))
    count = 0

    def score(fleet: PlannedFleet, hours: Hours) -> None:
        nonlocal count
        if hours.forecasts is None:
            return
        wanted = (hours.ts >= series.starts[hours.rows]) & (hours.ts < series.ends[hours.rows])
        wanted &= (hours.learned.outcome != Outcome.CORRECTED) & ~np.isnan(hours.forecasts[:, 0, 0])
        if not wanted.any():
            return
        rows, ts = hours.rows[wanted], hours.ts[wanted]
        made = hours.forecasts if wanted.all() else hours.forecasts[wanted]
        places, forecasts, outlooks = series.places(rows, ts), Forecasts(ts, *made.swapaxes(0, 1)), None
        scorer.add(places, rows, made)
        count += len(rows)
        if with_outlooks:
            outlooks = fleet.outlooks(rows, capacity[rows], alerts.quiet, (ts, made))
            (of_groups if hours.source is None else of_cells).add(places, rows, outlooks)
        if on_scored:
            on_scored(Scored(rows, forecasts, outlooks, series, places))

    def progress(share: float) -> None:
        on_progress(rehearsal + (1 - rehearsal) * share)

    replay.run(series.starts, score, progress, with_forecasts=True, outlooks=with_outlooks)
    cells, has_capacity = np.s_[groups:], ~np.isnan(capacity)
    return Backtest(
        settings=settings,
        last=last,
        start=int(replay.ts[0]),
        end=int(replay.ts[-1]),
        readings=len(replay.ts),
        rejected=replay.rejected,
        forecasts=count,
        overall=scorer.overall(cells),
        horizons=scorer.by_horizon(cells),
        cells=scorer.by_row(cells),
        groups=scorer.by_row(np.s_[:groups]),
        outlooks=of_cells.score() if has_capacity[cells].any() else None,
        group_outlooks=of_groups.score() if has_capacity[:groups].any() else None,
    )


def _planned_hours(replay: Replay, on_progress: Progress) -> tuple[Array, Array, Array, Array]:
    """The rows, times and values of the cells and, as first made, of the groups; and which are announced."""
    parts = []

    def keep(fleet: PlannedFleet, hours: Hours) -> None:
        new = np.s_[:] if hours.source is not None else hours.learned.outcome == Outcome.ACCEPTED
        parts.append((hours.rows[new], hours.ts[new], hours.values[new], hours.hidden[new] > 0))

    replay.run(np.full(len(replay.names), NEVER), keep, on_progress)
    rows, ts, values, announced = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(ts // HOUR, kind="stable")
    return rows[order], ts[order], values[order], announced[order]
