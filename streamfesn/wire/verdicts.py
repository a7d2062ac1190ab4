"""Verdicts and test records as they are published."""

from typing import Any

import msgspec
import numpy as np

from streamfesn.circuits.records import KeptCapture, Test, Verdict
from streamfesn.wire.encode import iso


def verdict_fields(verdict: Verdict) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(verdict)
    return fields | {"ts": _time(verdict.ts), "meta": verdict.meta and msgspec.Raw(verdict.meta)}


def record_fields(test: Test) -> dict[str, Any]:
    """The verdict, with the label that the board was given later."""
    labelled = _time(test.labels[-1].at) if test.labels else None
    return verdict_fields(test.verdict) | {"truth": test.label, "labelled": labelled}


def refusal_fields(id: str | None, reason: str) -> dict[str, Any]:
    """The answer to a response that could not be judged. It has a verdict's fields, for the same reader."""
    return verdict_fields(Verdict("", "refused", reason=reason)) | {"id": id}


def samples_fields(kept: KeptCapture) -> dict[str, Any]:
    """As a response has them."""
    samples = np.frombuffer(kept.raw or kept.aligned, kept.dtype).astype(str).astype(float)  # in few digits
    rows = samples.reshape(len(kept.probes) or 1, -1).tolist()
    return {"samples": dict(zip(kept.probes, rows, strict=False)) or rows[0], "rate_hz": kept.rate_hz}


def _time(seconds: float | None) -> str | None:
    return iso(int(seconds)) if seconds else None
