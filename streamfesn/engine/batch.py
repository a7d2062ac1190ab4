"""What goes into the engine. The same batches always give the same state."""

from typing import Literal, TypeAlias

from msgspec import Struct

from streamfesn.circuits.records import Board
from streamfesn.engine.settings import EngineSettings
from streamfesn.wire.decode import Decoded

Action: TypeAlias = Literal[
    "reset", "forget", "rename", "freeze", "thaw", "forget_circuit", "unlabel", "import", "reload"
]


class Input(Struct, tag=True):
    """Messages from the broker, decoded, so that a replay does not depend on how topics are set now."""

    now: float  # the last message's arrival
    messages: int
    decoded: Decoded
    boards: list[tuple[str, Board]] = []  # with their circuits: what the records hold of those that it names


class Tick(Struct, tag=True):
    """Time has passed."""

    now: float


class Work(Struct, tag=True):
    """A turn for what input and settings have left pending. Counts bound it, so a replay does the same."""

    now: float


class Reload(Struct, tag=True):
    """The settings, with what the streams' files now hold."""

    now: float
    settings: EngineSettings


class Command(Struct, tag=True):
    """An operator's order. It comes through the state folder, never over the network."""

    now: float
    action: Action
    name: str  # of a cell or a circuit
    stream: str | None = None
    new_name: str = ""
    since: float = 0.0  # of `unlabel`,
    boards: list[tuple[str, Board]] = []  # and the boards that it concerns
    model: bytes = b""  # the file of `import`


Batch: TypeAlias = Input | Tick | Work | Reload | Command
