"""What the inbox and the ledger share: an SQLite file with a format version and checked blobs."""

import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from streamfesn.errors import StoreError

FORMAT = 1  # of the whole state folder, snapshots included

_PAGE = 1024  # bytes; small, since a lone reading's commit rewrites a few whole pages on flash
_SPARE_BYTES = 32 << 20
_META = "CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;"


def damaged(path: Path, cause: object) -> StoreError:
    return StoreError(
        f"{path} is damaged ({cause}). It has been left as it is. "
        "Restore a backup into an empty folder, or move the state folder aside to start afresh"
    )


def is_disk_trouble(error: Exception) -> bool:
    """Whether a failed write may succeed later, as on a full disk."""
    return isinstance(error, OSError | sqlite3.OperationalError)


class Database:
    FILE: ClassVar[str]
    SCHEMA: ClassVar[str]

    def __init__(self, folder: Path) -> None:
        self.path = folder / self.FILE
        if not self.path.exists():
            raise StoreError(f"there is no streamfesn state in {folder}; check --state-dir or --config")
        try:
            self._db = sqlite3.connect(self.path, isolation_level=None, timeout=10)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
        except sqlite3.OperationalError as error:
            raise StoreError(f"cannot open {self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise damaged(self.path, error) from error
        if version > FORMAT:
            raise StoreError(f"{self.path} has format {version}, of a later release; this one reads {FORMAT}")
        if version < 1:
            raise damaged(self.path, "it has no format version")
        self._db.execute("PRAGMA secure_delete = OFF")  # it would write every deleted page again
        self._db.execute(f"PRAGMA journal_size_limit = {2 << 20}")

    @classmethod
    def create(cls, folder: Path) -> None:
        partial = folder / f"{cls.FILE}.partial"
        partial.unlink(missing_ok=True)
        with closing(sqlite3.connect(partial)) as db:
            db.executescript(f"PRAGMA page_size = {_PAGE}; PRAGMA auto_vacuum = INCREMENTAL")
            db.executescript(f"PRAGMA user_version = {FORMAT}; {_META} {cls.SCHEMA}")
            db.execute("PRAGMA journal_mode = WAL")
        partial.replace(folder / cls.FILE)

    def check(self) -> None:
        try:
            (finding,) = self._db.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.DatabaseError as error:
            raise damaged(self.path, error) from error
        if finding != "ok":
            raise damaged(self.path, " ".join(finding.split()))

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        """All or nothing. One that is not `durable` outlives a crash, but maybe not a power cut."""
        self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        self._db.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._db.commit()
        except BaseException:
            self._db.rollback()
            raise

    def get(self, key: str, default: Any = None) -> Any:
        row = self._db.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
        return default if row is None else msgspec.msgpack.decode(self._unsealed(row[0]))

    def put(self, key: str, value: object) -> None:
        sealed = self._sealed(msgspec.msgpack.encode(value))
        self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, sealed))

    def crowds_the_disk(self) -> bool:
        """Whether it holds so much, beside the free space, that the rest of the store may lack room."""
        return self._bytes("page_count") - self._bytes("freelist_count") > max(
            shutil.disk_usage(self.path).free / 4, 1 << 20
        )

    def shrink(self) -> None:
        """Give back the space that a backlog took, but for what ordinary hours will use again."""
        if self._bytes("freelist_count") > min(_SPARE_BYTES, shutil.disk_usage(self.path).free / 4):
            self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")

    def copy_to(self, folder: Path) -> None:
        with closing(sqlite3.connect(folder / self.FILE)) as copy:
            self._db.backup(copy)

    def close(self) -> None:
        self._db.close()

    def _bytes(self, pages: str) -> int:
        return int(self._db.execute(f"PRAGMA {pages}").fetchone()[0]) * _PAGE

    @staticmethod
    def _sealed(body: bytes) -> bytes:
        """SQLite checks its own structure, but not what it holds."""
        return zlib.crc32(body).to_bytes(4) + body

    def _unsealed(self, blob: bytes) -> memoryview:
        body = memoryview(blob)[4:]
        if zlib.crc32(body).to_bytes(4) != blob[:4]:
            raise damaged(self.path, "a checksum does not match")
        return body
