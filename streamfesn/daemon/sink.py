"""How the engine's events leave the worker."""

from typing import NamedTuple, Protocol

from streamfesn.daemon.store.ledger import Ledger
from streamfesn.engine.batch import Batch
from streamfesn.engine.events import Event
from streamfesn.wire.message import Message


class Applied(NamedTuple):
    number: int  # of the batch
    batch: Batch
    messages: list[Message]  # which an event's `source` points into
    events: list[Event]


class Sink(Protocol):
    def write(self, ledger: Ledger, applied: Applied) -> None:
        """Store what these events call for, within the transaction that journals their batch.

        If the disk refuses that transaction, this is called again. A replay does not call it.
        """
