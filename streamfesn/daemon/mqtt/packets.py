"""The two MQTT packets that every message costs, PUBLISH and PUBACK, as bytes and back.

paho takes about 25 µs for each pair, which was most of the daemon's work. It still does all the rest.
"""

from contextlib import suppress
from functools import cache

from msgspec import Struct
from paho.mqtt.exception import MQTTException
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

PUBLISH, PUBACK = PacketTypes.PUBLISH, PacketTypes.PUBACK  # the high half of a packet's first byte
_RETAIN, _QOS_1, _DUP = 1, 2, 8  # its low half


class Delivery(Struct, gc=False):
    """A PUBLISH from the broker."""

    topic: str
    payload: bytes
    packet_id: int  # 0 at QoS 0, which needs no acknowledgement
    retained: bool
    redelivered: bool
    response_topic: str | None = None
    correlation: bytes | None = None


def framed(first: int, *parts: bytes) -> bytes:
    length, header = sum(map(len, parts)), [first]
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return b"".join((bytes((*header, length)), *parts))


def take_whole(unread: bytearray, most: int) -> list[tuple[int, bytes]]:
    """Take whole packets off the front of `unread`: the first byte of each, and what follows its length."""
    packets, at = [], 0
    with memoryview(unread) as data, suppress(IndexError):  # where the data ends within a length
        for _ in range(most):
            length, start = _number_at(data, at + 1)
            if start + length > len(data):
                break
            packets.append((data[at], bytes(data[start : start + length])))
            at = start + length
    del unread[:at]
    return packets


def publish(topic: str, payload: bytes, packet_id: int, retain: bool, properties: bytes) -> bytes:
    """At QoS 1. `properties` are empty under MQTT 3.1.1."""
    name = topic.encode()
    first = PUBLISH << 4 | _QOS_1 | retain
    return framed(first, len(name).to_bytes(2), name, packet_id.to_bytes(2), properties, payload)


def publish_properties(correlation: bytes | None) -> bytes:
    if correlation is None:
        return b"\0"
    properties = Properties(PUBLISH)  # type: ignore[no-untyped-call]
    properties.CorrelationData = correlation
    return bytes(properties.pack())  # type: ignore[no-untyped-call]


def read_publish(first: int, body: bytes, is_v5: bool) -> Delivery:
    at = 2 + (body[0] << 8 | body[1])
    delivery = Delivery(body[2:at].decode(), b"", 0, bool(first & _RETAIN), bool(first & _DUP))
    if first & 3 * _QOS_1:
        delivery.packet_id, at = body[at] << 8 | body[at + 1], at + 2
    if is_v5:
        length, start = _number_at(body, at)
        if length:
            _read_properties(body[at : start + length], delivery)
        at = start + length
    delivery.payload = body[at:]
    return delivery


def puback(packet_id: int) -> bytes:
    return (PUBACK << 28 | 2 << 16 | packet_id).to_bytes(4)


def read_puback(body: bytes) -> tuple[int, ReasonCode]:
    return body[0] << 8 | body[1], _reason(body[2:3])


@cache
def _reason(code: bytes) -> ReasonCode:
    return ReasonCode(PUBACK, identifier=int.from_bytes(code))


def _read_properties(packed: bytes, delivery: Delivery) -> None:
    """paho refuses some that MQTT allows, such as text with a BOM. The message is good without them."""
    properties = Properties(PUBLISH)  # type: ignore[no-untyped-call]
    with suppress(MQTTException):
        properties.unpack(packed)  # type: ignore[no-untyped-call]
    delivery.response_topic = getattr(properties, "ResponseTopic", None)
    delivery.correlation = getattr(properties, "CorrelationData", None)


def _number_at(data: bytes | memoryview, at: int) -> tuple[int, int]:
    """A variable byte integer, and where it ends."""
    number = 0
    for shift in (0, 7, 14, 21):
        byte = data[at]
        number, at = number | (byte & 127) << shift, at + 1
        if byte < 128:
            return number, at
    raise ValueError("a length has over four bytes")
