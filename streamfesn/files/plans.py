"""The files of groups and of announced windows."""

import re
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from streamfesn.errors import InputError
from streamfesn.files.headings import CELL, SITE, Heading
from streamfesn.files.small_table import Row, WantedColumn, read_small_table
from streamfesn.traffic.plan import EVERY_CELL, PERIODS, Plan, Window

_GROUP_COLUMNS = {
    "cell": WantedColumn(CELL),
    "group": WantedColumn(
        Heading(r"group(name|id)?", r"(region|cluster|area|pair)(name|id)?", *SITE.patterns)
    ),
}
_WINDOW_COLUMNS = {
    "cell": WantedColumn(Heading(*CELL.patterns, r"group(name)?|name")),
    "start": WantedColumn(Heading(r"(start|begin|from)(time|date|ts)?")),
    "end": WantedColumn(Heading(r"(end|stop|until|to)(time|date|ts)?")),
    "kind": WantedColumn(Heading(r"kind|type")),
    "factor": WantedColumn(Heading(r"factor|multiplier"), numeric=True, optional=True),
    "repeat": WantedColumn(Heading(r"repeats?|recurrence"), optional=True),
}
_CLOCK = re.compile(r"([01]?\d|2[0-4]):([0-5]\d)(:00)?")
_LONG_AGO = 946_857_600  # 2000-01-03: a daily window with clock times alone has always held
_DAY = PERIODS["daily"]


def read_plan(groups_file: Path | None, windows_file: Path | None, timezone: str, mean: bool) -> Plan:
    """`mean` says that the stream rolls up by mean."""
    groups = read_groups(groups_file) if groups_file else {}
    return Plan(
        groups=groups, windows=read_windows(windows_file, timezone) if windows_file else [], mean=mean
    )


def read_groups(path: Path) -> dict[str, list[str]]:
    """Rows of `cell,group`. A cell whose group is blank is in none."""
    groups: dict[str, set[str]] = {}
    cells: set[str] = set()

    def read(row: Row) -> None:
        if not (group := row["group"]):
            return
        if not row["cell"] or EVERY_CELL in (row["cell"], group):
            raise InputError("it needs the name of a cell and of a group")
        cells.add(row["cell"])
        groups.setdefault(group, set()).add(row["cell"])
        if group in cells or row["cell"] in groups:
            raise InputError(f"{group if group in cells else row['cell']!r} names both a cell and a group")

    read_small_table(path, _GROUP_COLUMNS, read)
    return {group: sorted(members) for group, members in groups.items()}


def read_windows(path: Path, timezone: str) -> list[Window]:
    """Rows of `cell,start,end,kind[,factor][,repeat]`. Times without an offset are in `timezone`."""
    zone = ZoneInfo(timezone)
    dated: dict[str, tuple[int | None, int | None]] = {}
    spans = cache(partial(_spans, dated, zone))  # many cells have the same times

    def parse_dates(rows: list[Row]) -> None:
        texts = {row[column] for row in rows for column in ("start", "end")}
        dated.update(_parsed([text for text in texts if not _CLOCK.fullmatch(text)]))

    def read(row: Row) -> list[Window]:
        kind: Any = row["kind"].lower()
        repeat: Any = row["repeat"].lower() or None
        if repeat is None and row["factor"].lower() in PERIODS:  # no header, and no place left for a factor
            repeat, factor = row["factor"].lower(), None
        else:
            factor = row.number("factor")
        if not row["cell"]:
            raise InputError(f"it names no cell; {EVERY_CELL} stands for all")
        if kind not in ("off", "event"):
            raise InputError(f"the kind is off or event, not {row['kind']!r:.40}")
        if repeat not in (None, *PERIODS):
            raise InputError(f"repeat is daily, weekly or blank, not {row['repeat']!r:.40}")
        return [
            Window(row["cell"], start, end, kind, factor, again)
            for start, end, again in spans(row["start"], row["end"], repeat)
        ]

    return [window for some in read_small_table(path, _WINDOW_COLUMNS, read, parse_dates) for window in some]


def _spans(
    dated: dict[str, tuple[int | None, int | None]], zone: ZoneInfo, first: str, last: str, repeat: Any
) -> list[tuple[int, int, Any]]:
    """The start, end and repeat of the windows that a row's times stand for."""
    start, east = _time(first, dated, _LONG_AGO if repeat == "daily" else None)
    end, end_east = _time(last, dated, start - start % _DAY)
    if _CLOCK.fullmatch(last):
        end, end_east = end + _DAY * (end <= start), east

    def span(later: int, repeat: Any) -> tuple[int, int, Any]:
        return _instant(start + later, east, zone), _instant(end + later, end_east, zone), repeat

    if not repeat or not (_is_skipped(start, east, zone) or _is_skipped(end, end_east, zone)):
        return [span(0, repeat)]
    # The clock skips that time on the first day, which must not move the days after it.
    happens = _instant(start, east, zone) < _instant(end, end_east, zone)
    return [*([span(0, None)] if happens else []), span(PERIODS[repeat], repeat)]


def _parsed(texts: list[str]) -> dict[str, tuple[int | None, int | None]]:
    """Each text's seconds by its own clock, and that clock's offset from UTC if it is stated."""
    if not texts:
        return {}
    import polars as pl  # only a daemon with dated windows pays for it

    from streamfesn.files.traffic.stamps import parse_stamps

    try:
        stamps, _ = parse_stamps([pl.Series(texts)], None, None)
    except InputError as error:
        raise InputError(f"{str(error).partition(';')[0]}; write dates as 2026-03-02") from None
    return dict(zip(texts, stamps.select("wall", "east").rows(), strict=True))


def _time(
    text: str, dated: dict[str, tuple[int | None, int | None]], day: int | None
) -> tuple[int, int | None]:
    if clock := _CLOCK.fullmatch(text):
        if day is None:
            raise InputError(f"the start {text} needs a date, unless the window repeats daily")
        return day + 3600 * int(clock[1]) + 60 * int(clock[2]), None
    wall, east = dated[text]
    if wall is None:
        raise InputError(f"{text!r:.40} is not a time such as 2026-03-02 22:00")
    return wall, east


def _instant(wall: int, east: int | None, zone: ZoneInfo) -> int:
    if east is not None:
        return wall - east
    return int(datetime.fromtimestamp(wall, UTC).replace(tzinfo=zone).timestamp())


def _is_skipped(wall: int, east: int | None, zone: ZoneInfo) -> bool:
    shown = datetime.fromtimestamp(_instant(wall, east, zone), zone)
    return east is None and shown.replace(tzinfo=UTC).timestamp() != wall
