"""The ledger: the batches since the last snapshot, the inbox cursor, the outbox, the quarantine,
the alerts and the test records.

One transaction covers them all, so a batch has either wholly happened or not at all.
"""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from streamfesn.daemon.store import records
from streamfesn.daemon.store.database import META, Database
from streamfesn.daemon.store.inbox import Cursor
from streamfesn.daemon.store.schema import TableSchema
from streamfesn.wire.message import Message

SNAPSHOTS = "snapshot-*"
# Room for five hours of 20,000 cells refused one by one, as under a wrong server clock.
QUARANTINE_MESSAGES = 100_000
QUARANTINE_BYTES = 256 << 20
_REFUSALS_KEPT = 20
_MANY_RECORDS, _MANY_SAMPLE_BYTES = 50_000, 64 << 20  # either takes about a third of a second to check

_ID, _INTEGER, _TEXT, _BLOB = (
    "INTEGER PRIMARY KEY AUTOINCREMENT",
    "INTEGER NOT NULL",
    "TEXT NOT NULL",
    "BLOB NOT NULL",
)
JOURNAL = TableSchema("journal", {"id": "INTEGER PRIMARY KEY", "body": _BLOB})
_OF_ANSWERS = {"correlation": "BLOB", "is_reply": "INTEGER"}
OUTBOX = TableSchema(
    "outbox", {"id": _ID, "topic": _TEXT, "payload": _BLOB, "retain": _INTEGER} | _OF_ANSWERS
)
QUARANTINE = TableSchema(
    "quarantine",
    {
        "id": _ID,
        "bytes_so_far": _INTEGER,
        "arrival": "REAL NOT NULL",
        "topic": _TEXT,
        "reason": _TEXT,
        "waited": _INTEGER,
        "payload": _BLOB,
    },
    indexes=("bytes_so_far",),
)
ALERTS = TableSchema(  # see alerts.py
    "alerts",
    {"opening": "INTEGER PRIMARY KEY", "stream": _TEXT, "cell": "TEXT", "kind": _TEXT, "in_groups": _TEXT}
    | {"has_start": _INTEGER, "fired_at": "REAL NOT NULL", "firing": _BLOB}
    | {"closing": "INTEGER", "resolved_at": "REAL", "resolved": "BLOB"},
    indexes=("cell, closing", "closing"),
)


class Publication(NamedTuple):
    """A row of the outbox, but for its id."""

    topic: str
    payload: bytes
    retain: bool = False
    correlation: bytes | None = None
    is_reply: bool = False  # on a topic that a request chose


class Quarantined(NamedTuple):
    id: int
    arrival: float
    topic: str
    reason: str
    payload: bytes
    waited: bool


class Ledger(Database):
    FILE = "ledger.db"
    TABLES = (META, JOURNAL, OUTBOX, QUARANTINE, ALERTS, *records.TABLES)

    @property
    def cursor(self) -> Cursor:
        """How much of the inbox the journal or the snapshot holds."""
        stored = self.get("cursor", 0)
        return Cursor(stored) if isinstance(stored, int) else Cursor(*stored)  # format 1 had the entry alone

    @cursor.setter
    def cursor(self, cursor: Cursor) -> None:
        self.put("cursor", cursor)

    @property
    def snapshot(self) -> Path | None:
        name = self.get("snapshot")
        return None if name is None else self.path.with_name(name)

    @property
    def code(self) -> str | None:
        """The fingerprint of the code that wrote the snapshot and the journal."""
        code: str | None = self.get("code")
        return code

    def slow_tables(self) -> Collection[TableSchema]:
        if self.format == 1:
            return ()
        (newest,) = self._db.execute("SELECT ifnull(max(id), 0) FROM records").fetchone()
        is_large = newest > _MANY_RECORDS or sum(self.get("sample_bytes", {}).values()) > _MANY_SAMPLE_BYTES
        return records.TABLES if is_large else ()

    def record(self, batch: bytes) -> None:
        self._db.execute("INSERT INTO journal (body) VALUES (?)", (batch,))

    def journal(self) -> Iterator[bytes]:
        return (body for _, body in self.select(JOURNAL, "ORDER BY id"))

    def start_from(self, snapshot: Path, code: str) -> None:
        with self.transaction():
            self.put("code", code)
            self.put("snapshot", snapshot.name)
            self._db.execute("DELETE FROM journal")

    def drop_other_snapshots(self) -> None:
        for path in {*self.path.parent.glob(SNAPSHOTS)} - {self.snapshot}:
            path.unlink()

    def refuse(self, entry: int, reason: str) -> None:
        """Say why a command was not carried out, for whoever waits to hear."""
        self.put("refusals", [*self.get("refusals", [])[-_REFUSALS_KEPT:], (entry, reason)])

    def refusal(self, entry: int) -> str | None:
        return dict(self.get("refusals", [])).get(entry)

    def post(self, publications: Iterable[Publication]) -> None:
        places = ", ?" * len(Publication._fields)
        self._db.executemany(f"INSERT INTO outbox VALUES (NULL{places})", publications)

    def posted(self, after: int, limit: int) -> list[tuple[int, Publication]]:
        rows = self.select(OUTBOX, "WHERE id > ? ORDER BY id LIMIT ?", after, limit)
        return [(row[0], Publication(*row[1:])) for row in rows]

    def unpost(self, ids: Iterable[int]) -> None:
        self._db.executemany("DELETE FROM outbox WHERE id = ?", ((id_,) for id_ in ids))

    def outbox_size(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM outbox").fetchone()[0])

    def quarantine(self, rejected: Iterable[tuple[Message, str]]) -> None:
        """Keep rejected messages with their reasons. Past the bounds, the oldest go."""
        (size,) = self._db.execute("SELECT coalesce(max(bytes_so_far), 0) FROM quarantine").fetchone()
        for message, reason in rejected:
            size += len(message.topic) + len(message.payload) + len(reason)
            arrival = message.first_arrival or message.arrival
            row = (size, arrival, message.topic, reason, message.waited, message.payload)
            self._db.execute("INSERT INTO quarantine VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
        self._db.execute("DELETE FROM quarantine WHERE bytes_so_far <= ?", (size - QUARANTINE_BYTES,))
        self._db.execute(
            "DELETE FROM quarantine WHERE id <= (SELECT max(id) FROM quarantine) - ?", (QUARANTINE_MESSAGES,)
        )

    def quarantined_ids(self) -> list[int]:
        return [id_ for (id_,) in self._db.execute("SELECT id FROM quarantine ORDER BY id")]

    def quarantined(self, ids: Iterable[int]) -> Iterator[Quarantined]:
        for id_ in ids:
            for _, _, arrival, topic, reason, waited, payload in [
                *self.select(QUARANTINE, "WHERE id = ?", id_)
            ]:
                yield Quarantined(id_, arrival, topic, reason, payload, bool(waited))

    def quarantine_size(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM quarantine").fetchone()[0])

    def release(self, ids: Iterable[int]) -> None:
        with self.transaction():
            self._db.executemany("DELETE FROM quarantine WHERE id = ?", ((id_,) for id_ in ids))
