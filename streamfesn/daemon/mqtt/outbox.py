"""The outbox: it publishes events and forecasts at a set pace, until the broker has confirmed each one."""

import logging
import time
from collections import Counter, deque
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
from paho.mqtt.client import MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from streamfesn.daemon.config import Settings
from streamfesn.daemon.mqtt import drops
from streamfesn.daemon.mqtt.connection import Connection, packet_size
from streamfesn.daemon.mqtt.forecast_queue import Cells, ForecastQueue
from streamfesn.daemon.mqtt.sink import forecast_publications
from streamfesn.daemon.sink import Applied
from streamfesn.daemon.store.ledger import Publication
from streamfesn.daemon.worker import Worker
from streamfesn.engine.events import ForecastsChanged

log = logging.getLogger(__name__)

_ONLINE, _OFFLINE = b'{"state":"online"}', b'{"state":"offline"}'
_BURST = 0.025  # seconds' worth of messages sent together
_BATCHED_STEPS = 20_000  # forecast steps a batched message: under the 1 MB that many brokers allow
_STEP_BYTES = 45  # at most, for three numbers and a share of the name
# A broker need not state its size limit: it just hangs up. After this many times with nothing confirmed,
# we assume one, for a while.
_HANG_UPS, _ASSUMED_FOR = 3, 600.0
_RETRY_REFUSED = 15.0  # seconds
_MOST_REFUSED_EVENTS = 100_000  # then the oldest are dropped, so that a bad ACL cannot fill the disk


class _Prepared(NamedTuple):
    publication: Publication
    what: int | Cells | None  # a row of the ledger's outbox, forecasts, or the status


