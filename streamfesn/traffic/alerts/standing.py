"""The alerts that are firing, with the figures of now, for whoever did not see them fire."""

from collections.abc import Iterator

import numpy as np

from streamfesn.traffic.alerts.alert import Alert, figure, moment
from streamfesn.traffic.alerts.alerts import Alerts
from streamfesn.traffic.fleet import Fleet


def standing_alerts(fleet: Fleet, alerts: Alerts) -> Iterator[Alert]:
    firing = {kind: np.flatnonzero(flags) for kind, flags in alerts.flags().items()}
    names, origins = fleet.names, fleet.origins
    if alerts.feed_is_silent:
        yield Alert(None, "silent", "firing", alerts.live_hour, last_heard=moment(alerts.live_hour))
    for row, ts in zip(firing["silent"].tolist(), alerts.last_heard(fleet, firing["silent"]), strict=True):
        yield Alert(names[row], "silent", "firing", alerts.live_hour, last_heard=moment(ts))

    rows = firing["anomaly"]
    for row, value in zip(rows.tolist(), fleet.values_at(rows, origins[rows]), strict=True):
        read = None if np.isnan(value) else figure(value)
        yield Alert(names[row], "anomaly", "firing", int(origins[row]), alerts.anomaly_cause(row), read)

    rows = firing["congestion"]
    judged = rows[(fleet.forecast_origins[rows] >= 0) & ~np.isnan(alerts.capacities(fleet, rows))]
    outlooks = dict(zip(judged.tolist(), alerts.outlooks(fleet, judged), strict=True)) if len(judged) else {}
    for row in rows.tolist():
        alert = Alert(names[row], "congestion", "firing", int(origins[row]))
        if (outlook := outlooks.get(row)) is not None:
            alert.probability, alert.capacity = float(outlook["congestion"]), float(outlook["capacity"])
            alert.peak, alert.when = figure(outlook["peak"]), moment(outlook["when"])
        yield alert
