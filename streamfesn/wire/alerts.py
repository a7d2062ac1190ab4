"""An alert as a payload's fields, and in words."""

from typing import Any

import msgspec

from streamfesn.traffic.alerts.alert import Alert
from streamfesn.wire.encode import iso

_ANOMALIES = {"sleeping": "Asleep", "high": "Far above its forecast", "low": "Far below its forecast"}
_ENDINGS = {
    "reset": "Ended by a reset",
    "renamed": "Ended by a renaming",
    "announced": "Ended by an announced window",
    "replaced": "Replaced by an anomaly of another cause",
    "expired": "Its forecast has run out",
}
_RECOVERIES = {
    "anomaly": "Ordinary again",
    "congestion": "No longer likely to congest",
    "silent": "Heard again",
}


def alert_fields(alert: Alert) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(alert)
    return fields | {"ts": iso(alert.ts)}


def summary(alert: Alert) -> str:
    """A sentence with the alert's figures, to follow its cell's name."""
    if alert.state == "resolved":
        what = _ENDINGS.get(alert.cause or "", _RECOVERIES[alert.kind])
    elif alert.kind == "anomaly":
        what = _ANOMALIES.get(alert.cause or "", "Far from its forecast")
    else:
        what = "Congestion is forecast" if alert.kind == "congestion" else "Silent"
    figures = [
        alert.value is not None and f"it read {_number(alert.value)}",
        alert.expected is not None and f"against a forecast of {_number(alert.expected)}",
        alert.probability is not None and f"a chance of {alert.probability:.0%}",
        alert.when and f"from {iso(int(alert.when.timestamp()))},",
        alert.peak is not None and f"with a peak of {_number(alert.peak)}",
        alert.capacity is not None and f"and a capacity of {_number(alert.capacity)}",
        alert.last_heard and f"its last hour was {iso(int(alert.last_heard.timestamp()))}",
    ]
    told = " ".join(figure for figure in figures if isinstance(figure, str))
    return f"{what}: {told}" if told else what


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"
