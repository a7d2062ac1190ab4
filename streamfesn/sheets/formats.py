"""A sheet's CSV, written out as it is, or as a workbook or a Parquet file with the same figures."""

import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from streamfesn.errors import InputError
from streamfesn.terminal import printable

_SUFFIXES = (".csv", ".xlsx", ".parquet")
_WORKBOOK_ROWS = 1_048_575  # below the header


def check_format(out: Path, rows: int = 0) -> None:
    suffix = out.suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"--out {out} must end in one of {', '.join(_SUFFIXES)}")
    if suffix == ".xlsx" and not find_spec("xlsxwriter"):
        raise InputError("writing a workbook needs the xlsx extra: pip install 'streamfesn[xlsx]'")
    if suffix == ".xlsx" and rows > _WORKBOOK_ROWS:
        raise InputError(f"a workbook holds {_WORKBOOK_ROWS:,} rows, not {rows:,}; write .csv or .parquet")


def write_sheet(csv: Iterable[bytes], out: Path | None, timezone: str) -> None:
    """To standard output without `out`. An earlier file is replaced whole or not at all."""
    if out is None:
        shown = (printable(chunk.decode()).encode() for chunk in csv)
        sys.stdout.buffer.writelines(shown if sys.stdout.isatty() else csv)
        return
    out, suffix = out.resolve(), out.suffix.lower()
    partial = out.with_name(f".{out.name}.partial")
    try:
        with partial.open("wb") as file:
            if suffix == ".csv":
                file.writelines(csv)
            else:
                from streamfesn.sheets import typed  # it loads polars and the models, for most of a second

                frame = typed.as_frame(csv, timezone)
                check_format(out.with_suffix(suffix), len(frame))
                if suffix == ".parquet":
                    frame.write_parquet(file)
                else:
                    typed.write_workbook(frame, file)
        partial.replace(out)
    finally:
        partial.unlink(missing_ok=True)
