"""The payloads of circuits: a response, and a label."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from streamfesn.wire import payloads
from streamfesn.wire.limits import MAX_META_BYTES, MAX_PROBES, MAX_SAMPLES, MAX_VALUE
from streamfesn.wire.payloads import RefusedError, name_of
from streamfesn.wire.records import Waveform


class _Response(Struct, forbid_unknown_fields=True):
    id: str | int
    samples: list[float | None] | dict[str, list[float | None]]
    rate_hz: float | None = None
    label: str | int | None = None
    meta: dict[str, Any] | None = None
    part: str | None = None
    size: float | None = None
    simulated: bool = False


_decode_response = msgspec.json.Decoder(_Response).decode
_SAMPLE_TYPES = {int, float, type(None)}


def read_response(payload: bytes) -> Waveform:
    """A sample that is null or not finite is kept, for the classifier to call the capture bad."""
    try:
        fields, typed = msgspec.structs.asdict(_decode_response(payload)), True
    except (ValueError, RecursionError, msgspec.DecodeError):
        fields, typed = _object(payload, "id"), False
    with _about(id := name_of(_required(fields, "id"), "id")):
        probes, samples = _samples(fields, typed)
        label, part = (_optional_name(fields, key) for key in ("label", "part"))
        rate_hz, size = (_positive(fields, key) for key in ("rate_hz", "size"))
        meta, simulated = _meta(fields.get("meta")), fields.get("simulated") in (True, 1)
    return Waveform(id, samples, rate_hz, label, probes, meta, part, size, simulated)


def read_label(payload: bytes) -> tuple[str, str | None, int | None]:
    """The board's id, its label (None to withdraw it), and the test that is meant, if one is named."""
    fields = _object(payload, "id and label")
    with _about(id := name_of(_required(fields, "id"), "id")):
        if (test := fields.get("test")) is not None and not (type(test) is int and 0 < test < 2**31):
            raise RefusedError("value", f"test must be a test's number, from 1, not {test!r:.60}")
        label = _required(fields, "label")
        return id, None if label is None else name_of(label, "label"), test


@contextmanager
def _about(id: str) -> Iterator[None]:
    """A refusal names its board, so that the sender can tell that it is meant."""
    try:
        yield
    except RefusedError as error:
        error.id = id
        raise


def _object(payload: bytes, contents: str) -> dict[str, Any]:
    fields, *more = payloads.documents(payload)
    if more or not isinstance(fields, dict):
        raise RefusedError("malformed", f"the payload must be one JSON object, with {contents}")
    return fields


def _required(fields: dict[str, Any], key: str) -> Any:
    if key not in fields:
        raise RefusedError("field", f"the payload has no {key!r}")
    return fields[key]


def _samples(fields: dict[str, Any], typed: bool) -> tuple[tuple[str, ...], np.ndarray]:
    """A probe that was cut shorter than the others lacks its last samples."""
    given = _required(fields, "samples")
    named = given if isinstance(given, dict) else {}
    arrays = list(named.values()) or [given]
    if not typed and not all(isinstance(x, list) and {*map(type, x)} <= _SAMPLE_TYPES for x in arrays):
        raise RefusedError("value", "samples must be a flat array of numbers, or an object of such arrays")
    if len(arrays) > MAX_PROBES:
        raise RefusedError("limit", f"{len(arrays):,} probes in a response; the limit is {MAX_PROBES}")
    if (size := len(arrays) * max(map(len, arrays))) > MAX_SAMPLES:
        raise RefusedError("limit", f"{size:,} samples in a waveform; the limit is {MAX_SAMPLES:,}")
    if not size:
        raise RefusedError("value", "samples is empty")
    samples = np.full((len(arrays), size // len(arrays)), np.nan)
    for row, array in zip(samples, arrays, strict=True):
        row[: len(array)] = array
    return tuple(name_of(probe, "probe") for probe in named), samples.ravel()


def _optional_name(fields: dict[str, Any], key: str) -> str | None:
    return None if fields.get(key) in (None, "") else name_of(fields[key], key)


def _positive(fields: dict[str, Any], key: str) -> float | None:
    if (number := fields.get(key)) is None:
        return None
    if not (type(number) in (int, float) and 0 < number <= MAX_VALUE):
        raise RefusedError("value", f"{key} must be a positive number, not {number!r:.60}")
    return float(number)


def _meta(meta: Any) -> str | None:
    if meta is None:
        return None
    if not isinstance(meta, dict):
        raise RefusedError("value", f"meta must be a JSON object, not {meta!r:.60}")
    try:
        text = msgspec.json.encode(meta)
    except (UnicodeError, RecursionError):
        raise RefusedError("value", "meta is not valid UTF-8, or is nested too deep") from None
    if len(text) > MAX_META_BYTES:
        raise RefusedError("limit", f"{len(text):,} bytes of meta; the limit is {MAX_META_BYTES:,}")
    payloads.documents(text)  # refuses deep nesting
    return text.decode()
