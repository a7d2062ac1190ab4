"""The inbox: messages that have been acknowledged, and operators' commands, until the engine has them."""

from collections.abc import Iterator
from typing import NamedTuple

from streamfesn.daemon.store.database import Database


class Entry(NamedTuple):
    id: int
    is_command: bool
    body: memoryview  # in MessagePack: a list of Messages, or a Command


class Inbox(Database):
    FILE = "inbox.db"
    SCHEMA = """
        CREATE TABLE inbox (
            id INTEGER PRIMARY KEY AUTOINCREMENT, messages INTEGER NOT NULL, body BLOB NOT NULL
        );
    """

    def append(self, body: bytes, messages: int) -> int:
        """Store an entry durably and return its id. A command counts as no messages."""
        with self.transaction():
            row = (messages, self._sealed(body))
            return self._db.execute("INSERT INTO inbox (messages, body) VALUES (?, ?)", row).lastrowid or 0

    def after(self, cursor: int) -> Iterator[Entry]:
        query = "SELECT id, messages, body FROM inbox WHERE id > ? ORDER BY id LIMIT 1"
        while row := self._db.execute(query, (cursor,)).fetchone():
            cursor = row[0]
            yield Entry(cursor, row[1] == 0, self._unsealed(row[2]))

    def backlog(self, cursor: int) -> int:
        return int(
            self._db.execute("SELECT total(messages) FROM inbox WHERE id > ?", (cursor,)).fetchone()[0]
        )

    def last_id(self) -> int:
        return int(self._db.execute("SELECT total(seq) FROM sqlite_sequence").fetchone()[0])

    def skip_to(self, cursor: int) -> None:
        """Number new entries from above `cursor`, which a backup's ledger may have run on to."""
        if self.last_id() < cursor:
            with self.transaction():
                self._db.execute("INSERT INTO inbox VALUES (?, 0, x'')", (cursor,))
                self._db.execute("DELETE FROM inbox WHERE id <= ?", (cursor,))

    def prune(self, cursor: int) -> None:
        with self.transaction(durable=False):
            self._db.execute("DELETE FROM inbox WHERE id <= ?", (cursor,))
