"""Finding cells, and what the API says of one."""

import heapq
from typing import Literal, Self

import numpy as np
from msgspec import Struct

from streamfesn.daemon.view import View
from streamfesn.engine.stream import Stream
from streamfesn.traffic.alerts.alerts import Kind, figure
from streamfesn.traffic.alerts.ranking import Ranked, nearest_congestion, worst_forecast

Order = Literal["congestion", "error", "name"]

_AT_ONCE = 100  # cells described in one hold of the engine, which then lasts a few milliseconds
# Cells that one ranking leaves out follow in the other's order, and the rest by name.
_RANKINGS = {
    "congestion": (nearest_congestion, worst_forecast),
    "error": (worst_forecast, nearest_congestion),
    "name": (),
}


class Cell(Struct):
    cell: str
    origin: int | None  # its newest hour
    firing: list[Kind]
    congestion: Ranked | None
    error: Ranked | None


class Found(Struct):
    matches: int
    cells: list[Cell]


class CellDetail(Cell):
    timezone: str
    level: float
    capacity: float  # NaN if it has none
    history: dict[str, list[float]]
    forecast: dict[str, list[float]] | None

    @classmethod
    def of(cls, stream: Stream, row: int) -> Self:
        fleet = stream.fleet
        (cell,) = _cells(stream, [row])
        ts, value = fleet.history(row)
        made = fleet.standing([row])._asdict()
        forecast = {key: [*map(figure, made[key][0].tolist())] for key in ("yhat", "lower", "upper")}
        return cls(
            *(cell.cell, cell.origin, cell.firing, cell.congestion, cell.error),
            timezone=fleet.settings.timezone,
            level=fleet.settings.level,
            capacity=float(stream.alerts.capacities(fleet, np.array([row]))[0]),
            history={"ts": ts.tolist(), "value": value.tolist()},
            forecast=None if fleet.forecast_origins[row] < 0 else forecast,
        )


def search(
    view: View, stream_name: str | None, text: str, alert: Kind | None, order: Order, count: int
) -> Found:
    """The first cells whose names hold `text`, led by the very name. Messages go on between the steps."""
    with view.engine() as engine:
        stream = engine.stream(stream_name)
        names = list(stream.fleet.names)
        firing = np.flatnonzero(stream.alerts.flags()[alert]) if alert else None
        exact = stream.fleet.find(text)

    wanted = text.strip().casefold()
    rows = range(len(names)) if firing is None else firing.tolist()
    matching = [row for row in rows if names[row] and wanted in names[row].casefold()]
    among = np.array(matching, np.int64) if wanted or alert else None

    chosen = dict.fromkeys([text] if exact is not None and exact in matching else [])
    for ranking in _RANKINGS[order]:
        if len(chosen) < count:
            with view.engine() as engine:
                stream = engine.stream(stream_name)
                chosen |= dict.fromkeys(r.cell for r in ranking(stream.fleet, stream.alerts, count, among))
    if len(chosen) < count:
        chosen |= dict.fromkeys(heapq.nsmallest(count, map(names.__getitem__, matching)))

    first, cells = list(chosen)[:count], []
    for start in range(0, len(first), _AT_ONCE):
        with view.engine() as engine:
            stream = engine.stream(stream_name)
            found = map(stream.fleet.find, first[start : start + _AT_ONCE])
            cells += _cells(stream, [row for row in found if row is not None])
    return Found(len(matching), cells)


def _cells(stream: Stream, rows: list[int]) -> list[Cell]:
    fleet, alerts, index = stream.fleet, stream.alerts, np.array(rows, np.int64)
    congestion = {r.cell: r for r in nearest_congestion(fleet, alerts, len(rows), index)}
    error = {r.cell: r for r in worst_forecast(fleet, alerts, len(rows), index)}
    names = [fleet.names[row] for row in rows]
    return [
        Cell(
            name,
            origin if origin >= 0 else None,
            alerts.firing_for(row),
            congestion.get(name),
            error.get(name),
        )
        for row, name, origin in zip(rows, names, fleet.origins[index].tolist(), strict=True)
    ]
