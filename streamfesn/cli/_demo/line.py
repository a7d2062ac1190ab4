"""The demo's simulated test line. A faulty board is labelled at the repair desk, and then tested again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import msgspec
import numpy as np

from streamfesn.simulate.circuits import CLASSES, GOOD, NODES, RATE_HZ, simulated_responses
from streamfesn.wire.encode import response_payload
from streamfesn.wire.records import Waveform
from streamfesn.wire.topics import Topics

EXAMPLE = "example-"  # begins the id of a response that trains the circuit

_CIRCUIT = "filter"
_EXAMPLES = (*CLASSES, *[GOOD] * 5)  # in their shares
_TRAINING = 360  # responses
_LOT = (
    *[GOOD] * 86,
    *["C1_down"] * 6,
    *["R3_up"] * 4,
    "R1_up",
    "R2_down",
    "C2_up",
    "R8_up",
)  # R8 is untrained
_AT_FIRST = 100  # boards sent at once, after which one comes a second
_TO_LABEL, _TO_RETEST = 5, 9  # boards later
_WAVED_THROUGH = 12  # of the faulty boards, one in so many is labelled good, and is not repaired


def seconds(topics: Topics) -> Iterator[list[tuple[str, bytes]]]:
    """The messages of each second."""
    topic, line = topics.response(_CIRCUIT), _line(topics)
    examples = [
        (topic, response_payload(Waveform(f"{EXAMPLE}{number}", samples, RATE_HZ, label, NODES)))
        for number, (samples, label) in enumerate(_boards(_TRAINING, 0, _EXAMPLES), 1)
    ]
    yield examples + [message for _ in range(_AT_FIRST) for message in next(line)]
    yield from line


def _line(topics: Topics) -> Iterator[list[tuple[str, bytes]]]:
    """The messages that come with each new board."""
    due: defaultdict[int, list[tuple[str, bytes]]] = defaultdict(list)
    numbers, faults = count(1), count(1)
    for lot in count(1):
        made, repaired = _boards(len(_LOT), 2 * lot, _LOT), _boards(len(_LOT), 2 * lot + 1, [GOOD])
        for (samples, truth), (mended, _), number in zip(made, repaired, numbers, strict=False):
            id, meta = f"board-{number}", msgspec.json.encode({"lot": f"L{lot}", "station": 1 + number % 2})
            first, again = (
                (
                    topics.response(_CIRCUIT),
                    response_payload(Waveform(id, each, RATE_HZ, None, NODES, meta.decode())),
                )
                for each in (samples, mended)
            )
            is_repaired = truth != GOOD and next(faults) % _WAVED_THROUGH > 0
            label = msgspec.json.encode({"id": id, "label": truth if is_repaired else GOOD, "test": 1})
            due[number + _TO_LABEL].append((topics.label(_CIRCUIT), label))
            due[number + _TO_RETEST] += [again] if is_repaired else []
            yield [first, *due.pop(number, [])]


def _boards(number: int, seed: int, classes: Sequence[str]) -> Iterator[tuple[np.ndarray, str]]:
    """Each one's samples, with the probes end to end, and its class."""
    probes = [simulated_responses(number, seed, classes=classes, node=node) for node in NODES]
    return zip(np.hstack([samples for samples, _, _ in probes]), probes[0][1], strict=True)
