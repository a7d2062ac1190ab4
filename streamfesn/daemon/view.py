"""What the HTTP threads may see of the running daemon."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from streamfesn.daemon.health import Health
from streamfesn.daemon.worker import Worker
from streamfesn.engine.engine import Engine

_STALL = 60.0  # seconds; the loop renews `health` every second, between batches


class NotReady(Exception):
    """The state is still being loaded."""


class View:
    def __init__(self) -> None:
        self.worker: Worker | None = None
        self.readers = threading.Lock()
        self.report(Health())

    def report(self, health: Health) -> None:
        self._health, self._reported_at = health, time.monotonic()

    @property
    def health(self) -> Health:
        if self.worker is None or time.monotonic() - self._reported_at < _STALL:
            return self._health
        return msgspec.structs.replace(
            self._health, problems=["processing has stalled", *self._health.problems]
        )

    @contextmanager
    def engine(self) -> Iterator[Engine]:
        """The engine between two batches. Messages wait meanwhile, so copy what is needed and leave."""
        if self.worker is None:
            raise NotReady
        with (
            self.readers,
            self.worker.lock,
        ):  # readers queue apart, so a crowd of them cannot starve the worker
            yield self.worker.engine
