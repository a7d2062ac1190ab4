"""Traffic files of every kind in, one hourly history out."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl
from msgspec import Struct, structs
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.files import fields, headings
from streamfesn.files.fields import Ambiguous
from streamfesn.files.options import FileOptions
from streamfesn.files.skips import Skips
from streamfesn.files.sources.archives import Source, blaming, sources
from streamfesn.files.sources.grids import Grid, records_grid
from streamfesn.files.sources.kinds import grids, kind_of
from streamfesn.files.sources.pivots import unpivoted
from streamfesn.files.traffic.body import Body, Habits, Raw, read_body
from streamfesn.files.traffic.columns import Layout
from streamfesn.files.traffic.counter_xml import Counters
from streamfesn.files.traffic.hours import Repeats, in_order, rolled_up, unfold
from streamfesn.files.traffic.layout import find_layout
from streamfesn.wire.records import Readings

Inputs = Sequence[Path] | pl.DataFrame

_DEFAULTS = FileOptions()
_SHOWN = 10  # readings kept as they were read
_CLASH_SHARE = 0.4  # of a cell's readings: so many second values are another series, not corrections


class Table(Struct):
    """How one table was read."""

    name: str
    kind: str
    separator: str | None
    sheet: str | None
    layout: Layout
    size: int  # readings


class History(Struct):
    """The hours in some files, and how they came about."""

    hours: Readings
    tables: list[Table]
    first: Readings  # the first few readings, before any roll-up
    periods: NDArray[np.int64]  # minutes, of the cells as read
    missing: int  # readings with no usable value
    rollup: str
    skips: Skips


def read_traffic(paths: Inputs, options: FileOptions = _DEFAULTS) -> Readings:
    """One value a cell and hour, by time and then by name. What was left out is logged."""
    history = read_history(paths, options)
    history.skips.report()
    if not len(history.hours):
        reason = (
            "no value" if history.missing == sum(table.size for table in history.tables) else "no whole hour"
        )
        raise InputError(
            f"there is {reason} in {_names(paths)}; `streamfesn inspect` shows how a file is read"
        )
    return history.hours


def read_history(paths: Inputs, options: FileOptions = _DEFAULTS) -> History:
    skips = Skips()
    tables, names, raw, percent = (
        _read_frame(paths, options, skips)
        if isinstance(paths, pl.DataFrame)
        else _read_all(paths, options, skips)
    )
    if not len(raw.ts):
        raise InputError(f"there are no readings in {_names(paths)}")
    unfold(raw, names, skips)
    if (declared := raw.ends & (raw.minutes > 0)).any():
        raw.ts -= raw.minutes * declared * np.int16(60)
        raw.ends &= ~declared
    opening = np.stack([raw.cell[: 4 * _SHOWN], raw.ts[: 4 * _SHOWN], raw.value[: 4 * _SHOWN].view(np.int64)])
    distinct = np.sort(np.unique(opening, axis=1, return_index=True)[1])[:_SHOWN]
    first = Raw(*(column[distinct] for column in structs.astuple(raw)))
    missing = int(np.isnan(raw.value).sum())
    order, repeats = in_order(raw, names, skips)
    _refuse_mixed_series(tables, raw.cell, repeats, options)
    for column in raw.__struct_fields__:  # one at a time, to hold memory down
        setattr(raw, column, getattr(raw, column)[order])
    del order
    rollup = options.rollup or ("mean" if percent else "sum")
    hours, periods = rolled_up(raw, names, rollup, options.timezone, skips)
    shown = Readings(names, first.cell, first.ts - first.ends * periods[first.cell] * 60, first.value)
    return History(_without_unused_names(hours), tables, shown, periods, missing, rollup, skips)


def _read_frame(
    frame: pl.DataFrame, options: FileOptions, skips: Skips
) -> tuple[list[Table], list[str], Raw, bool]:
    grid = records_grid("frame", lambda: iter([frame]))
    layout = find_layout(grid, options)
    body = read_body(grid, layout, options, Habits(), "series")
    skips.merge(body.skips, "the frame")
    return (
        [Table("the frame", grid.kind, None, None, layout, len(body.raw.ts))],
        *_joined([body]),
        body.percent,
    )


def _names(paths: Inputs) -> str:
    if isinstance(paths, pl.DataFrame):
        return "the frame"
    return str(paths[0]) if len(paths) == 1 else "these files"


def _read_all(
    paths: Sequence[Path], options: FileOptions, skips: Skips
) -> tuple[list[Table], list[str], Raw, bool]:
    """A file that is unclear by itself, as one day's often is, is read again after the others."""
    habits, counters = Habits(), Counters(options.value)
    found: dict[int, tuple[Table, Body]] = {}
    unclear, xml = set(), []
    for number, source in enumerate(_sources(paths)):
        with blaming(source.name):
            if kind_of(source, options.encoding) == "xml":
                counters.add(source, options.encoding)
                xml.append(source.name)
                continue
            try:
                found[number] = _read_table(source, options, habits)
            except Ambiguous:
                unclear.add(number)
    for number, source in enumerate(_sources(paths) if unclear else ()):
        if number in unclear:
            with blaming(source.name):
                found[number] = _read_table(source, options, habits)
    if xml:
        name = xml[0] + (f" and {len(xml) - 1} more" if len(xml) > 1 else "")
        with blaming(name):
            grid, layout = counters.table()
            body = read_body(grid, layout, options, Habits(), "")
        found[-1] = Table(name, grid.kind, None, None, layout, len(body.raw.ts)), body
    tables, bodies = zip(*(found[number] for number in sorted(found)), strict=True)
    for table, body in zip(tables, bodies, strict=True):
        skips.merge(body.skips, table.name)
    return list(tables), *_joined(bodies), any(body.percent for body in bodies)


