"""systemd's side of a service's notifications."""

import socket
import sys
import time


class Notifications:
    """What systemd would hear, and from which process."""

    def __init__(self, path):
        self.path = path
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, True)
        self._socket.bind(str(path))
        path.chmod(0o666)
        self.senders = set()

    def hears(self, assignment, within):
        deadline = time.monotonic() + within
        while True:
            self._socket.settimeout(max(deadline - time.monotonic(), 0))
            try:
                data, ((_, _, credentials),), *_ = self._socket.recvmsg(4096, 64)
            except (TimeoutError, BlockingIOError):
                return False
            self.senders.add(int.from_bytes(credentials[:4], sys.byteorder))
            if assignment in data.decode().splitlines():
                return True

    def fall_silent(self):
        """Whether the watchdog soon goes unfed for six of its usual intervals."""
        deadline = time.monotonic() + 20
        while self.hears("WATCHDOG=1", within=1.5):
            if time.monotonic() > deadline:
                return False
        return True

    def close(self):
        self._socket.close()
