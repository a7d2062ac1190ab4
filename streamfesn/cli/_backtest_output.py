"""The tables that `backtest` shows."""

from datetime import UTC, datetime

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamfesn.traffic.backtest.outlook_scores import OutlookScore
from streamfesn.traffic.backtest.run import Backtest
from streamfesn.traffic.backtest.scores import CellScore, ForecastScore

_ALL_CELLS = 30  # a longer list is cut to its two ends, to fit a screen
_EVERY_STEP_TO = 24  # beyond this, one step in twelve is shown
_OUTLOOK_ROWS = (
    ("Judged against a capacity", "calls", ","),
    ("Congestion came", "congested", ".1%"),
    ("It was called, when it came", "recall", ".1%"),
    ("It came, when it was called", "precision", ".1%"),
    ("F1 of the call", "f1", ".3f"),
    ('F1 of "it congested yesterday"', "f1_yesterday", ".3f"),
    ("Stated chances were off by", "calibration", ".3f"),
    ("Peak, over the actual", "peak", ".3f"),
    ("Coverage of its interval", "peak_coverage", ".1%"),
    ("Total, over the actual", "total", ".3f"),
    ("Coverage of its interval", "total_coverage", ".1%"),
    ("Quiet windows offered", "quiet_windows", ","),
    ("Those that held", "quiet_held", ".1%"),
    ("Their hours, over those that came", "quiet_hours", ".3f"),
)


def print_scores(result: Backtest) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    start, end = (f"{datetime.fromtimestamp(ts, UTC):%Y-%m-%d %H:%M}" for ts in (result.start, result.end))
    console.print(f"{result.readings:,} readings of {len(result.cells):,} cells, {start} to {end} UTC")
    if result.rejected:
        console.print(f"{result.rejected:,} more lie outside `minimum` and `maximum`, and were left out")
    console.print(f"Holidays and weekend: {result.settings.calendar_country or 'of no country'}")
    overall, horizon = result.overall, result.settings.horizon
    if not overall.points:
        console.print("Nothing to score: no cell has readings a day apart.")
        return
    span = f"each cell's last {result.last:,} hours" if result.last else "all of it, from a cold start"
    console.print(f"{result.forecasts:,} forecasts of {horizon} hours, over {span}")

    steps = [s for s in result.horizons if s.h <= _EVERY_STEP_TO or s.h % 12 == 0 or s.h == horizon]
    console.print(_table("Hours ahead", [(str(score.h), score) for score in steps]))
    console.print(_table("Cell, worst first", _two_ends(result.cells)))
    if result.groups:
        console.print(_table("Group, worst first", _two_ends(result.groups)))
    outlooks = {"Cells": result.outlooks, "Groups": result.group_outlooks}
    if scored := {name: score for name, score in outlooks.items() if score}:
        console.print(_outlook_table(scored))
    console.print(
        f'Error against "same hour yesterday": {_figure(overall.vs_daily, ".3f")} (below 1 is better)'
    )
    if exact := sum(cell.daily_mae == 0 for cell in result.cells):
        console.print(f"  That leaves out {exact:,} of {len(result.cells):,} cells, in which it is exact")
    console.print(f'Error against "same hour last week": {_figure(overall.vs_weekly, ".3f")}')
    console.print(f"Coverage of the {100 * result.settings.level:g}% interval: {overall.coverage:.1%}")


def _two_ends(scores: list[CellScore]) -> list[tuple[str, ForecastScore | None]]:
    rows: list[tuple[str, ForecastScore | None]] = [(score.cell, score) for score in scores]
    if len(rows) > _ALL_CELLS:
        rows[15:-5] = [(f"{len(rows) - 20:,} more: --json", None)]
    return rows


def _outlook_table(scores: dict[str, OutlookScore]) -> Table:
    table = Table("Outlooks", box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for name in scores:
        table.add_column(name, justify="right")
    for label, field, spec in _OUTLOOK_ROWS:
        table.add_row(label, *(_figure(getattr(score, field), spec) for score in scores.values()))
    return table


def _table(title: str, rows: list[tuple[str, ForecastScore | None]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    table.add_column(title, overflow="fold")
    for heading in ("MAE", "Daily\nnaive", "Weekly\nnaive", "Against\ndaily", "Against\nweekly", "Coverage"):
        table.add_column(heading, justify="right", no_wrap=True)
    for name, s in rows:
        label = Text(name if name.isprintable() else repr(name))
        if s is None:
            table.add_row(label)
            continue
        errors = [
            _figure(e, ",.0f" if e and 1e3 <= e < 1e7 else ".4g") for e in (s.mae, s.daily_mae, s.weekly_mae)
        ]
        ratios = [_figure(ratio, ".3f") for ratio in (s.vs_daily, s.vs_weekly)]
        table.add_row(label, *errors, *ratios, _figure(s.coverage, ".1%"))
    return table


def _figure(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)
