"""A paho client whose socket is buffered both ways, and whose messages pass paho by.

A broker drops messages for a client that leaves its socket full. So the socket is drained into memory first,
and writes are sent together.
"""

import io
import socket
import ssl
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client

from streamfesn.daemon.mqtt import packets

_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_CHUNK = 1 << 16
_MOST_UNREAD = 64 << 20  # beyond that the broker must wait
_PACKETS_A_TURN = 500  # taken between two drains of the socket: a few milliseconds' worth


class BufferedSocket:
    def __init__(self, raw: socket.socket) -> None:
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._raw = raw
        self._unread = bytearray()
        self._lacks_more = True  # before a packet is whole
        self.ended = False
        self.heard_at = time.monotonic()
        self.for_paho = io.BytesIO()
        self.unsent = bytearray()
        self.fileno = raw.fileno
        self.setblocking = raw.setblocking

    @property
    def readable(self) -> bool:
        return not self._lacks_more or self.ended

    def drain(self) -> None:
        most = _MOST_UNREAD + self._lacks_more * len(self._unread)
        try:
            while not self.ended and len(self._unread) < most:
                chunk = self._raw.recv(_CHUNK)
                self._unread += chunk
                self.ended, self._lacks_more, self.heard_at = not chunk, False, time.monotonic()
        except _WOULD_BLOCK:
            # A broker that uses Nagle's algorithm holds its next packet until TCP acknowledges this one.
            if sys.platform == "linux":
                self._raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, True)
        except OSError:
            self.ended = True

    def flush(self) -> None:
        try:
            while self.unsent:
                del self.unsent[: self._raw.send(self.unsent[:_CHUNK])]
        except _WOULD_BLOCK:
            pass
        except OSError:
            self.unsent.clear()
            self.drain()
            self.ended = True

    def take_packets(self) -> list[tuple[int, bytes]]:
        taken = packets.take_whole(self._unread, _PACKETS_A_TURN)
        self._lacks_more = len(taken) < _PACKETS_A_TURN
        return taken

    def recv(self, size: int) -> bytes:
        """paho is only ever asked to read a whole packet, or the end."""
        return self.for_paho.read(size)

    def send(self, data: bytes) -> int:
        self.unsent += data
        return len(data)

    def close(self) -> None:
        """Send what is left and await the broker's own close, so that a reset cannot overtake it."""
        with suppress(OSError):
            if self.unsent and not self.ended:
                self._raw.settimeout(1)
                self._raw.sendall(self.unsent)
                while self._raw.recv(_CHUNK):
                    pass
        self._raw.close()


class BufferedClient(Client):
    buffer: BufferedSocket

    def _create_socket(self) -> Any:
        raw: Any = super()._create_socket()
        self.buffer = BufferedSocket(raw)
        return self.buffer

    def send_publish(self, topic: str, payload: bytes, retain: bool, properties: bytes) -> int:
        """At QoS 1. Returns its packet id."""
        packet_id = self._mid_generate()
        self.send_packets(packets.publish(topic, payload, packet_id, retain, properties))
        return packet_id

    def send_packets(self, data: bytes) -> None:
        if self._out_packet:  # paho holds back what a callback sent, and that goes first
            self.loop_write()
        self.buffer.unsent += data
        self._last_msg_out = time.monotonic()

    def receive(self) -> Iterator[tuple[int, bytes]]:
        """A turn's PUBLISH and PUBACK packets. paho handles the others in their places, and the end."""
        self._last_bytes_received = max(self._last_bytes_received, self.buffer.heard_at)
        taken = self.buffer.take_packets()
        for packet in taken:
            if packet[0] >> 4 in (packets.PUBLISH, packets.PUBACK):
                yield packet
            else:
                self.buffer.for_paho = io.BytesIO(packets.framed(*packet))
                if self.loop_read() or self.buffer.fileno() < 0:
                    return
        if self.buffer.ended and not taken:
            self.loop_read()
