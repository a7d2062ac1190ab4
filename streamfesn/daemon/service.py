"""The daemon's main loop, from taking the state folder to a clean stop."""

import gc
import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from datetime import timedelta

import msgspec

from streamfesn.daemon import logs, memory, systemd
from streamfesn.daemon.alertmanager.forwarder import Forwarder
from streamfesn.daemon.config import Settings
from streamfesn.daemon.health import Health
from streamfesn.daemon.http.server import serving
from streamfesn.daemon.mqtt.intake_process import IntakeOrders, IntakeProcess
from streamfesn.daemon.mqtt.outbox import Outbox
from streamfesn.daemon.mqtt.reader import Reader
from streamfesn.daemon.signals import Signals
from streamfesn.daemon.store import journal
from streamfesn.daemon.store.database import is_disk_trouble
from streamfesn.daemon.store.folder import check_the_rest, locked, prepare
from streamfesn.daemon.store.inbox import Inbox
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.daemon.troubles import Troubles
from streamfesn.daemon.view import View
from streamfesn.daemon.worker import Worker
from streamfesn.engine.batch import Command

log = logging.getLogger(__name__)

_REPORT_EVERY = 0.25  # seconds
_TIDY_EVERY = 5.0
_TICK_EVERY = 30.0
_TICK_AFTER_AN_HOUR = 3.0  # sooner, since a new hour is what shows that cells are silent
_DISK_RETRY = 1.0
_SNAPSHOT_RETRY = 120.0  # each try fills the disk for a moment, and wears it


def run(read_settings: Callable[[], Settings]) -> None:
    """Run until SIGTERM or SIGINT. The settings are read again for each reload."""
    with ExitStack() as stack:
        signals = stack.enter_context(closing(Signals()))
        settings = read_settings()
        logs.configure(settings.daemon.log_level)
        settings.check_secrets()
        os.umask(0o077)
        memory.use_one_heap()
        folder, view = settings.daemon.folder, View()
        with signals.stopping_at_once(), view.progress.doing("checking the state"):
            lock = stack.enter_context(locked(folder))
            url = stack.enter_context(serving(view, settings.daemon.http_address, settings.daemon.http_hosts))
            log.info("state in %s; status page at %s", folder, url)
            prepare(folder, quick=True)
            orders = _intake_orders(settings)
            intake = stack.enter_context(closing(IntakeProcess(orders, lock)))
            with closing(Ledger(folder)) as ledger, suppress(OSError, sqlite3.OperationalError):
                ledger.put("url", url)  # if the disk is full, the loop does it later
            worker = Worker(
                folder, settings.engine, settings.broker.topics, view.progress, lambda: read_settings().engine
            )
            stack.enter_context(closing(worker))
            worker.warm_up()
        forwarder = None
        if settings.alertmanager.alertmanager_url:
            forwarder = stack.enter_context(
                closing(Forwarder(settings.alertmanager, worker.ledger, orders.client_id))
            )
        gc.collect()
        gc.freeze()  # the collector need never again walk the imported modules
        outbox = Outbox(settings, orders.client_id, worker)
        _Loop(settings, view, url, intake, worker, outbox, forwarder).run(signals)


def _intake_orders(settings: Settings) -> IntakeOrders:
    daemon, broker = settings.daemon, settings.broker
    with closing(Inbox(daemon.folder)) as inbox:
        client_id = broker.client_id or inbox.get("client_id")
    filters, urgent = Reader(broker.topics, settings.engine).subscriptions(), broker.topics.response("")
    return IntakeOrders(broker, client_id, filters, urgent, str(daemon.folder), daemon.log_level)


