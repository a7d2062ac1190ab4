"""Records out: the JSON payloads of readings and responses."""

import time
from collections.abc import Iterator
from functools import lru_cache
from typing import TypeAlias

import msgspec
import numpy as np

from streamfesn.wire.records import Readings, Waveform

Bounds: TypeAlias = tuple[float | None, float | None]  # a stream's minimum and maximum

_READINGS_A_MESSAGE = 5000  # many, so that a stock broker's queue holds a history
_LARGEST_MESSAGE = 125_000  # bytes; some brokers allow 128 KiB
_encode = msgspec.json.Encoder().encode


@lru_cache(maxsize=4096)
def iso(ts: int) -> str:
    """A time as every payload writes it: 2026-03-02T10:00:00Z."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(ts))


def readings_payloads(readings: Readings) -> Iterator[tuple[bytes, int]]:
    """Whole hours, as batches in columns for a stream's traffic topic, each with its count of readings."""
    names = np.array(readings.names, object)
    capacities = np.array([readings.capacities.get(name) for name in readings.names], object)
    start, most = 0, _READINGS_A_MESSAGE
    while start < len(readings):
        ts = readings.ts[start : start + most]
        at_once = int((ts != ts[0]).argmax()) or len(ts)
        count = at_once if 2 * at_once >= len(ts) else len(ts)  # a large fleet's batches have one time each
        cell = readings.cell[start : start + count]
        batch = {
            "cell": names[cell].tolist(),
            "ts": iso(int(ts[0])) if count == at_once else ts.tolist(),
            "value": readings.value[start : start + count].tolist(),
            "hourly": True,
        }
        payload = _encode(batch | {"capacity": capacities[cell].tolist()} if readings.capacities else batch)
        if len(payload) > _LARGEST_MESSAGE:
            most = count * 3 // 4
        else:
            yield payload, count
            start += count


def response_payload(waveform: Waveform) -> bytes:
    probes = waveform.by_probe.tolist()
    fields = msgspec.structs.asdict(waveform) | {
        "samples": dict(zip(waveform.probes, probes, strict=True)) if waveform.probes else probes[0],
        "probes": None,
        "meta": waveform.meta and msgspec.Raw(waveform.meta),
        "simulated": waveform.simulated or None,
    }
    return _encode({key: value for key, value in fields.items() if value is not None})
