"""The history of alerts: the sink that keeps it, and its entries as users get them."""

from typing import Any

from streamfesn.daemon.sink import Applied, Sink
from streamfesn.daemon.store.alerts import FIRING, AlertHistory, AlertSearch, Kept, Published
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.engine.batch import Command, Tick
from streamfesn.engine.engine import Engine
from streamfesn.engine.events import AlertChanged, CommandRefused, Event
from streamfesn.traffic.alerts.alert import Alert
from streamfesn.wire.alerts import alert_fields, summary
from streamfesn.wire.encode import iso
from streamfesn.wire.topics import DEFAULT_STREAM


class AlertSink:
    def write(self, ledger: Ledger, applied: Applied) -> None:
        history, batch = AlertHistory(ledger), applied.batch
        if changes := [event for event in applied.events if isinstance(event, AlertChanged)]:
            history.write(changes, batch.now)
        match batch:
            case Tick():
                history.expire(batch.now)
            case Command(action="rename") if not any(isinstance(e, CommandRefused) for e in applied.events):
                history.rename(batch.stream or DEFAULT_STREAM, batch.name, batch.new_name)


def reconcile(
    ledger: Ledger, engine: Engine, now: float, sink: Sink, before_upgrade: list[AlertChanged] | None
) -> None:
    """Have the history fire what the engine does, as after an upgrade, a salvage or a stream's removal.

    A journal that other code wrote may replay to other alerts than were published. `before_upgrade` is
    then what fired in its snapshot, and `sink` is told of the rest. Format 1 has no history to say which
    of those were published, so some come twice.
    """
    history = AlertHistory(ledger)
    kept = {_key(kept.stream, kept.firing.alert) for kept in history.find(FIRING, AlertSearch())}
    firing = {_key(change.stream, change.alert): change for change in engine.firing_alerts()}
    changes = [change for key, change in firing.items() if key not in kept]
    for stream, cell, kind in kept - firing.keys():
        changes.append(AlertChanged(stream, Alert(cell, kind, "resolved", int(now), "reset")))
    if changes:
        with ledger.transaction():
            history.write(changes, now, has_start=False)
            if before_upgrade is not None:
                told = {(_key(change.stream, change.alert), "firing") for change in before_upgrade}
                untold: list[Event] = [
                    change
                    for change in changes
                    if change.stream in engine.settings.streams
                    and (_key(change.stream, change.alert), change.alert.state) not in told
                ]
                sink.write(ledger, Applied(engine.batches, Tick(now), [], untold))


def _key(stream: str, alert: Alert) -> tuple[str, str | None, Any]:
    return stream, alert.cell, alert.kind


def entry(kept: Kept, message: Published) -> dict[str, Any]:
    """One of an alert's messages as it was published, with what is known of the alert as a whole."""
    cell = message.alert.cell
    renamed = {"renamed_to": kept.cell} if cell is not None and kept.cell != cell else {}
    return (
        alert_fields(message.alert)
        | renamed
        | {
            "stream": kept.stream,
            "scope": "feed" if cell is None else "group" if cell in kept.groups else "cell",
            "groups": kept.groups,
            "start": iso(kept.firing.alert.ts) if kept.has_start else None,
            "end": iso(kept.resolved.alert.ts) if kept.resolved else None,
            "published": iso(int(message.at)),
            "summary": summary(message.alert),
        }
    )
