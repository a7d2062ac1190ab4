"""Reads the body of a traffic table into arrays, once its layout is known."""

import re
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files import fields, headings
from streamfesn.files.fields import Ambiguous
from streamfesn.files.numbers import Form, shown_mark
from streamfesn.files.options import FileOptions
from streamfesn.files.skips import Skips
from streamfesn.files.sources.grids import Grid
from streamfesn.files.traffic.columns import Layout
from streamfesn.files.traffic.scan import Scan
from streamfesn.files.traffic.stamps import instants, minutes_in, parse_stamps
from streamfesn.traffic.rollup.settings import PERIODS
from streamfesn.wire.limits import MAX_NAME_LENGTH, MAX_VALUE

_SPLIT_SHARE = 0.01  # more rows than this with a number split by a comma are the file's habit, not slips


class Habits(Struct):
    """How the files of one history write dates and numbers, as far as any has shown."""

    order: str | None = None
    mark: str | None = None


class Raw(Struct):
    """Readings as the files give them, in their order."""

    cell: NDArray[np.int32]
    ts: NDArray[np.int64]  # as stamped
    value: NDArray[np.float64]  # NaN if missing or unusable
    minutes: NDArray[np.int8]  # the declared period; 0 if there is none
    ends: NDArray[np.bool_]  # the stamp marks the period's end
    fold: NDArray[np.int16]  # minutes to the other instant of a local time that happened twice, else 0


class Body(Struct):
    cells: list[tuple[str, str]]  # site (or "") and name, by the numbers in `raw.cell`
    raw: Raw
    percent: bool
    skips: Skips


def read_body(grid: Grid, layout: Layout, options: FileOptions, habits: Habits, series: str) -> Body:
    """`series` names the cell of a table that has only times and values."""
    scan, skips = Scan(grid, layout), Skips()
    stamps = _read_stamps(scan, layout, options, habits)
    cells, cell_faults = _read_cells(scan, layout, options, series)
    has_number = (scan.numbers.forms < Form.MISSING).any(axis=1)
    untimed = scan.stamps[str(layout.time[0])].str.strip_chars().eq("").to_numpy()
    keep = has_number | ~untimed[scan.stamp]  # empty rows need no mention
    keep &= np.array([fault != "" for fault in cell_faults])[scan.cell]
    numbered = int((keep & has_number).sum())

    def leave_out(rows: NDArray[np.bool_], reason: str, fix: str, most: float = 0.5) -> None:
        if (rows := rows & keep).any():
            row = int(rows.argmax())
            text = " ".join(scan.stamps[str(n)][int(scan.stamp[row])] for n in layout.time)
            first = f"row {scan.lines[row]}" + (f", time {text!r:.60}" if text.strip() else "")
            if (rows & has_number).sum() > max(most * numbered, min(numbered - 1, 2)):
                raise InputError(f"{rows.sum():,} rows have {reason} (first: {first}); {fix}")
            skips.add(f"Rows skipped for {reason}", rows.sum(), first)
            keep[rows] = False

    for fault in stamps["fault"].drop_nulls().unique(maintain_order=True):
        rows = stamps["fault"].eq_missing(fault).to_numpy()[scan.stamp]
        leave_out(rows, fault, "see --time, --time-format, --timezone and --period")
    for fault in dict.fromkeys(own for own in cell_faults if own):
        leave_out(np.array([own == fault for own in cell_faults])[scan.cell], fault, "see --cell")
    fix = "put quotes around numbers that contain a comma"
    leave_out(scan.split, "more fields than the header", fix, _SPLIT_SHARE)

    if not keep.all():
        scan.keep(keep)
    _settle_values(scan, grid, layout, options, habits, skips)
    width = len(layout.values)
    if layout.wide and layout.spare:
        skips.add("Columns not read as cells", len(layout.spare), f"column {layout.names[layout.spare[0]]!r}")

    def each(column: str, dtype: type) -> NDArray[Any]:
        by_row: NDArray[Any] = stamps[column].fill_null(0).to_numpy().astype(dtype)[scan.stamp]
        return by_row if width == 1 else by_row.repeat(width)

    cell = np.tile(np.arange(width, dtype=np.int32), len(scan.lines)) if layout.wide else scan.cell
    raw = Raw(
        cell,
        each("ts", np.int64),
        scan.numbers.values.ravel(),
        each("minutes", np.int8),
        each("ends", np.bool_),
        each("fold", np.int16),
    )
    measure = options.value if layout.counter is not None else layout.names[layout.values[0]]
    signs = any(row[layout.values[0]].endswith("%") for row in grid.head)
    return Body(cells, raw, signs or headings.is_percentage(measure or ""), skips)


