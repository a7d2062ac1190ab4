"""The daemon's JSON answers, drawn for a terminal. Names are never read as markup or control codes."""

import time
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    text = "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
    return text if text.isprintable() else repr(text)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    drawn = Table(
        *header,
        title=title,
        title_justify="left",
        title_style="bold",
        box=box.SIMPLE_HEAD,
        padding=(0, 0, 0, 1),
    )
    drawn.show_edge = drawn.pad_edge = False
    for column in drawn.columns:
        column.overflow = "fold"
    for row in rows:
        drawn.add_row(*(Text(_text(value)) for value in row))
    return drawn


def columns(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """A line a row, never folded, for lists that are too long for a `table` and are searched with grep."""
    texts = [header, *([*map(_text, row)] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in texts]


def percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def health_lines(status: dict[str, Any]) -> Group:
    health, last = status["health"], status["last_arrival"]
    ago = "never" if last is None else f"{max(time.time() - last, 0):,.0f} s ago"
    outbox = health["waiting_forecasts"] + health["waiting_events"]
    troubles = health["troubles"]
    verdict = "running, with troubles" if troubles else "healthy"
    verdict = "unhealthy" if health["problems"] else verdict if health["ready"] else "starting"
    if health["pending_cells"]:
        verdict += f"; {health['pending_cells']:,} cells wait to be learned again"
    if health["task"]:
        verdict += f"; {health['task']}"
    return Group(
        Text(
            verdict, style="bold red" if health["problems"] else "bold yellow" if troubles else "bold green"
        ),
        *(
            Text(_trouble_line(trouble), style="red" if trouble["fails"] else "yellow")
            for trouble in troubles
        ),
        Text(
            f"backlog {health['backlog']:,}, outbox {outbox:,}, "
            f"quarantine {health['quarantined']:,}, sessions lost {health['sessions_lost']:,}, "
            f"last message {ago}\n"
        ),
    )


def _trouble_line(trouble: dict[str, Any]) -> str:
    since = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(trouble["since"]))
    count = f": {trouble['count']:,}" if trouble["count"] else ""
    reason = f"; the last: {trouble['reason']}" if trouble["reason"] else ""
    return f"since {since}, {trouble['text']}{count}{reason}"


def error_tables(status: dict[str, Any]) -> Group:
    streams = [
        (
            name,
            stream["cells"],
            f"{stream['heard']:,} of {stream['expected']:,}",
            stream["readings"]["accepted"],
            stream["relative_error"],
            percent(fmean(known) if (known := [c for c in stream["coverage"] if c is not None]) else None),
            sum(stream["firing"].values()),
            stream["calendar"] or "none",
        )
        for name, stream in status["streams"].items()
    ]
    circuits = [
        (
            name + " (frozen)" * circuit["frozen"] + " (no good class)" * circuit["stats"]["lacks_good"],
            sum(circuit["stats"]["verdicts"].values()),
            circuit["stats"]["classes"],
            *(
                percent(circuit["stats"][rate])
                for rate in ("first_pass_yield", "error", "escape_rate", "false_reject_rate")
            ),
        )
        for name, circuit in status["circuits"].items()
    ]
    header: tuple[str, ...] = (
        "stream",
        "cells",
        "heard",
        "readings",
        "error / naive",
        "coverage",
        "alerts",
        "holidays",
    )
    tables = [table("Forecast error", header, streams)]
    if circuits:
        header = ("circuit", "responses", "classes", "yield", "error", "escapes", "false rejects")
        tables.append(table("Classification error", header, circuits))
    return Group(*tables)
