"""Forecast accuracy on real traffic, and what each part of the model earns.

    python benchmarks/accuracy.py FOLDER [--ablation] [--paper]

FOLDER holds the NETWORKS and m4_hourly as .csv.gz tables of `cell,ts,value`; docs/forecasting.md gives
their sources and the method.
"""

import argparse
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from streamfesn.files.options import FileOptions
from streamfesn.files.traffic.reader import read_traffic
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.settings import ForecastSettings

DAY = 24
NETWORKS = {  # and their time zones
    "milan": "Europe/Rome",
    **dict.fromkeys(("lte_kaggle", "lte_noised", "lte_byond_dl", "lte_byond_volte"), "UTC"),
    "nyc_taxi": "America/New_York",
    "melbourne": "Australia/Melbourne",
    "auckland": "Pacific/Auckland",
    "eia": "UTC",
    "cesnet": "UTC",
}
M4_HORIZON = 48
M4_NAIVE2 = (18.383, 2.395)  # the competition's published sMAPE and MASE, by which OWA divides
VARIANTS = {
    "default": {},
    "no calendar": {"country": "none"},
    "no reservoir": {"units": 0},
    "one rule": {"rules": 1},
    "neither": {"rules": 1, "units": 0},
    "paper's recipe": {"preset": "paper"},
}


class Data:
    """A file as `traffic` (hours, cells), NaN where missing."""

    def __init__(self, path, timezone="UTC"):
        readings = read_traffic([path], FileOptions(timezone=timezone))
        self.names, self.start = readings.names, int(readings.ts.min())
        hours = (readings.ts - self.start) // 3600
        self.traffic = np.full((hours.max() + 1, len(self.names)), np.nan)
        self.traffic[hours, readings.cell] = readings.value

    def forecasts(self, origins, **settings):
        """The yhat, lower and upper (origins, 3, horizon, cells) of a replay; NaN without a reading."""
        fleet = Fleet(ForecastSettings(**settings))
        rows, made = fleet.rows(self.names), []
        for hour, values in enumerate(self.traffic[: max(origins) + 1]):
            fleet.learn(rows, np.full(len(rows), self.start + 3600 * hour), values)
            if hour in origins:
                made.append(np.stack(fleet.forecast(rows)[1:]).swapaxes(1, 2) + 0 * values)
        return np.array(made)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def score_network(data, timezone, **settings):
    """Day-ahead and hour-ahead error over that of "same hour yesterday", and coverage."""
    traffic, end = data.traffic, len(data.traffic) - 1
    span = 14 * DAY if len(traffic) >= 6 * 7 * DAY else 7 * DAY
    origins = np.arange(end - span, end - DAY + 1)
    yhat, lower, upper = data.forecasts(origins, timezone=timezone, **settings).swapaxes(0, 1)
    yesterday = np.full_like(traffic, np.nan)
    for hour in range(DAY, len(traffic)):
        yesterday[hour] = np.where(np.isnan(traffic[hour - DAY]), yesterday[hour - DAY], traffic[hour - DAY])
    targets = origins[:, None] + np.arange(1, DAY + 1)
    truth = traffic[targets] + 0 * yhat
    error, naive = np.abs(yhat - truth), np.abs(yesterday[targets] - truth)
    inside = np.where(np.isnan(truth), np.nan, (lower <= truth) & (truth <= upper))
    # The night is the six hours of the day with the least traffic.
    by_hour = [np.nanmean(traffic[hour::DAY] / np.nanmean(traffic, axis=0)) for hour in range(DAY)]
    night = np.isin(targets % DAY, np.argsort(by_hour)[:6])

    def relative(points):
        own, yardstick = (np.nansum(each[points], axis=(0, 1)) for each in (error, naive))
        scored = (own > 0) & (yardstick > 0)
        return geometric_mean(own[scored] / yardstick[scored])

    parts = (inside, inside[:, :3], inside[:, -3:], inside[night], inside[~night])
    # Origins 23 hours apart walk round the clock; they are those of the peers' scores.
    errors = [relative(np.s_[::23]), relative(np.s_[::23, :1]), relative(np.s_[:]), relative(np.s_[:, :1])]
    return errors, [np.nanmean(part) for part in parts]


def score_m4(data, **settings):
    """The M4 competition's overall weighted average, from its one origin a series."""
    starts = np.array([np.flatnonzero(~np.isnan(series))[-1] - M4_HORIZON for series in data.traffic.T])
    origins = np.unique(starts)
    made, scores = data.forecasts(origins, horizon=M4_HORIZON, **settings), []
    for cell, (origin, series) in enumerate(zip(starts, data.traffic.T, strict=True)):
        yhat, truth = made[np.searchsorted(origins, origin), 0, :, cell], series[origin + 1 :][:M4_HORIZON]
        scale = np.abs(series[DAY : origin + 1] - series[: origin + 1 - DAY]).mean()
        scores.append(
            [np.mean(200 * np.abs(yhat - truth) / (yhat + truth)), np.abs(yhat - truth).mean() / scale]
        )
    return float(np.mean(np.mean(scores, axis=0) / M4_NAIVE2))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ablation", action="store_true", help="also score the model with parts left out")
    parser.add_argument("--paper", action="store_true", help="also score the paper's recipe, which is slow")
    arguments = parser.parse_args()
    data = {name: Data(arguments.folder / f"{name}.csv.gz", zone) for name, zone in NETWORKS.items()}
    m4 = Data(arguments.folder / "m4_hourly.csv.gz")

    measures = ("day ahead", "hour ahead", "day, every origin", "hour, every origin")
    detail = Table("default", *measures, "coverage", "steps 1-3", "22-24", "night", "day")
    summary = Table("model", *measures, "M4 OWA", caption="geometric means over the networks")
    for variant, settings in VARIANTS.items():
        if settings and not (arguments.paper if "preset" in settings else arguments.ablation):
            continue
        scores = {name: score_network(data[name], NETWORKS[name], **settings) for name in NETWORKS}
        means = [
            geometric_mean(column) for column in zip(*(errors for errors, _ in scores.values()), strict=True)
        ]
        summary.add_row(variant, *(f"{figure:.4f}" for figure in (*means, score_m4(m4, **settings))))
        for name, (errors, coverages) in scores.items() if not settings else ():
            detail.add_row(name, *(f"{e:.4f}" for e in errors), *(f"{c:.1%}" for c in coverages))
    Console(width=130).print(detail, summary)


if __name__ == "__main__":
    main()
