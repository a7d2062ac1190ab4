"""The payloads of circuits: a response, and a label."""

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
    id = name_of(fields["id"], "id")
    try:
        probes, samples = _samples(fields, typed)
        label, part = (_optional_name(fields, key) for key in ("label", "part"))
        rate_hz, size = (_positive(fields, key) for key in ("rate_hz", "size"))
        meta, simulated = _meta(fields.get("meta")), fields.get("simulated") in (True, 1)
    except RefusedError as error:
        error.id = id
        raise
    return Waveform(id, samples, rate_hz, label, probes, meta, part, size, simulated)


def read_label(payload: bytes) -> tuple[str, str | None, int | None]:
    """The board's id, its label (None to withdraw it), and the test that is meant, if one is named."""
    fields = _object(payload, "id", "label")
    if (test := fields.get("test")) is not None and not (type(test) is int and 0 < test < 2**31):
        raise RefusedError("value", f"test must be a test's number, from 1, not {test!r:.60}")
    label = None if fields["label"] is None else name_of(fields["label"], "label")
    return name_of(fields["id"], "id"), label, test


def _object(payload: bytes, *required: str) -> dict[str, Any]:
    fields, *more = payloads.documents(payload)
    if more or not isinstance(fields, dict):
        raise RefusedError("malformed", f"the payload must be one JSON object, with {' and '.join(required)}")
    for key in required:
        if key not in fields:
            raise RefusedError("field", f"the payload has no {key!r}")
    return fields


def _samples(fields: dict[str, Any], typed: bool) -> tuple[tuple[str, ...], np.ndarray]:
    """A probe that was cut shorter than the others lacks its last samples."""
    if "samples" not in fields:
        raise RefusedError("field", "the payload has no 'samples'")
    named = fields["samples"] if isinstance(fields["samples"], dict) else {}
    arrays = list(named.values()) or [fields["samples"]]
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
