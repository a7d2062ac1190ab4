"""The ledger: the batches since the last snapshot, the inbox cursor, the outbox and the quarantine.

One transaction covers them all, so a batch has either wholly happened or not at all.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from streamfesn.daemon.store.database import Database
from streamfesn.wire.message import Message

# Room for five hours of 20,000 cells refused one by one, as under a wrong server clock.
QUARANTINE_MESSAGES = 100_000
QUARANTINE_BYTES = 256 << 20


class Quarantined(NamedTuple):
    id: int
    arrival: float
    topic: str
    reason: str
    payload: bytes
    retained: bool


class Ledger(Database):
    FILE = "ledger.db"
    SCHEMA = """
        CREATE TABLE journal (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
        CREATE TABLE outbox (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            topic TEXT NOT NULL, payload BLOB NOT NULL, retain INTEGER NOT NULL
        );
        CREATE TABLE quarantine (
            id INTEGER PRIMARY KEY AUTOINCREMENT, bytes_so_far INTEGER NOT NULL, arrival REAL NOT NULL,
            topic TEXT NOT NULL, reason TEXT NOT NULL, retained INTEGER NOT NULL, payload BLOB NOT NULL
        );
        CREATE INDEX quarantine_by_bytes ON quarantine (bytes_so_far);
    """

    @property
    def cursor(self) -> int:
        """The last inbox entry that the journal or the snapshot holds."""
        return int(self.get("cursor", 0))

    @property
    def snapshot(self) -> Path | None:
        name = self.get("snapshot")
        return None if name is None else self.path.with_name(name)

    def record(self, batch: bytes) -> None:
        self._db.execute("INSERT INTO journal (body) VALUES (?)", (self._sealed(batch),))

    def journal(self) -> Iterator[memoryview]:
        for (body,) in self._db.execute("SELECT body FROM journal ORDER BY id"):
            yield self._unsealed(body)

    def start_from(self, snapshot: Path) -> None:
        with self.transaction():
            self.put("snapshot", snapshot.name)
            self._db.execute("DELETE FROM journal")

    def post(self, events: Iterable[tuple[str, bytes, bool]]) -> None:
        self._db.executemany("INSERT INTO outbox (topic, payload, retain) VALUES (?, ?, ?)", events)

    def posted(self, after: int, limit: int) -> list[tuple[int, str, bytes, bool]]:
        query = "SELECT id, topic, payload, retain FROM outbox WHERE id > ? ORDER BY id LIMIT ?"
        return self._db.execute(query, (after, limit)).fetchall()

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
            row = (size, arrival, message.topic, reason, message.retained, message.payload)
            self._db.execute("INSERT INTO quarantine VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
        self._db.execute("DELETE FROM quarantine WHERE bytes_so_far <= ?", (size - QUARANTINE_BYTES,))
        self._db.execute(
            "DELETE FROM quarantine WHERE id <= (SELECT max(id) FROM quarantine) - ?", (QUARANTINE_MESSAGES,)
        )

    def quarantined_ids(self) -> list[int]:
        return [id_ for (id_,) in self._db.execute("SELECT id FROM quarantine ORDER BY id")]

    def quarantined(self, ids: Iterable[int]) -> Iterator[Quarantined]:
        query = "SELECT id, arrival, topic, reason, payload, retained FROM quarantine WHERE id = ?"
        for id_ in ids:
            if row := self._db.execute(query, (id_,)).fetchone():
                yield Quarantined._make((*row[:5], bool(row[5])))

    def quarantine_size(self) -> int:
        query = "SELECT count(*) FROM quarantine INDEXED BY quarantine_by_bytes"  # without reading payloads
        return int(self._db.execute(query).fetchone()[0])

    def release(self, ids: Iterable[int]) -> None:
        with self.transaction():
            self._db.executemany("DELETE FROM quarantine WHERE id = ?", ((id_,) for id_ in ids))
