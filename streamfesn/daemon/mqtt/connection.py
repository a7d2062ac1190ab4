"""One connection to the broker that mends itself, driven by its owner's loop.

Each attempt has a new paho client. So no packet id, acknowledgement or unsent message outlives its
connection, and the owner, who has them on disk, decides what to send again.
"""

import logging
import select
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from paho.mqtt.client import ConnectFlags, DisconnectFlags
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from streamfesn.daemon.mqtt import packets
from streamfesn.daemon.mqtt.buffered import BufferedClient
from streamfesn.daemon.mqtt.packets import Delivery
from streamfesn.daemon.mqtt.settings import BrokerSettings
from streamfesn.errors import InputError

log = logging.getLogger(__name__)

NO_SUBSCRIBERS, TAKEN_OVER = 16, 142  # MQTT 5's reason codes
_NO_SUCH_VERSION, _NO_RETAIN = 132, 154

_KEEPALIVE = 60
_GREETING = 10.0  # seconds that a broker has to answer
_PACKET_OVERHEAD = 16  # bytes beside the topic and the payload
_FIRST_RETRY, _LONGEST_RETRY = 0.1, 3.0
_MOST_IN_FLIGHT = 200  # unconfirmed publishes, unless the broker allows fewer


def packet_size(topic: str, payload: bytes) -> int:
    return len(topic.encode()) + len(payload) + _PACKET_OVERHEAD


