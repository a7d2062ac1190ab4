"""What the state's SQLite files share: a format version, checked rows, and a mark against lost commits."""

import shutil
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from streamfesn.daemon.store import format_1
from streamfesn.daemon.store.mark import Mark
from streamfesn.daemon.store.schema import TableSchema, checksum
from streamfesn.errors import StoreError
from streamfesn.state import FORMAT

_PAGE = 1024  # bytes; small, since a lone reading's commit rewrites a few whole pages on flash
_SPARE_BYTES = 32 << 20
_NO_DAMAGE = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOMEM)

META = TableSchema("meta", {"key": "TEXT PRIMARY KEY", "value": "BLOB NOT NULL"})


class DamageError(StoreError):
    def __init__(self, path: Path, cause: object) -> None:
        self.path, self.cause = path, cause
        super().__init__(
            f"{path} is damaged ({cause}). It has been left as it is. Restore a backup into an empty folder, "
            "or save what is sound with `streamfesn salvage`"
        )


def is_disk_trouble(error: Exception) -> bool:
    """Whether a failed write may succeed later, as on a full disk."""
    return isinstance(error, OSError | sqlite3.OperationalError)


class Database:
    """Every write goes in a `transaction`."""

    FILE: ClassVar[str]
    TABLES: ClassVar[tuple[TableSchema, ...]]  # META among them

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self.path = folder / self.FILE
        self.mark_path = self.path.with_suffix(".mark")
        if not self.path.exists():
            raise StoreError(f"there is no streamfesn state in {folder}; check --state-dir or --config")
        if not self.path.stat().st_size:  # SQLite would take it for a new one, and delete its log
            raise DamageError(self.path, "it is empty")
        self._mark = Mark(self.mark_path) if self.mark_path.exists() else None
        self._db = _connect(self.path, "ro")
        if read_only:
            return
        with closing(self._db):  # a writer would fold a damaged log into the file, and hide the loss
            self.check_commits()
        self._db = _connect(self.path, "rw")
        self._db.execute("PRAGMA secure_delete = OFF")  # it would write every deleted page again
        self._db.execute(f"PRAGMA journal_size_limit = {2 << 20}")

    @classmethod
    def create(cls, folder: Path) -> None:
        path, partial = folder / cls.FILE, folder / f"{cls.FILE}.partial"
        partial.unlink(missing_ok=True)
        partial.touch(0o600)
        with closing(_connect(partial, "rw")) as db:
            db.executescript(f"PRAGMA page_size = {_PAGE}; PRAGMA auto_vacuum = INCREMENTAL")
            db.executescript(f"BEGIN; PRAGMA user_version = {FORMAT}; {'; '.join(cls._statements())}; COMMIT")
            db.execute("PRAGMA journal_mode = WAL")
        Mark.create(path.with_suffix(".mark"), 0)
        partial.replace(path)

    @property
    def format(self) -> int:
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    @property
    def tables(self) -> list[TableSchema]:
        return [table for table in self.TABLES if self.format > 1 or table.name in format_1.COLUMNS]

    def slow_tables(self) -> Collection[TableSchema]:
        """Those that have grown too large to be checked while a start waits."""
        return ()

    def check(self, *, quick: bool = False) -> None:
        """Raise a DamageError unless the file is whole, and so is every row in it.

        A `quick` check leaves out the `slow_tables`, and the file's structure if there are any.
        """
        self.check_commits()
        with self._reading():
            left = self.slow_tables() if quick else ()
            if not left and (finding := self._db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise DamageError(self.path, " ".join(finding.split()))
            schema = self._db.execute("SELECT sql FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'")
            if self.format > 1 and {sql for (sql,) in schema} != set(self._statements()):
                raise DamageError(self.path, "its schema is altered")
            for table in self.tables:
                query = f"SELECT 1 FROM {table.name} WHERE NOT ({self._is_sound(table)}) LIMIT 1"
                if table not in left and self._db.execute(query).fetchone():
                    raise self._bad_row(table)

    def select(self, table: TableSchema, clauses: str = "", *parameters: object) -> Iterator[tuple[Any, ...]]:
        """Whole rows, each checked. `clauses` is the SQL that follows the table's name."""
        with self._reading():
            query = f"SELECT {self._is_sound(table)}, {self._values(table)} FROM {table.name} {clauses}"
            for row in self._db.execute(query, parameters):
                if not row[0]:
                    raise self._bad_row(table)
                yield row[1:]

    def scan(self, table: TableSchema, after: int) -> sqlite3.Cursor:
        """The rows after a rowid, damaged or not, each led by its rowid and by whether it is sound."""
        key = "rowid" if self.format > 1 or table is not META else "1"  # format 1's had no rowid
        self._db.text_factory = lambda text: text.decode(errors="replace")
        columns = f"{key}, {self._is_sound(table)}, {self._values(table)}"
        return self.execute(f"SELECT {columns} FROM {table.name} WHERE {key} > ?", after)

    def execute(self, statement: str, *parameters: object) -> sqlite3.Cursor:
        return self._db.execute(statement, parameters)

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        """All or nothing. One that is not `durable` outlives a crash, but maybe not a power cut."""
        if self._db.in_transaction:
            yield
            return
        with self._writing():
            self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._db.execute("BEGIN IMMEDIATE")
            try:
                yield
                if durable:
                    self.put("commits", commits := self.get("commits", 0) + 1)
                self._db.commit()
            except BaseException:
                self._db.rollback()
                raise
            if durable and self._mark:
                self._mark.write(commits)

    def get(self, key: str, default: Any = None) -> Any:
        rows = list(self.select(META, "WHERE key = ?", key))
        return msgspec.msgpack.decode(rows[0][1]) if rows else default

    def put(self, key: str, value: object) -> None:
        with self.transaction():
            row = (key, self._stored(msgspec.msgpack.encode(value)))
            self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", row)

    def migrate(self) -> None:
        """Within a transaction, bring the tables of format 1 to today's."""
        execute, kept = self._db.execute, self.tables
        values = {table.name: self._values(table) for table in kept}
        sequences = execute("SELECT name, seq FROM sqlite_sequence").fetchall()
        for table in kept:
            execute(f"ALTER TABLE {table.name} RENAME TO old_{table.name}")
        for statement in self._statements():
            execute(statement)
        for name, columns in values.items():
            execute(f"INSERT INTO {name} SELECT {columns} FROM old_{name}")
            execute(f"DROP TABLE old_{name}")
        execute("DELETE FROM sqlite_sequence")
        self._db.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", sequences)
        execute(f"PRAGMA user_version = {FORMAT}")
        Mark.create(self.mark_path, 0)

    def crowds_the_disk(self) -> bool:
        """Whether it holds so much, beside the free space, that the rest of the store may lack room."""
        return self._bytes("page_count") - self._bytes("freelist_count") > max(
            shutil.disk_usage(self.path).free / 4, 1 << 20
        )

    def shrink(self) -> None:
        """Give back the space that a backlog took, but for what ordinary hours will use again."""
        if self._bytes("freelist_count") > min(_SPARE_BYTES, shutil.disk_usage(self.path).free / 4):
            with self._writing():
                self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")

    def copy_to(self, folder: Path) -> None:
        if self._mark:  # first, since it must not be ahead of the copy
            Mark.create(folder / self.mark_path.name, self._mark.read() or 0)
        with closing(sqlite3.connect(folder / self.FILE)) as copy:
            self._db.backup(copy)

    def close(self) -> None:
        with self._writing():  # the last connection to close makes a checkpoint
            self._db.close()
        if self._mark:
            self._mark.close()
            self._mark = None

    def check_commits(self) -> None:
        marked = self._mark and self._mark.read()
        with self._reading():
            version = self.format
        if version > FORMAT:
            raise StoreError(f"{self.path} has format {version}, of a later release; this one reads {FORMAT}")
        if version < 1:
            raise DamageError(self.path, "it has no format version")
        if marked is None and version > 1:
            raise DamageError(
                self.mark_path, "its checksum does not match" if self._mark else "it is missing"
            )
        if (lost := (marked or 0) - self.get("commits", 0)) > 0:
            raise DamageError(self.path, f"it lacks its last {lost:,} commits, which {self.FILE}-wal held")

    def _writing(self) -> AbstractContextManager[None]:
        return self._mark.held() if self._mark else nullcontext()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeError) as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _NO_DAMAGE:
                raise
            if "user-defined function" in str(error):  # SQLite's word for a Ctrl-C within `checksum`
                raise KeyboardInterrupt from None
            raise DamageError(self.path, error) from error

    def _bad_row(self, table: TableSchema) -> DamageError:
        return DamageError(self.path, f"a checksum in its {table.name} does not match")

    def _bytes(self, pages: str) -> int:
        return int(self._db.execute(f"PRAGMA {pages}").fetchone()[0]) * _PAGE

    @classmethod
    def _statements(cls) -> list[str]:
        return [statement for table in cls.TABLES for statement in table.statements]

    def _values(self, table: TableSchema) -> str:
        return ", ".join(table.columns) if self.format > 1 else format_1.values(table)

    def _is_sound(self, table: TableSchema) -> str:
        return table.is_sound if self.format > 1 else format_1.is_sound(table)

    def _stored(self, blob: bytes) -> bytes:
        return blob if self.format > 1 else format_1.checked(blob)


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    try:
        db = sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", 10, isolation_level=None, uri=True)
    except sqlite3.OperationalError as error:
        raise StoreError(f"cannot open {path}: {error}") from error
    db.create_function("checksum", -1, checksum, deterministic=True)
    db.create_function("checked", 1, format_1.checked, deterministic=True)
    return db
