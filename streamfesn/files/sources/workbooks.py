"""A workbook's sheets as grids."""

import subprocess
import sys

import polars as pl

from streamfesn.errors import InputError
from streamfesn.files.sources.archives import MAX_EXPANSION, Source
from streamfesn.files.sources.grids import Grid, frames_grid

MAX_SHEET_CELLS = 50_000_000  # a full sheet of 47 columns
_LEAST_BYTES, _MOST_BYTES = 96 << 20, 6 << 30  # that loading may take: about 2 million cells, and that sheet

# A sheet is loaded whole, blank cells too, so one cell in a far corner could fill the memory, and the library
# then ends the process. So a process with a limit tries first, whatever the workbook's format.
_TRIAL = """
import contextlib, resource, sys
memory, cells, sys.path = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
import fastexcel
content = sys.stdin.buffer.read()
with contextlib.suppress(OSError):  # beyond what it has already
    memory += int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
with contextlib.suppress(ValueError):  # a lower limit holds already
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
with contextlib.suppress(fastexcel.FastExcelError):
    book = fastexcel.read_excel(content)
    sheets = (book.load_sheet(n, header_row=None, skip_rows=0, dtypes="float") for n in book.sheet_names)
    sys.exit(any(sheet.width * sheet.height > cells for sheet in sheets))
"""


def sheet_grids(source: Source) -> list[Grid]:
    try:
        import fastexcel
    except ImportError:
        raise InputError("reading a workbook needs the extra: pip install 'streamfesn[xlsx]'") from None
    content = source.read()
    limits = min(_LEAST_BYTES + MAX_EXPANSION * len(content), _MOST_BYTES), MAX_SHEET_CELLS
    trial = [sys.executable, "-I", "-S", "-c", _TRIAL, *map(str, limits), *sys.path]
    if subprocess.run(trial, input=content, capture_output=True).returncode:
        raise InputError(
            "a sheet spans too many cells to load, or is damaged; clear its far corner, or save CSV"
        )
    try:
        book = fastexcel.read_excel(content)
        found = []
        for name in book.sheet_names:
            texts, numbers = (
                book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
                for dtype in ("string", "float")
            )
            if not texts.is_empty():
                found.append(_sheet_grid(name, texts, numbers))
    except fastexcel.FastExcelError as error:
        raise InputError(f"the workbook cannot be read: {str(error).splitlines()[0]}") from None
    if not found:
        raise InputError("the workbook is empty")
    return found


def _sheet_grid(name: str, texts: pl.DataFrame, numbers: pl.DataFrame) -> Grid:
    def exact(text: pl.Series, number: pl.Series) -> pl.Series:
        """fastexcel writes numbers to nine decimals, and a time of day with the date of day zero."""
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        return number.cast(pl.String).zip_with(rounded, text).str.replace(r"^(1899-12-3.|1904-01-01) ", "")

    frame = pl.DataFrame([exact(*pair) for pair in zip(texts, numbers, strict=True)])
    return frames_grid("workbook", lambda: iter([frame]), named=False)._replace(sheet=name)
