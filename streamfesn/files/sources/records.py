"""JSON and line protocol as grids, with a record a row."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import polars as pl

from streamfesn.errors import InputError
from streamfesn.files.sources.archives import Source
from streamfesn.files.sources.delimited import BLOCK, blocks
from streamfesn.files.sources.grids import Grid, frames_grid
from streamfesn.wire import payloads

_KEYED_RECORDS = 5_000  # a JSON key counts as a column if one of the first so many records has it
_MAX_JSON_DEPTH = 8  # Telegraf needs 2


def json_grid(source: Source, encoding: str | None) -> Grid:
    """The keys of nested objects, such as Telegraf's tags and fields, are columns too."""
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

    is_prometheus = '"resultType"' in next(source.text(encoding, 1 << 16))  # which samples, and never adds up
    return frames_grid("json", frames)._replace(tags=tags, titles=["rate"] * is_prometheus)


def _json_lines(source: Source, encoding: str | None) -> Iterator[bytes]:
    """The records, one a line: from JSON Lines, an array, or objects that each wrap an array."""
    parts = (piece.encode() for piece in source.text(encoding, BLOCK))
    first = next(parts)
    by_line = re.match(rb"\s*\{.*\}\s*\n", first)
    lines = map(str.encode, blocks(source, encoding, BLOCK))
    for part in lines if by_line else [b"".join([first, *parts])]:
        if b"NaN" in part or b"Infinity" in part:  # no JSON, but Python writes them
            part = re.sub(rb'(":\s*)(NaN|-?Infinity)', rb'\1"\2"', part)
        if by_line and not re.search(rb"\[\s*\{", by_line[0]):
            yield part
        else:
            documents = msgspec.json.Decoder().decode_lines(part)
            records = [record for x in documents for record in payloads.merged(*payloads.unwrapped(x))]
            yield msgspec.json.Encoder().encode_lines(records)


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


def metrics_grid(source: Source, encoding: str | None) -> Grid:
    """Line protocol, as the daemon reads it: a column for the time, each tag and each field."""
    tags: set[str] = set()

    def frames() -> Iterator[pl.DataFrame]:
        schema = None
        for block in blocks(source, encoding, BLOCK // 8):
            records = payloads.records(block.encode())
            tags.update(*(record.tags or () for record in records))
            rows = [{"timestamp": r.time or r.fault, **(r.tags or {}), **r.fields} for r in records]
            schema = schema or _text_schema(rows, 0)
            yield pl.read_ndjson(msgspec.json.Encoder().encode_lines(rows), schema=schema)

    return frames_grid("line protocol", frames)._replace(tags=tags)
