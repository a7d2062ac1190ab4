"""The API's view of the history of alerts. It is read from the ledger, so the engine never waits for it."""

import heapq
import time
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from streamfesn.daemon.alert_history import entry
from streamfesn.daemon.store.alerts import (
    FIRED,
    FIRING,
    RESOLVED,
    AlertHistory,
    AlertSearch,
    Kept,
    Order,
    Published,
)
from streamfesn.daemon.view import View
from streamfesn.errors import InputError
from streamfesn.traffic.alerts.alert import Kind
from streamfesn.wire.times import moment

_MOST = 50_000  # in one answer, of about 18 MB

_encode = msgspec.json.Encoder().encode


class _Filters(Struct):
    stream: str | None = None
    cell: str | None = None
    group: str | None = None
    kind: Kind | None = None
    since: str | None = None
    firing: bool | None = None
    count: Annotated[int, Meta(ge=1, le=_MOST)] = _MOST
    before: Annotated[int, Meta(ge=0, le=1 << 62)] | None = None


def alerts(view: View, query: dict[str, str]) -> dict[str, Any]:
    """The messages, newest first; or else each alert that is `firing`, or that is not, once."""
    try:
        wanted = msgspec.convert(query, _Filters, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"the query is wrong: {error}") from None
    since = moment(wanted.since, time.time()) if wanted.since else None
    search = AlertSearch(wanted.stream, wanted.cell, wanted.group, wanted.kind, since, before=wanted.before)
    orders = [FIRED, RESOLVED] if wanted.firing is None else [FIRING if wanted.firing else RESOLVED]

    def messages(order: Order) -> Iterator[tuple[int, Published, Kept]]:
        for kept in history.find(order, search, wanted.count):
            sorted_by = kept.resolved if order is RESOLVED and kept.resolved else kept.firing
            yield sorted_by.number, sorted_by if wanted.firing is None else kept.firing, kept

    if view.worker and wanted.stream:
        view.worker.engine.stream(wanted.stream)  # to refuse a misspelt name
    with view.ledger() as ledger:
        history = AlertHistory(ledger)
        newest = islice(heapq.merge(*map(messages, orders), reverse=True), wanted.count)
        entries = [msgspec.Raw(_encode({"id": id_} | entry(kept, message))) for id_, message, kept in newest]
        return {"matches": sum(history.count(order, search) for order in orders), "alerts": entries}