def _read_stamps(scan: Scan, layout: Layout, options: FileOptions, habits: Habits) -> pl.DataFrame:
    """For each distinct time: `ts`, `fold`, `minutes`, `ends`, and the `fault` that makes it useless."""
    parts = [scan.stamps[str(n)] for n in layout.time]
    clock, order = parse_stamps(parts, options.time_format, habits.order)
    habits.order = order or habits.order
    walls = clock["wall"].drop_nulls()
    midnights = walls.n_unique() > 2 and (walls % 86_400 == 0).all() and not options.period
    if midnights or (len(walls) and clock["hour"].is_null().all()):
        raise InputError(
            "its times are dates with no hour. Readings must be hourly or finer; "
            "if the hour has its own column, give --time DATE,HOUR"
        )
    zone = headings.stated_zone(layout.names[layout.time[0]])
    stamps = instants(clock, options.timezone, zone)
    minutes = pl.repeat(options.period or layout.stated_minutes, len(clock), dtype=pl.Int64, eager=True)
    if not options.period and layout.period is not None:
        texts = scan.stamps[str(layout.period)]
        lengths = {text: minutes_in(text) for text in texts.unique()}
        minutes = texts.replace_strict(lengths, return_dtype=pl.Int64)
    elif not options.period and layout.end is not None:
        minutes = _minutes_to_end(scan.stamps[str(layout.end)], parts[0], clock, options, order)
    if not (usual := minutes.drop_nulls().mode().sort()).is_empty():
        minutes = minutes.fill_null(usual[0])
    counts_from_one = clock["hour"].max() == 24 and not (clock["hour"] == 0).any()  # the hours 1 to 24
    layout.stamp = options.stamp or layout.stamp or ("end" if counts_from_one else "start")
    odd = pl.when(~minutes.is_in(PERIODS)).then(
        pl.format("a period of {} minutes, which divides no hour", minutes)
    )
    return stamps.with_columns(
        fault=pl.col("fault").fill_null(odd), minutes=minutes, ends=layout.stamp == "end"
    )


def _minutes_to_end(
    ends: pl.Series, dates: pl.Series, starts: pl.DataFrame, options: FileOptions, order: str | None
) -> pl.Series:
    """Where a clock change stretches or shrinks a period as written, its length is left unknown."""
    clock_only = fields.mostly(map(fields.is_clock, ends.head(9)))
    clock, _ = parse_stamps([dates, ends] if clock_only else [ends], options.time_format, order or "dmy")
    minutes = (clock["wall"] - starts["wall"] + 30) // 60
    minutes = minutes % 1440 if clock_only else minutes
    minutes = minutes + minutes.is_in([14, 29, 59]).cast(pl.Int64)  # an end written 10:59
    usable = minutes.is_in(PERIODS) if minutes.is_in(PERIODS).any() else minutes > 0
    return pl.select(pl.when(usable).then(minutes)).to_series()


