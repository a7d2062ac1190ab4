"""Intake: a process of its own that moves messages from the broker to the inbox, and then acknowledges them.

It reads its orders as one line on standard input, and stops when that closes, as it does if the daemon is
killed. It reports as lines on standard output; each one also wakes the daemon.
"""

import logging
import math
import os
import select
import signal
import sqlite3
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from streamfesn.daemon import logs, memory
from streamfesn.daemon.mqtt.connection import Connection
from streamfesn.daemon.mqtt.intake_process import IntakeOrders, IntakeReport
from streamfesn.daemon.mqtt.packets import Delivery
from streamfesn.daemon.mqtt.session import BrokerQueue, Takeovers
from streamfesn.daemon.mqtt.survey import Unreachable, survey
from streamfesn.daemon.store.inbox import Inbox
from streamfesn.wire.limits import MAX_PAYLOAD_BYTES
from streamfesn.wire.message import Message

log = logging.getLogger("streamfesn.intake")

# A commit writes some 10 KB however little it holds, so in a flow it waits for more messages.
_QUIET = 0.004  # seconds without a message that end a flow
_LONGEST_WAIT = 0.1
_MOST_MESSAGES, _MOST_BYTES = 2000, 4 << 20
# A lone message is stored at once, on credit. An endless trickle uses that up, and is then stored in groups.
_CREDIT, _CREDIT_A_SECOND = 5000, 0.5  # commits
_GROUP = 8  # messages; fewer than any broker sends before it wants them acknowledged
_DISK_RETRY = 0.5
_SURVEY_RETRY = 1.0


