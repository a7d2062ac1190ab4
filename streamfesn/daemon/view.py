"""What the HTTP threads may see of the running daemon."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, TypeVar

from msgspec.structs import replace

from streamfesn.daemon.health import Health, Trouble
from streamfesn.daemon.progress import Progress
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.daemon.store.records import Records
from streamfesn.daemon.worker import Worker
from streamfesn.engine.engine import Engine

T = TypeVar("T")

_STALL = 60.0  # seconds; the loop renews `health` every second, between batches
_STALL_IN_A_TASK = 900.0  # a large snapshot on slow flash takes minutes
_PROMPT = 1.0  # seconds that a scrape waits for the engine


class NotReady(Exception):
    """The state is still being loaded, or the engine is held for longer than the caller would wait."""


class View:
    def __init__(self) -> None:
        self.worker: Worker | None = None
        self.progress = Progress()
        self._readers = threading.Lock()  # they queue apart, so a crowd of them cannot starve the worker
        self._last_read: dict[object, Any] = {}
        self.report(Health())

    def report(self, health: Health) -> None:
        self._health, self._reported_at = health, time.monotonic()

    @property
    def health(self) -> Health:
        health = replace(self._health, task=self.progress.task)
        patience = _STALL_IN_A_TASK if health.task else _STALL
        if self.worker is None or time.monotonic() - self._reported_at < patience:
            return health
        stall = Trouble("processing has stalled", time.time() - time.monotonic() + self._reported_at, True)
        problems, troubles = [stall.text, *health.problems], [stall, *health.troubles]
        return replace(health, stalled=True, problems=problems, troubles=troubles)

    @contextmanager
    def ledger(self) -> Iterator[Ledger]:
        """On a connection of the reader's own, so the worker does not wait."""
        if self.worker is None:
            raise NotReady
        with closing(Ledger(self.worker.folder, read_only=True)) as ledger:
            yield ledger

    @contextmanager
    def records(self) -> Iterator[Records]:
        with self.ledger() as ledger:
            yield Records(ledger)

    @contextmanager
    def engine(self, patience: float = threading.TIMEOUT_MAX) -> Iterator[Engine]:
        """The engine between two batches. Messages wait meanwhile, so copy what is needed and leave."""
        if self.worker is None:
            raise NotReady
        start = time.monotonic()
        with ExitStack() as held:
            for lock in (self._readers, self.worker.lock):
                if not lock.acquire(timeout=max(patience - (time.monotonic() - start), 0)):
                    raise NotReady
                held.callback(lock.release)
            yield self.worker.engine

    def promptly(self, read: Callable[[Engine], T]) -> T:
        """What `read` gives now; or what it gave last time, while the engine is held."""
        try:
            with self.engine(_PROMPT) as engine:
                self._last_read[read] = read(engine)
        except NotReady:
            if read not in self._last_read:
                raise
        result: T = self._last_read[read]
        return result
