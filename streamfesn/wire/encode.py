"""Records out: the JSON payloads of readings and responses."""

import time
from functools import lru_cache
from itertools import repeat
from typing import TypeAlias

import msgspec
from msgspec import Struct

from streamfesn.wire.records import Readings, Waveform

Bounds: TypeAlias = tuple[float | None, float | None]  # a stream's minimum and maximum

_encode = msgspec.json.Encoder().encode


class _Reading(Struct, gc=False, omit_defaults=True):
    cell: str
    ts: str
    value: float
    hourly: bool
    capacity: float | None = None


@lru_cache(maxsize=4096)
def iso(ts: int) -> str:
    """A time as every payload writes it: 2026-03-02T10:00:00Z."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(ts))


def readings_payload(readings: Readings) -> bytes:
    """Whole hours, as an array for a stream's traffic topic. A missing value is null."""
    cells = list(map(readings.names.__getitem__, readings.cell.tolist()))
    columns = (
        map(iso, readings.ts.tolist()),
        readings.value.tolist(),
        repeat(True),
        map(readings.capacities.get, cells),
    )
    return _encode(list(map(_Reading, cells, *columns)))


def response_payload(waveform: Waveform) -> bytes:
    probes = waveform.by_probe.tolist()
    fields = msgspec.structs.asdict(waveform) | {
        "samples": dict(zip(waveform.probes, probes, strict=True)) if waveform.probes else probes[0],
        "probes": None,
        "meta": waveform.meta and msgspec.Raw(waveform.meta),
        "simulated": waveform.simulated or None,
    }
    return _encode({key: value for key, value in fields.items() if value is not None})