def _sources(paths: Sequence[Path]) -> Iterator[Source]:
    return itertools.chain.from_iterable(sources(Path(path)) for path in paths)


def _read_table(source: Source, options: FileOptions, habits: Habits) -> tuple[Table, Body]:
    sheets = grids(source, kind_of(source, options.encoding), options.encoding)
    grid = _chosen(list(map(unpivoted, sheets)), options)
    layout = find_layout(grid, options)
    body = read_body(grid, layout, options, habits, _series_name(source))
    return Table(source.name, grid.kind, grid.separator, grid.sheet, layout, len(body.raw.ts)), body


def _series_name(source: Source) -> str:
    """The file's name, unless it lies in a partition such as cell=A1."""
    folders = (folder.partition("=") for folder in source.inner.parent.parts)
    return next((unquote(name) for key, _, name in folders if name and headings.CELL(key)), source.stem)


def _chosen(sheets: list[Grid], options: FileOptions) -> Grid:
    """The sheet that is asked for, or the only one that is not just a cover or notes."""
    if options.sheet and sheets[0].sheet:
        return sheets[fields.pick("--sheet", options.sheet, [grid.sheet or "" for grid in sheets])]

    def has_readings(grid: Grid) -> bool:
        return any(
            sum(fields.is_number(f) or fields.has_date(f) for f in row) > 1
            and any(map(fields.is_number, row))
            and any(fields.has_date(f) or fields.may_count_time(f) for f in row)
            for row in grid.head
        )

    likely = sheets if len(sheets) == 1 else list(filter(has_readings, sheets)) or sheets
    if len(likely) > 1:
        raise InputError(
            f"it has several sheets; give --sheet, one of {fields.listed(g.sheet or '' for g in likely)}"
        )
    return likely[0]


def _joined(bodies: Sequence[Body]) -> tuple[list[str], Raw]:
    """All readings, with cells numbered by name. A name that several sites use is put after its site's."""
    used = {body.cells[n] for body in bodies for n in np.flatnonzero(np.bincount(body.raw.cell))}
    sites = Counter(name for site, name in used if site)
    full = {(site, name): f"{site}/{name}" if site and sites[name] > 1 else name for site, name in used}
    numbers = {name: number for number, name in enumerate(sorted(set(full.values())))}
    for body in bodies:
        renumbered = [numbers[full[cell]] if cell in full else -1 for cell in body.cells]
        body.raw.cell = np.array(renumbered, np.int32)[body.raw.cell]
    if len(bodies) == 1:
        return list(numbers), bodies[0].raw
    columns = zip(*(structs.astuple(body.raw) for body in bodies), strict=True)
    return list(numbers), Raw(*map(np.concatenate, columns))


def _refuse_mixed_series(
    tables: list[Table], cell: NDArray[np.int32], repeats: Repeats, options: FileOptions
) -> None:
    """A table that gives a cell two values for most times has a column that should tell them apart.

    Files of one series each are likewise no corrections of each other just because they share a name.
    """
    if options.cell or not len(repeats.replaced):
        return
    bounds = np.cumsum([0, *(table.size for table in tables)])
    own, other = (np.searchsorted(bounds, places, side="right") - 1 for places in repeats)
    by_file = np.array([not (table.layout.cell or table.layout.wide) for table in tables])
    for number in np.unique(own[(own == other) | (by_file[own] & by_file[other])]):
        layout = tables[number].layout
        readings = np.bincount(cell[bounds[number] : bounds[number + 1]])
        rivals = (own == number) & (by_file[other] if by_file[number] else other == number)
        clashes = np.bincount(cell[repeats.replaced[rivals]], minlength=len(readings))
        mixed = (clashes >= _CLASH_SHARE * readings) & (clashes > 0)
        if clashes[mixed].sum() < 2 or (layout.cell and not layout.spare):
            continue
        rival = tables[other[rivals][0]]
        fix = _telling_apart(layout) if rival is tables[number] else f"name it apart from {rival.name}"
        raise InputError(
            f"{tables[number].name}: {clashes.sum():,} readings have another's cell and time; {fix}"
        )


def _telling_apart(layout: Layout) -> str:
    choices = fields.listed(layout.names[n] for n in layout.spare + ([] if layout.cell else layout.values))
    if named := ",".join(layout.names[n] for n in layout.cell):
        return (
            f"add one of {choices} to --cell {named} or to --time, "
            f"or give just --cell {named} to let the later value stand"
        )
    return f"give --cell, from {choices}" if layout.spare or layout.wide else "it needs a column of cells"


def _without_unused_names(hours: Readings) -> Readings:
    used = np.bincount(hours.cell, minlength=len(hours.names)) > 0
    if used.all():
        return hours
    numbers = np.cumsum(used, dtype=np.int32) - 1
    return Readings(list(itertools.compress(hours.names, used)), numbers[hours.cell], hours.ts, hours.value)