class Intake(Connection):
    def __init__(self, orders: IntakeOrders) -> None:
        super().__init__(orders.broker, orders.client_id, persistent=True)
        self._filters, self._urgent = orders.filters, orders.urgent
        self._inbox = Inbox(Path(orders.folder))
        self._report = IntakeReport(sessions_lost=self._inbox.get("sessions_lost", 0))
        self._subscribed_to: list[str] | None = self._inbox.get("filters")
        self._queue, self._takeovers = BrokerQueue(), Takeovers(orders.client_id)
        self._notes_due = False
        self._messages: list[Message] = []
        self._packet_ids: list[int] = []
        self._bytes = 0
        self._stored_at = self._reported_at = 0.0
        self._credit_at = -math.inf  # when the next commit is paid for

    def run(self) -> None:
        stdin, pause = sys.stdin.fileno(), 0.0
        self._survey(stdin)
        while not self.poll(pause, [stdin]):
            if self._messages and self._is_flowing():
                pause = 0
            elif (pause := self._trickle_pause()) <= 0:
                pause = 0.1 if self._queue.may_hold_more else 1
                if not self._store(stdin):
                    break
        self._store(stdin)
        self.close()

    def on_connect(self, resumed: bool) -> None:
        log.info(
            "connected to %s as %s, with MQTT %s", self.url, self.client_id, 5 if self.is_v5 else "3.1.1"
        )
        self._takeovers.connected(resumed)
        self._queue.connected(resumed)
        is_short = self.session_seconds < self.settings.session_days * 86400
        self._report.session_seconds = self.session_seconds if is_short else None
        if self._subscribed_to is not None and not resumed:
            log.error("the broker has lost our session: what was sent while we were away is lost")
            self._report.sessions_lost += 1
        if stale := [topic for topic in self._subscribed_to or [] if topic not in self._filters]:
            self.unsubscribe(stale)
        self.subscribe(self._filters)

    def on_subscribed(self, granted: list[int]) -> None:
        self._report.refused = [topic for topic, qos in zip(self._filters, granted, strict=True) if qos != 1]
        for topic in self._report.refused:
            log.error("the broker refused a QoS 1 subscription to %s; check its ACL", topic)
        self._report.subscribed = True
        self._queue.subscribed()
        self._subscribed_to, self._notes_due = self._filters, True

    def on_disconnect(self) -> None:
        # Their ids mean nothing now. They are still stored: the broker may have lost them with the session.
        self._packet_ids.clear()
        if self._report.subscribed and self._report.refused and not self.parting:
            self._takeovers.forget()  # some brokers hang up after refusing a subscription
        else:
            self._takeovers.disconnected(self.parting)
        self._report.subscribed = False
        self._reported_at = 0

    def on_message(self, message: Delivery) -> None:
        payload = message.payload[: MAX_PAYLOAD_BYTES + 1]  # enough to be refused as too large
        waited = message.retained or self._queue.may_hold_more
        kept = Message(message.topic, payload, time.time(), waited, None, message.redelivered)
        kept.response_topic, kept.correlation = message.response_topic, message.correlation
        kept.packet_id = message.packet_id
        self._messages.append(kept)
        self._bytes += len(payload)
        if message.packet_id:
            self._packet_ids.append(message.packet_id)
        else:
            self._report.qos_0_messages += 1

    def _survey(self, stdin: int) -> None:
        """It borrows the outbox's client id, which the broker must allow anyway. The outbox waits for it."""

        def meanwhile(pause: float = 0) -> None:
            if select.select([stdin], [], [], pause)[0]:
                raise SystemExit
            if time.monotonic() - self._reported_at >= 1:
                self._send_report()

        while self._report.traits is None:
            try:
                self._report.traits = survey(self.settings, f"{self.client_id}-out", meanwhile)
            except Unreachable as error:
                if str(error) != self.trouble:
                    self.trouble, self._reported_at = str(error), 0
                    self.on_trouble(self.trouble)
                meanwhile(_SURVEY_RETRY)
        self.trouble, self._notes_due = None, True

    def _trickle_pause(self) -> float:
        """Seconds until there is credit for a commit of so few messages."""
        if not 0 < len(self._messages) < _GROUP or any(
            m.topic.startswith(self._urgent) for m in self._messages
        ):
            return 0
        now = time.monotonic()
        self._credit_at = max(self._credit_at, now - _CREDIT / _CREDIT_A_SECOND)
        if self._credit_at > now:
            return self._credit_at - now
        self._credit_at += 1 / _CREDIT_A_SECOND
        return 0

    def _is_flowing(self) -> bool:
        waited = time.monotonic() - self._stored_at
        if len(self._messages) >= _MOST_MESSAGES or self._bytes >= _MOST_BYTES:
            return False
        if self.has_unread:
            return True
        # Under MQTT 3.1.1 the broker sends no more than a few before it wants them acknowledged.
        if not self.is_v5 or waited > _LONGEST_WAIT:
            return False
        count = len(self._messages)
        if count == 1 and waited > _QUIET:
            return False
        time.sleep(_QUIET)
        self.poll(0)
        return len(self._messages) > count

    def _store(self, stdin: int) -> bool:
        """Store, and then acknowledge. While the disk refuses, read nothing more, unless told to stop."""
        while True:
            try:
                self._write()
                return True
            except (sqlite3.OperationalError, OSError) as error:
                if self._report.disk_trouble is None:
                    log.error("cannot write to the inbox (%s): nothing is acknowledged until we can", error)
                self._report.disk_trouble = str(error)
                self._send_report()
                if select.select([stdin], [], [], _DISK_RETRY)[0]:
                    return False

    def _write(self) -> None:
        news = self._notes_due or bool(self._messages)
        if self._notes_due:
            with self._inbox.transaction():
                self._inbox.put("filters", self._subscribed_to)
                self._inbox.put("traits", self._report.traits)
                self._inbox.put("sessions_lost", self._report.sessions_lost)
            self._notes_due = False
        if self._messages:
            if self._inbox.crowds_the_disk():  # the worker needs room too, or it could never empty the inbox
                raise OSError("the backlog is large beside the free space")
            self._inbox.append(msgspec.msgpack.encode(self._messages), len(self._messages))
            self._stored_at = time.monotonic()
        if self._report.disk_trouble is not None:
            log.info("the inbox can be written again")
            self._report.disk_trouble = None
        if news or time.monotonic() - self._reported_at >= 1:
            self._send_report()
            if not news:
                memory.release()
        self.acknowledge(self._packet_ids)
        self._queue.stored(len(self._messages))
        self._messages, self._packet_ids, self._bytes = [], [], 0

    def _send_report(self) -> None:
        self._report.trouble, self._reported_at = self.trouble, time.monotonic()
        self._report.takeovers, self._report.takeover = self._takeovers.count, self._takeovers.problem
        with suppress(BlockingIOError, BrokenPipeError):  # a busy daemon will see the next one
            os.write(sys.stdout.fileno(), msgspec.json.encode(self._report) + b"\n")


def main() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.SIG_IGN)  # the daemon stops us, in its own order
    os.set_blocking(sys.stdout.fileno(), False)
    if line := sys.stdin.buffer.readline():
        orders = msgspec.json.decode(line, type=IntakeOrders)
        logs.configure(orders.log_level)
        Intake(orders).run()


if __name__ == "__main__":
    main()