class Connection:
    """Subclasses override the `on_` methods."""

    def __init__(
        self,
        settings: BrokerSettings,
        client_id: str,
        *,
        persistent: bool = False,
        will: tuple[str, bytes] | None = None,
    ) -> None:
        self.settings = settings
        self.client_id = client_id
        self.connected = False
        self.trouble: str | None = None  # why it is not connected
        self.window = _MOST_IN_FLIGHT
        self.largest_packet = 1 << 28
        self.retains = True
        self.session_seconds = settings.session_days * 86400  # as the broker granted it, if it said
        self.parting: ReasonCode | None = None  # the broker's own reason for ending the last connection
        self._nodes = deque(settings.nodes)  # the first is in use
        self._persistent = persistent
        self._will = will
        self.is_v5 = settings.protocol == "5"
        self._password = settings.password()
        self._tls = settings.tls_context()
        self._client: BufferedClient | None = None
        self._parting_words: str | None = None
        self._failures = 0  # attempts since the last connection
        self._told: set[str] = set()  # the troubles since then
        self._retry_at = 0.0
        self._retry_delay = _FIRST_RETRY
        self._connected_at = 0.0

    def on_connect(self, resumed: bool) -> None: ...

    def on_disconnect(self) -> None: ...

    def on_message(self, message: Delivery) -> None: ...

    def on_subscribed(self, granted: list[int]) -> None:
        """The QoS granted for each filter; 128 or more is a refusal."""

    def on_published(self, packet_id: int, reason: ReasonCode) -> None: ...

    def on_trouble(self, trouble: str) -> None:
        log.warning("%s: %s; retrying", self.client_id, trouble)

    @property
    def url(self) -> str:
        return self._nodes[0].url

    @property
    def has_unread(self) -> bool:
        return self._client is not None and self._client.buffer.readable

    def poll(self, timeout: float, others: Sequence[int] = ()) -> list[int]:
        """Send what waits, wait up to `timeout`, and handle what came. Returns the readable of `others`."""
        if self._client is None and time.monotonic() >= self._retry_at:
            self._connect()
        if self._client is None:
            pause = min(timeout, max(self._retry_at - time.monotonic(), 0))
            return select.select(others, [], [], pause)[0]
        client, buffer = self._client, self._client.buffer
        if client.want_write():  # paho holds back what a callback sent
            client.loop_write()
        buffer.flush()
        own = buffer.fileno()
        ready = select.select(
            [own, *others], [own] if buffer.unsent else [], [], 0 if buffer.readable else timeout
        )[0]
        if own in ready:
            ready.remove(own)
            buffer.drain()
        try:
            for first, body in client.receive() if buffer.readable else ():
                if first >> 4 == packets.PUBLISH:
                    self.on_message(packets.read_publish(first, body, self.is_v5))
                else:
                    self.on_published(*packets.read_puback(body))
            client.loop_misc()
        except InputError:
            raise
        except (LookupError, ValueError) as error:  # paho knows only the usual reason codes of each packet
            self._lose(f"{self.url} sent a packet that cannot be read ({error})")
        if self._client is not None and client.socket() is None:
            self._lose(self._parting_words or f"lost the connection to {self.url}")
        elif self._client and not self.connected and time.monotonic() - self._connected_at > _GREETING:
            self._lose(f"{self.url} does not answer as an MQTT broker")
        return ready

    def publish(
        self, topic: str, payload: bytes, retain: bool = False, correlation: bytes | None = None
    ) -> int:
        assert self._client is not None
        properties = packets.publish_properties(correlation) if self.is_v5 else b""
        return self._client.send_publish(topic, payload, retain and self.retains, properties)

    def acknowledge(self, packet_ids: list[int]) -> None:
        if self._client is not None and (acknowledgements := [packets.puback(n) for n in packet_ids if n]):
            self._client.send_packets(b"".join(acknowledgements))
            self._client.buffer.flush()

    def subscribe(self, filters: Sequence[str], qos: int = 1) -> None:
        assert self._client is not None
        if self.is_v5:  # retained input is sent once, when the subscription is new
            options = SubscribeOptions(qos, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
            self._client.subscribe([(topic, options) for topic in filters])
        else:
            self._client.subscribe([(topic, qos) for topic in filters])

    def unsubscribe(self, filters: list[str]) -> None:
        assert self._client is not None
        self._client.unsubscribe(filters)

    def close(self) -> None:
        if self._client is not None:
            client, self._client, self.connected = self._client, None, False
            client.on_disconnect = None
            client.disconnect()

    def retry_soon(self) -> None:
        """For an owner that has removed what kept it from connecting."""
        self._retry_at, self._retry_delay = time.monotonic() + _FIRST_RETRY, _FIRST_RETRY

    def _connect(self) -> None:
        client, self.parting, self._parting_words = self._new_client(), None, None
        options: dict[str, Any] = {}
        if self.is_v5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = 65535  # or a stock Mosquitto drops most of a burst
            if self._persistent:
                properties.SessionExpiryInterval = self.settings.session_days * 86400
            options = {"clean_start": not self._persistent, "properties": properties}
        try:
            client.connect(self._nodes[0].host, self._nodes[0].port, _KEEPALIVE, **options)
            self._client, self._connected_at = client, time.monotonic()
        except (OSError, UnicodeError) as error:
            self._lose(f"cannot connect to {self.url}: {error}")

    def _new_client(self) -> BufferedClient:
        client = BufferedClient(
            CallbackAPIVersion.VERSION2,
            self.client_id,
            clean_session=None if self.is_v5 else not self._persistent,
            protocol=MQTTProtocolVersion.MQTTv5 if self.is_v5 else MQTTProtocolVersion.MQTTv311,
            reconnect_on_failure=False,
        )
        if self.settings.username:
            client.username_pw_set(self.settings.username, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        if self._will:
            client.will_set(*self._will, qos=1, retain=self.retains)
        client.on_connect = lambda _c, _u, flags, code, properties: self._greet(flags, code, properties)
        client.on_disconnect = lambda _c, _u, flags, code, properties: self._part(flags, code, properties)
        client.on_subscribe = lambda _c, _u, _id, codes, _p: self.on_subscribed([c.value for c in codes])
        return client

    def _greet(self, flags: ConnectFlags, code: ReasonCode, properties: Properties | None) -> None:
        if code.value == _NO_SUCH_VERSION and self.is_v5:
            self.is_v5 = False
            self._drop()
        elif code.value == _NO_RETAIN and self.retains:
            self.retains = False
            self._drop()
        elif code.is_failure:
            self._lose(f"{self.url} refused the connection: {_explained(code, properties)}")
        elif getattr(properties, "MaximumQoS", 1) < 1:
            self._lose(f"{self.url} allows only QoS 0, under which messages are lost unseen")
        else:
            self.connected, self.trouble, self._connected_at = True, None, time.monotonic()
            self._told.clear()
            self.window = min(getattr(properties, "ReceiveMaximum", _MOST_IN_FLIGHT), _MOST_IN_FLIGHT)
            self.largest_packet = getattr(properties, "MaximumPacketSize", 1 << 28)
            self.retains &= bool(getattr(properties, "RetainAvailable", True))
            asked = self.settings.session_days * 86400
            self.session_seconds = getattr(properties, "SessionExpiryInterval", asked)
            self.on_connect(flags.session_present)

    def _part(self, flags: DisconnectFlags, code: ReasonCode, properties: Properties | None) -> None:
        if flags.is_disconnect_packet_from_server:
            self.parting = code
            self._parting_words = f"{self.url} ended the connection: {_explained(code, properties)}"

    def _drop(self) -> None:
        if self._client is not None:
            self._client.buffer.unsent.clear()
            self._client.buffer.close()
        self._client, self.connected = None, False

    def _lose(self, trouble: str) -> None:
        """A node that takes no connection gives way to the next, which is tried at once the first time."""
        now, was_connected = time.monotonic(), self.connected
        self._drop()
        if was_connected and now - self._connected_at > _LONGEST_RETRY:
            self._retry_delay = _FIRST_RETRY
        self._failures = 0 if was_connected else self._failures + 1
        if not was_connected:
            self._nodes.rotate(-1)
        if 0 < self._failures < len(self._nodes):
            log.debug("%s: %s; trying %s", self.client_id, trouble, self.url)
            return
        self._retry_at = now + self._retry_delay
        self._retry_delay = min(2 * self._retry_delay, _LONGEST_RETRY)
        is_news, self.trouble = trouble not in self._told, trouble
        self._told.add(trouble)
        self.on_disconnect()
        if is_news:
            self.on_trouble(trouble)


def _explained(code: ReasonCode, properties: Properties | None) -> str:
    more = (getattr(properties, key, None) for key in ("ReasonString", "ServerReference"))
    return "; ".join([str(code), *(f"{text:.200}" for text in more if text)])
