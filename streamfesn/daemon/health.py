"""The daemon's own condition, as the metrics, the status page and `streamfesn status` show it."""

from msgspec import Struct


class Trouble(Struct, frozen=True):
    text: str
    since: float
    fails: bool = False  # it is one of the `problems`, which fail the health check
    count: int | None = None  # of losses since then, with the time and the reason of the last
    last: float | None = None
    reason: str | None = None


class Forwarding(Struct, frozen=True):
    """Of alerts, to Alertmanager."""

    up: bool
    waiting: int  # messages that it has yet to hear of
    failures: int


class Health(Struct, frozen=True, kw_only=True):
    ready: bool = False  # subscribed and warmed up
    problems: list[str] = []  # each in a sentence; none if healthy
    stalled: bool = False  # the one problem that a restart may mend
    troubles: list[Trouble] = []  # those, and all else that needs a look
    connected: bool = False
    disk_writable: bool = True
    backlog: int = 0  # messages in the inbox
    pending_cells: int = 0  # that wait to be learned again
    task: str | None = None  # what holds the daemon just now, such as a snapshot
    waiting_forecasts: int = 0
    waiting_events: int = 0
    quarantined: int = 0
    published: dict[str, int] = {}
    refused_publishes: int = 0
    refused_subscriptions: int = 0
    dropped_events: int = 0
    sessions_lost: int = 0
    broker_drops: int | None = None
    takeovers: int = 0  # of our session, since the daemon started
    qos_0_messages: int = 0  # since the daemon started
    alertmanager: Forwarding | None = None
    engine_failures: int = 0
    store_bytes: int = 0
    free_bytes: int = 0

    @property
    def work(self) -> str | None:
        """What is left to do, in words."""
        parts = [
            self.pending_cells and f"{self.pending_cells:,} cells wait to be learned again",
            self.backlog and f"{self.backlog:,} messages wait in the inbox",
        ]
        return "; ".join(part for part in parts if isinstance(part, str)) or None
