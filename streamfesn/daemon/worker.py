"""The worker: it takes batches from the inbox through the engine into the ledger, and recovers by replay."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from pathlib import Path

from streamfesn.daemon.alert_history import AlertSink, reconcile
from streamfesn.daemon.backlog import Backlog
from streamfesn.daemon.mqtt.dots import restore_dots
from streamfesn.daemon.mqtt.reader import Reader
from streamfesn.daemon.mqtt.receipts import ReceiptSink
from streamfesn.daemon.mqtt.sink import MqttSink
from streamfesn.daemon.progress import Progress
from streamfesn.daemon.records import RecordSink, attach_boards
from streamfesn.daemon.rejections import RejectionSink
from streamfesn.daemon.sink import Applied, Sink
from streamfesn.daemon.store import journal
from streamfesn.daemon.store.inbox import Inbox
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.daemon.warm_up import WarmUp
from streamfesn.engine.batch import Batch, Command, Input, Reload, Tick, Work
from streamfesn.engine.engine import Engine
from streamfesn.engine.events import AlertChanged, CommandRefused
from streamfesn.engine.settings import EngineSettings
from streamfesn.errors import InputError
from streamfesn.state import archive
from streamfesn.state.fingerprint import fingerprint
from streamfesn.wire.decode import Decoded, Rejection
from streamfesn.wire.message import Message
from streamfesn.wire.topics import Topics

log = logging.getLogger(__name__)

_STEP = 0.1  # seconds of input, after which a step takes no further portion
# A snapshot rewrites every cell, so it waits until a replay would take this long, or the journal is this big.
_REPLAY_SECONDS, _JOURNAL_BYTES = 8.0, 128 << 20
_SNAPSHOT_SHARE = 10  # times as long as a snapshot takes, the engine works between two of them
_WORK_RETRY = 60.0  # seconds after a slice has failed
_MOST_RECOVERIES = 40  # a portion: enough to single out a few messages that make the engine fail
_FAULT = "it met a fault in streamfesn; the log has the details"


class Worker:
    """Other threads may read `engine` while they hold `lock`."""

    engine: Engine

    def __init__(
        self,
        folder: Path,
        settings: EngineSettings,
        topics: Topics | None = None,
        progress: Progress | None = None,
        reread: Callable[[], EngineSettings] | None = None,
    ) -> None:
        topics = topics or Topics()
        self.lock = threading.Lock()
        self.ledger, self.inbox = Ledger(folder), Inbox(folder)
        self.sinks: list[Sink] = [
            MqttSink(topics),
            RejectionSink(),
            ReceiptSink(topics),
            RecordSink(),
            AlertSink(),
        ]
        self.cursor = self.ledger.cursor
        self.failures = 0
        self.troubles: dict[str, str] = {}  # problems in a sentence, by the kind of batch that met them
        self.folder = folder
        self._settings, self._topics = settings, topics
        self._reader = Reader(topics, settings)
        self._backlog = Backlog(self.inbox, self.cursor, topics)
        self._progress = progress or Progress()
        self._reread = reread or (lambda: settings)
        self._warm_up: WarmUp | None = None
        self._work_at = 0.0
        self._snapshot_seconds = 0.0
        self._uncommitted: list[Applied] = []
        self._refusal: str | None = None  # of the uncommitted command
        self._unheard: list[str] | None = None  # by the uncommitted reload
        self._pruned_to = 0
        self._alerts_before_upgrade: list[AlertChanged] | None = None
        self._recover()
        # A journal is replayed by the settings and the code that wrote it, so new ones need a snapshot.
        if self.engine.settings != settings or self.ledger.code != fingerprint():
            if self.engine.settings != settings:
                log.info("applying edited settings")
            with self._progress.doing("applying the settings"):
                self.engine.reconfigure(settings)
            self.snapshot()
        reconcile(self.ledger, self.engine, time.time(), MqttSink(topics), self._alerts_before_upgrade)
        self.committed_batches = self.engine.batches

    def warm_up(self) -> None:
        """From now on, have each model compiled before the engine is held for it."""
        self._warm_up = WarmUp(self._settings, self._progress)
        self._warm_up.for_state(self.engine)

    def step(self) -> list[Applied] | None:
        """Do a moment's work, if there is any. If the disk refuses, this raises, and may be called again."""
        if not self.owes_a_commit:
            self._take_input()
            self._work()
        return self._commit() if self.owes_a_commit else None

    def tick(self, now: float) -> None:
        """The next `step` commits it."""
        if not self._uncommitted:
            self._try(Tick(now))

    def tidy(self) -> None:
        """Empty the inbox of what the ledger holds."""
        if self._pruned_to < self.cursor.entry:
            self.ledger.put("settled", self.cursor.entry)  # this makes the commits before it durable
            self.inbox.prune(self.cursor.entry)
            self._pruned_to = self.cursor.entry
            if not self.inbox.backlog(self.cursor):
                self.inbox.shrink()

    @property
    def snapshot_is_due(self) -> bool:
        room = min(_JOURNAL_BYTES, shutil.disk_usage(self.folder).free / 4)
        return (
            self._replay_seconds >= max(_REPLAY_SECONDS, _SNAPSHOT_SHARE * self._snapshot_seconds)
            or self._journal_bytes > room
        )

    def snapshot(self) -> None:
        path = self.folder / f"snapshot-{self.engine.batches}.zip"
        if self._uncommitted or path == self.ledger.snapshot:
            return
        start = time.monotonic()
        with self._progress.doing("writing a snapshot"):
            archive.save(path, self.engine.state())
            self.ledger.start_from(path, fingerprint())
            self._replay_seconds, self._journal_bytes = 0.0, 0
            self.ledger.drop_other_snapshots()
            self.ledger.shrink()
        self._snapshot_seconds = time.monotonic() - start

    def close(self) -> None:
        self.ledger.close()
        self.inbox.close()

    @property
    def owes_a_commit(self) -> bool:
        return bool(self._uncommitted) or self._backlog.cursor != self.cursor

    def _recover(self) -> None:
        snapshot = self.ledger.snapshot
        with self._progress.doing("loading the snapshot"):
            self.engine = Engine.from_state(archive.load(snapshot)) if snapshot else Engine(self._settings)
            self._journal_bytes, start = 0, time.thread_time()
            is_upgrade = self.ledger.code != fingerprint()
            for count, body in enumerate(self.ledger.journal()):
                batch = journal.decode(body)
                if is_upgrade and not count:
                    self._alerts_before_upgrade = list(self.engine.firing_alerts())
                # The journal's alerts were published already. They recur only if the cells are learned.
                while is_upgrade and not count and self.engine.pending:
                    self._progress.task = f"{self.engine.pending:,} cells wait to be learned again"
                    self.engine.apply(Work(batch.now))
                self._progress.task = f"replaying batch {count + 1:,} of the journal"
                self.engine.apply(batch)
                self._journal_bytes += len(body)
            for applied in self._uncommitted:
                self.engine.apply(applied.batch)
            self._replay_seconds = time.thread_time() - start

    def _take_input(self) -> None:
        """The clock may cut input into batches, since the journal keeps the cuts."""
        deadline = time.monotonic() + _STEP
        while portion := self._backlog.take():
            if not isinstance(portion, list):
                self._obey(portion)
                return  # a command ends a step, so that the cursor names it
            if self.inbox.get("traits", {}).get("folds_dots"):
                restore_dots(portion, self._topics, self.engine)
            self._digest(portion, give_up_at=self.failures + _MOST_RECOVERIES)
            if time.monotonic() > deadline:
                return

    def _obey(self, command: Command) -> None:
        if command.action == "reload":
            self._reload(command.now)
        elif not self._try(command):
            self._refusal = _FAULT
        elif refusals := [e.reason for e in self._uncommitted[-1].events if isinstance(e, CommandRefused)]:
            self._refusal = refusals[0]

    def _reload(self, now: float) -> None:
        try:
            with self._progress.doing("reading the streams' files"):
                settings = self.engine.settings.with_files_of(self._reread())
                self.engine.check(settings)
        except (InputError, OSError) as error:
            log.error("the reload is refused, and nothing has changed: %s", error)
            self.troubles["reload"] = f"the last reload was refused: {error}"
            self._refusal = str(error)
        else:
            if self._try(Reload(now, settings)):
                log.info("reloaded")
                self._unheard = self.engine.unheard()
                for sentence in self._unheard:
                    log.warning("%s", sentence)
                self.troubles.pop("reload", None)
            else:
                self._refusal = _FAULT

    def _work(self) -> None:
        """One slice after each turn of input, so that neither waits long for the other."""
        if self.engine.pending and time.monotonic() >= self._work_at:
            if self._try(Work(time.time())):
                self.troubles.pop("work", None)
            else:
                self._work_at = time.monotonic() + _WORK_RETRY
                self.troubles["work"] = "cells cannot be learned again, by a fault in streamfesn"

    def _digest(self, messages: list[Message], give_up_at: int) -> None:
        """Apply `messages`. If the engine fails, halve them until the cause stands alone, and reject it."""
        if self._try(messages):
            return
        if len(messages) > 1 and self.failures < give_up_at:
            self._digest(messages[: len(messages) // 2], give_up_at)
            self._digest(messages[len(messages) // 2 :], give_up_at)
        else:
            rejections = [Rejection(source, "internal", _FAULT, None, 0) for source in range(len(messages))]
            self._apply(Input(messages[-1].arrival, len(messages), Decoded({}, [], rejections)), messages)

    def _try(self, work: Batch | list[Message]) -> bool:
        """Apply `work`; if the engine fails, put it back as it was."""
        try:
            if isinstance(work, list):
                self._apply(self._reader.read(work), work)
            else:
                self._apply(work, [])
        except Exception:
            log.exception("the engine failed; recovering its state from the store")
            self.failures += 1
            with self.lock:
                self._recover()
            return False
        return True

    def _apply(self, batch: Batch, messages: list[Message]) -> None:
        if self._warm_up:
            self._warm_up.for_batch(batch)
        attach_boards(batch, self.ledger, self._uncommitted)
        start = time.thread_time()
        with self.lock:
            events = self.engine.apply(batch)
        self._replay_seconds += time.thread_time() - start
        self._uncommitted.append(Applied(self.engine.batches, batch, messages, events))

    def _commit(self) -> list[Applied]:
        cursor, size = self._backlog.cursor, 0
        with self.ledger.transaction(durable=False):  # the inbox keeps its copy until `tidy`
            for applied in self._uncommitted:
                body = journal.encode(applied.batch)
                self.ledger.record(body)
                size += len(body)
                for sink in self.sinks:
                    sink.write(self.ledger, applied)
            if self._refusal:
                self.ledger.refuse(cursor.entry, self._refusal)
            if self._unheard is not None:
                self.ledger.put("unheard", self._unheard)
            self.ledger.cursor = cursor
        self._unheard = None
        committed, self._uncommitted, self._refusal = self._uncommitted, [], None
        self.cursor, self.committed_batches = cursor, self.engine.batches
        self._journal_bytes += size
        return committed
