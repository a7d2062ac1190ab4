"""Our own PUBLISH and PUBACK. Every test with a broker uses them too, beside ordinary paho clients."""

import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamfesn.daemon.mqtt import packets
from streamfesn.daemon.mqtt.connection import Connection
from streamfesn.daemon.mqtt.settings import BrokerSettings
from tests.support.live import wait_for


@given(
    st.lists(
        st.tuples(st.text(min_size=1), st.sampled_from([0, 1, 120, 127, 128, 16380, 16384])), max_size=6
    ),
    st.booleans(),
    st.integers(1, 5000),
)
def test_packets_come_out_whole_however_the_stream_is_cut(messages, is_v5, cut):
    properties = packets.publish_properties(b"\0id") if is_v5 else b""
    sent = [(topic, b"\x80" * size, 65535 - n) for n, (topic, size) in enumerate(messages)]
    stream = b"".join(packets.publish(*message, True, properties) for message in sent)
    unread, taken = bytearray(), []
    for start in range(0, len(stream), cut):
        unread += stream[start : start + cut]
        while some := packets.take_whole(unread, 2):
            taken += [packets.read_publish(*packet, is_v5) for packet in some]
    assert [(one.topic, one.payload, one.packet_id) for one in taken] == sent
    assert not unread
    assert all(one.retained and one.correlation == (b"\0id" if is_v5 else None) for one in taken)


@pytest.mark.parametrize(("body", "code"), [(b"\1\2", 0), (b"\1\2\x10", 16), (b"\1\2\x87\0", 135)])
def test_a_confirmation_has_its_reason_or_none(body, code):
    packet_id, reason = packets.read_puback(body)
    assert (packet_id, reason.value, reason.is_failure) == (258, code, code > 127)


class Listener(Connection):
    def __init__(self, url):
        super().__init__(BrokerSettings(broker=url), "listener")
        self.heard, self.is_subscribed = [], False

    def on_connect(self, resumed):
        self.subscribe(["t"])

    def on_subscribed(self, granted):
        self.is_subscribed = True

    def on_message(self, message):
        self.heard.append(message.payload)


def test_a_property_that_paho_cannot_read_harms_no_message(broker):
    """Such a message would end the connection, and come again on the next."""
    listener = Listener(broker.url)
    wait_for(lambda: listener.poll(0.05) or listener.is_subscribed)
    user_property = b"\x26\0\4site\0\4" + "\ufeffA".encode()
    with socket.create_connection(("127.0.0.1", broker.port)) as sender:
        sender.sendall(packets.framed(0x10, b"\0\4MQTT\5\2\0\0\0\0\1s"))
        sender.sendall(packets.publish("t", b"1", 1, False, bytes([len(user_property)]) + user_property))
        sender.sendall(packets.publish("t", b"2", 2, False, b"\0"))
        wait_for(lambda: listener.poll(0.05) or len(listener.heard) == 2, seconds=10)
    assert listener.heard == [b"1", b"2"]
    listener.close()
