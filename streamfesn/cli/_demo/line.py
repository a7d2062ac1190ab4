"""The demo's simulated test line."""

from collections.abc import Iterator
from itertools import count

from streamfesn.simulate.circuits import simulated_responses
from streamfesn.wire.encode import response_payload
from streamfesn.wire.records import Waveform
from streamfesn.wire.topics import Topics

_CIRCUIT = "filter"
_TRAINING = 260  # responses


def seconds(topics: Topics) -> Iterator[list[tuple[str, bytes]]]:
    """The messages of each second."""

    def boards() -> Iterator[tuple[str, bytes]]:
        for seed in count():
            samples, labels, rate_hz = simulated_responses(_TRAINING, seed)
            for number, (wave, label) in enumerate(zip(samples, labels, strict=True), seed * _TRAINING + 1):
                yield (
                    topics.response(_CIRCUIT),
                    response_payload(Waveform(f"board-{number}", wave, rate_hz, label)),
                )

    line = boards()
    yield [next(line) for _ in range(_TRAINING)]
    yield from ([board] for board in line)
