"""A fleet's forecasts or outlooks as CSV, a slice at a time. The daemon's API and the files share it."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from streamfesn.compiled import Array
from streamfesn.engine.settings import StreamSettings
from streamfesn.files import forecast_csv
from streamfesn.traffic.alerts.alerts import Alerts
from streamfesn.traffic.fleet import Fleet, Forecasts
from streamfesn.traffic.replay import Progress, Replay
from streamfesn.wire.lines import Picked

_HOURS_A_SLICE = 50_000  # forecast hours: a few megabytes of text


class Slice(NamedTuple):
    """Copies, which stay good while the fleet goes on."""

    rows: Array
    names: list[str]
    forecasts: Forecasts
    outlooks: Array | None

    @classmethod
    def of(cls, fleet: Fleet, alerts: Alerts, names: list[str], outlook: bool) -> Self:
        """Of those `names` that have a forecast."""
        rows = np.array([row for row in map(fleet.find, names) if row is not None], np.int64)
        rows = rows[fleet.forecast_origins[rows] >= 0]
        outlooks = alerts.outlooks(fleet, rows) if outlook else None
        return cls(rows, [fleet.names[row] for row in rows.tolist()], fleet.standing(rows), outlooks)

    def csv(self, settings: StreamSettings) -> bytes:
        if not self.names:
            return b""
        cells = Picked(forecast_csv.name_fields(self.names), np.arange(len(self.names)))
        if self.outlooks is not None:
            return bytes(forecast_csv.outlook_rows(cells, self.outlooks, settings.forecast.timezone))
        return bytes(
            forecast_csv.forecast_rows(cells, self.forecasts, settings.forecast.timezone, settings.bounds)
        )


def header(outlook: bool) -> bytes:
    return forecast_csv.header(forecast_csv.OUTLOOK_COLUMNS if outlook else forecast_csv.FORECAST_COLUMNS)


def sliced(names: list[str], horizon: int) -> Iterator[list[str]]:
    """The names in order."""
    names, size = sorted(filter(None, names)), min(_HOURS_A_SLICE // horizon, 2000)
    return (names[first : first + size] for first in range(0, len(names), size))


def replayed_csv(
    replay: Replay, settings: StreamSettings, outlook: bool, on_progress: Progress | None = None
) -> Iterator[bytes]:
    """The replay is done by the time that this returns."""
    fleet, alerts = replay.to_the_end(on_progress, outlooks=outlook), Alerts(settings.alerts)
    alerts.set_capacities(settings.capacities, settings.plan)

    def chunks() -> Iterator[bytes]:
        yield header(outlook)
        for names in sliced(fleet.names, fleet.settings.horizon):
            yield Slice.of(fleet, alerts, names, outlook).csv(settings)

    return chunks()