class _Loop:
    def __init__(
        self,
        settings: Settings,
        view: View,
        url: str,
        intake: IntakeProcess,
        worker: Worker,
        outbox: Outbox,
        forwarder: Forwarder | None,
    ) -> None:
        self._folder = settings.daemon.folder
        self._view, self._intake, self._worker, self._outbox = view, intake, worker, outbox
        self._forwarder = forwarder
        self._check = check_the_rest(self._folder)
        self._has_work = True
        self._disk_trouble: dict[str, str] = {}  # by the write that failed
        self._retry_at = 0.0
        self._report_at = self._tidy_at = self._snapshot_at = 0.0
        self._live_hours: list[int] = []
        self._tick_at = time.monotonic() + _TICK_EVERY
        self._sessions_lost = worker.ledger.get("sessions_lost", 0)
        self._url = url
        self._ready = False
        self._warnings: set[str] = set()  # that have been logged
        self._troubles = msgspec.convert(worker.ledger.get("troubles", {}), Troubles)
        self._troubles.start(Health(sessions_lost=self._sessions_lost), worker.engine)

    def run(self, signals: Signals) -> None:
        self._view.worker = self._worker
        systemd.notify("READY=1")  # even without a broker: that is shown, and no restart would mend it
        try:
            while not signals.stop:
                self._turn(signals)
        finally:
            systemd.notify("STOPPING=1")
            self._outbox.close()
        if self._worker.owes_a_commit:  # as of a tick; there is no snapshot without it
            self._write(self._work)
        self._write(self._note)
        self._write(self._worker.snapshot)
        log.info("stopped")

    def _turn(self, signals: Signals) -> None:
        now = time.monotonic()
        if signals.reload:
            signals.reload = False
            if not self._write(self._order_a_reload):
                signals.reload = True
        if self._has_work and now >= self._retry_at:
            self._retry_at = 0 if self._write(self._work) else now + _DISK_RETRY
            if now >= self._snapshot_at and self._worker.snapshot_is_due:
                self._snapshot_at = 0 if self._write(self._worker.snapshot) else now + _SNAPSHOT_RETRY
        pause = min(self._outbox.send(), 0 if self._has_work and not self._retry_at else _REPORT_EVERY)
        readable = self._outbox.poll(pause, [self._intake.reports, signals.descriptor])
        if signals.descriptor in readable:
            signals.clear()
        if self._intake.reports in readable:
            self._intake.listen()
            if self._outbox.traits is None and self._intake.report.traits:
                self._outbox.start(self._intake.report.traits)
            self._has_work = True
        if now >= self._report_at or self._ready != self._is_ready():
            self._keep_house(now)

    def _order_a_reload(self) -> None:
        self._worker.inbox.append(journal.encode(Command(time.time(), "reload", "")), messages=0)

    def _work(self) -> None:
        committed = self._worker.step()
        self._has_work = committed is not None
        if committed:
            self._outbox.add(committed)
            self._troubles.note(event for applied in committed for event in applied.events)

    def _keep_house(self, now: float) -> None:
        self._report_at = now + _REPORT_EVERY
        if self._check.done():
            self._check.result()  # damage ends the daemon, as it would have at the start
        health = self._health()
        live_hours = [stream.alerts.live_hour for stream in self._worker.engine.streams.values()]
        if not self._intake.report.subscribed:
            self._tick_at = now + _TICK_EVERY
        elif live_hours != self._live_hours:
            self._live_hours, self._tick_at = live_hours, now + _TICK_AFTER_AN_HOUR
        elif now >= self._tick_at and not health.backlog:
            self._tick_at = now + _TICK_EVERY
            self._worker.tick(time.time())
        self._has_work = True  # a command comes without a report from intake
        if now >= self._tidy_at:
            self._tidy_at = now + _TIDY_EVERY
            self._write(self._worker.tidy)
            self._write(self._note)
            memory.release()
        if health.ready and not self._ready:
            log.info("ready")
        self._ready = health.ready
        self._view.report(health)
        self._view.progress.note(health.work)
        if self._intake.responsive:
            systemd.notify("WATCHDOG=1", f"STATUS={'; '.join(health.problems) or health.work or 'running'}")

    def _note(self) -> None:
        ledger, lost = self._worker.ledger, self._intake.report.sessions_lost
        if lost > self._sessions_lost:  # the broker has lost the retained forecasts with the session
            self._outbox.resend()
            self._sessions_lost = lost
        self._outbox.record()
        if self._forwarder:
            self._forwarder.record(ledger)
        notes = {"url": self._url, "sessions_lost": self._sessions_lost}
        notes |= {"troubles": self._troubles, "broker_drops": self._outbox.broker_drops}
        for key, value in msgspec.to_builtins(notes).items():
            if ledger.get(key) != value:
                ledger.put(key, value)

    def _write(self, write: Callable[[], None]) -> bool:
        """Try a write that a full disk may refuse. It is safe to try again."""
        try:
            write()
        except Exception as error:
            if not is_disk_trouble(error):
                raise
            if not self._disk_trouble:
                log.error("cannot write to %s (%s); nothing is lost, and we keep trying", self._folder, error)
            self._disk_trouble[write.__name__] = str(error)
            return False
        if self._disk_trouble.pop(write.__name__, None) and not self._disk_trouble:
            log.info("%s can be written again", self._folder)
        return True

    def _is_ready(self) -> bool:
        report = self._intake.report
        return report.subscribed and not report.refused and self._outbox.connected

    def _health(self) -> Health:
        report, outbox, worker = self._intake.report, self._outbox, self._worker
        disk_trouble = report.disk_trouble or next(iter(self._disk_trouble.values()), None)
        problems = [
            report.trouble or outbox.trouble,
            disk_trouble and f"cannot write to the state folder: {disk_trouble}",
            report.refused and f"the broker refused a subscription to {', '.join(report.refused)}",
            outbox.is_refused and f"the broker refuses what we publish ({outbox.refusal})",
            report.takeover,
            not self._intake.responsive and "intake has stalled",
            self._forwarder and self._forwarder.trouble,
            *worker.troubles.values(),
        ]
        warnings: list[str | bool | None] = [  # shown, without failing the health check
            not outbox.retains
            and "the broker retains nothing, so a new subscriber gets no standing forecast",
            report.session_seconds is not None
            and f"the broker keeps our session for only {timedelta(seconds=report.session_seconds)}",
        ]
        store_bytes = 0
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                store_bytes += path.stat().st_size
        health = Health(
            ready=self._is_ready(),
            problems=[problem for problem in problems if isinstance(problem, str)],
            stalled=not self._intake.responsive,
            connected=report.subscribed and outbox.connected,
            disk_writable=disk_trouble is None,
            backlog=worker.inbox.backlog(worker.cursor),
            pending_cells=worker.engine.pending,
            waiting_forecasts=outbox.waiting_forecasts,
            waiting_events=outbox.waiting_events,
            quarantined=worker.ledger.quarantine_size(),
            published=dict(outbox.published),
            refused_publishes=outbox.refused,
            refused_subscriptions=len(report.refused),
            dropped_events=outbox.dropped,
            sessions_lost=max(report.sessions_lost, self._sessions_lost),
            broker_drops=outbox.broker_drops.total,
            takeovers=report.takeovers,
            qos_0_messages=report.qos_0_messages,
            alertmanager=self._forwarder.health if self._forwarder else None,
            engine_failures=worker.failures,
            store_bytes=store_bytes,
            free_bytes=shutil.disk_usage(self._folder).free,
        )
        shown = [warning for warning in warnings if isinstance(warning, str)]
        for warning in {*shown} - self._warnings:
            log.warning("%s", warning)
            self._warnings.add(warning)
        troubles = self._troubles.review(health, shown, worker.engine, time.time())
        return msgspec.structs.replace(health, troubles=troubles)
