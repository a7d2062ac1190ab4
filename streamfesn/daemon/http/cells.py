"""Finding cells, and what the API says of one."""

import heapq
import time
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.daemon.view import View
from streamfesn.engine.stream import Stream
from streamfesn.traffic.alerts.alert import Kind, figure
from streamfesn.traffic.alerts.ranking import Ranked, nearest_congestion, worst_forecast
from streamfesn.traffic.past import CellPast

Order = Literal["congestion", "error", "name"]
Only = Literal["cells", "groups"]

_AT_ONCE = 100  # cells described in one hold of the engine, which then lasts a few milliseconds
_DAY = 24 * 3600
# Cells that one ranking leaves out follow in the other's order, and the rest by name.
_RANKINGS = {
    "congestion": (nearest_congestion, worst_forecast),
    "error": (worst_forecast, nearest_congestion),
    "name": (),
}


class Cell(Struct):
    cell: str
    is_group: bool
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
    groups: list[str]  # that it is in
    members: list[str]  # of a group
    history: dict[str, list[float]]
    announced: dict[str, list[int]]  # the hours of each kind of window
    forecast: dict[str, list[float]] | None
    outlook: dict[str, float | None] | None
    past: dict[str, Any]  # the forecasts of the kept hours, made again


class CellSearch(Struct, frozen=True, kw_only=True):
    text: str = ""  # in the name
    alert: Kind | None = None
    only: Only | None = None
    order: Order = "congestion"


def describe(view: View, stream_name: str | None, name: str) -> CellDetail | None:
    """The engine is held only while the cell's figures are copied."""
    with view.engine() as engine:
        stream = engine.stream(stream_name)
        fleet = stream.fleet
        if (row := fleet.find(name)) is None:
            return None
        (cell,), kept = _cells(stream, [row]), CellPast.of(fleet, row)
        standing = fleet.standing([row])
        capacity = float(stream.alerts.capacities(fleet, np.array([row]))[0])
        outlook = _outlook(stream, row) if standing.origin[0] >= 0 else None
    past = kept.forecasts()
    return CellDetail(
        *(name, cell.is_group, cell.origin, cell.firing, cell.congestion, cell.error),
        timezone=kept.settings.timezone,
        level=kept.settings.level,
        capacity=capacity,
        groups=kept.groups(),
        members=kept.plan.groups.get(name, []),
        history={"ts": kept.ts.tolist(), "value": kept.values.tolist()},
        announced={kind: ts.tolist() for kind, ts in kept.announced().items()},
        forecast=_band(standing) if outlook else None,
        outlook=outlook,
        past={"ahead": past.ahead, "ts": past.ts.tolist()} | _band(past),
    )


def search(view: View, stream_name: str | None, wanted: CellSearch, count: int) -> Found:
    """The first cells that are `wanted`, led by the very name. Messages go on between the steps."""
    with view.engine() as engine:
        stream = engine.stream(stream_name)
        names, origins = list(stream.fleet.names), stream.fleet.origins.copy()
        rows = np.flatnonzero(stream.alerts.flags()[wanted.alert]) if wanted.alert else np.arange(len(names))
        if wanted.only:
            rows = rows[stream.fleet.is_group(rows) == (wanted.only == "groups")]
        exact, watermark = stream.fleet.find(wanted.text), stream.fleet.watermark

    text = wanted.text.strip().casefold()
    matching = [row for row in rows.tolist() if names[row] and text in names[row].casefold()]
    chosen = dict.fromkeys([wanted.text] if exact is not None and exact in matching else [])
    for among in _by_age(np.array(matching, np.int64), origins, watermark):
        for ranking in _RANKINGS[wanted.order]:
            if len(among) and len(chosen) < count:
                with view.engine() as engine:
                    stream = engine.stream(stream_name)
                    ranked = ranking(stream.fleet, stream.alerts, count, among)
                chosen |= dict.fromkeys(entry.cell for entry in ranked)
    if len(chosen) < count:
        chosen |= dict.fromkeys(heapq.nsmallest(count, map(names.__getitem__, matching)))

    first, cells = list(chosen)[:count], []
    for start in range(0, len(first), _AT_ONCE):
        with view.engine() as engine:
            stream = engine.stream(stream_name)
            found = map(stream.fleet.find, first[start : start + _AT_ONCE])
            cells += _cells(stream, [row for row in found if row is not None])
    return Found(len(matching), cells)


def _by_age(rows: NDArray[np.int64], origins: NDArray[np.int64], watermark: int) -> list[NDArray[np.int64]]:
    """Those heard in the last day; then, for a fleet of old data, those of its own last day."""
    live = origins[rows] >= time.time() - _DAY
    return [rows[live], rows[~live & (np.abs(origins[rows] - watermark) <= _DAY)]]


def _band(forecasts: Any) -> dict[str, list[float]]:
    keys = ("yhat", "lower", "upper")
    return {key: [*map(figure, getattr(forecasts, key).ravel().tolist())] for key in keys}


def _outlook(stream: Stream, row: int) -> dict[str, float | None]:
    (outlook,) = stream.alerts.outlooks(stream.fleet, np.array([row]))
    return {
        key: figure(value) if isinstance(value, float) else value if value >= 0 else None
        for key, value in zip(outlook.dtype.names, outlook.item(), strict=True)
    }


def _cells(stream: Stream, rows: list[int]) -> list[Cell]:
    fleet, alerts, index = stream.fleet, stream.alerts, np.array(rows, np.int64)
    congestion = {r.cell: r for r in nearest_congestion(fleet, alerts, len(rows), index)}
    error = {r.cell: r for r in worst_forecast(fleet, alerts, len(rows), index)}
    columns = rows, fleet.is_group(index).tolist(), fleet.origins[index].tolist()
    return [
        Cell(
            name := fleet.names[row],
            is_group,
            origin if origin >= 0 else None,
            alerts.firing_for(row),
            congestion.get(name),
            error.get(name),
        )
        for row, is_group, origin in zip(*columns, strict=True)
    ]
