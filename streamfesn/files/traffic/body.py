"""Reads the body of a traffic table into arrays, once its layout is known."""

import re

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files import fields, headings
from streamfesn.files.numbers import Form, Unit
from streamfesn.files.options import FileOptions
from streamfesn.files.skips import Skips
from streamfesn.files.sources.grids import Grid
from streamfesn.files.sources.number_columns import parse_numbers
from streamfesn.files.traffic.columns import TrafficLayout
from streamfesn.files.traffic.measure import Measure, measure_of
from streamfesn.files.traffic.raw import STAMP, Raw
from streamfesn.files.traffic.scan import Scan, scan_body
from streamfesn.files.traffic.stamps import instants, minutes_in, parse_stamps
from streamfesn.files.traffic.values import Habits, common_unit, drop_impossible, settle_mark
from streamfesn.traffic.rollup.settings import PERIODS
from streamfesn.wire.limits import MAX_NAME_LENGTH, MAX_VALUE

_SPLIT_SHARE = 0.01  # more rows than this with a number split by a comma are the file's habit, not slips


class Body(Struct):
    """One table's readings, and how they were read."""

    name: str
    kind: str
    separator: str | None
    sheet: str | None
    layout: TrafficLayout
    measure: Measure
    cells: dict[int, tuple[str, str]]  # site (or "") and name, by the numbers in `raw.cell`
    raw: Raw
    capacities: list[tuple[int, tuple[str, str], float]]  # the newest time for which a cell states each
    skips: Skips
    size: int = 0  # readings


def read_body(
    name: str, grid: Grid, layout: TrafficLayout, options: FileOptions, habits: Habits, series: str
) -> Body:
    """`series` names the cell of a table that has only times and values."""
    scan, skips = scan_body(grid, layout), Skips()
    stamps = _read_stamps(scan, layout, options, habits)
    cells, cell_faults, counter = _read_cells(scan, layout, series)
    has_number = np.asarray((scan.numbers.forms < Form.MISSING.value).any(axis=1))
    untimed = scan.stamps[str(layout.time[0])].str.strip_chars().eq("").to_numpy()
    keep = has_number | ~untimed[scan.stamp] if untimed.any() else np.ones_like(has_number)  # empty rows
    if "" in cell_faults:
        keep &= np.array([fault != "" for fault in cell_faults])[scan.cell]
    numbered = np.count_nonzero(keep & has_number)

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

    used = list(range(max(len(scan.cells), 1)))
    if not keep.all():
        scan.keep(keep)
        used = np.flatnonzero(np.bincount(scan.cell)).tolist()
    unit = _settle_values(scan, grid, layout, options, habits, skips)
    units = _stated_units(scan, layout, used, cells)
    headed = [f"{counter} {heading} {own}".strip() for heading in layout.headings for own in units]
    measure = measure_of(headed, unit, [*layout.titles, grid.sheet or "", *grid.titles])

    usable = (
        stamps.select(pl.when(pl.col("fault").is_null()).then(pl.col(*STAMP))).cast(pl.Int64).fill_null(0)
    )
    raw = Raw(scan.cell, scan.stamp, scan.numbers.values.ravel(), usable.to_numpy(structured=True))
    named = {n: cells[n] for n in used}
    if layout.wide:
        named = {
            k: ("", fields.unguarded(layout.names[n] or str(n + 1))) for k, n in enumerate(layout.values)
        }
        raw.cell = np.tile(np.arange(len(named), dtype=np.int32), len(scan.stamp))
        raw.stamp = scan.stamp.repeat(len(named))
        for n in layout.spare:
            skips.add("Columns not read as cells", 1, f"column {layout.names[n]!r}")
    elif options.stream_value and not (layout.wanted or layout.headings[0].casefold() == "value"):
        reason = f"Values read in place of the stream's {options.stream_value!r}"
        skips.add(reason, len(raw.cell), layout.headings[0])
    stated = [] if layout.capacity is None else _capacities(scan, grid, layout.capacity, options, habits, raw)
    capacities = [(ts, cells[n], capacity) for ts, n, capacity in stated]
    return Body(name, grid.kind, grid.separator, grid.sheet, layout, measure, named, raw, capacities, skips)


