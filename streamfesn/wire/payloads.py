"""Payloads of any layout as flat records: JSON, Telegraf's JSON and line protocol, or a bare number."""

import json
import re
from typing import Any

import numpy as np
from msgspec import Struct

from streamfesn.errors import InputError
from streamfesn.wire.limits import MAX_BATCH, MAX_ITEMS, MAX_NAME_LENGTH, MAX_NESTING, MAX_PAYLOAD_BYTES


class RefusedError(InputError):
    """A message or reading cannot be used. `kind` is one of a few words, fit for a metric's label."""

    def __init__(self, kind: str, reason: str, readings: int = 1) -> None:
        super().__init__(reason)
        self.kind = kind
        self.readings = readings
        self.id: str | None = None  # of a response, if that much could be read


class Entry(Struct, gc=False):
    """What one reading says, before the settings pick its cell, time and value."""

    fields: dict[str, Any]
    tags: dict[str, Any] | None = None  # only Telegraf's metrics have tags
    time: Any = None  # a metric's timestamp
    on_arrival: bool = False  # the layout lets the receiver supply the time
    fault: str | None = None  # why it is no reading at all


_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_MOST_SHARED = 64  # fields beside an array of readings: more are no header
_SURROGATE = re.compile("[\ud800-\udfff]")
# Python's own parser, because it reads NaN, Infinity and 1e999: one of those must not spoil a batch.
_JSON = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 40 else float(digits))
_NUMBER = re.compile(r"[-+]?((\d++\.?\d*+|\.\d++)(e[-+]?\d++)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)

# The line protocol: measurement[,tag=text...] field=value[,field=value...] [timestamp]
_KEY = r"(?:[^\\ ,=]++|\\.)++"
_TAG = rf"({_KEY})=((?:[^\\ ,]++|\\.)++)"
_FIELD = rf'({_KEY})=("(?:[^"\\]++|\\.)*+"|[^ ,"]++)'
_LINE = re.compile(
    rf"(?:[^\\ ,]++|\\.)++(?P<tags>(?:,{_TAG})*+) ++(?P<fields>{_FIELD}(?:,{_FIELD})*+)(?: ++(?P<time>\S++))?"
)
_METRIC_LINE = re.compile(r'(?:(?<==)"(?:[^"\\]++|\\.)*+"(?![^\s,])|[^\n"]++|")++')  # a string may span lines
_TAGS, _FIELDS, _ESCAPED = re.compile("," + _TAG), re.compile(_FIELD), re.compile(r'\\([ ,="\\])')


def name_of(raw: object, what: str) -> str:
    """The name of a cell, circuit, id or label. A number names as its digits do."""
    if type(raw) is int or (type(raw) is float and np.isfinite(raw)):
        return str(raw).removesuffix(".0")
    if type(raw) is not str or not raw.strip():
        raise RefusedError("name", f"the {what} must be some text or a number, not {raw!r:.60}")
    if len(raw) > MAX_NAME_LENGTH:
        raise RefusedError("name", f"the {what} {raw!r:.40}… is over {MAX_NAME_LENGTH} characters")
    if not raw.isascii() and _SURROGATE.search(raw):
        raise RefusedError("name", f"the {what} {raw!r:.60} is not valid UTF-8")
    return raw


def names_of(raw: list[Any], what: str) -> list[str]:
    """`name_of` for many, from a parser that checks UTF-8 itself."""
    if {*map(type, raw)} == {str} and max(map(len, raw)) <= MAX_NAME_LENGTH and all(map(str.strip, raw)):
        return raw
    return [name_of(name, what) for name in raw]


def check_size(payload: bytes) -> None:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise RefusedError("limit", f"{len(payload):,} bytes of payload; the limit is {MAX_PAYLOAD_BYTES:,}")
    if len(payload) > MAX_ITEMS and max(map(payload.count, (b",", b"{", b"["))) > MAX_ITEMS:
        raise RefusedError("limit", f"the payload holds over {MAX_ITEMS:,} fields and array elements")


def check_batch(length: int) -> None:
    if length > MAX_BATCH:
        raise RefusedError("limit", f"{length:,} readings in a message; the limit is {MAX_BATCH:,}", length)


def documents(payload: bytes) -> list[Any]:
    """The JSON document in a payload, or the several that it holds one a line."""
    if payload.count(b"[") + payload.count(b"{") > MAX_NESTING:
        brackets = np.frombuffer(_STRING.sub(b"", payload).translate(None, _NOT_BRACKETS), np.int8)
        steps = (brackets & 2) - 1  # that bit is set in both opening brackets and in neither closing one
        if steps.cumsum(dtype=np.int32).max(initial=0) > MAX_NESTING:
            raise RefusedError("limit", f"the JSON is nested over {MAX_NESTING} deep")
    text = _text(payload)
    try:
        return [_JSON.decode(text)]
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" or error.colno != 1 or "\n" in text[: error.pos].rstrip():
            raise RefusedError("malformed", f"the payload is not JSON: {error}") from None
    return [_document_or_text(line) for line in _lines(text)]


def _document_or_text(line: str) -> Any:
    try:
        return _JSON.decode(line)
    except json.JSONDecodeError:
        return line


def records(payload: bytes) -> list[Entry]:
    """Every reading in a traffic payload."""
    check_size(payload)
    text = _text(payload)
    if not text:
        raise RefusedError("malformed", "the payload is empty")
    if _NUMBER.fullmatch(text) or text == "null":
        return [Entry({"value": None if text == "null" else float(text)}, on_arrival=True)]
    if text[0] not in "[{":
        return [_metric(line) for line in _lines(text, _METRIC_LINE) if not line.startswith("#")] or [
            _metric(text)
        ]
    batches = [unwrapped(_by_reading(document)) for document in documents(payload)]
    check_batch(sum(len(items) for items, _ in batches))
    return [_record(item) for batch in batches for item in merged(*batch)]


def _text(payload: bytes) -> str:
    return payload.decode("utf-8-sig", "surrogateescape").strip()  # a stray byte spoils only its own name


def _lines(text: str, line: re.Pattern[str] = re.compile(".+")) -> list[str]:
    check_batch(text.count("\n") + 1)
    return list(filter(None, map(str.strip, line.findall(text))))


def _by_reading(document: Any) -> Any:
    """A batch in columns, as an array of readings beside the fields that hold for them all."""
    fields = document if isinstance(document, dict) else {}
    columns = {key: x for key, x in fields.items() if isinstance(x, list)}
    if "value" not in columns or columns.keys().isdisjoint(("cell", "ts")):
        return document
    check_batch(len(values := columns["value"]))
    for key, column in columns.items():
        if len(column) != len(values):
            reason = f"`value` is an array of {len(values):,}, but {key!r:.60} of {len(column):,}"
            raise RefusedError("malformed", reason, max(len(values), 1))
    readings = [dict(zip(columns, each, strict=True)) for each in zip(*columns.values(), strict=True)]
    shared = {key: x for key, x in document.items() if key not in columns}
    return shared | {"readings": readings} if readings else []


def unwrapped(document: Any) -> tuple[list[Any], dict[str, Any]]:
    """The readings of a JSON document, and the fields beside them, such as one time for all."""
    if not isinstance(document, dict) or "value" in document:
        return document if isinstance(document, list) else [document], {}
    if isinstance(answer := document.get("data"), dict) and answer.get("resultType") in ("matrix", "vector"):
        return _prometheus_samples(answer.get("result")), {}
    arrays = [key for key, x in document.items() if isinstance(x, list) and x and isinstance(x[0], dict)]
    if len(arrays) != 1:
        return [document], {}
    items = document.pop(arrays[0])
    return items, document if len(document) <= _MOST_SHARED else {}


def merged(items: list[Any], shared: dict[str, Any]) -> list[Any]:
    return [shared | item if isinstance(item, dict) else item for item in items] if shared else items


def _prometheus_samples(result: Any) -> list[Any]:
    """The answer to a query of Prometheus, as Telegraf's metrics."""
    try:
        return [
            {"tags": tags, "fields": {name: float(value)}, "timestamp": time}
            for series in result
            for tags in [dict(series["metric"])]
            for name in [str(tags.pop("__name__", "value"))]
            for time, value in series.get("values") or [series["value"]]
        ]
    except (TypeError, ValueError, KeyError):
        raise RefusedError("malformed", "Prometheus's answer has series that are not plain samples") from None


def _record(item: Any) -> Entry:
    if not isinstance(item, dict):
        return Entry({}, fault=f"a reading must be a JSON object, not {item!r:.60}")
    if isinstance(fields := item.get("fields"), dict):
        tags = item.get("tags")
        return Entry(fields, tags if isinstance(tags, dict) else {}, item.get("timestamp"))
    return Entry(item)


def _metric(line: str) -> Entry:
    if (match := _LINE.fullmatch(line)) is None:
        return Entry({}, fault=f"{line!r:.60} is not JSON, line protocol or a number")
    tags = {_plain(key): _plain(text) for key, text in _TAGS.findall(match["tags"])}
    fields = {_plain(key): _field(text) for key, text in _FIELDS.findall(match["fields"])}
    return Entry(fields, tags, match["time"], on_arrival=match["time"] is None)


def _plain(text: str) -> str:
    return _ESCAPED.sub(r"\1", text) if "\\" in text else text


def _field(text: str) -> float | bool | str:
    if text.lower() in ("t", "true", "f", "false"):
        return text[0] in "tT"
    if text[0] == '"':
        return _plain(text[1:-1])
    digits = text[:-1] if text[-1] in "iu" else text
    return float(digits) if _NUMBER.fullmatch(digits) else text
