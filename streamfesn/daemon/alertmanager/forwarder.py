"""Keeps Alertmanager in step with the history of alerts, from a thread that nothing else waits for.

Alertmanager keeps alerts in memory alone. So all that are firing go to it again each minute, and as soon
as it is back from an outage. The history is the queue: what resolves meanwhile is sent from there.
"""

import logging
import threading
import time
from contextlib import closing

from streamfesn.daemon.alertmanager.client import Client, Interrupted, Undelivered
from streamfesn.daemon.alertmanager.labels import postable
from streamfesn.daemon.alertmanager.settings import AlertmanagerSettings
from streamfesn.daemon.health import Forwarding
from streamfesn.daemon.store.alerts import FIRING, RESOLVED, AlertHistory, AlertSearch, Kept, Order
from streamfesn.daemon.store.ledger import Ledger

log = logging.getLogger(__name__)

_LOOK_EVERY, _RETRY_EVERY, _RENEW_EVERY = 0.25, 2.0, 60.0  # seconds
_PROBE_EVERY = 3.0  # an empty request shows an outage, and is too frequent for a proxy to close the line
_DELIVERED = "alertmanager_delivered"
_AT_ONCE = 250  # alerts in a request: about 150 KB, where proxies allow a megabyte


class Forwarder:
    def __init__(self, settings: AlertmanagerSettings, ledger: Ledger, daemon: str) -> None:
        self.trouble: str | None = None
        self._client, self._folder, self._daemon = Client(settings), ledger.path.parent, daemon
        # The messages up to which Alertmanager has heard of all that resolved, and of all that fired.
        self._delivered, self._announced = ledger.get(_DELIVERED, 0), 0
        self._newest = self._failures = 0
        self._renew_at = self._probe_at = 0.0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="alertmanager", daemon=True)
        self._thread.start()

    @property
    def health(self) -> Forwarding:
        waiting = max(self._newest - self._delivered, 0)
        return Forwarding(self.trouble is None, waiting, self._failures)

    def record(self, ledger: Ledger) -> None:
        """Call from the ledger's own thread. After a crash, what was sent since then is sent again."""
        if ledger.get(_DELIVERED, 0) != self._delivered:
            ledger.put(_DELIVERED, self._delivered)

    def close(self) -> None:
        """A request that hangs is left behind."""
        self._stop.set()
        self._thread.join(_LOOK_EVERY)

    def _run(self) -> None:
        with closing(self._client), closing(Ledger(self._folder, read_only=True)) as ledger:
            while not self._stop.is_set():
                try:
                    self._catch_up(AlertHistory(ledger))
                except Interrupted as error:
                    if self._renew_at:  # the first of a run is what any restart looks like
                        self._renew_at = self._probe_at = 0
                    else:
                        self._fail(error)
                except Exception as error:
                    self._fail(error)
                else:
                    if self.trouble:
                        log.info("Alertmanager takes alerts again")
                    self.trouble = None
                self._stop.wait(_RETRY_EVERY if self.trouble else _LOOK_EVERY)

    def _fail(self, error: Exception) -> None:
        trouble = f"Alertmanager does not take alerts: {error}"
        if trouble != self.trouble:
            log.error(
                "%s; they are kept, and we keep trying", trouble, exc_info=not isinstance(error, Undelivered)
            )
        self.trouble, self._failures = trouble, self._failures + 1
        self._renew_at = self._probe_at = 0

    def _catch_up(self, history: AlertHistory) -> None:
        """What has resolved goes first, since an alert of the same labels may have fired after it."""
        newest = self._newest = history.newest
        known = self._announced
        if time.monotonic() >= self._probe_at:
            self._post([])
        self._send(history, RESOLVED, self._delivered, newest)
        self._send(history, FIRING, known, newest)
        self._delivered = self._announced = newest
        if time.monotonic() >= self._renew_at:
            self._send(history, FIRING, 0, known)
            self._renew_at = time.monotonic() + _RENEW_EVERY

    def _send(self, history: AlertHistory, order: Order, after: int, last: int) -> None:
        while some := [
            *history.find(order, AlertSearch(after=after, before=last + 1), _AT_ONCE, rising=True)
        ]:
            self._post(some)
            after = (some[-1].resolved or some[-1].firing).number

    def _post(self, alerts: list[Kept]) -> None:
        now = self._client.now
        self._client.post([postable(kept, self._daemon, now) for kept in alerts])
        self._probe_at = time.monotonic() + _PROBE_EVERY
