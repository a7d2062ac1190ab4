"""What is sound in a damaged state folder, as a new one."""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from streamfesn.daemon.store.backup import filling
from streamfesn.daemon.store.database import META, DamageError, Database
from streamfesn.daemon.store.folder import DATABASES, locked, prepare, state_files
from streamfesn.daemon.store.inbox import INBOX, Cursor, Inbox
from streamfesn.daemon.store.ledger import SNAPSHOTS, Ledger
from streamfesn.daemon.store.records import drop_orphans
from streamfesn.daemon.store.salvage_snapshot import salvage_snapshot
from streamfesn.daemon.store.schema import TableSchema
from streamfesn.errors import StoreError

_OUTDATED = ("commits", "code", "refusals", "sent")  # without `sent`, every forecast is published again


def salvage(damaged: Path, folder: Path) -> list[str]:
    """Make the new state in the empty `folder`. Returns what could not be saved, a sentence each."""
    if not state_files(damaged):
        raise StoreError(f"there is no streamfesn state in {damaged}; check --state-dir or --config")
    if damaged.resolve() == folder.resolve():
        raise StoreError("name a new folder for what is saved; the damaged one is left as it is")
    with locked(damaged), filling(folder) as made:
        losses = []
        for kind in DATABASES:
            kind.create(made)
            with closing(kind(made)) as new, new.transaction():
                losses += [f"{kind.FILE}: {loss}" for loss in _copy_database(damaged, new)]
        with closing(Inbox(made)) as inbox, closing(Ledger(made)) as ledger:
            drop_orphans(ledger)
            losses += _close_gaps(inbox, ledger)
            losses += _copy_snapshot(damaged, ledger)
        prepare(made)
    return losses


def _copy_database(damaged: Path, new: Database) -> Iterator[str]:
    if not (damaged / new.FILE).exists() or not (damaged / new.FILE).stat().st_size:
        yield f"it is gone, with its {_contents(new)}"
        return
    with closing(type(new)(damaged, read_only=True)) as old:
        try:
            old.execute("PRAGMA writable_schema = ON")  # so that one table's definition cannot hide the rest
            tables = old.tables
        except sqlite3.DatabaseError as error:
            yield f"none of its {_contents(new)} can be read ({error})"
            return
        try:
            old.check_commits()
        except StoreError as error:
            is_mark = isinstance(error, DamageError) and error.path == old.mark_path
            cause = error.cause if isinstance(error, DamageError) else error
            yield (
                f"without {old.mark_path.name}, a loss of its last commits would not show"
                if is_mark
                else f"{cause}"
            )
        for table in tables:
            if lost := _copy_table(old, new, table):
                yield f"{lost} of its {table.name}"


def _contents(database: Database) -> str:
    return ", ".join(table.name for table in database.TABLES if table is not META)


def _copy_table(old: Database, new: Database, table: TableSchema) -> str | None:
    """Copy the sound rows. Returns what was lost, if anything."""
    insert = f"INSERT OR IGNORE INTO {table.name} VALUES ({', '.join('?' * len(table.columns))})"
    bad = 0
    for row in _rows(old, table):
        if row is None:
            bad += 1
        elif table is not META or row[0] not in _OUTDATED:
            new.execute(insert, *row)
    if bad:
        return f"lost {bad:,} or more rows"
    with suppress(sqlite3.DatabaseError, UnicodeError):
        if old.format == 1 or old.execute(f"PRAGMA integrity_check({table.name})").fetchone()[0] == "ok":
            return None
    return "may have lost rows"


def _rows(old: Database, table: TableSchema) -> Iterator[tuple[Any, ...] | None]:
    """Each sound row, and None for each damaged one or stretch. A scan starts again behind a broken page."""

    def can_scan(after: int) -> bool:
        try:
            old.scan(table, after).fetchone()
        except (sqlite3.DatabaseError, UnicodeError):
            return False
        return True

    after = 0
    while True:
        try:
            for rowid, is_sound, *row in old.scan(table, after):
                after = max(after, rowid) if is_sound else after
                yield tuple(row) if is_sound else None
            return
        except (sqlite3.DatabaseError, UnicodeError):
            yield None
        if (reach := next((2**power for power in range(40) if can_scan(after + 2**power)), None)) is None:
            return
        after = bisect_left(range(after + reach), True, after + reach // 2 + 1, key=can_scan)


def _close_gaps(inbox: Inbox, ledger: Ledger) -> Iterator[str]:
    """Number the entries that wait from 1, without the holes that would stop a start."""
    cursor = ledger.cursor
    with inbox.transaction():
        inbox.prune(cursor.entry)
        ids = [id_ for (id_,) in inbox.execute(f"SELECT id FROM {INBOX.name} ORDER BY id")]
        for number, id_ in enumerate(ids, 1):
            inbox.execute(f"UPDATE {INBOX.name} SET id = ? WHERE id = ?", number, id_)
        inbox.execute("UPDATE sqlite_sequence SET seq = ?", len(ids))
    ledger.cursor = Cursor(0, cursor.messages if ids[:1] == [cursor.entry + 1] else 0)
    if ids and (lost := ids[-1] - cursor.entry - len(ids)):
        yield f"up to {lost:,} entries of acknowledged input are in neither database; send them again"


def _copy_snapshot(damaged: Path, ledger: Ledger) -> Iterator[str]:
    """If the ledger has gone back to before the only snapshot, that holds all of its journal."""
    named = ledger.snapshot and damaged / ledger.snapshot.name
    others = sorted(damaged.glob(f"{SNAPSHOTS}.zip"), key=lambda path: path.stat().st_mtime)
    found = named if named and named.exists() else others[-1] if others else None
    saved = ledger.path.with_name("snapshot-salvaged.zip")
    if found:
        yield from (f"{found.name}: {loss}" for loss in salvage_snapshot(found, saved))
    elif named:
        yield f"{named.name}: it is missing, with all that was learned before the journal"
    if named and found and found != named:
        ledger.start_from(saved, "")
    ledger.put("snapshot", saved.name if saved.exists() else None)
