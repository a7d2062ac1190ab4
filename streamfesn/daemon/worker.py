"""The worker: it takes batches from the inbox through the engine into the ledger, and recovers by replay."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from streamfesn.daemon.mqtt.forecast_queue import Cells
from streamfesn.daemon.store import journal
from streamfesn.daemon.store.folder import SNAPSHOTS
from streamfesn.daemon.store.inbox import Inbox
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.engine.batch import Batch, Event, Input, Output, Tick
from streamfesn.engine.engine import Engine
from streamfesn.engine.reports import RejectionReports
from streamfesn.engine.settings import EngineSettings
from streamfesn.state import archive
from streamfesn.wire.decode import Decoded, Rejection
from streamfesn.wire.message import Message

log = logging.getLogger(__name__)

_BATCH_MESSAGES, _BATCH_BYTES = 10_000, 4 << 20
# A snapshot rewrites every cell, so it waits until a replay would take this long, or the journal is this big.
_REPLAY_SECONDS, _JOURNAL_BYTES = 8.0, 128 << 20
_MOST_RECOVERIES = 40  # a batch: enough to single out a few messages that make the engine fail
_REFUSALS_KEPT = 20
_LOG_REJECTIONS_EVERY = 10.0  # seconds

_messages = msgspec.msgpack.Decoder(list[Message])


class _Applied(NamedTuple):
    number: int
    batch: Batch
    messages: list[Message]
    output: Output


class Committed(NamedTuple):
    forecasts: list[Cells]
    has_events: bool


class Worker:
    """Other threads may read `engine` while they hold `lock`."""

    engine: Engine

    def __init__(
        self, folder: Path, settings: EngineSettings, on_progress: Callable[[], None] = lambda: None
    ) -> None:
        self.lock = threading.Lock()
        self.ledger, self.inbox = Ledger(folder), Inbox(folder)
        self.cursor = self._read_to = self.ledger.cursor
        self.failures = 0
        self._folder = folder
        self._settings = settings
        self._on_progress = on_progress
        self._reports = RejectionReports()
        self._uncommitted: list[_Applied] = []
        self._pruned_to = 0
        self._logged_at = -_LOG_REJECTIONS_EVERY
        self._recover()
        # The journal is replayed under the settings it was written under, so new ones need a snapshot.
        if self.engine.settings != settings:
            log.info("applying edited settings")
            self.engine.reconfigure(settings)
            self.snapshot()
        elif self.ledger.snapshot is None:
            self.snapshot()
        self.committed_batches = self.engine.batches

    def step(self) -> Committed | None:
        """Process a batch, if there is one. If the disk refuses, this raises, and may be called again."""
        if not self._uncommitted:
            messages: list[Message] = []
            size = 0
            for entry in self.inbox.after(self.cursor):
                if entry.is_command:
                    if not messages:
                        self._read_to = entry.id
                        self._try(journal.decode(entry.body))
                    break
                messages += _messages.decode(entry.body)
                size, self._read_to = size + len(entry.body), entry.id
                if len(messages) >= _BATCH_MESSAGES or size >= _BATCH_BYTES:
                    break
            if messages:
                self._digest(messages, give_up_at=self.failures + _MOST_RECOVERIES)
        return self._commit() if self._uncommitted or self._read_to > self.cursor else None

    def tick(self, now: float) -> None:
        """The next `step` commits it."""
        if not self._uncommitted:
            self._try(Tick(now))

    def tidy(self) -> None:
        """Empty the inbox of what the ledger holds."""
        if self._pruned_to < self.cursor:
            with self.ledger.transaction():  # this also makes the commits before it durable
                self.ledger.put("settled", self.cursor)
            self.inbox.prune(self.cursor)
            self._pruned_to = self.cursor
            if not self.inbox.backlog(self.cursor):
                self.inbox.shrink()

    @property
    def snapshot_is_due(self) -> bool:
        room = min(_JOURNAL_BYTES, shutil.disk_usage(self._folder).free / 4)
        return self._replay_seconds >= _REPLAY_SECONDS or self._journal_bytes > room

    def snapshot(self) -> None:
        path = self._folder / f"snapshot-{self.engine.batches}.zip"
        if self._uncommitted or path == self.ledger.snapshot:
            return
        archive.save(path, self.engine.state())
        self.ledger.start_from(path)
        self._replay_seconds, self._journal_bytes = 0.0, 0
        for old in self._folder.glob(SNAPSHOTS):
            if old != path:
                old.unlink()
        self.ledger.shrink()

    def close(self) -> None:
        self.ledger.close()
        self.inbox.close()

    def _recover(self) -> None:
        snapshot = self.ledger.snapshot
        self.engine = Engine.from_state(archive.load(snapshot)) if snapshot else Engine(self._settings)
        self._journal_bytes, start = 0, time.thread_time()
        for body in self.ledger.journal():
            self.engine.apply(journal.decode(body))
            self._journal_bytes += len(body)
        for applied in self._uncommitted:
            self.engine.apply(applied.batch)
        self._replay_seconds = time.thread_time() - start

    def _digest(self, messages: list[Message], give_up_at: int) -> None:
        """Apply `messages`. If the engine fails, halve them until the cause stands alone, and reject it."""
        if self._try(messages):
            return
        if len(messages) > 1 and self.failures < give_up_at:
            self._digest(messages[: len(messages) // 2], give_up_at)
            self._digest(messages[len(messages) // 2 :], give_up_at)
        else:
            reason = "it met a fault in streamfesn; the log has the details"
            rejections = [Rejection(source, "internal", reason, None, 0) for source in range(len(messages))]
            batch = Input(messages[-1].arrival, len(messages), Decoded({}, [], rejections))
            with self.lock:
                self._apply(batch, messages)

    def _try(self, work: Batch | list[Message]) -> bool:
        """Apply `work`; if the engine fails, put it back as it was."""
        with self.lock:
            try:
                if isinstance(work, list):
                    self._apply(self.engine.read(work), work)
                else:
                    self._apply(work, [])
            except Exception:
                log.exception("the engine failed; recovering its state from the store")
                self.failures += 1
                self._recover()
                self._on_progress()
                return False
        return True

    def _apply(self, batch: Batch, messages: list[Message]) -> None:
        start = time.thread_time()
        output = self.engine.apply(batch)
        self._replay_seconds += time.thread_time() - start
        for rejection in output.rejections:
            topic = messages[rejection.source].topic
            to = self.engine.topics.rejected
            output.events += self._reports.report(to, topic, rejection.kind, rejection.reason, batch.now)
            if time.monotonic() - self._logged_at >= _LOG_REJECTIONS_EVERY:
                self._logged_at = time.monotonic()
                log.warning(
                    "rejected on %.200r: %s (`streamfesn quarantine` lists all)", topic, rejection.reason
                )
        self._uncommitted.append(_Applied(self.engine.batches, batch, messages, output))

    def _commit(self) -> Committed:
        events: list[Event] = []
        forecasts: list[Cells] = []
        size = 0
        with self.ledger.transaction(durable=False):  # the inbox keeps its copy until `tidy`
            for number, batch, messages, output in self._uncommitted:
                body = journal.encode(batch)
                self.ledger.record(body)
                size += len(body)
                if reasons := {r.source: r.reason for r in reversed(output.rejections)}:
                    self.ledger.quarantine((messages[source], reasons[source]) for source in sorted(reasons))
                if output.refusal:  # for the command that waits to hear
                    earlier = self.ledger.get("refusals", [])[-_REFUSALS_KEPT:]
                    self.ledger.put("refusals", [*earlier, (self._read_to, output.refusal)])
                events += output.events
                forecasts += [Cells(number, stream, rows) for stream, rows in output.changed.items()]
            self.ledger.post((event.topic, event.payload, event.retain) for event in events)
            self.ledger.put("cursor", self._read_to)
        self.cursor, self.committed_batches = self._read_to, self.engine.batches
        self._uncommitted = []
        self._journal_bytes += size
        return Committed(forecasts, bool(events))