class Outbox(Connection):
    def __init__(self, settings: Settings, client_id: str, worker: Worker) -> None:
        self._topics = settings.broker.topics
        self._status = self._topics.status
        super().__init__(settings.broker, f"{client_id}-out", will=(self._status, _OFFLINE))
        self.published = Counter({"forecast": 0, "event": 0})
        self.refused = 0
        self.dropped = 0
        self.broker_drops = msgspec.convert(worker.ledger.get("broker_drops", {}), drops.Drops)
        self._worker = worker
        self._rate = settings.daemon.publish_rate
        self._batched = settings.daemon.batch_forecasts
        self._destination = [settings.broker.broker, settings.broker.prefix, self._batched]
        self._forecasts, self._refused_forecasts = ForecastQueue(), ForecastQueue()
        self._refused_events: deque[int] = deque()
        self._retried_events: deque[int] = deque()
        self._in_flight: dict[int, int | Cells | None] = {}
        self._confirmed_events: list[int] = []
        self._last_event = 0  # the ledger's rows after this one have yet to be sent
        self._has_events = True
        self._allowance, self._paced_at = 0.0, 0.0
        self._retry_refused_at = 0.0
        self._hang_ups = self._largest_sent = self._assumed_limit = 0
        self._assumed_until = 0.0
        self._sent = worker.ledger.get("sent", [None, 0])
        self.resend(since=self._sent[1] if self._sent[0] == self._destination else 0)

    @property
    def waiting_forecasts(self) -> int:
        flying = sum(len(what.rows) for what in self._in_flight.values() if isinstance(what, Cells))
        return self._forecasts.size + self._refused_forecasts.size + flying

    @property
    def waiting_events(self) -> int:
        return self._worker.ledger.outbox_size() - len(self._confirmed_events)

    @property
    def is_refused(self) -> bool:
        return bool(self._refused_events or self._refused_forecasts.size)

    def resend(self, since: int = 0) -> None:
        """Queue every forecast made after the batch `since`."""
        for changed in self._worker.engine.changed_since(since):
            self._forecasts.add(Cells(since + 1, changed.stream, changed.rows))

    def add(self, committed: list[Applied]) -> None:
        for applied in committed:
            for event in applied.events:
                if isinstance(event, ForecastsChanged):
                    self._forecasts.add(Cells(applied.number, event.stream, event.rows))
                else:
                    self._has_events = True

    def send(self) -> float:
        """Publish what the pace and the window allow. Returns how long the caller may sleep."""
        now = time.monotonic()
        if self.is_refused and now >= self._retry_refused_at:
            self._retry_refused(now)
        if not self.connected or not (self._has_events or self._retried_events or self._forecasts.size):
            return np.inf
        burst = max(self._rate * _BURST, 1)
        self._allowance = min(self._allowance + (now - self._paced_at) * self._rate, 2 * burst)
        self._paced_at = now
        wanted = min(burst, self.window, self._forecasts.size or 1)
        if self._allowance < wanted:
            return (wanted - self._allowance) / self._rate
        room = min(int(self._allowance), self.window - len(self._in_flight))
        if room <= 0:
            return np.inf  # a confirmation will wake the loop
        # Events go first: they are urgent, and a cleared forecast must not overtake its successor.
        for message, what in self._events(room) or self._next_forecasts(room):
            self._allowance -= 1
            if message.is_reply and isinstance(what, int):  # tried once, so no request can block the outbox
                self._confirmed_events.append(what)
                what = None
            if (
                size := packet_size(message.topic, message.payload) + len(message.correlation or b"")
            ) > self._size_limit:
                self._refuse(what, f"{size:,} bytes are over its size limit")
            else:
                self._largest_sent = max(self._largest_sent, size)
                self._in_flight[self.publish(*message[:4])] = what
        return 0

    def record(self) -> None:
        """Note in the ledger what the broker has confirmed."""
        flying = (what.batch for what in self._in_flight.values() if isinstance(what, Cells))
        unconfirmed = chain(flying, self._forecasts.batches(), self._refused_forecasts.batches())
        sent = [self._destination, min(unconfirmed, default=self._worker.committed_batches + 1) - 1]
        if self._confirmed_events or sent != self._sent:
            ledger = self._worker.ledger
            with ledger.transaction(durable=False):
                ledger.unpost(self._confirmed_events)
                ledger.put("sent", sent)
            self._confirmed_events, self._sent = [], sent

    def close(self) -> None:
        if self.connected:
            self._in_flight[self.publish(self._status, _OFFLINE, retain=True)] = None
            deadline = time.monotonic() + 2
            while self.connected and self._in_flight and time.monotonic() < deadline:
                self.poll(0.1)
        super().close()

    def on_connect(self, resumed: bool) -> None:
        self._in_flight[self.publish(self._status, _ONLINE, retain=True)] = None
        self.subscribe(drops.TOPICS, qos=0)

    def on_disconnect(self) -> None:
        flying = list(self._in_flight.values())
        self._retried_events.extendleft(what for what in reversed(flying) if isinstance(what, int))
        for what in flying:
            if isinstance(what, Cells):
                self._forecasts.add(what)
        self._in_flight.clear()
        self._hang_ups += self._largest_sent > 0
        if self._hang_ups >= _HANG_UPS and self._largest_sent:
            log.error("the broker hangs up on messages of %d bytes; check its size limit", self._largest_sent)
            self._assumed_limit, self._assumed_until = (
                self._largest_sent * 3 // 4,
                time.monotonic() + _ASSUMED_FOR,
            )
        self._largest_sent = 0

    def on_message(self, message: MQTTMessage) -> None:
        if more := self.broker_drops.hear(message.topic, bytes(message.payload), time.time()):
            log.warning("the broker has dropped %d messages for its clients", more)

    def on_published(self, packet_id: int, reason: ReasonCode) -> None:
        what = self._in_flight.pop(packet_id, None)
        if what is not None and not self._in_flight:
            self._hang_ups = self._largest_sent = 0
        if reason.is_failure:
            self._refuse(what, str(reason))
        elif isinstance(what, Cells):
            self.published["forecast"] += len(what.rows)
        elif what is not None:
            self.published["event"] += 1
            self._confirmed_events.append(what)

    @property
    def _size_limit(self) -> int:
        return self._assumed_limit if time.monotonic() < self._assumed_until else self.largest_packet

    def _events(self, room: int) -> list[_Prepared]:
        ledger = self._worker.ledger
        rows: list[tuple[int, Publication]] = []
        while self._retried_events and len(rows) < room:
            rows += ledger.posted(self._retried_events.popleft() - 1, 1)
        if not rows and self._has_events:
            rows = ledger.posted(self._last_event, room)
            self._has_events = len(rows) == room
            self._last_event = rows[-1][0] if rows else self._last_event
        return [_Prepared(publication, id_) for id_, publication in rows]

    def _next_forecasts(self, room: int) -> list[_Prepared]:
        if not self._forecasts.size:
            return []
        engine = self._worker.engine
        horizon = max(stream.forecast.horizon for stream in engine.settings.streams.values())
        steps = min(_BATCHED_STEPS, self._size_limit // _STEP_BYTES)
        batch, stream, rows = self._forecasts.take(max(steps // (horizon + 2), 1) if self._batched else room)
        standing = engine.forecasts(stream, rows)
        messages = forecast_publications(self._topics, standing, batched=self._batched)
        parts = [standing.rows] if self._batched else standing.rows[:, None]
        return [_Prepared(m, Cells(batch, stream, part)) for m, part in zip(messages, parts, strict=False)]

    def _refuse(self, what: int | Cells | None, reason: str) -> None:
        if what is None:
            log.warning("the broker refused a reply or the status (%s); check its ACL", reason)
        elif not self.is_refused:
            log.error("the broker refused a publish (%s); it is kept, and will be tried again", reason)
            self._retry_refused_at = time.monotonic() + _RETRY_REFUSED
        self.refused += 1
        if isinstance(what, Cells):
            self._refused_forecasts.add(what)
        elif what is not None:
            self._refused_events.append(what)
            if len(self._refused_events) > _MOST_REFUSED_EVENTS:
                self._confirmed_events.append(self._refused_events.popleft())
                self.dropped += 1

    def _retry_refused(self, now: float) -> None:
        """Events are retried a second's worth at a time, since they hold forecasts back."""
        self._retry_refused_at = now + _RETRY_REFUSED
        for _ in range(min(len(self._refused_events), int(self._rate) + 1)):
            self._retried_events.append(self._refused_events.popleft())
        while self._refused_forecasts.size:
            self._forecasts.add(self._refused_forecasts.take(self._refused_forecasts.size))
