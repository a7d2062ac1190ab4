"""A workbook's sheets as grids."""

import functools
import io
import re
import zipfile
from collections.abc import Iterator, Sequence

import polars as pl

from streamfesn.errors import InputError
from streamfesn.files.sources.archives import Source
from streamfesn.files.sources.grids import Grid, head_of, numbered

MAX_SHEET_CELLS = 50_000_000  # a full sheet of 47 columns
_SMALL_SHEET, _SPARSEST = 2_000_000, 100  # cells that are harmless, and past them, cells for each filled one
_PLACE = re.compile(rb"""r=["']([A-Z]{0,3})(\d{1,10})["'][^<>]*+(?<!/)>""")  # of a filled cell or row


def sheet_grids(source: Source) -> list[Grid]:
    try:
        import fastexcel
    except ImportError:
        raise InputError("reading a workbook needs the extra: pip install 'streamfesn[xlsx]'") from None
    if (content := source.read()).startswith(b"PK"):
        _check_extents(content)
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

    def batches(skip: int, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        yield numbered(frame.slice(skip), skip + 1, columns)

    return Grid("workbook", head_of(frame.iter_rows()), batches, sheet=name)


def _check_extents(content: bytes) -> None:
    """A sheet is held whole, blank cells too, so one stray cell in a far corner could fill the memory."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    for name in archive.namelist():
        width = height = filled = 0
        with archive.open(name) as member:
            rest = b""
            while piece := member.read(1 << 20):
                whole, _, rest = (rest[-1000:] + piece).rpartition(b"<")
                if places := _PLACE.findall(whole):
                    letters, rows = map(set, zip(*places, strict=True))
                    width = max(width, *map(_column_number, letters))
                    height, filled = max(height, *map(int, rows)), filled + len(places)
        if width * height > min(MAX_SHEET_CELLS, max(_SMALL_SHEET, _SPARSEST * filled)):
            raise InputError(
                f"a sheet spans {width:,} columns and {height:,} rows; clear its far corner, or save CSV"
            )


def _column_number(letters: bytes) -> int:
    return functools.reduce(lambda count, letter: 26 * count + letter - 64, letters, 0)
