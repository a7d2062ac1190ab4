"""The ledger's alerts: a row for each, with the message that fired it and the one that resolved it.

Messages are numbered in the order in which they were published.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from streamfesn.daemon.store.ledger import ALERTS, Ledger
from streamfesn.engine.events import AlertChanged
from streamfesn.traffic.alerts.alert import Alert

# Of past alerts; one that is firing is always kept. The messages are those of five outages of 20,000 cells.
KEPT_DAYS, KEPT_MESSAGES = 90, 200_000
_DAY = 86400

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Alert).decode
_decode_names = msgspec.json.Decoder(list[str]).decode


class Published(NamedTuple):
    number: int
    at: float  # the server's time
    alert: Alert


class Kept(NamedTuple):
    stream: str
    groups: list[str]  # as they were when it fired, the largest first
    has_start: bool  # or else it was found firing, and `firing` tells how it stood then
    firing: Published
    resolved: Published | None
    cell: str | None  # its name now, which a rename may have changed


class AlertSearch(NamedTuple):
    """All that is given must hold."""

    stream: str | None = None
    cell: str | None = None
    group: str | None = None
    kind: str | None = None
    since: float | None = None
    after: int | None = None  # messages' numbers
    before: int | None = None


class Order(NamedTuple):
    """Which alerts, and by which of their messages they are searched and sorted."""

    condition: str
    number: str
    at: str


FIRED = Order("1", "opening", "fired_at")
FIRING = Order("closing IS NULL", "opening", "fired_at")
RESOLVED = Order("closing > 0", "closing", "resolved_at")

_CONDITIONS = (  # one for each field of a AlertSearch
    *("stream = ?", "cell = ?", "EXISTS (SELECT 1 FROM json_each(in_groups) WHERE value = ?)", "kind = ?"),
    *("{at} >= ?", "{number} > ?", "{number} < ?"),
)


class AlertHistory:
    """Write only within the ledger's transaction, so that a batch and its alerts are one."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @property
    def newest(self) -> int:
        """The number of the last message. The rows count too, since a salvage may lose the counter."""
        query = "SELECT (SELECT max(opening) FROM alerts), (SELECT max(closing) FROM alerts)"
        numbers = self._ledger.get("alert_messages"), *self._ledger.execute(query).fetchone()
        return max(number or 0 for number in numbers)

    def find(
        self, order: Order, search: AlertSearch, limit: int = -1, *, rising: bool = False
    ) -> Iterator[Kept]:
        where, values = _where(order, search)
        clauses = f"{where} ORDER BY {order.number} {'ASC' if rising else 'DESC'} LIMIT ?"
        for row in self._ledger.select(ALERTS, clauses, *values, limit):
            opening, stream, cell, _, groups, has_start, fired_at, firing, closing, resolved_at, resolved = (
                row
            )
            end = Published(closing, resolved_at, _decode(resolved)) if closing else None
            start = Published(opening, fired_at, _decode(firing))
            yield Kept(stream, _decode_names(groups), bool(has_start), start, end, cell)

    def count(self, order: Order, search: AlertSearch) -> int:
        where, values = _where(order, search)
        return int(self._ledger.execute(f"SELECT count(*) FROM alerts {where}", *values).fetchone()[0])

    def write(self, changes: Iterable[AlertChanged], now: float, *, has_start: bool = True) -> None:
        execute, number = self._ledger.execute, self.newest
        for change in changes:
            number, alert = number + 1, change.alert
            key, body = (change.stream, alert.cell, alert.kind), _encode(alert)
            if alert.state == "firing":
                row = number, *key, msgspec.json.encode(change.groups).decode(), has_start, now, body
                execute("INSERT INTO alerts VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, NULL)", *row)
            else:
                whose = "stream = ? AND cell IS ? AND kind = ? AND closing IS NULL"
                end = "closing = ?, resolved_at = ?, resolved = ?"
                execute(f"UPDATE alerts SET {end} WHERE {whose}", number, now, body, *key)
        self._ledger.put("alert_messages", number)
        execute("DELETE FROM alerts WHERE closing <= ?", number - KEPT_MESSAGES)

    def rename(self, stream: str, old: str, new: str) -> None:
        """Have a cell's past alerts found under its new name. Their messages stay as they were published."""
        self._ledger.execute("UPDATE alerts SET cell = ? WHERE cell = ? AND stream = ?", new, old, stream)

    def expire(self, now: float) -> None:
        """Once a day, by the last turn's time, so that a passing leap of the clock destroys nothing."""
        if abs(now - (before := self._ledger.get("alerts_expired", 0))) >= _DAY:
            self._ledger.execute(
                "DELETE FROM alerts WHERE resolved_at < ?", min(now, before) - KEPT_DAYS * _DAY
            )
            self._ledger.put("alerts_expired", now)


def _where(order: Order, search: AlertSearch) -> tuple[str, list[object]]:
    given = {sql: value for sql, value in zip(_CONDITIONS, search, strict=True) if value is not None}
    return f"WHERE {' AND '.join([order.condition, *given]).format(**order._asdict())}", [*given.values()]
