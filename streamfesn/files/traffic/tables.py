"""Every traffic table in some files, read into arrays."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from streamfesn.errors import InputError
from streamfesn.files import fields, headings
from streamfesn.files.fields import Ambiguous
from streamfesn.files.options import FileOptions
from streamfesn.files.sources.archives import Source, blaming, sources
from streamfesn.files.sources.grids import Grid, frames_grid
from streamfesn.files.sources.kinds import grids, kind_of
from streamfesn.files.sources.pivots import unpivoted
from streamfesn.files.traffic.body import Body, read_body
from streamfesn.files.traffic.counter_xml import Counters
from streamfesn.files.traffic.layout import find_layout
from streamfesn.files.traffic.table import Habits, TrafficTable


def read_tables(paths: Sequence[Path], options: FileOptions) -> list[Body]:
    """A file that is unclear by itself, as one day's often is, is read again after the others."""
    habits, counters = Habits(), Counters(options.value or options.stream_value)
    found: dict[int, list[Body]] = {}
    unclear, xml = set(), []
    for number, source in enumerate(_sources(paths)):
        with blaming(source.name):
            if kind_of(source, options.encoding) == "xml":
                counters.add(source, options.encoding)
                xml.append(source.name)
                continue
            try:
                found[number] = _read_file(source, options, habits)
            except Ambiguous:
                unclear.add(number)
    for number, source in enumerate(_sources(paths) if unclear else ()):
        if number in unclear:
            with blaming(source.name):
                found[number] = _read_file(source, options, habits)
    if xml:
        name = xml[0] + (f" and {len(xml) - 1} more" if len(xml) > 1 else "")
        with blaming(name):
            if not found and (options.cell or options.time):
                raise InputError("counter XML names its own cells and times, so it takes no --cell or --time")
            found[-1] = [read_body(TrafficTable(name, *counters.table(), options))]
    bodies = [body for number in sorted(found) for body in found[number]]
    if options.sheet and not any(body.table.grid.sheet for body in bodies):
        raise InputError(f"{bodies[0].table.name}: this is no workbook, so it takes no --sheet")
    return bodies


def read_frame(frame: pl.DataFrame, options: FileOptions) -> Body:
    grid = frames_grid("frame", lambda: iter([frame]))
    return read_body(TrafficTable("the frame", grid, find_layout(grid, options), options))


def _sources(paths: Sequence[Path]) -> Iterator[Source]:
    return itertools.chain.from_iterable(sources(Path(path)) for path in paths)


def _read_file(source: Source, options: FileOptions, habits: Habits) -> list[Body]:
    sheets, bodies = _chosen(list(map(unpivoted, grids(source, options.encoding))), options), []
    for grid in sheets:
        name = source.name + (f", sheet {grid.sheet}" if len(sheets) > 1 else "")
        table = TrafficTable(name, grid, find_layout(grid, options), options, habits, _series_name(source))
        bodies.append(read_body(table))
    return bodies


def _series_name(source: Source) -> str:
    """The file's name, unless it lies in a partition such as cell=A1."""
    folders = (folder.partition("=") for folder in source.inner.parent.parts)
    return next((unquote(name) for key, _, name in folders if name and headings.CELL(key)), source.stem)


def _chosen(sheets: list[Grid], options: FileOptions) -> list[Grid]:
    """The sheets that are asked for, or the only one that is not just a cover or notes."""
    if options.sheet and sheets[0].sheet and "*" not in options.sheet:
        names = [grid.sheet or "" for grid in sheets]
        return [
            sheets[n] for n in dict.fromkeys(fields.pick("--sheet", name, names) for name in options.sheet)
        ]

    def has_readings(grid: Grid) -> bool:
        return any(
            sum(fields.is_number(f) or fields.has_date(f) for f in row) > 1
            and any(map(fields.is_number, row))
            and any(fields.has_date(f) or fields.may_count_time(f) for f in row)
            for row in grid.head
        )

    likely = sheets if len(sheets) == 1 else list(filter(has_readings, sheets)) or sheets
    if len(likely) > 1 and not options.sheet:
        names = [grid.sheet or "" for grid in likely]
        raise InputError(
            f"it has several sheets; give --sheet, one of {fields.listed(names)}, or '*' for all"
        )
    return likely
