"""The daemon's handle on the intake process, and what the two say to each other."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import msgspec
from msgspec import Struct

from streamfesn.daemon.mqtt.settings import BrokerSettings
from streamfesn.daemon.mqtt.traits import Traits

_SILENCE = 30.0  # seconds; it reports every second, except while a connection attempt hangs


class IntakeOrders(Struct):
    broker: BrokerSettings
    client_id: str
    filters: list[str]
    urgent: str  # the start of the topics that someone waits on
    folder: str
    log_level: str


class IntakeReport(Struct, omit_defaults=True):
    traits: Traits | None = None  # once the broker has been reached
    subscribed: bool = False
    session_seconds: int | None = None  # if the broker granted less than we asked
    takeovers: int = 0
    takeover: str | None = None  # while it goes on
    refused: list[str] = []  # subscriptions
    sessions_lost: int = 0
    qos_0_messages: int = 0
    trouble: str | None = None  # with the broker
    disk_trouble: str | None = None


class IntakeProcess:
    def __init__(self, orders: IntakeOrders, lock: int) -> None:
        self.report = IntakeReport()
        self._heard_at = time.monotonic()
        self._partial = b""
        command = [sys.executable, "-P", "-m", "streamfesn.daemon.mqtt.intake"]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[lock]
        )
        assert self._process.stdin and self._process.stdout
        self._orders, self.reports = self._process.stdin, self._process.stdout.fileno()
        self._orders.write(msgspec.json.encode(orders) + b"\n")
        self._orders.flush()

    @property
    def responsive(self) -> bool:
        return time.monotonic() - self._heard_at < _SILENCE

    def listen(self) -> None:
        """Take its latest report. Call this when `reports` is readable."""
        if not (data := os.read(self.reports, 1 << 20)):
            raise ChildProcessError(f"the intake process ended with status {self._process.wait()}")
        *lines, self._partial = (self._partial + data).split(b"\n")
        if lines:
            with suppress(msgspec.DecodeError):  # a full pipe can cut a long report short
                self.report = msgspec.json.decode(lines[-1], type=IntakeReport)
        self._heard_at = time.monotonic()

    def close(self) -> None:
        self._orders.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
