"""The engine's figures as plain data, for the metrics, the API and the command line."""

from typing import Self

import numpy as np
from msgspec import Struct

from streamfesn.circuits.station import Stats
from streamfesn.engine.engine import Engine
from streamfesn.engine.stream import Stream
from streamfesn.traffic.alerts.ranking import Ranked, nearest_congestion, worst_forecast


class StreamSummary(Struct):
    """Lists are by horizon. A figure that is not known yet is NaN, and null in JSON."""

    cells: int
    groups: int
    calendar: str | None  # the country whose holidays apply
    watermark: int | None
    expected: int  # cells, in the fleet's last complete hour
    heard: int
    readings: dict[str, int]
    incomplete_hours: int
    error: list[float]  # mean absolute, over the cell's level
    naive_error: list[float]  # of "same hour yesterday"
    relative_error: float  # over all horizons; below 1 beats the naive forecast
    level: float
    coverage: list[float]
    drifts: int
    firing: dict[str, int]
    feed_is_silent: bool

    @classmethod
    def of(cls, stream: Stream) -> Self:
        fleet, alerts = stream.fleet, stream.alerts
        scores = fleet.scores()
        naive = float(np.nansum(scores.naive_error))
        expected, heard = alerts.attendance(fleet)
        return cls(
            cells=len(fleet) - int(fleet.is_group().sum()),
            groups=len(fleet.plan.groups),
            calendar=fleet.settings.calendar_country,
            watermark=fleet.watermark if fleet.watermark >= 0 else None,
            expected=expected,
            heard=heard,
            readings=dict(stream.readings),
            incomplete_hours=stream.incomplete_hours,
            error=scores.error.tolist(),
            naive_error=scores.naive_error.tolist(),
            relative_error=float(np.nansum(scores.error)) / naive if naive else np.nan,
            level=fleet.settings.level,
            coverage=scores.coverage.tolist(),
            drifts=scores.drifts,
            firing=alerts.firing(),
            feed_is_silent=alerts.feed_is_silent,
        )


class CircuitSummary(Struct):
    stats: Stats
    good: str
    frozen: bool


class Summary(Struct):
    last_arrival: float | None
    messages: dict[str, int]
    rejections: dict[str, int]
    streams: dict[str, StreamSummary]
    circuits: dict[str, CircuitSummary]

    @classmethod
    def of(cls, engine: Engine) -> Self:
        return cls(
            last_arrival=engine.last_arrival,
            messages=dict(engine.messages),
            rejections=dict(engine.rejections),
            streams={name: StreamSummary.of(stream) for name, stream in engine.streams.items()},
            circuits={
                name: CircuitSummary(station.stats(), station.settings.good, station.frozen)
                for name, station in engine.stations.items()
            },
        )


class Ranking(Struct):
    congestion: list[Ranked]
    error: list[Ranked]

    @classmethod
    def of(cls, stream: Stream, count: int) -> Self:
        fleet, alerts = stream.fleet, stream.alerts
        return cls(nearest_congestion(fleet, alerts, count), worst_forecast(fleet, alerts, count))
