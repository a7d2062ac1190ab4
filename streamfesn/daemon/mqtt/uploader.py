"""A sender that also learns from the daemon what became of its messages."""

import math
import secrets
import time
from collections.abc import Iterable
from itertools import islice

import msgspec

from streamfesn.daemon.mqtt.packets import Delivery
from streamfesn.daemon.mqtt.sender import Sender
from streamfesn.daemon.mqtt.settings import BrokerSettings
from streamfesn.daemon.mqtt.traits import EVER_UNSAFE, with_escaped
from streamfesn.wire.receipts import Question, Receipt, digest
from streamfesn.wire.topics import OFFLINE, ONLINE, QUESTION

_STOCK_QUEUE = 1000  # messages that a stock Mosquitto keeps for a client
_A_QUESTION = _STOCK_QUEUE // 2
_BLIND_RATE = 200  # messages a second, where no receipt shows that the daemon keeps up
_PATIENCE = 120.0  # seconds for an answer, since the daemon may have a backlog
_STATUS = 0.3  # for the retained status


class Uploader(Sender):
    def __init__(self, settings: BrokerSettings) -> None:
        super().__init__(settings)
        self.receipt = Receipt()
        self.unconfirmed: str | None = None  # why some of the messages have no receipt
        self._unanswered = 0  # messages
        self._id = secrets.token_hex(8)
        self._answer: Receipt | None = None
        self._status: bytes | None = None
        self._subscribed_at: float | None = None

    @property
    def may_be_lost(self) -> bool:
        """Without a receipt, whether there is no sign that a daemon's session holds the messages.

        An offline daemon has one, though it may be too small. Under MQTT 5 the broker would have said that
        nothing is subscribed.
        """
        if self._status == OFFLINE and self._unanswered > _STOCK_QUEUE:
            return True
        return bool(self.unconfirmed) and (self._status == ONLINE or not (self._status or self.is_v5))

    def upload(self, topic: str, payloads: Iterable[bytes]) -> None:
        """`topic` is that of a stream's batches, or of a circuit's responses."""
        is_response = topic.startswith(self.settings.topics.response(""))
        questions = self.settings.topics.response("").removesuffix("/") if is_response else topic
        topic, left = with_escaped(topic, EVER_UNSAFE), iter(payloads)
        digests: list[int] = []

        def noted(payload: bytes) -> tuple[str, bytes]:
            digests.append(digest(payload))
            return topic, payload

        self.wait(lambda: self._subscribed_at is not None)
        while True:
            digests.clear()
            self.send(map(noted, islice(left, _A_QUESTION)), _BLIND_RATE if self.unconfirmed else math.inf)
            if not digests:
                return
            if not self.unconfirmed:
                self._ask(questions + QUESTION, digests)
            self._unanswered += len(digests) * bool(self.unconfirmed)

    def on_connect(self, resumed: bool) -> None:
        super().on_connect(resumed)
        if not self.unconfirmed:  # some brokers hang up after refusing a subscription
            self.subscribe([self.settings.topics.status, self.settings.topics.receipt(self._id)], qos=0)

    def on_subscribed(self, granted: list[int]) -> None:
        self._subscribed_at = time.monotonic()
        if max(granted) >= 128:
            self.unconfirmed = "the broker does not let us read the daemon's receipts"

    def on_message(self, message: Delivery) -> None:
        if message.topic == self.settings.topics.status:
            self._status = message.payload
        else:
            self._answer = msgspec.json.decode(message.payload, type=Receipt)

    def _ask(self, topic: str, digests: list[int]) -> None:
        while self._status is None and time.monotonic() < (self._subscribed_at or 0) + _STATUS:
            self.poll(0.02)
        if self._status == ONLINE or (self._status is None and not self.retains):
            self._answer, deadline = None, time.monotonic() + _PATIENCE
            self.send([(topic, msgspec.json.encode(Question(self._id, digests)))])
            while self._answer is None and self._status != OFFLINE and time.monotonic() < deadline:
                self.poll(0.1)
            if self._answer is not None:
                self.receipt.add(self._answer)
                return
        if self._status == OFFLINE:
            self.unconfirmed = (
                "the daemon is offline. The broker keeps them for it, as far as its queue allows "
                f"({_STOCK_QUEUE:,} messages in a stock Mosquitto). "
                "Once it runs, `streamfesn status` names any that were dropped or refused"
            )
        elif self._status == ONLINE:
            self.unconfirmed = f"the daemon has not answered in {_PATIENCE:.0f} s"
        else:
            self.unconfirmed = f"no daemon's status can be read on {self.settings.topics.status}"
