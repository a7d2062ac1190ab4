"""The state folder as a whole: its lock, its first creation and its check."""

import fcntl
import os
import secrets
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from pathlib import Path

from streamfesn.daemon.store.database import DamageError
from streamfesn.daemon.store.inbox import Cursor, Inbox
from streamfesn.daemon.store.ledger import SNAPSHOTS, Ledger
from streamfesn.errors import StoreError
from streamfesn.state import FORMAT, archive

DATABASES = (Inbox, Ledger)  # in the order of a message's path, which is also that of creation and of copying
_LOCK_PATIENCE = 2.0  # seconds; a killed daemon's intake holds the lock until it notices


@contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Hold the folder against other daemons. A child that inherits the descriptor holds it too."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        deadline = time.monotonic() + _LOCK_PATIENCE
        while not _try_lock(lock, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise StoreError(f"the state in {folder} is in use by another streamfesn daemon")
            time.sleep(0.02)
        yield lock
    finally:
        os.close(lock)


def in_use(folder: Path) -> bool:
    lock = os.open(folder, os.O_RDONLY)
    try:
        return not _try_lock(lock, fcntl.LOCK_SH)
    finally:
        os.close(lock)


def state_files(folder: Path) -> list[Path]:
    """The databases with their marks and logs, and the snapshots."""
    patterns = [f"{Path(kind.FILE).stem}.{suffix}" for kind in DATABASES for suffix in ("mark", "db*")]
    return [path for pattern in (SNAPSHOTS, *patterns) for path in sorted(folder.glob(pattern))]


def prepare(folder: Path, *, quick: bool = False) -> None:
    """Create the store in a folder that has none, or check and migrate the one there. Hold the lock.

    After a `quick` one, call `check_the_rest`.
    """
    if _is_unused(folder):
        for kind in DATABASES:
            if not (folder / kind.FILE).exists():
                kind.create(folder)
    if check(folder, quick=quick) < FORMAT:
        from streamfesn.daemon.store.migrations import migrate

        migrate(folder)
    with closing(Ledger(folder)) as ledger, closing(Inbox(folder)) as inbox:
        if inbox.last_id() <= (cursor := ledger.cursor).entry:
            inbox.skip_to(cursor.entry)
            if cursor.messages:  # of an entry that came after a backup had copied the inbox
                ledger.cursor = Cursor(cursor.entry)
        if inbox.get("client_id") is None:  # the broker's session belongs to the state, and moves with it
            inbox.put("client_id", new_client_id())
        ledger.drop_other_snapshots()
    for path in state_files(folder):
        if path.stat().st_mode & 0o077 and path.stat().st_uid == os.geteuid():
            path.chmod(0o600)


def new_client_id() -> str:
    return f"streamfesn-{secrets.token_hex(4)}"


def check(folder: Path, *, quick: bool = False) -> int:
    """Verify every file, and change none. Returns the oldest format among them."""
    formats = []
    for kind in DATABASES:
        if not (folder / kind.FILE).exists():
            raise DamageError(folder / kind.FILE, "it is missing")
        with closing(kind(folder, read_only=True)) as database:
            database.check(quick=quick)
            formats.append(database.format)
    with closing(Ledger(folder, read_only=True)) as ledger, closing(Inbox(folder, read_only=True)) as inbox:
        if lost := inbox.missing_after(ledger.cursor.entry):
            raise DamageError(ledger.path, f"neither it nor {Inbox.FILE} holds {lost:,} entries of input")
        if ledger.snapshot:
            check_snapshot(ledger.snapshot)
    return min(formats)


def check_the_rest(folder: Path) -> Future[None]:
    """What a quick check has left out, in a thread that no stop waits for."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            with closing(Ledger(folder, read_only=True)) as ledger:
                if ledger.slow_tables():
                    ledger.check()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="check", daemon=True).start()
    return outcome


def check_snapshot(path: Path) -> None:
    try:
        archive.verify(path)
    except (StoreError, FileNotFoundError) as error:
        raise DamageError(path, error.__cause__ or "it is missing") from error


def _is_unused(folder: Path) -> bool:
    """Whether it holds no more than a kill during its creation leaves. The ledger is created last."""
    if (folder / Ledger.FILE).exists() or any(folder.glob(SNAPSHOTS)):
        return False
    if not (folder / Inbox.FILE).exists():
        return True
    with closing(Inbox(folder)) as inbox:
        return inbox.last_id() == 0


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
