"""A test station's client: it sends one response and waits for its verdict."""

import secrets
import time
from typing import Any

import msgspec
from paho.mqtt.reasoncodes import ReasonCode

from streamfesn.daemon.mqtt.connection import NO_SUBSCRIBERS, Connection
from streamfesn.daemon.mqtt.packets import Delivery
from streamfesn.daemon.mqtt.settings import BrokerSettings
from streamfesn.daemon.mqtt.traits import EVER_UNSAFE, FOLDED, REFUSED, with_escaped
from streamfesn.errors import InputError
from streamfesn.wire.encode import response_payload
from streamfesn.wire.records import Waveform


class Tester(Connection):
    """It listens on the daemon's own topics, which every station may read, under MQTT 3.1.1 too."""

    def __init__(self, settings: BrokerSettings, circuit: str, waveform: Waveform) -> None:
        super().__init__(settings, f"streamfesn-test-{secrets.token_hex(3)}")
        self._circuit, self._waveform = circuit, waveform
        self._topic = with_escaped(settings.topics.response(circuit), EVER_UNSAFE)
        self._correlation = secrets.token_bytes(8)
        self._verdict: dict[str, Any] | None = None

    def verdict(self, seconds: float) -> dict[str, Any]:
        deadline = time.monotonic() + seconds
        while self._verdict is None:
            if (left := deadline - time.monotonic()) <= 0:
                raise InputError(f"no verdict in {seconds:g} s; is `streamfesn run` running on this broker?")
            self.poll(min(left, 1))
        return self._verdict

    def on_connect(self, resumed: bool) -> None:
        """On some brokers the daemon escapes more of a name. Only the first form is sure to be granted."""
        topics = self.settings.topics
        forms = (with_escaped(topics.fault(self._circuit), c) for c in (EVER_UNSAFE, REFUSED, FOLDED, ""))
        self.subscribe([*dict.fromkeys(forms), topics.rejected])

    def on_subscribed(self, granted: list[int]) -> None:
        topics = self.settings.topics
        if granted[0] >= 128:
            raise InputError(f"the broker refused a subscription to {topics.fault(self._circuit)}")
        self.publish(self._topic, response_payload(self._waveform), False, self._correlation)

    def on_published(self, packet_id: int, reason: ReasonCode) -> None:
        topic = self._topic
        if reason.value == NO_SUBSCRIBERS:
            raise InputError(f"nothing is subscribed to {topic}; start `streamfesn run` first")
        if reason.is_failure:
            raise InputError(f"the broker refused to publish on {topic}: {reason}")

    def on_message(self, message: Delivery) -> None:
        self.acknowledge([message.packet_id])
        if message.retained or message.correlation not in (None, self._correlation):
            return
        try:
            fields = msgspec.json.decode(message.payload, type=dict[str, Any])
        except msgspec.DecodeError:
            return
        if self._verdict or fields.get("id") != self._waveform.id:
            return
        if message.topic != self.settings.topics.rejected:
            self._verdict = fields
        elif fields.get("topic") == self._topic:
            raise InputError(f"the daemon refused {self._waveform.id!r}: {fields.get('reason')}")

    def on_trouble(self, trouble: str) -> None:
        raise InputError(trouble)
