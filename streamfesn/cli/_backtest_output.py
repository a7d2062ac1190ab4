"""What `backtest` shows: the progress bar and the tables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from streamfesn.traffic.backtest.replay import Backtest
from streamfesn.traffic.backtest.scores import Score

_ALL_CELLS = 30  # a longer list is cut to its two ends, to fit a screen
_EVERY_STEP_TO = 24  # beyond this, one step in twelve is shown


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int], None]]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Replaying", total=total)
        yield lambda done: progress.update(task, completed=done)


def print_scores(result: Backtest) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    start, end = (f"{datetime.fromtimestamp(ts, UTC):%Y-%m-%d %H:%M}" for ts in (result.start, result.end))
    console.print(f"{result.readings:,} readings of {len(result.cells):,} cells, {start} to {end} UTC")
    if result.rejected:
        console.print(f"{result.rejected:,} more lie outside `minimum` and `maximum`, and were left out")
    overall, horizon = result.overall, result.settings.horizon
    if not overall.points:
        console.print("Nothing to score: no cell has readings a day apart.")
        return
    span = f"each cell's last {result.last:,} hours" if result.last else "all of it, from a cold start"
    console.print(f"{result.forecasts:,} forecasts of {horizon} hours, over {span}")

    steps = [s for s in result.horizons if s.h <= _EVERY_STEP_TO or s.h % 12 == 0 or s.h == horizon]
    console.print(_table("Hours ahead", [(str(score.h), score) for score in steps]))
    cells: list[tuple[str, Score | None]] = [(score.cell, score) for score in result.cells]
    if len(cells) > _ALL_CELLS:
        cells[15:-5] = [(f"{len(cells) - 20:,} more: --json", None)]
    console.print(_table("Cell, worst first", cells))
    console.print(
        f'Error against "same hour yesterday": {_figure(overall.vs_daily, ".3f")} (below 1 is better)'
    )
    console.print(f'Error against "same hour last week": {_figure(overall.vs_weekly, ".3f")}')
    console.print(f"Coverage of the {100 * result.settings.level:g}% interval: {overall.coverage:.1%}")


def _table(title: str, rows: list[tuple[str, Score | None]]) -> Table:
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