def _read_stamps(scan: Scan, layout: TrafficLayout, options: FileOptions, habits: Habits) -> pl.DataFrame:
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
    scan: Scan, layout: TrafficLayout, series: str
) -> tuple[list[tuple[str, str]], list[str | None], str]:
    """Each distinct cell; why its rows are left out ("" if they are another counter's); and the counter."""

    def names(column: int) -> list[str]:
        return [fields.unguarded(fields.tidy(text)) for text in scan.cells[str(column)]]

    count, title = max(len(scan.cells), 1), layout.names[layout.values[0]] or str(layout.values[0] + 1)
    if re.search(r"\D\d|\d\d", title) and not (layout.wanted or headings.measure_words(title)):
        series = title  # one column a cell, and only one cell
    parts = list(zip(*map(names, layout.cell), strict=True)) or [(series,)] * count
    sites = [""] * count if layout.site is None else names(layout.site)
    cells = [(site, "/".join(part)) for site, part in zip(sites, parts, strict=True)]
    faults = [_fault_of(part) if layout.cell else None for part in parts]
    if layout.counter is None:
        return cells, faults, ""
    counters = names(layout.counter)
    choices = [name for name in dict.fromkeys(counters) if name and name != layout.names[layout.counter]]
    if layout.wanted and layout.wanted not in ("*", *layout.names):
        choices = [choices[fields.pick("--value", layout.wanted, choices)]]
        faults = [fault if name == choices[0] else "" for fault, name in zip(faults, counters, strict=True)]
    elif len(choices) > 1:
        raise InputError(f"it holds several counters; give --value, one of {fields.listed(choices)}")
    return cells, faults, "".join(choices)


def _stated_units(
    scan: Scan, layout: TrafficLayout, used: list[int], cells: list[tuple[str, str]]
) -> list[str]:
    """Those in a column of their own. A cell has only one."""
    units: dict[tuple[str, str], str] = {}
    texts = (
        [] if layout.unit is None else scan.cells[str(layout.unit)].gather(used).str.strip_chars().to_list()
    )
    for n, unit in zip(used, texts, strict=False):
        if unit and (first := units.setdefault(cells[n], unit)) != unit:
            raise InputError(f"{cells[n][1]!r} has values in both {first!r} and {unit!r}; export them in one")
    return sorted(set(units.values())) or [""]


def _fault_of(name: tuple[str, ...]) -> str | None:
    if not any(name):
        return "no cell name"
    if any(map(fields.is_total, name)):
        return "a total in place of a cell"
    return "a cell name over the limit of length" if len("/".join(name)) > MAX_NAME_LENGTH else None


def _settle_values(
    scan: Scan, grid: Grid, layout: TrafficLayout, options: FileOptions, habits: Habits, skips: Skips
) -> Unit:
    def where(flags: NDArray[np.bool_]) -> str:
        row, column = np.unravel_index(flags.argmax(), flags.shape)
        return f"row {scan.lines[row]}, column {layout.names[layout.values[column]]!r}"

    shown = settle_mark(scan.numbers, grid, options.decimal, layout.mark or habits.mark, where)
    if shown in ("point", "comma") and options.decimal in (None, shown) and grid.kind == "text":
        habits.mark = shown
    drop_impossible(scan.numbers, grid, options, skips, where)
    return common_unit(scan.numbers, where)


def _capacities(
    scan: Scan, grid: Grid, column: int, options: FileOptions, habits: Habits, raw: Raw
) -> list[tuple[int, int, float]]:
    """For each distinct cell and capacity: the newest time that has it, the cell's number, and the value."""
    numbers = parse_numbers(scan.cells.select(str(column)))
    settle_mark(numbers, grid, options.decimal, habits.mark, lambda _: "the column of capacities")
    newest = np.zeros(len(scan.cells), np.int64)
    np.maximum.at(newest, raw.cell, raw.each("ts"))
    values = numbers.values[:, 0]
    stated = np.flatnonzero((newest > 0) & (values > 0) & (values <= MAX_VALUE))
    return list(zip(newest[stated].tolist(), stated.tolist(), values[stated].tolist(), strict=True))
