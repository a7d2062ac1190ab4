"""Reads the body of a traffic table into arrays, once its layout is known."""

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files import fields
from streamfesn.files.numbers import Form
from streamfesn.files.sources.number_columns import parse_numbers
from streamfesn.files.traffic.cells import Cell, TableCells, read_cells
from streamfesn.files.traffic.measure import Measure, measure_of
from streamfesn.files.traffic.raw import STAMP, Raw
from streamfesn.files.traffic.scan import Scan, scan_body
from streamfesn.files.traffic.table import TrafficTable
from streamfesn.files.traffic.times import read_times
from streamfesn.files.traffic.values import settle_mark, settle_values
from streamfesn.wire.limits import MAX_VALUE

_SPLIT_SHARE = 0.01  # more rows than this with a number split by a comma are the file's habit, not slips


class Body(Struct):
    """One table's readings."""

    table: TrafficTable
    measure: Measure
    cells: dict[int, Cell]  # by the numbers in `raw.cell`
    raw: Raw
    capacities: list[tuple[int, Cell, float]]  # the newest time for which a cell states each
    size: int = 0  # readings, once `raw` is given up


def read_body(table: TrafficTable) -> Body:
    grid, layout, field = table.grid, table.layout, table.options.stream_value
    scan, table.grid = scan_body(grid, layout), grid.without_content()
    times, cells = read_times(table, scan.stamps), read_cells(table, scan.cells)
    named = dict(enumerate(cells.names))
    if not (keep := _usable_rows(table, scan, times["fault"], cells)).all():
        scan.keep(keep)
        named = {n: named[n] for n in np.flatnonzero(np.bincount(scan.cell)).tolist()}
    unit = settle_values(table, scan.numbers, scan.lines)
    headed = [f"{heading} {said}".strip() for heading in layout.headings for said in cells.measures]
    measure = measure_of(headed, unit, [*layout.titles, grid.sheet or "", *grid.titles])

    stamps = times.select(pl.when(pl.col("fault").is_null()).then(pl.col(*STAMP).cast(int)).fill_null(0))
    raw = Raw(scan.cell, scan.stamp, scan.numbers.values.ravel(), stamps.to_numpy(structured=True))
    if layout.wide:
        named = dict(enumerate(("", fields.unguarded(layout.names[n] or str(n + 1))) for n in layout.values))
        raw.cell = np.tile(np.arange(len(named), dtype=np.int32), len(scan.stamp))
        raw.stamp = scan.stamp.repeat(len(named))
        for n in layout.spare:
            table.skips.add("Columns not read as cells", 1, f"column {layout.names[n]!r}")
    elif field and not (layout.wanted or layout.headings[0].casefold() == "value"):
        table.skips.add(f"Values read in place of the stream's {field!r}", len(raw.cell), layout.headings[0])
    capacities = [] if layout.capacity is None else _capacities(table, scan, raw, named)
    return Body(table, measure, named, raw, capacities)


def _usable_rows(
    table: TrafficTable, scan: Scan, time_faults: pl.Series, cells: TableCells
) -> NDArray[np.bool_]:
    """Empty rows and other counters' go in silence. A few faulty ones are reported, and many refused."""
    has_number = np.asarray((scan.numbers.forms < Form.MISSING.value).any(axis=1))
    untimed = scan.stamps[str(table.layout.time[0])].str.strip_chars().eq("").to_numpy()
    keep = has_number | ~untimed[scan.stamp] if untimed.any() else np.ones_like(has_number)
    if not all(cells.wanted):
        keep &= np.array(cells.wanted)[scan.cell]
    numbered = np.count_nonzero(keep & has_number)

    def leave_out(rows: NDArray[np.bool_], reason: str, fix: str, most: float = 0.5) -> None:
        if rows.any() and (rows := rows & keep).any():
            row = int(rows.argmax())
            text = " ".join(scan.stamps[str(n)][int(scan.stamp[row])] for n in table.layout.time)
            first = f"row {scan.lines[row]}" + (f", time {text!r:.60}" if text.strip() else "")
            if (rows & has_number).sum() > max(most * numbered, min(numbered - 1, 2)):
                raise InputError(f"{rows.sum():,} rows have {reason} (first: {first}); {fix}")
            table.skips.add(f"Rows skipped for {reason}", rows.sum(), first)
            keep[rows] = False

    for faults, numbers, fix in (
        (time_faults, scan.stamp, "see --time, --time-format, --timezone and --period"),
        (pl.Series(cells.faults, dtype=pl.String), scan.cell, "see --cell"),
    ):
        for fault in faults.drop_nulls().unique(maintain_order=True):
            leave_out(faults.eq_missing(fault).to_numpy()[numbers], fault, fix)
    fix = "put quotes around numbers that contain a comma"
    leave_out(scan.split, "more fields than the header", fix, _SPLIT_SHARE)
    return keep


def _capacities(
    table: TrafficTable, scan: Scan, raw: Raw, named: dict[int, Cell]
) -> list[tuple[int, Cell, float]]:
    numbers = parse_numbers(scan.cells.select(str(table.layout.capacity)))
    settle_mark(table, numbers, lambda _: "the column of capacities")
    newest, values = np.zeros(len(scan.cells), np.int64), numbers.values[:, 0].tolist()
    np.maximum.at(newest, raw.cell, raw.each("ts"))
    return [(int(newest[n]), cell, values[n]) for n, cell in named.items() if 0 < values[n] <= MAX_VALUE]
