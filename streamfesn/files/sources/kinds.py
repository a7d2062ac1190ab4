"""Tells what kind of file a source is by its content, and opens it as grids."""

import re
from typing import Literal

from streamfesn.errors import InputError
from streamfesn.files.sources.archives import Source
from streamfesn.files.sources.delimited import text_grid
from streamfesn.files.sources.grids import Grid
from streamfesn.files.sources.parquet import parquet_grid
from streamfesn.files.sources.records import json_grid, metrics_grid
from streamfesn.files.sources.workbooks import sheet_grids

Kind = Literal["text", "workbook", "parquet", "json", "xml", "line protocol"]

_SPICE_RAW = {"Title:".encode(name): "\nPlotname:".encode(name) for name in ("ascii", "utf-16-le")}
_METRIC = re.compile(
    r"(#.*\n|\n)*[^\s,=]+(,(\\.|[^\s=])+=(\\.|[^\s,])+)* [^\s,=]+="
    r'("(\\.|[^"\\])*+"|\\.|[^\s"])++ \d{9,}\s*(\n|$)'
)


def kind_of(source: Source, encoding: str | None) -> Kind:
    start = source.start()
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook"
    if start.startswith(b"PAR1"):
        return "parquet"
    if any(start.startswith(title) and plot in start for title, plot in _SPICE_RAW.items()):
        raise InputError("this is a SPICE raw file; save it with ngspice's wrdata, or export it as text")
    pieces = source.text(encoding, 1 << 16, "replace")  # XML declares its own encoding
    if not (text := next(filter(None, map(str.lstrip, pieces)), "")):
        raise InputError("the file is empty")
    if re.match(r"(\[\s*)?\{\s*\"", text):
        return "json"
    if _METRIC.match(text):
        return "line protocol"
    return "xml" if re.match(r"<([?!]|\S*(meas|mdc|OMeS|html))", text) else "text"


def grids(source: Source, encoding: str | None) -> list[Grid]:
    """The file's one grid, or a workbook's sheets."""
    match kind_of(source, encoding):
        case "text":
            return [text_grid(source, encoding)]
        case "json":
            return [json_grid(source, encoding)]
        case "workbook":
            return sheet_grids(source)
        case "parquet":
            return [parquet_grid(source)]
        case "line protocol":
            return [metrics_grid(source, encoding)]
    raise InputError("this is XML, not a table")
