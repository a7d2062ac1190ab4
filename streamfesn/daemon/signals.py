"""SIGTERM, SIGINT and SIGHUP, as flags and as a descriptor that wakes the main loop."""

import os
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager


class Signals:
    def __init__(self) -> None:
        self.stop = self.reload = self._at_once = False
        self._reader, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        self.descriptor = self._reader.fileno()
        signal.set_wakeup_fd(self._writer.fileno())
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._receive)

    @contextmanager
    def stopping_at_once(self) -> Iterator[None]:
        """Within this, all is safe to kill and there is nothing to finish, so a stop need not wait."""
        self._at_once = True
        if self.stop:
            raise SystemExit
        yield
        self._at_once = False

    def clear(self) -> None:
        """Call this when `descriptor` is readable."""
        self._reader.recv(4096)

    def close(self) -> None:
        signal.set_wakeup_fd(-1)
        self._reader.close()
        self._writer.close()

    def _receive(self, number: int, _frame: object) -> None:
        if number == signal.SIGHUP:
            self.reload = True
        elif self._at_once:
            os._exit(0)  # an exception could be swallowed, by the compiler or by SQLite
        else:
            self.stop = True
