"""A client that sends a finite list of messages, and returns only when the broker has them all."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable

from paho.mqtt.reasoncodes import ReasonCode

from streamfesn.daemon.mqtt.connection import NO_SUBSCRIBERS, Connection, packet_size
from streamfesn.daemon.mqtt.settings import BrokerSettings
from streamfesn.errors import InputError

_PATIENCE = 30.0  # seconds without progress, as while a broker restarts
_MOST_UNCONFIRMED = 20  # messages may be large
_HANG_UPS = 3  # in a row, on one message


class Sender(Connection):
    def __init__(self, settings: BrokerSettings) -> None:
        super().__init__(settings, f"streamfesn-send-{secrets.token_hex(3)}")
        self._in_flight: dict[int, tuple[str, bytes]] = {}
        self._waiting: deque[tuple[str, bytes]] = deque()
        self._progress_at: float | None = None
        self._hang_ups = 0

    def send(self, messages: Iterable[tuple[str, bytes]], rate: float = float("inf")) -> None:
        start = time.monotonic()
        self._progress_at = self._progress_at and start
        for count, message in enumerate(messages):
            self._waiting.append(message)
            while self._waiting or time.monotonic() < start + count / rate:
                self._turn(start)
        self.wait(lambda: not (self._waiting or self._in_flight))

    def wait(self, condition: Callable[[], bool]) -> None:
        start = time.monotonic()
        while not condition():
            self._turn(start)

    def on_connect(self, resumed: bool) -> None:
        self._progress_at = self._progress_at or time.monotonic()

    def on_disconnect(self) -> None:
        was_sending = bool(self._in_flight)
        self._waiting.extendleft(reversed(self._in_flight.values()))
        self._in_flight.clear()
        self._hang_ups += was_sending
        if self._hang_ups >= _HANG_UPS:
            topic, size = self._waiting[0][0], packet_size(*self._waiting[0])
            cause = self.trouble if self.parting else "the broker hangs up; check its size limit and its ACL"
            raise InputError(f"a message of {size:,} bytes cannot be sent on {topic}: {cause}")

    def on_trouble(self, trouble: str) -> None:
        if self._progress_at is None:
            raise InputError(trouble)
        super().on_trouble(trouble)

    def on_published(self, packet_id: int, reason: ReasonCode) -> None:
        topic, _ = self._in_flight.pop(packet_id)
        if reason.value == NO_SUBSCRIBERS:
            raise InputError(f"nothing is subscribed to {topic}; start `streamfesn run` first")
        if reason.is_failure:
            raise InputError(f"the broker refused to publish on {topic}: {reason}")
        self._progress_at, self._hang_ups = time.monotonic(), 0

    def _turn(self, start: float) -> None:
        if self._waiting and self.connected and len(self._in_flight) < min(self.window, _MOST_UNCONFIRMED):
            message = self._waiting.popleft()
            self._in_flight[self.publish(*message)] = message
            self.poll(0)
        elif time.monotonic() - (self._progress_at or start) > _PATIENCE:
            raise InputError(
                f"gave up after {_PATIENCE:.0f} s: {self.trouble or 'the broker does not answer'}"
            )
        else:
            self.poll(0.005)
