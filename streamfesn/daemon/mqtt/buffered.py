"""A paho client whose socket is buffered both ways.

paho reads a packet in three system calls and writes it in one. Worse, a broker drops messages for a client
that leaves its socket full. So the socket is drained into memory first, and writes are sent together.
"""

import io
import socket
import ssl
import sys
from collections import deque
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client

_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_CHUNK = 1 << 16
_MOST_UNREAD = 64 << 20  # beyond that the broker must wait


class BufferedSocket:
    def __init__(self, raw: socket.socket) -> None:
        raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._raw = raw
        self._chunks: deque[bytes] = deque()
        self._chunk = io.BytesIO()
        self._ended = False
        self.unread = 0
        self.unsent = bytearray()
        self.fileno = raw.fileno
        self.setblocking = raw.setblocking

    @property
    def readable(self) -> bool:
        return self.unread > 0 or self._ended

    def drain(self) -> None:
        try:
            while not self._ended and self.unread < _MOST_UNREAD:
                chunk = self._raw.recv(_CHUNK)
                self._chunks.append(chunk)
                self.unread += len(chunk)
                self._ended = not chunk
        except _WOULD_BLOCK:
            # A broker that uses Nagle's algorithm holds its next packet until TCP acknowledges this one.
            if sys.platform == "linux":
                self._raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, True)
        except OSError:
            self._ended = True

    def flush(self) -> None:
        try:
            while self.unsent:
                del self.unsent[: self._raw.send(self.unsent[:_CHUNK])]
        except _WOULD_BLOCK:
            pass
        except OSError:
            self.unsent.clear()
            self.drain()
            self._ended = True

    def recv(self, size: int) -> bytes:
        data = self._chunk.read(size)
        if not data and self._chunks:
            self._chunk = io.BytesIO(self._chunks.popleft())
            data = self._chunk.read(size)
        if not data and not self._ended:
            raise BlockingIOError
        self.unread -= len(data)
        return data

    def send(self, data: bytes) -> int:
        self.unsent += data
        return len(data)

    def close(self) -> None:
        """Send what is left and await the broker's own close, so that a reset cannot overtake it."""
        with suppress(OSError):
            if self.unsent and not self._ended:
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
