"""The few cells most worth a look: those nearest to congestion, and those forecast worst."""

import numpy as np
from msgspec import Struct

from streamfesn.compiled import Array
from streamfesn.traffic.alerts.alert import Kind, figure, moment
from streamfesn.traffic.alerts.alerts import Alerts
from streamfesn.traffic.alerts.silence import DAY
from streamfesn.traffic.fleet import Fleet

_MOST_RELATIVE_ERROR = 1000.0  # stands for any error where "same hour yesterday" makes none


class Ranked(Struct, omit_defaults=True):
    cell: str
    score: float  # peak over capacity, or error over naive error
    firing: list[Kind]
    peak: float | None = None
    capacity: float | None = None
    probability: float | None = None  # that any hour is over capacity
    when: str | None = None  # the first hour forecast to be over it; failing that, the likeliest
    error: float | None = None  # the model's running mean absolute error
    naive_error: float | None = None  # that of "same hour yesterday"


def nearest_congestion(fleet: Fleet, alerts: Alerts, count: int, rows: Array | None = None) -> list[Ranked]:
    """By its chance, then by peak over capacity, among `rows` or all reporting cells that have one."""
    rows = _reporting(fleet) if rows is None else rows[fleet.forecast_origins[rows] >= 0]
    rows = _top(rows, alerts.urgencies(fleet, rows), count)
    figures = alerts.outlooks(fleet, rows)[["peak", "capacity", "congestion", "when"]].tolist()
    return [
        Ranked(
            fleet.names[row],
            figure(peak / capacity),
            alerts.firing_for(row),
            peak=figure(peak),
            capacity=capacity,
            probability=chance,
            when=moment(when).isoformat().replace("+00:00", "Z"),
        )
        for row, (peak, capacity, chance, when) in zip(rows.tolist(), figures, strict=True)
    ]


def worst_forecast(fleet: Fleet, alerts: Alerts, count: int, rows: Array | None = None) -> list[Ranked]:
    """By the model's error relative to that of "same hour yesterday", so that size alone ranks no cell."""
    error, naive = fleet.cell_errors()
    with np.errstate(all="ignore"):
        score = np.where(error == 0, 0, np.minimum(error / naive, _MOST_RELATIVE_ERROR))
    rows = _reporting(fleet) if rows is None else rows
    rows = rows[np.isfinite(naive[rows])]
    return [
        Ranked(
            fleet.names[row],
            figure(score[row]),
            alerts.firing_for(row),
            error=figure(error[row]),
            naive_error=figure(naive[row]),
        )
        for row in _top(rows, score[rows], count).tolist()
    ]


def _reporting(fleet: Fleet) -> Array:
    return np.flatnonzero(fleet.forecast_origins >= max(fleet.watermark - DAY, 0))


def _top(rows: Array, score: Array, count: int) -> Array:
    """Up to `count` rows with a score, the highest first."""
    best = np.flatnonzero(np.isfinite(score))
    if len(best) > count:
        best = best[np.argpartition(-score[best], count)[:count]]
    return rows[best[np.lexsort((best, -score[best]))]]
