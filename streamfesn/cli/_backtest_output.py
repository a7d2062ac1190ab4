"""What `backtest` shows and writes: the progress bar, the tables and the file of forecasts."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from streamfesn.formats.csv_out import Names, write_columns, write_csv
from streamfesn.traffic.backtest import Backtest
from streamfesn.traffic.backtest_scores import Score
from streamfesn.traffic.fleet import Forecasts

_BUFFERED_ROWS = 200_000  # enough to hide the cost of a write, in a few megabytes
_ALL_CELLS = 30  # a longer list is cut to its two ends, to fit a screen
_EVERY_STEP_TO = 24  # beyond this, one step in twelve is shown


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int], None]]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Replaying", total=total)
        yield lambda done: progress.update(task, completed=done)


class ForecastFile:
    """Writes `cell,origin,h,yhat,lower,upper` as the forecasts are made, on another core if there is one."""

    def __init__(self, path: Path, names: list[str]) -> None:
        self._file = path.open("w", encoding="utf-8", newline="")
        self._names = names
        self._waiting: list[tuple[NDArray[np.generic], ...]] = []
        self._rows = 0
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        write_csv(self._file, ["cell", "origin", "h", "yhat", "lower", "upper"], [])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file, self._writer:
            self._flush()
            self._await_write()

    def add(self, cells: NDArray[np.int32], forecasts: Forecasts) -> None:
        self._waiting.append((cells, *forecasts))
        self._rows += forecasts.yhat.size
        if self._rows >= _BUFFERED_ROWS:
            self._flush()

    def _flush(self) -> None:
        if not self._waiting:
            return
        self._await_write()
        self._writing = self._writer.submit(self._write, self._waiting)
        self._waiting, self._rows = [], 0

    def _await_write(self) -> None:
        if self._writing:
            self._writing.result()

    def _write(self, blocks: list[tuple[NDArray[Any], ...]]) -> None:
        cells, origin, yhat, lower, upper = map(np.concatenate, zip(*blocks, strict=True))
        horizon = yhat.shape[1]
        present, codes = np.unique(cells, return_inverse=True)
        columns: dict[str, NDArray[Any] | Names] = {
            "cell": Names([self._names[cell] for cell in present.tolist()], codes.repeat(horizon)),
            "origin": origin.repeat(horizon).astype("datetime64[s]"),
            "h": np.tile(np.arange(1, horizon + 1), len(cells)),
            "yhat": yhat.ravel(),
            "lower": lower.ravel(),
            "upper": upper.ravel(),
        }
        write_columns(self._file, columns, header=False)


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
