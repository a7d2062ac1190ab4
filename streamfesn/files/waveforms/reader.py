"""Waveform files of every kind in, evenly sampled waveforms out."""

import zlib
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from streamfesn.errors import InputError
from streamfesn.files import fields, headings
from streamfesn.files.options import FileOptions
from streamfesn.files.skips import Skips
from streamfesn.files.sources.archives import Source, blaming, sources
from streamfesn.files.sources.grids import Grid
from streamfesn.files.sources.kinds import grids, kind_of
from streamfesn.files.sources.pivots import times_across
from streamfesn.files.waveforms.scope import ScopeExport, read_export
from streamfesn.files.waveforms.table import read_table
from streamfesn.files.waveforms.table_layout import LABEL, TableLayout, table_layout
from streamfesn.wire.records import Waveform

_LEADING = 16  # columns looked at, with the last two
_MANY_SAMPLES = 4  # a dated, labelled table with as many columns of numbers is one of waveforms


class WaveformFile(Struct):
    """One file's waveforms, and how they were read: as a table, or as one capture."""

    name: str
    waveforms: list[Waveform]
    form: TableLayout | ScopeExport


def read_waveforms(
    path: Path,
    channel: str | None = None,
    encoding: str | None = None,
    *,
    label: str | None = None,
    rate_hz: float | None = None,
    lasting_ids: bool = False,
) -> list[Waveform]:
    """In a folder or an archive, a file's own folder is its label, unless it has a column of labels.

    `label` names that column, and `rate_hz` is the rate that the caller takes for files that state none.
    With `lasting_ids`, an id made from a file's name gets a checksum of the samples, so that tomorrow's
    file of the same name is not taken for a retest of today's boards.
    """
    skips, waveforms = Skips(), []
    for file in waveform_files(path, skips, channel, encoding, label, rate_hz):
        if lasting_ids and (isinstance(file.form, ScopeExport) or "id" not in file.form.roles):
            for waveform in file.waveforms:
                waveform.id += f"~{zlib.crc32(waveform.samples.tobytes()):08x}"
        waveforms += file.waveforms
    skips.report()
    return waveforms


def waveform_files(
    path: Path,
    skips: Skips,
    channel: str | None,
    encoding: str | None,
    label: str | None,
    rate_hz: float | None = None,
) -> Iterator[WaveformFile]:
    for source in sources(Path(path)):
        own, name = Skips(), source.inner.as_posix()
        form: TableLayout | ScopeExport | None
        with blaming(source.name):
            grid = _grid(source, encoding)
            if form := table_layout(grid, channel, label):
                waveforms = read_table(grid, form, name, own)
            else:
                form = read_export(grid, channel, rate_hz, own)
                waveforms = [form.waveform(name)]
        if isinstance(form, ScopeExport) or "label" not in form.roles:
            for waveform in waveforms:
                waveform.label = fields.tidy(source.inner.parent.name) or None
        skips.merge(own, source.name)
        yield WaveformFile(source.name, waveforms, form)


def holds_waveforms(path: Path, options: FileOptions | None = None, waveform_flag: str | None = None) -> bool:
    """Whether to read waveforms rather than traffic: as the flags say, else as the first file shows."""
    options = options or FileOptions()
    if flags := options.traffic_flags():
        if waveform_flag:
            raise InputError(f"{flags[0]} is for traffic, and cannot go with --circuit, --channel or --label")
        return False
    if waveform_flag:
        return True
    encoding = options.encoding
    for source in sources(Path(path)):
        with blaming(source.name):
            if kind_of(source, encoding) in ("xml", "json", "line protocol"):
                return False
            head = _grid(source, encoding).head
            return _looks_like_waveforms(head) and not times_across(head)
    return False


def _grid(source: Source, encoding: str | None) -> Grid:
    """Of a workbook, the sheet with the most numbers."""
    sheets = grids(source, encoding)
    if sheets[0].kind == "line protocol":
        raise InputError("this is no table of waveforms, scope export or wrdata file")
    if len(sheets) == 1:
        return sheets[0]
    return max(sheets, key=lambda grid: sum(fields.is_number(field) for row in grid.head for field in row))


def _looks_like_waveforms(head: list[list[str]]) -> bool:
    """Traffic has dates down a column, or a header that speaks of them or of cells."""
    head = [row[:_LEADING] + row[_LEADING:][-2:] for row in head]
    numeric = [n for n, row in enumerate(head) if any(map(fields.is_number, row))]
    middle = numeric[len(numeric) // 2] if numeric else len(head)
    names = [
        (n, name) for row in head[:middle][:40] for n, name in enumerate(row) if not fields.is_number(name)
    ]
    if any(headings.CELL(name) for _, name in names):
        return False
    labelled = any(LABEL(name) for _, name in names)
    if not numeric:
        return labelled
    late = [head[n] for n in numeric if n >= middle][:9]
    numbers = sum(map(fields.is_number, late[0]))
    if fields.mostly(any(map(fields.has_date, row)) for row in late):
        return labelled and numbers >= _MANY_SAMPLES
    if labelled:
        return True
    times = [late[0][n] for n, name in names if headings.TIME(name) and late[0][n]]
    return not (
        len(numeric) == numbers == 1
        or any(fields.may_count_time(time) or not fields.is_number(time) for time in times)
        or fields.mostly(fields.may_count_time(row[0]) for row in late)
        or (numbers < _LEADING and any(all(map(fields.is_whole_epoch, x)) for x in zip(*late, strict=True)))
        or any(headings.YEAR(name) for _, name in names)
    )
