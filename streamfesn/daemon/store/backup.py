"""A state folder as one tar file, taken while the daemon runs, and back."""

import os
import shutil
import tarfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from streamfesn.daemon.store.database import damaged
from streamfesn.daemon.store.folder import SNAPSHOTS, locked, prepare
from streamfesn.daemon.store.inbox import Inbox
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.errors import InputError, StoreError

_ATTEMPTS = 5  # the daemon may replace the snapshot between our reading its name and our opening it


def back_up(folder: Path, target: Path) -> None:
    if target.exists():
        raise InputError(f"{target} exists already; name a new file")
    with TemporaryDirectory(dir=target.parent, prefix=".streamfesn-") as scratch:
        copies = Path(scratch)
        _copy(folder, copies)
        prepare(copies)
        packed = copies / "backup.tar"
        members = [copies / Inbox.FILE, copies / Ledger.FILE, *copies.glob(SNAPSHOTS)]
        packed.touch(mode=0o600)
        with tarfile.open(packed, "w") as tar:
            for member in members:
                tar.add(member, member.name)
        os.sync()
        packed.replace(target)


def restore(backup: Path, folder: Path) -> None:
    with locked(folder):
        if any(folder.glob("*.db")) or any(folder.glob(SNAPSHOTS)):
            raise StoreError(f"{folder} holds a state already; move it aside, or name an empty folder")
        with TemporaryDirectory(dir=folder, prefix=".restore-") as scratch:
            copies = Path(scratch)
            try:
                with tarfile.open(backup) as tar:
                    for member in tar:
                        if member.isfile() and (source := tar.extractfile(member)):
                            with (copies / Path(member.name).name).open("wb") as file:
                                shutil.copyfileobj(source, file)
            except tarfile.TarError as error:
                raise StoreError(f"{backup} is damaged or is no streamfesn backup") from error
            if not (copies / Ledger.FILE).exists():
                raise StoreError(f"{backup} is no streamfesn backup: it has no {Ledger.FILE}")
            prepare(copies)
            owner = folder.stat()
            for path in [*copies.glob(SNAPSHOTS), copies / Inbox.FILE, copies / Ledger.FILE]:
                if os.geteuid() == 0:
                    os.chown(path, owner.st_uid, owner.st_gid)
                path.replace(folder / path.name)
        os.sync()


def _copy(folder: Path, copies: Path) -> None:
    """The inbox goes first: whatever leaves it meanwhile is in the ledger by then."""
    with closing(Inbox(folder)) as inbox, closing(Ledger(folder)) as ledger:
        inbox.copy_to(copies)
        for _ in range(_ATTEMPTS):
            ledger.copy_to(copies)
            with closing(Ledger(copies)) as copy:
                snapshot = copy.snapshot
            try:
                if snapshot:
                    shutil.copyfile(folder / snapshot.name, snapshot)
                return
            except FileNotFoundError:
                continue
    raise damaged(folder, "its snapshot is missing")
