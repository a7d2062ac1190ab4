"""What a broker can do, beyond what its CONNACK states.

Some brokers hang up on a question that they dislike, so each is put on a connection of its own.
"""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from paho.mqtt.reasoncodes import ReasonCode

from streamfesn.daemon.mqtt import drops
from streamfesn.daemon.mqtt.connection import NO_SUBSCRIBERS, Connection
from streamfesn.daemon.mqtt.packets import Delivery
from streamfesn.daemon.mqtt.settings import BrokerSettings
from streamfesn.daemon.mqtt.traits import FOLDED, REFUSED, Traits
from streamfesn.wire.topics import OFFLINE

_ANSWER = 10.0  # seconds that a broker has to give one
_ECHO = 0.25  # that an echo may come after the confirmation


class Unreachable(Exception):
    """The broker cannot be asked just now. The text says why."""


def survey(settings: BrokerSettings, client_id: str, meanwhile: Callable[[], None]) -> Traits:
    """`meanwhile` is called often."""
    topics, asker = settings.topics, partial(_Asker, settings, client_id, meanwhile)

    def ask(question: Callable[[_Asker], bool], **options: bool) -> bool:
        with closing(asker(**options)) as connection:
            return connection.await_(lambda: connection.connected) and question(connection)

    def refuses(question: Callable[[_Asker], bool], **options: bool) -> bool:
        """Twice, around a connection that works, so that a broker's restart is not taken for an answer."""
        if ask(question, **options):
            return False
        reach()
        return not ask(question, **options)

    def reach() -> None:
        with closing(asker()) as connection:
            if not connection.await_(lambda: connection.connected):
                raise Unreachable(connection.trouble or f"{settings.broker} does not answer")

    def refuses_name(name: str) -> bool:
        return refuses(lambda connection: connection.grants([f"{topics.label('')}{name}"]))

    reach()
    unsafe = "" if refuses_name("a_b") else "".join(c for c in REFUSED if refuses_name(f"a{c}b"))
    folds_dots = "." not in unsafe and ask(lambda connection: connection.echoes_with_dots(topics.status))
    return Traits(
        unsafe=FOLDED if folds_dots else unsafe,
        folds_dots=folds_dots,
        retains=not refuses(lambda connection: connection.retains, will=True),
        tells_drops=not refuses(lambda connection: connection.grants(drops.TOPICS)),
    )


class _Asker(Connection):
    def __init__(
        self, settings: BrokerSettings, client_id: str, meanwhile: Callable[[], None], will: bool = False
    ) -> None:
        super().__init__(settings, client_id, will=(settings.topics.status, OFFLINE) if will else None)
        self._meanwhile = meanwhile
        self._granted: list[int] = []
        self._confirmation: ReasonCode | None = None
        self._has_heard = self._has_ended = False

    def grants(self, filters: list[str], qos: int = 0) -> bool:
        self.subscribe(filters, qos)
        return self.await_(lambda: bool(self._granted)) and max(self._granted) < 128

    def echoes_with_dots(self, status: str) -> bool:
        """RabbitMQ takes a dot for a slash. The daemon is not online yet, so that status is a true one."""
        if not self.grants([status.replace("/", ".")], qos=2) or self._granted == [2]:
            return False  # RabbitMQ has no QoS 2, so other brokers' subscribers are spared the message
        self.publish(status, OFFLINE)
        self.await_(lambda: self._has_heard or self._confirmation is not None)
        if self._confirmation is not None and self._confirmation.value < NO_SUBSCRIBERS:
            self.await_(lambda: self._has_heard, _ECHO)
        return self._has_heard

    def await_(self, condition: Callable[[], bool], seconds: float = _ANSWER) -> bool:
        deadline = time.monotonic() + seconds
        while not (condition() or self._has_ended) and time.monotonic() < deadline:
            self.poll(0.05)
            self._meanwhile()
        return condition()

    def on_subscribed(self, granted: list[int]) -> None:
        self._granted = granted

    def on_published(self, packet_id: int, reason: ReasonCode) -> None:
        self._confirmation = reason

    def on_message(self, message: Delivery) -> None:
        self._has_heard = True

    def on_disconnect(self) -> None:
        self._has_ended = True

    def on_trouble(self, trouble: str) -> None:
        """It is an answer."""
