"""What the demo sends: a simulated fleet's last weeks, sped up to reach the present, and test boards."""

import time
from collections.abc import Iterator
from itertools import count

import msgspec
import numpy as np

from streamfesn.simulate.circuits import simulated_responses
from streamfesn.simulate.fleet import simulated_traffic
from streamfesn.wire.encode import iso, response_payload
from streamfesn.wire.records import Waveform
from streamfesn.wire.topics import DEFAULT_STREAM, Topics

CIRCUIT = "filter"
_CELLS = 40
_PAST = 28 * 24  # hours sent at once
_REPLAYED = 24  # hours sent one a second; recent enough to raise alerts
_AHEAD = 7 * 24  # hours that are sent as their time comes
_ASLEEP_FROM = _PAST + 12  # the first cell stops carrying traffic
_TRAINING = 260  # responses


def seconds(topics: Topics) -> Iterator[list[tuple[str, bytes]]]:
    """The messages of each second."""
    start = (int(time.time()) // 3600 - _PAST - _REPLAYED) * 3600
    traffic = simulated_traffic(_CELLS, _PAST + _REPLAYED + _AHEAD, seed=1, start=start)
    capacities = np.quantile(traffic, 0.99, axis=0) * np.linspace(1.8, 0.85, _CELLS)
    traffic[_ASLEEP_FROM:, 0] = 0

    def hours(first: int, end: int) -> tuple[str, bytes]:
        readings = [
            {"cell": f"site{cell // 3 + 1:02}-{'ABC'[cell % 3]}", "ts": iso(start + hour * 3600)}
            | {"value": round(value, 2), "capacity": float(f"{capacities[cell]:.2g}")}
            for hour in range(first, end)
            for cell, value in enumerate(traffic[hour].tolist())
        ]
        return topics.traffic(DEFAULT_STREAM), msgspec.json.encode(readings)

    def boards() -> Iterator[tuple[str, bytes]]:
        for seed in count():
            samples, labels, rate_hz = simulated_responses(_TRAINING, seed)
            for number, (wave, label) in enumerate(zip(samples, labels, strict=True), seed * _TRAINING + 1):
                yield (
                    topics.response(CIRCUIT),
                    response_payload(Waveform(f"board-{number}", wave, rate_hz, label)),
                )

    line = boards()
    yield [hours(0, _PAST), *(next(line) for _ in range(_TRAINING))]
    hour = _PAST
    while True:
        due = hour < len(traffic) and start + (hour + 1) * 3600 <= time.time()
        yield [next(line), *([hours(hour, hour + 1)] if due else [])]
        hour += due
