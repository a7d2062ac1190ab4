"""The sink that keeps rejected messages in the quarantine, and logs a sample of them."""

import logging
import math
import time

from streamfesn.daemon.sink import Applied
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.wire.decode import Rejection

log = logging.getLogger(__name__)

_LOG_EVERY = 10.0  # seconds


class RejectionSink:
    def __init__(self) -> None:
        self._logged_at = -math.inf

    def write(self, ledger: Ledger, applied: Applied) -> None:
        first = {e.source: e.reason for e in reversed(applied.events) if isinstance(e, Rejection)}
        if not (rejected := [(applied.messages[source], first[source]) for source in sorted(first)]):
            return
        ledger.quarantine(rejected)
        if time.monotonic() - self._logged_at >= _LOG_EVERY:
            self._logged_at, (message, reason) = time.monotonic(), rejected[0]
            log.warning("rejected on %.200r: %s (`streamfesn quarantine` lists all)", message.topic, reason)
