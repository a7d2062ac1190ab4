"""Waveform files of every kind in, evenly sampled waveforms out."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from streamfesn.errors import InputError
from streamfesn.formats.files import fields, headings
from streamfesn.formats.files.grids import Grid
from streamfesn.formats.files.kinds import grids, kind_of
from streamfesn.formats.files.scope import Capture, read_capture
from streamfesn.formats.files.skips import Skips
from streamfesn.formats.files.sources import Source, blaming, sources
from streamfesn.formats.files.waveform_table import LABEL, TableLayout, read_table, table_layout
from streamfesn.formats.records import Waveform

_MANY_SAMPLES = 4  # a dated, labelled table with as many columns of numbers is one of waveforms


class WaveformFile(Struct):
    """One file's waveforms, and how they were read: as a table, or as one capture."""

    name: str
    waveforms: list[Waveform]
    form: TableLayout | Capture


def read_waveforms(path: Path, channel: str | None = None, encoding: str | None = None) -> list[Waveform]:
    """In a folder or an archive, a file's own folder is the label of what has no other."""
    skips = Skips()
    waveforms = [
        waveform for file in waveform_files(path, channel, encoding, skips) for waveform in file.waveforms
    ]
    skips.report()
    return waveforms


def waveform_files(
    path: Path, channel: str | None, encoding: str | None, skips: Skips
) -> Iterator[WaveformFile]:
    for source in sources(Path(path)):
        own, name = Skips(), source.inner.as_posix()
        form: TableLayout | Capture | None
        with blaming(source.name):
            grid = _grid(source, encoding)
            if form := table_layout(grid):
                waveforms = read_table(grid, form, name, own)
            else:
                form = read_capture(grid, channel, own)
                waveforms = [Waveform(name, *form.evenly_sampled())]
        for waveform in waveforms:
            waveform.label = waveform.label or fields.tidy(source.inner.parent.name) or None
        skips.merge(own, source.name)
        yield WaveformFile(source.name, waveforms, form)


def holds_waveforms(path: Path, encoding: str | None = None) -> bool:
    """Whether the first file at `path` is one of waveforms rather than of traffic."""
    for source in sources(Path(path)):
        with blaming(source.name):
            if kind_of(source, encoding) in ("xml", "json", "line protocol"):
                return False
            return _looks_like_waveforms(_grid(source, encoding).head)
    return False


def _grid(source: Source, encoding: str | None) -> Grid:
    """Of a workbook, the sheet with the most numbers."""
    kind = kind_of(source, encoding)
    if kind in ("xml", "line protocol"):
        raise InputError("this is no table of waveforms, scope export or wrdata file")
    sheets = grids(source, kind, encoding)
    if len(sheets) == 1:
        return sheets[0]
    return max(sheets, key=lambda grid: sum(fields.is_number(field) for row in grid.head for field in row))


def _looks_like_waveforms(head: list[list[str]]) -> bool:
    """Traffic has dates down a column, or a header that speaks of them or of cells."""
    rows = [row for row in head if any(map(fields.is_number, row))]
    if not rows:
        return any(LABEL(name) for row in head for name in row)
    if len(rows) == 1 and sum(map(fields.is_number, rows[0])) == 1:
        return False
    late = rows[len(rows) // 2 :][:9]
    names = [name for row in head[:40] for name in row[:16] + row[-4:] if name and not fields.is_number(name)]
    if any(map(LABEL, names)) and sum(map(fields.is_number, late[0])) >= _MANY_SAMPLES:
        return not any(headings.CELL(name) for name in names)
    if fields.mostly(any(map(fields.has_date, row)) for row in late):
        return False
    if fields.mostly(fields.may_count_time(row[0]) for row in late):
        return False
    timed = [n for row in head[:40] for n, name in enumerate(row[:16] + row[16:][-1:]) if headings.TIME(name)]
    if any(
        not fields.is_number(late[0][n]) or fields.may_count_time(late[0][n]) for n in timed if late[0][n]
    ):
        return False
    return not any(
        headings.CELL(name) or headings.YEAR(name) or headings.HOUR.rank(name) == 0 for name in names
    )
