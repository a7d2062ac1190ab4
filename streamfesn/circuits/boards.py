"""The recent boards by id: what was captured, what was said of it, and which labels have come."""

from collections import OrderedDict
from typing import Self

import msgspec
import numpy as np
from msgspec import Struct

from streamfesn.circuits.model.features import Floats
from streamfesn.state.archive import State

_MOST_BYTES = 32 << 20  # of samples; only raw captures that came before any label can reach it


class Verdict(Struct, gc=False):
    """What is published for a response."""

    id: str
    verdict: str  # known, unknown, bad_capture or untrained
    label: str | None  # the nearest known class
    confidence: float
    model: int  # rises with every change of what has been learned
    candidates: list[str]  # the label, then the classes that it cannot be told from
    reason: str | None = None  # of any verdict but known


class Board(Struct, array_like=True, gc=False):
    verdict: Verdict | None = None  # of the newest capture; None while a label waits for one
    digest: int | None = None  # of that capture
    label: str | None = None  # the standing one
    waiting: bool = False  # the standing label has had no sound capture yet
    scored: bool = False  # the verdict is in the scores, under the standing label
    could_pass: bool = False  # the good class had enough examples when the verdict was given
    raw: bool = False  # the samples are as they came, at `rate_hz`, and not yet on the frame
    rate_hz: float | None = None
    single: bool = False  # the samples are 32-bit, which is finer than any oscilloscope
    data: bytes = b""

    @property
    def samples(self) -> Floats | None:
        return np.frombuffer(self.data, "<f4" if self.single else "<f8").astype(float) if self.data else None


class Boards:
    """Boards, oldest first. Past its limits the oldest are forgotten."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._boards: OrderedDict[str, Board] = OrderedDict()
        self._bytes = 0

    def get(self, id: str) -> Board | None:
        return self._boards.get(id)

    def put(self, id: str, board: Board) -> None:
        if earlier := self._boards.pop(id, None):
            self._bytes -= len(earlier.data)
        self._boards[id] = board
        self._bytes += len(board.data)
        while len(self._boards) > self.capacity or (self._bytes > _MOST_BYTES and len(self._boards) > 1):
            self._bytes -= len(self._boards.popitem(last=False)[1].data)

    def state(self) -> State:
        packed = msgspec.msgpack.encode(list(self._boards.items()))
        return {"capacity": self.capacity, "boards": np.frombuffer(packed, np.uint8)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        boards = cls(state["capacity"])
        for id, board in msgspec.msgpack.decode(state["boards"].data, type=list[tuple[str, Board]]):
            boards.put(id, board)
        return boards
