"""The state folder as a whole: its lock, its first creation and its check."""

import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

from streamfesn.daemon.store.database import damaged
from streamfesn.daemon.store.inbox import Inbox
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.errors import StoreError
from streamfesn.state import archive

SNAPSHOTS = "snapshot-*"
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


def prepare(folder: Path) -> None:
    """Create the store in a folder that has none, or check the one that is there. Hold the lock."""
    if not (folder / Ledger.FILE).exists():
        _create(folder)
    if not (folder / Inbox.FILE).exists():
        raise damaged(folder, f"{Inbox.FILE} is missing")
    with closing(Ledger(folder)) as ledger, closing(Inbox(folder)) as inbox:
        ledger.check()
        inbox.check()
        for _ in chain(ledger.journal(), inbox.after(ledger.cursor)):
            pass  # reading an entry checks it
        if ledger.snapshot:
            try:
                archive.verify(ledger.snapshot)
            except (StoreError, FileNotFoundError) as error:
                raise damaged(ledger.snapshot, error.__cause__ or "it is missing") from error
        inbox.skip_to(ledger.cursor)
        if inbox.get("client_id") is None:  # the broker's session belongs to the state, and moves with it
            with inbox.transaction():
                inbox.put("client_id", f"streamfesn-{secrets.token_hex(4)}")


def _create(folder: Path) -> None:
    if not (folder / Inbox.FILE).exists() and not any(folder.glob(SNAPSHOTS)):
        Inbox.create(folder)
    elif any(folder.glob(SNAPSHOTS)) or _has_been_used(folder):
        raise damaged(folder, f"{Ledger.FILE} is missing")
    Ledger.create(folder)


def _has_been_used(folder: Path) -> bool:
    with closing(Inbox(folder)) as inbox:
        return inbox.last_id() > 0


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
