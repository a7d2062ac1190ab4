"""Long work, as systemd and the log see it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from streamfesn.daemon import systemd

log = logging.getLogger(__name__)

_BEAT = 1.0  # seconds between two words to systemd
_LONGEST_TASK = 3600.0  # one that takes longer has hung, and is left to the watchdog
_LOG_AFTER, _LOG_EVERY = 2.0, 10.0


class Progress:
    def __init__(self) -> None:
        self.task: str | None = None  # what holds the main loop; it may be reworded as it goes
        self._busy_since: float | None = None
        self._logged_at: float | None = None

    @contextmanager
    def doing(self, task: str) -> Iterator[None]:
        """For what cannot be cut into steps, such as a snapshot: a thread keeps systemd waiting meanwhile."""
        outer, self.task = self.task, task
        done = threading.Event()
        if outer is None:
            threading.Thread(target=self._beat, args=(done,), daemon=True).start()
        try:
            yield
        finally:
            done.set()
            self.task = outer

    def note(self, work: str | None) -> None:
        """Log what is left of the work that runs in steps, once it has lasted, and its end."""
        now = time.monotonic()
        if work is None:
            if self._logged_at is not None and self._busy_since is not None:
                log.info("caught up, after %.0f s", now - self._busy_since)
            self._busy_since = self._logged_at = None
        elif self._busy_since is None:
            self._busy_since = now
        elif now >= (self._logged_at + _LOG_EVERY if self._logged_at else self._busy_since + _LOG_AFTER):
            self._logged_at = now
            log.info("%s", work)

    def _beat(self, done: threading.Event) -> None:
        start = logged_at = time.monotonic()
        while not done.wait(_BEAT) and (now := time.monotonic()) < start + _LONGEST_TASK:
            systemd.notify("WATCHDOG=1", "EXTEND_TIMEOUT_USEC=60000000", f"STATUS={self.task}")
            if now >= logged_at + _LOG_EVERY:
                logged_at = now
                log.info("%s", self.task)
