"""An alert as Alertmanager takes it. Its labels identify it there, so they come from its firing alone."""

from typing import Any

from streamfesn.daemon.alert_history import entry
from streamfesn.daemon.store.alerts import Kept
from streamfesn.wire.encode import iso

# Alertmanager ends an alert that is not renewed for this long. A daemon that is down over a weekend
# must not look like a recovery, and one that is gone for good must not page for ever.
LEASE = 3 * 86400
_FIGURES = ("value", "expected", "when", "probability", "peak", "capacity", "last_heard", "start", "end")


def postable(kept: Kept, daemon: str, now: float) -> dict[str, Any]:
    """`now` is Alertmanager's time, or up to a second before it.

    It does not wait for the rest of a group whose first alert began over `group_wait` ago. So each alert
    starts there as it is sent; Alertmanager keeps the earliest such time, and `start` has the true one.
    """
    fired = entry(kept, kept.firing)
    cell, kind, cause, scope = fired["cell"], fired["kind"], fired.get("cause"), fired["scope"]
    is_outage = cause == "sleeping" or (kind == "silent" and scope != "cell")
    labels = {
        "alertname": f"Streamfesn{kind.title()}",
        "severity": "critical" if is_outage else "warning",
        "daemon": daemon,
        "stream": kept.stream,
        "scope": scope,
        "cell": cell,
        "group": kept.groups[0] if kept.groups else None,
        "groups": f",{','.join(kept.groups)}," if kept.groups else None,
        "kind": kind,
        "cause": cause,
    }
    annotations = {name: str(fired[name]) for name in _FIGURES if fired.get(name) is not None}
    annotations["summary"] = f"{cell or f'The feed of {kept.stream}'}: {fired['summary']}"
    if kept.resolved:
        annotations["resolution"] = entry(kept, kept.resolved)["summary"]
    starts, ends = (now, now) if kept.resolved else (now + 1, now + LEASE)
    return {
        "labels": {name: value for name, value in labels.items() if value},
        "annotations": annotations,
        "startsAt": iso(int(starts)),
        "endsAt": iso(int(ends)),
    }
