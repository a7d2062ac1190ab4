"""What intake can tell of its session: whether messages waited in it, and whether another client has it."""

import logging
import math
import time
from collections import deque

from paho.mqtt.reasoncodes import ReasonCode

from streamfesn.daemon.mqtt.connection import TAKEN_OVER

log = logging.getLogger(__name__)

# A broker empties its queue a window at a time, and the smallest stock window is RabbitMQ's, of 10.
_WINDOW = 10
_EMPTY_AFTER = 0.5  # seconds without so many at once
_LONGEST_EMPTYING = 600.0  # seconds; a flow that lasts longer is live, however dense
_STALL = 15.0  # seconds; after a longer one, as on a full disk, messages have waited too
# Mosquitto 2.0.11 and MQTT 3.1.1 give no reason for a takeover. So many hang-ups in a minute suggest one,
# if each time the broker was there at the first try, with our session.
_HANG_UPS, _WITHIN = 3, 60.0
_OVER_AFTER = 30.0  # seconds without a takeover


class BrokerQueue:
    def __init__(self) -> None:
        self._empty_at = 0.0
        self._empty_by = 0.0  # at the latest
        self._stored_at = math.inf

    @property
    def may_hold_more(self) -> bool:
        """Whether a message that comes now may have waited there."""
        return self._empty_at > 0 or time.monotonic() > self._stored_at + _STALL

    def connected(self, resumed: bool) -> None:
        self._empty_at, self._stored_at = math.inf if resumed else 0, time.monotonic()
        self._empty_by = self._stored_at + _LONGEST_EMPTYING

    def subscribed(self) -> None:
        self._empty_at = self._empty_at and time.monotonic() + _EMPTY_AFTER

    def stored(self, messages: int) -> None:
        """Call at each turn, once all that came is acknowledged."""
        now = time.monotonic()
        if has_stalled := now > self._stored_at + _STALL:
            self._empty_by = now + _LONGEST_EMPTYING
        if has_stalled or (self._empty_at and messages >= _WINDOW and now < self._empty_by):
            self._empty_at = max(self._empty_at, now + _EMPTY_AFTER)
        elif now >= self._empty_at:
            self._empty_at = 0
        self._stored_at = now


class Takeovers:
    def __init__(self, client_id: str) -> None:
        self.count = 0
        self._client_id = client_id
        self._words, self._last = "", -math.inf
        self._hang_ups: deque[float] = deque(maxlen=_HANG_UPS)
        self._is_connected = False

    @property
    def problem(self) -> str | None:
        return self._words if time.monotonic() < self._last + _OVER_AFTER else None

    def connected(self, resumed: bool) -> None:
        self._is_connected = True
        if not resumed:
            self.forget()
        elif len(self._hang_ups) == _HANG_UPS and time.monotonic() < self._hang_ups[0] + _WITHIN:
            self._note("seems to have taken")

    def disconnected(self, reason: ReasonCode | None) -> None:
        if reason is not None and reason.value == TAKEN_OVER:
            self._note("has taken")
        if reason is None and self._is_connected:
            self._hang_ups.append(time.monotonic())
        else:
            self.forget()
        self._is_connected = False

    def forget(self) -> None:
        self._hang_ups.clear()

    def _note(self, verb: str) -> None:
        was_known = self.problem is not None
        self.count, self._last = self.count + 1, time.monotonic()
        self._words = (
            f"another client {verb} over the session {self._client_id}, and gets part of the input. "
            "Stop the daemon that runs on a copy of this state, or restore it with --new-session"
        )
        if not was_known:
            log.error("%s", self._words)