def _read_cells(
    scan: Scan, layout: Layout, options: FileOptions, series: str
) -> tuple[list[tuple[str, str]], list[str | None]]:
    """Each distinct cell, and why its rows are left out: "" if they are another counter's."""

    def names(column: int) -> list[str]:
        return [fields.unguarded(fields.tidy(text)) for text in scan.cells[str(column)]]

    count, titles = max(len(scan.cells), 1), [layout.names[n] or str(n + 1) for n in layout.values]
    if re.search(r"\D\d|\d\d", titles[0]) and not (options.value or headings.measure_words(titles[0])):
        series = titles[0]  # one column a cell, and only one cell
    parts = list(zip(*map(names, layout.cell), strict=True)) or [(series,)] * count
    sites = [""] * count if layout.site is None else names(layout.site)
    cells = [(site, "/".join(part)) for site, part in zip(sites, parts, strict=True)]
    faults = [_fault_of(part) if layout.cell else None for part in parts]
    if layout.wide:
        cells = [("", fields.unguarded(title)) for title in titles]
    if layout.counter is not None:
        counters = names(layout.counter)
        choices = [name for name in dict.fromkeys(counters) if name and name != layout.names[layout.counter]]
        if options.value and options.value not in ("*", *layout.names):
            wanted = choices[fields.pick("--value", options.value, choices)]
            faults = [fault if name == wanted else "" for fault, name in zip(faults, counters, strict=True)]
        elif len(choices) > 1:
            raise InputError(f"it holds several counters; give --value, one of {fields.listed(choices)}")
    return cells, faults


def _fault_of(name: tuple[str, ...]) -> str | None:
    if not any(name):
        return "no cell name"
    if any(map(fields.is_total, name)):
        return "a total in place of a cell"
    return "a cell name over the limit of length" if len("/".join(name)) > MAX_NAME_LENGTH else None


def _settle_values(
    scan: Scan, grid: Grid, layout: Layout, options: FileOptions, habits: Habits, skips: Skips
) -> None:
    """Apply the decimal mark, and make what is no traffic missing."""
    values, forms, _ = scan.numbers

    def where(flags: NDArray[np.bool_]) -> str:
        row, column = np.unravel_index(flags.argmax(), flags.shape)
        return f"row {scan.lines[row]}, column {layout.names[layout.values[column]]!r}"

    shown = shown_mark(scan.numbers.shown_forms())
    mark = options.decimal or ("point" if grid.kind not in ("text", "workbook") and not shown else shown)
    doubtful = (forms == Form.POINT_OR_GROUP) | (forms == Form.COMMA_OR_GROUP)
    if mark in (None, "both") and doubtful.any():
        mark = None if mark else layout.mark or habits.mark or _presumed_mark(forms, grid.separator)
        if mark is None:
            text = f"{values[doubtful][0]:.3f}"
            text = text.replace(".", ",") if forms[doubtful][0] == Form.COMMA_OR_GROUP else text
            raise Ambiguous(
                f"in {text} ({where(doubtful)}) the mark could be decimal or part thousands; "
                "name the file's decimal mark with --decimal point or --decimal comma"
            )
    if mark in ("point", "comma"):
        scan.numbers.settle(mark)
        habits.mark = mark if shown == mark and grid.kind == "text" else habits.mark
    unreadable = forms == Form.UNREADABLE
    if grid.kind == "xml" or (options.decimal and grid.kind == "text"):
        unreadable |= forms == (Form.POINT if options.decimal == "comma" else Form.COMMA)
    if unreadable.sum() > max((forms < Form.MISSING).sum() - unreadable.sum(), 0) and unreadable.sum() > 2:
        raise InputError(
            f"most values are not numbers (first: {where(unreadable)}); see --value and --decimal"
        )
    for bad, reason in (
        (unreadable, "not numbers"),
        (values < options.minimum, f"below {options.minimum:g}" if options.minimum else "negative"),
        (np.abs(values) > MAX_VALUE, "too large"),
    ):
        if bad.any():
            skips.add(f"Values skipped as {reason}", bad.sum(), where(bad))
            values[bad] = np.nan


def _presumed_mark(forms: NDArray[np.uint8], separator: str | None) -> str | None:
    """The mark of a file whose every number has three digits after it, or no mark at all."""
    has_plain = (forms == Form.PLAIN).any()
    if (forms == Form.COMMA_OR_GROUP).any():
        return "point" if separator == "," and has_plain else None
    return None if separator == ";" or (separator == "\t" and has_plain) else "point"
