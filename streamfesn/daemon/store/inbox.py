"""The inbox: messages that have been acknowledged, and operators' commands, until the engine has them."""

from typing import NamedTuple

from streamfesn.daemon.store.database import META, Database
from streamfesn.daemon.store.schema import TableSchema

INBOX = TableSchema(
    "inbox",
    {"id": "INTEGER PRIMARY KEY AUTOINCREMENT", "messages": "INTEGER NOT NULL", "body": "BLOB NOT NULL"},
)


class Cursor(NamedTuple):
    """How far the inbox has been read."""

    entry: int = 0  # the last that has been read whole
    messages: int = 0  # read of the next one


class InboxEntry(NamedTuple):
    id: int
    is_command: bool
    body: bytes  # in MessagePack: a list of Messages, or a Command


class Inbox(Database):
    FILE = "inbox.db"
    TABLES = (META, INBOX)

    def append(self, body: bytes, messages: int) -> int:
        """Store an entry durably and return its id. A command counts as no messages."""
        with self.transaction():
            row = (messages, self._stored(body))
            return self._db.execute("INSERT INTO inbox (messages, body) VALUES (?, ?)", row).lastrowid or 0

    def after(self, entry: int) -> InboxEntry | None:
        rows = list(self.select(INBOX, "WHERE id > ? ORDER BY id LIMIT 1", entry))
        return next((InboxEntry(id_, messages == 0, body) for id_, messages, body in rows), None)

    def backlog(self, cursor: Cursor) -> int:
        query = "SELECT total(messages) FROM inbox WHERE id > ?"
        return int(self._db.execute(query, (cursor.entry,)).fetchone()[0]) - cursor.messages

    def last_id(self) -> int:
        ids = "SELECT seq FROM sqlite_sequence WHERE name = 'inbox' UNION SELECT max(id) FROM inbox"
        return int(self._db.execute(f"SELECT coalesce(max(seq + 0), 0) FROM ({ids})").fetchone()[0])

    def missing_after(self, entry: int) -> int:
        """How many later entries it once held, and does not now."""
        (held,) = self._db.execute("SELECT count(*) FROM inbox WHERE id > ?", (entry,)).fetchone()
        return max(self.last_id() - entry - int(held), 0)

    def skip_to(self, entry: int) -> None:
        """Number new entries from above `entry`, which a backup's ledger may have run on to."""
        if self.last_id() < entry:
            with self.transaction():
                self._db.execute("INSERT INTO inbox VALUES (?, 0, x'')", (entry,))
                self.prune(entry)

    def prune(self, entry: int) -> None:
        with self.transaction(durable=False):
            self._db.execute("DELETE FROM inbox WHERE id <= ?", (entry,))
