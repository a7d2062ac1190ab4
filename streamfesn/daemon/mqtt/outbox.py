"""The outbox: it publishes events and forecasts at a set pace, until the broker has confirmed each one."""

import logging
import math
import time
from collections import Counter, deque
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
from paho.mqtt.reasoncodes import ReasonCode

from streamfesn.daemon.config import Settings
from streamfesn.daemon.mqtt import drops
from streamfesn.daemon.mqtt.connection import Connection, packet_size
from streamfesn.daemon.mqtt.forecast_queue import Cells, ForecastQueue
from streamfesn.daemon.mqtt.packets import Delivery
from streamfesn.daemon.mqtt.sink import forecast_publications
from streamfesn.daemon.mqtt.traits import Traits, with_escaped
from streamfesn.daemon.sink import Applied
from streamfesn.daemon.store.ledger import Publication
from streamfesn.daemon.worker import Worker
from streamfesn.engine.events import ForecastsChanged
from streamfesn.wire.topics import OFFLINE, ONLINE

log = logging.getLogger(__name__)

_BURST = 0.025  # seconds' worth of messages sent together
_BATCHED_STEPS = 20_000  # forecast steps a batched message: under the 1 MB that many brokers allow
_STEP_BYTES = 45  # at most, for three numbers and a share of the name
_RETRY_REFUSED = 15.0  # seconds
_RETRY_HUNG_UP = 600.0  # at most; each try costs the connection. Batches that were cut stay so as long
# MQTT 5's reasons for ending a connection that say nothing against a message.
_NO_BLAME = (137, 139, 141, 142, 152, 156, 157)
_MOST_REFUSED_EVENTS = 100_000  # then the oldest are dropped, so that a bad ACL cannot fill the disk


class _Prepared(NamedTuple):
    publication: Publication
    what: int | Cells | None  # a row of the ledger's outbox, forecasts, or the status


