"""Finds which of a traffic table's columns give a reading's time, and which its period."""

import re

from streamfesn.errors import InputError
from streamfesn.files import fields, headings
from streamfesn.files.options import FileOptions
from streamfesn.files.traffic.columns import Columns, TrafficLayout
from streamfesn.files.traffic.stamps import minutes_in


def find_time(columns: Columns, layout: TrafficLayout, options: FileOptions) -> None:
    names = columns.names
    dated = [n for n in columns.free if columns.hold(n, fields.has_date)]
    dated = [n for n in dated if not headings.CELL(names[n]) or columns.hold(n, _shows_clock)]  # 1-2-10
    named = list(dict.fromkeys(columns.named(headings.TIME) + columns.named(headings.HOUR)))
    counted = [n for n in named if columns.hold(n, fields.may_count_time)]
    clocks = [n for n in columns.free if columns.hold(n, fields.is_clock) and not headings.PERIOD(names[n])]
    small = [n for n in columns.named(headings.HOUR) if columns.hold(n, _is_hour)]
    minutes = [n for n in columns.named(headings.MINUTE) if columns.hold(n, str.isdecimal)]
    calendar = [n for part in (headings.YEAR, headings.MONTH, headings.DAY) for n in columns.named(part)[:1]]
    if dated:  # beside these, a number of five digits is more likely a reading than a serial day
        counted = [n for n in counted if columns.hold(n, fields.is_whole_epoch) or len(names[n]) > 1]
    times = dated + counted
    plain = [n for n in dated if headings.TIME.rank(names[n]) == 0 and columns.hold(n, _is_on_the_minute)]
    if any(
        columns.distinct([n]) > 2 for n in plain
    ):  # beside it, times that stand still are a query's bounds
        columns.take(times)
        times = [n for n in times if columns.distinct([n]) > 1]
    if options.time:
        layout.time = columns.given("--time", options.time)
    elif times:
        layout.time = [_best_time(columns, times, bool(clocks or small))]
    elif len(calendar) == 3:
        layout.time = calendar
    elif options.time_format and named:
        layout.time = named[:1]
    elif len(epochs := [n for n in list(columns.free)[:2] if columns.hold(n, fields.is_whole_epoch)]) == 1:
        layout.time = epochs
    else:
        raise InputError(
            f"no column holds dates that can be read; give --time (one of {columns.choices()}) and, "
            "for an unusual spelling, --time-format or --encoding"
        )
    first, zone = layout.time[0], headings.stated_zone(names[layout.time[0]])
    ends = [n for n in times + clocks if headings.marks_end(names[n])]
    whole = len(layout.time) == 1 and columns.hold(first, _has_clock)
    if not whole and len(layout.time) in (1, 3) and not {*layout.time} & {*clocks, *small}:
        starts = [n for n in clocks if n not in ends] or clocks
        layout.time += starts[:1] or (small[:1] + minutes[:1] if small else [])
    columns.take(layout.time)
    halves = columns.take([n for n in columns.free if columns.hold(n, ("AM", "PM").__contains__)])
    zones = columns.take([n for n in columns.named(headings.ZONE) if columns.hold(n, _is_zone)])
    if not (zone or columns.hold(first, _is_instant)):
        layout.time += halves[:1] + zones[:1]
    if any(headings.marks_end(names[n]) for n in layout.time):
        layout.stamp = "end"
    elif zone is None or len(times) == 2:
        layout.end = next((n for n in ends if headings.stated_zone(names[n]) == zone), None)
    columns.take(times + clocks + small + minutes)


def _best_time(columns: Columns, times: list[int], has_hours: bool) -> int:
    def rank(column: int) -> tuple[bool, ...]:
        name = columns.names[column]
        timed = any(map(_shows_clock, columns.filled[column]))
        return (
            headings.BOOKKEEPING(name),
            not (timed or has_hours or columns.hold(column, fields.is_whole_epoch)),
            headings.marks_end(name),
            not (headings.stated_zone(name) or columns.hold(column, _shows_offset)),
            not headings.marks_start(name),
            not columns.hold(column, _has_clock),
            not timed,
            not headings.TIME(name),
        )

    best = [n for n in times if rank(n) == min(map(rank, times))]
    if any(row[n] != row[best[0]] for row in columns.rows for n in best):
        raise InputError(f"several columns hold times; give --time, one of {columns.choices(best)}")
    return best[0]


def _shows_clock(field: str) -> bool:
    return re.search(r"\d:\d\d", field) is not None


def _is_on_the_minute(field: str) -> bool:
    """As a period's start is, and the time at which a row was stored is not."""
    return _shows_clock(field) and not re.search(r"\d:\d\d:(?!00)", field)


def _is_instant(field: str) -> bool:
    """An epoch or a time with its offset, which a column of zones does not change."""
    if len(field) > 9 and fields.may_count_time(field):
        return not re.match(fields.COMPACT, field) and float(field.replace(",", ".")) > fields.SERIAL_DAYS[1]
    return _shows_offset(field)


def _shows_offset(field: str) -> bool:
    return re.search(r":\d\d(\.\d+)? ?(Z|UTC|GMT|[+-]\d\d)", field) is not None


def _has_clock(field: str) -> bool:
    """A date at plain midnight may be waiting for an hour from another column."""
    if fields.is_number(field):
        return len(field) > 8
    found = re.match(fields.STAMP, field)
    return not found or bool(
        found["zone"] or found["east"] or int(found["hour"] or 0) or int(found["minute"] or 0)
    )


def _is_hour(field: str) -> bool:
    return re.fullmatch(r"\d{1,2}(\.\d+)?([eE]\+?0\d|[h时])?|[012]?\d[0-5]\d", field) is not None


def _is_zone(field: str) -> bool:
    return re.fullmatch(r"[A-Z]{3,5}|(UTC|GMT)?[+-](\d|1[0-4]|\d\d?:\d\d|\d{4}|0\d)", field) is not None


def find_period(columns: Columns, layout: TrafficLayout, titles: list[list[str]]) -> None:
    found = [n for n in columns.named(headings.PERIOD) if columns.hold(n, minutes_in)]
    # Periods numbered through the day, or a counter called duration, are no length of a period.
    found = [n for n in found if len(columns.filled[n]) <= 3 and columns.hold(n, _is_usual_period)]
    layout.period = next(iter(columns.take(found)), None)
    for row in titles:
        key, *rest = re.split(r"\s*[:：=\t]+\s*", "\t".join(filter(None, row)).lstrip("# "), maxsplit=1)
        if rest and headings.PERIOD(key) and not rest[0].isdecimal():
            layout.stated_minutes = minutes_in(rest[0])


def _is_usual_period(field: str) -> bool:
    minutes = minutes_in(field)
    return minutes is not None and (60 % minutes == 0 or minutes % 60 == 0)
