"""The JSON API. docs/status-page.md describes each answer."""

import time
from collections.abc import Callable
from typing import Any, TypeVar, get_args

import msgspec

from streamfesn.circuits.samples import Trace
from streamfesn.daemon.http.alerts import alerts
from streamfesn.daemon.http.cells import CellDetail, CellSearch, Found, Only, Order, describe, search
from streamfesn.daemon.http.records import Filters, page_of
from streamfesn.daemon.store.records import RecordSearch
from streamfesn.daemon.view import View
from streamfesn.engine.summary import Ranking, Summary
from streamfesn.errors import InputError
from streamfesn.traffic.alerts.alert import Kind
from streamfesn.wire.verdicts import verdict_fields

T = TypeVar("T")
Query = dict[str, str]

_MOST_RANKED = 1000
_RECENT_VERDICTS = 100


class NotFound(InputError):
    """The query names a cell, circuit or response that is not there."""


def status(view: View, query: Query) -> dict[str, Any]:
    with view.engine() as engine:
        summary = Summary.of(engine)
        zones = {name: stream.fleet.settings.timezone for name, stream in engine.streams.items()}
    return {"health": view.health, "now": time.time(), "timezones": zones} | msgspec.structs.asdict(summary)


def ranking(view: View, query: Query) -> Ranking:
    count = _count(query)
    with view.engine() as engine:
        return Ranking.of(engine.stream(query.get("stream")), count)


def cells(view: View, query: Query) -> Found:
    wanted = CellSearch(
        text=query.get("q", ""),
        alert=_choice(query, "alert", Kind),
        only=_choice(query, "only", Only),
        order=_choice(query, "order", Order, "congestion"),
    )
    return search(view, query.get("stream"), wanted, _count(query))


def cell(view: View, query: Query) -> CellDetail:
    return _named(query, "cell", lambda name: describe(view, query.get("stream"), name))


def circuit(view: View, query: Query) -> dict[str, Any]:
    with view.engine() as engine:
        station = _named(query, "circuit", engine.stations.get)
        good, frozen = station.settings.good, station.frozen
        detail = {"stats": station.stats(), "good": good, "frozen": frozen}
    with view.records() as kept:
        found = kept.find(RecordSearch(query["circuit"]), newest_first=True, limit=_RECENT_VERDICTS)
        return detail | {"recent": [verdict_fields(record.test.verdict) for record in found]}


def records(view: View, query: Query) -> dict[str, Any]:
    filters, count = Filters.of(query), _count(query)
    with view.engine() as engine:
        good = engine.stations.settings_of(filters.circuit).good
    with view.records() as kept:
        return page_of(kept, filters.search(good), count)


def trace(view: View, query: Query) -> Trace:
    filters = Filters.of(query)

    def of(id: str) -> Trace | None:
        with view.records() as kept:
            found = list(
                kept.find(RecordSearch(filters.circuit, id, filters.test), newest_first=True, limit=1)
            )
            tests = [kept.with_samples(record) for record in found]
        with view.engine() as engine:
            station = engine.stations.get(filters.circuit)
            return Trace.of(tests[0], station.diagnoser if station else None) if tests else None

    return _named(query, "id", of)


def _count(query: Query) -> int:
    count = query.get("count", "20")
    if not (count.isdecimal() and len(count) < 9 and 1 <= int(count) <= _MOST_RANKED):
        raise InputError(f"count must be from 1 to {_MOST_RANKED}")
    return int(count)


def _choice(query: Query, key: str, literal: object, default: str | None = None) -> Any:
    if key in query and query[key] not in get_args(literal):
        raise InputError(f"{key} must be one of {', '.join(get_args(literal))}")
    return query.get(key, default)


def _named(query: Query, key: str, find: Callable[[str], T | None]) -> T:
    if key not in query:
        raise InputError(f"the query needs `{key}`")
    if (found := find(query[key])) is None:
        raise NotFound(f"nothing is kept for the {key} {query[key]!r:.300}")
    return found


ENDPOINTS: dict[str, Callable[[View, Query], Any]] = {
    f"/api/{endpoint.__name__}": endpoint
    for endpoint in (status, ranking, cells, cell, alerts, circuit, records, trace)
}
