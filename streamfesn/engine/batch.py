"""What goes into the engine and what comes out. The same batches always give the same state."""

from typing import Literal, TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.wire.decode import Decoded, Rejection

Action: TypeAlias = Literal["reset", "forget", "freeze", "thaw", "forget_circuit"]


class Input(Struct, tag=True):
    """Messages from the broker, decoded, so that a replay does not depend on how topics are set now."""

    now: float  # the last message's arrival
    messages: int
    decoded: Decoded


class Tick(Struct, tag=True):
    """Time has passed."""

    now: float


class Command(Struct, tag=True):
    """An operator's order. It comes through the state folder, never over the network."""

    now: float
    action: Action
    name: str  # of a cell or a circuit
    stream: str | None = None


Batch: TypeAlias = Input | Tick | Command


class Event(Struct, array_like=True):
    """A message to publish. Unlike a forecast, no later one replaces it."""

    topic: str
    payload: bytes
    retain: bool = False


class Output(Struct):
    events: list[Event] = []
    changed: dict[str, NDArray[np.int64]] = {}  # by stream, the rows that have a new forecast
    rejections: list[Rejection] = []
    refusal: str | None = None  # why a command was not carried out
