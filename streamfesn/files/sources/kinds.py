"""Tells what kind of file a source is by its content, and opens workbooks, Parquet and JSON as grids."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec
import polars as pl

from streamfesn.errors import InputError
from streamfesn.files.sources.archives import Source
from streamfesn.files.sources.delimited import BLOCK, blocks, text_grid
from streamfesn.files.sources.grids import HEAD_ROWS, Grid, head_of, numbered, records_grid
from streamfesn.wire import payloads

Kind = Literal["text", "workbook", "parquet", "json", "xml", "line protocol"]

_FIELDS_AT_ONCE = 2_000_000  # of a Parquet file
_KEYED_RECORDS = 5_000  # a JSON key counts as a column if one of the first so many records has it
_MAX_JSON_DEPTH = 8  # Telegraf needs 2


def kind_of(source: Source, encoding: str | None) -> Kind:
    start = source.start()
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook"
    if start.startswith(b"PAR1"):
        return "parquet"
    if re.match(rb"(?s)Title:.*\nPlotname:", start.replace(b"\0", b"")):
        raise InputError("this is a SPICE raw file; save it with ngspice's wrdata, or export it as text")
    if re.match(rb"(\xef\xbb\xbf)?\s*<\?xml", start):  # XML declares its own encoding
        return "xml"
    with source.text(encoding) as file:
        text = file.read(4096).lstrip("\ufeff \t\n")
    if not text:
        raise InputError("the file is empty")
    if text[:8].count("\0") > 1:
        raise UnicodeError
    if re.match(r"(\[\s*)?\{\s*\"", text):
        return "json"
    if re.match(r"(#.*\n|\n)*[^\s,=]+(,(\\.|[^\s=])+=(\\.|[^\s,])+)* [^\s,=]+=\S.* \d{9,}\s*(\n|$)", text):
        return "line protocol"
    return "xml" if re.match(r"<([?!]|\S*(meas|mdc|OMeS|html))", text) else "text"


def grids(source: Source, kind: Kind, encoding: str | None) -> list[Grid]:
    """The file's one grid, or a workbook's sheets."""
    match kind:
        case "text":
            return [text_grid(source, encoding)]
        case "json":
            return [_json_grid(source, encoding)]
        case "workbook":
            return _sheets(source)
        case "parquet":
            return [_parquet_grid(source)]
        case "line protocol":
            return [_metrics_grid(source, encoding)]
    raise InputError("this is XML, not a table")


def _sheets(source: Source) -> list[Grid]:
    try:
        import fastexcel
    except ImportError:
        raise InputError("reading a workbook needs the extra: pip install 'streamfesn[xlsx]'") from None
    try:
        book = fastexcel.read_excel(source.read())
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


def _parquet_grid(source: Source) -> Grid:
    content = source.read()

    def frames() -> Iterator[pl.DataFrame]:
        try:
            table = pl.scan_parquet(content)
            rows = max(HEAD_ROWS, _FIELDS_AT_ONCE // max(len(table.collect_schema()), 1))
            for first in range(0, max(table.select(pl.len()).collect().item(), 1), rows):
                yield table.slice(first, rows).collect()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise InputError(f"the Parquet file cannot be read: {str(error).splitlines()[0]}") from None

    return records_grid("parquet", frames)


def _json_grid(source: Source, encoding: str | None) -> Grid:
    """A record is a row. The keys of nested objects, such as Telegraf's tags and fields, are columns too."""
    tags: set[str] = set()

    def frames() -> Iterator[pl.DataFrame]:
        try:
            schema = None
            for lines in _json_lines(source, encoding):
                if schema is None:
                    first = b"\n".join(lines.split(b"\n", _KEYED_RECORDS)[:_KEYED_RECORDS])
                    schema = _text_schema(msgspec.json.Decoder(dict).decode_lines(first), _MAX_JSON_DEPTH)
                columns: dict[str, pl.Series] = {}
                for path, column in _leaves(pl.read_ndjson(lines, schema=schema), ""):
                    name = path if column.name in columns else column.name
                    columns[name] = column
                    if path.startswith("tags."):
                        tags.add(name)
                yield pl.DataFrame(columns)
        except (msgspec.DecodeError, RecursionError, pl.exceptions.PolarsError) as error:
            raise InputError(f"this is not JSON with an object for each reading: {error}") from None

    return records_grid("json", frames)._replace(tags=tags)


def _json_lines(source: Source, encoding: str | None) -> Iterator[bytes]:
    """The records, one a line: from JSON Lines, an array, or objects that each wrap an array."""
    with source.text(encoding) as file:
        parts = (block.lstrip("\ufeff").encode() for block in blocks(file, BLOCK))
        first = next(parts)
        by_line = re.match(rb"\s*\{.*\}\s*\n", first)
        for part in itertools.chain([first], parts) if by_line else [first + file.read().encode()]:
            if b"NaN" in part or b"Infinity" in part:  # no JSON, but Python writes them
                part = re.sub(rb'(":\s*)(NaN|-?Infinity)', rb'\1"\2"', part)
            if by_line and not re.search(rb"\[\s*\{", by_line[0]):
                yield part
            else:
                records = [r for value in msgspec.json.Decoder().decode_lines(part) for r in _records(value)]
                yield msgspec.json.Encoder().encode_lines(records)


def _records(value: Any) -> list[Any]:
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    for key, inner in value.items():
        if isinstance(inner, list) and inner and all(isinstance(record, dict) for record in inner):
            shared = {name: field for name, field in value.items() if name != key}
            return [shared | record for record in inner]
    return [value]


def _text_schema(records: list[dict[str, Any]], depth: int) -> dict[str, Any]:
    nested: dict[str, list[dict[str, Any]]] = {}
    for record in records:
        for key, field in record.items():
            nested.setdefault(key, []).extend([field] if isinstance(field, dict) and field and depth else [])
    return {
        key: pl.Struct(_text_schema(inner, depth - 1)) if inner else pl.String
        for key, inner in nested.items()
    }


def _leaves(frame: pl.DataFrame, prefix: str) -> Iterator[tuple[str, pl.Series]]:
    for column in frame:
        if column.dtype == pl.Struct:
            yield from _leaves(column.struct.unnest(), f"{prefix}{column.name}.")
        else:
            yield prefix + column.name, column


def _metrics_grid(source: Source, encoding: str | None) -> Grid:
    """Line protocol, as the daemon reads it: a column for the time, each tag and each field."""
    tags: set[str] = set()

    def frames() -> Iterator[pl.DataFrame]:
        schema = None
        with source.text(encoding) as file:
            for block in blocks(file, BLOCK // 8):
                records = payloads.records(block.encode())
                tags.update(*(record.tags or () for record in records))
                rows = [{"timestamp": r.time or r.fault, **(r.tags or {}), **r.fields} for r in records]
                schema = schema or _text_schema(rows, 0)
                yield pl.read_ndjson(msgspec.json.Encoder().encode_lines(rows), schema=schema)

    return records_grid("line protocol", frames)._replace(tags=tags)