class Outbox(Connection):
    def __init__(self, settings: Settings, client_id: str, worker: Worker) -> None:
        self._topics = settings.broker.topics
        self._status = self._topics.status
        super().__init__(settings.broker, f"{client_id}-out", will=(self._status, OFFLINE))
        self.published = Counter({"forecast": 0, "event": 0})
        self.traits: Traits | None = None
        self.refusal = ""  # the last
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
        self._last_topic = ""
        self._confirmed_events: list[int] = []
        self._last_event = 0  # the ledger's rows after this one have yet to be sent
        self._has_events = True
        self._allowance, self._paced_at = 0.0, 0.0
        self._retry_refused_at = 0.0
        self._singly = 0  # messages to send one at a time, to find the one that the broker hangs up on
        self._has_hung_up = False  # on a message, since the last retry
        self._retry_after = _RETRY_REFUSED
        self._most_cells, self._most_cells_until = 0, 0.0  # in a batch, after a hang-up on a larger one
        self._retry_at = math.inf  # until `start`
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

    def start(self, traits: Traits) -> None:
        self.traits, self.retains, self._retry_at = traits, traits.retains, 0.0

    def resend(self, since: int = 0) -> None:
        """Queue every forecast made after the batch `since`."""
        for changed in self._worker.engine.changed_since(since):
            self._forecasts.add(Cells(since + 1, changed.stream, changed.rows))

    def add(self, committed: list[Applied]) -> None:
        for applied in committed:
            for event in applied.events:
                if isinstance(event, ForecastsChanged):
                    self._forecasts.add(Cells(applied.number, event.stream, event.rows))
        self._has_events = True  # a sink may have posted some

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
        room = min(int(self._allowance), (1 if self._singly else self.window) - len(self._in_flight))
        if room <= 0:
            return np.inf  # a confirmation will wake the loop
        # Events go first: they are urgent, and a cleared forecast must not overtake its successor.
        for message, what in self._events(room) or self._next_forecasts(room):
            self._allowance -= 1
            if message.is_reply and isinstance(what, int):  # tried once, so no request can block the outbox
                self._confirmed_events.append(what)
                what = None
            unsafe = self.traits.unsafe if self.traits and not message.is_reply else ""
            topic = self._last_topic = with_escaped(message.topic, unsafe)
            size = packet_size(topic, message.payload) + len(message.correlation or b"")
            if size > self.largest_packet:
                self._refuse(what, f"on {topic!r:.300}: {size:,} bytes are over its size limit")
            else:
                self._in_flight[self.publish(topic, *message[1:4])] = what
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
            self._in_flight[self.publish(self._status, OFFLINE, retain=True)] = None
            deadline = time.monotonic() + 2
            while self.connected and self._in_flight and time.monotonic() < deadline:
                self.poll(0.1)
        super().close()

    def on_connect(self, resumed: bool) -> None:
        self._in_flight[self.publish(self._status, ONLINE, retain=True)] = None
        if self.traits and self.traits.tells_drops:
            self.subscribe(drops.TOPICS, qos=0)

    def on_disconnect(self) -> None:
        flying = [what for what in self._in_flight.values() if what is not None]
        was_alone = self._singly and len(flying) == len(self._in_flight) == 1
        self._in_flight.clear()
        if flying and not (self.parting and self.parting.value in _NO_BLAME):
            self._singly = max(self._singly, len(flying))
            if was_alone:
                self._blame(flying.pop())
        for what in reversed(flying):
            if isinstance(what, Cells):
                self._forecasts.add(what, first=True)
            else:
                self._retried_events.appendleft(what)

    def on_message(self, message: Delivery) -> None:
        if more := self.broker_drops.hear(message.topic, message.payload, time.time()):
            log.warning("the broker has dropped %d messages for its clients", more)

    def on_published(self, packet_id: int, reason: ReasonCode) -> None:
        what = self._in_flight.pop(packet_id, None)
        if what is not None and self._singly:
            self._singly -= 1
        if reason.is_failure:
            self._refuse(what, str(reason))
        elif isinstance(what, Cells):
            self.published["forecast"] += len(what.rows)
        elif what is not None:
            self.published["event"] += 1
            self._confirmed_events.append(what)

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
        steps = min(_BATCHED_STEPS, self.largest_packet // _STEP_BYTES)
        cells = self._most_cells if time.monotonic() < self._most_cells_until else steps // (horizon + 2)
        batch, stream, rows = self._forecasts.take(max(cells, 1) if self._batched else room)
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
        self.refusal = reason if what is not None else self.refusal
        if isinstance(what, Cells):
            self._refused_forecasts.add(what)
        elif what is not None:
            self._refused_events.append(what)
            if len(self._refused_events) > _MOST_REFUSED_EVENTS:
                self._confirmed_events.append(self._refused_events.popleft())
                self.dropped += 1

    def _blame(self, what: int | Cells) -> None:
        """The broker has hung up on this message alone. A batch may be too large; any other is set aside."""
        self.retry_soon()
        if isinstance(what, Cells) and len(what.rows) > 1:
            log.warning("the broker hangs up on a batch of %d forecasts; halving them", len(what.rows))
            self._most_cells, self._most_cells_until = len(what.rows) // 2, time.monotonic() + _RETRY_HUNG_UP
            self._forecasts.add(what, first=True)
        else:
            self._singly, self._has_hung_up = self._singly - 1, True
            self._refuse(what, f"on {self._last_topic!r:.300}: {self.parting or 'it hangs up'}")

    def _retry_refused(self, now: float) -> None:
        """Events go a second's worth at a time, as they hold forecasts back. After a hang-up, one goes."""
        hung_up, self._has_hung_up = self._has_hung_up, False
        self._retry_after = min(2 * self._retry_after, _RETRY_HUNG_UP) if hung_up else _RETRY_REFUSED
        self._retry_refused_at = now + self._retry_after
        for _ in range(min(len(self._refused_events), 1 if hung_up else int(self._rate) + 1)):
            self._retried_events.append(self._refused_events.popleft())
        while waiting := self._refused_forecasts.size:
            self._forecasts.add(self._refused_forecasts.take(1 if hung_up else waiting))
            if hung_up:
                break
