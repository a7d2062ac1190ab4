"""A station's state of format 1, in today's layout."""

import msgspec
import numpy as np

from streamfesn.circuits.migrations import diagnoser_from_format_1
from streamfesn.state.archive import State


def station_from_format_1(state: State) -> State:
    boards = [
        [id, [verdict, *(seen[-1] if seen else None for seen in (digests, labels)), *rest]]
        for id, (verdict, digests, labels, *rest) in msgspec.msgpack.decode(state["ledger"]["boards"].data)
    ]
    drift = {"count": state["scores"]["drift"][1], "errors": [], "block": []}
    return state | {
        "diagnoser": diagnoser_from_format_1(state["diagnoser"]),
        "boards": state["ledger"] | {"boards": np.frombuffer(msgspec.msgpack.encode(boards), np.uint8)},
        "scores": state["scores"] | {"drift": drift},
    }
