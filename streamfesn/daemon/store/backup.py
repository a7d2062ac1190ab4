"""A state folder as one tar file, taken while the daemon runs, and back."""

import os
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from streamfesn.daemon.store.database import DamageError
from streamfesn.daemon.store.folder import (
    DATABASES,
    check,
    in_use,
    locked,
    new_client_id,
    prepare,
    state_files,
)
from streamfesn.daemon.store.inbox import Inbox
from streamfesn.daemon.store.ledger import Ledger
from streamfesn.errors import InputError, StoreError

_ATTEMPTS = 5  # the daemon may replace the snapshot between our reading its name and our opening it
_SCRATCH = ".streamfesn-"


def back_up(folder: Path, target: Path) -> None:
    """The backup has the folder's format, so one taken before a migration serves the older release too."""
    if target.exists():
        raise InputError(f"{target} exists already; name a new file")
    with scratch_in(target.parent) as copies:
        _copy(folder, copies)
        try:
            check(copies)
        except DamageError as error:
            raise DamageError(folder / error.path.name, error.cause) from None
        packed = copies / "backup.tar"
        packed.touch(mode=0o600)
        with tarfile.open(packed, "w") as tar:
            for member in state_files(copies):
                if not member.name.endswith(("-wal", "-shm")):  # the check leaves these, empty
                    member.chmod(0o600)
                    tar.add(member, member.name)
        os.sync()
        packed.replace(target)


def restore(backup: Path, folder: Path, *, new_session: bool = False) -> None:
    with filling(folder) as copies:
        try:
            with tarfile.open(backup) as tar:
                for member in tar:
                    if member.isfile() and (source := tar.extractfile(member)):
                        with (copies / Path(member.name).name).open("wb") as file:
                            shutil.copyfileobj(source, file)
        except (tarfile.TarError, EOFError) as error:
            raise StoreError(f"{backup} is damaged or is no streamfesn backup") from error
        if not (copies / Ledger.FILE).exists():
            raise StoreError(f"{backup} is no streamfesn backup: it has no {Ledger.FILE}")
        try:
            prepare(copies)
        except DamageError as error:
            raise StoreError(f"{backup} is damaged, in its {error.path.name} ({error.cause})") from None
        if new_session:
            with closing(Inbox(copies)) as inbox, inbox.transaction():
                inbox.put("client_id", new_client_id())
                inbox.put("filters", None)


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """A place to make a state in, which then moves into the empty `folder`."""
    with locked(folder):
        if state_files(folder):
            raise StoreError(f"{folder} holds a state already; move it aside, or name an empty folder")
        with scratch_in(folder) as made:
            yield made
            owner = folder.stat()
            for path in state_files(made):
                if os.geteuid() == 0:
                    os.chown(path, owner.st_uid, owner.st_gid)
                path.replace(folder / path.name)
        os.sync()


@contextmanager
def scratch_in(parent: Path) -> Iterator[Path]:
    """A hidden folder, locked while it is in use. Those that a killed command left are cleared."""
    for left in parent.glob(f"{_SCRATCH}*"):
        with suppress(OSError):
            if state_files(left) and not in_use(left):
                shutil.rmtree(left)
    with TemporaryDirectory(dir=parent, prefix=_SCRATCH) as scratch, locked(Path(scratch)):
        yield Path(scratch)


def _copy(folder: Path, copies: Path) -> None:
    """The inbox goes first: whatever leaves it meanwhile is in the ledger by then."""
    for _ in range(_ATTEMPTS):
        for kind in DATABASES:
            with closing(kind(folder)) as database:
                database.copy_to(copies)
        with closing(Ledger(copies)) as ledger:
            if (snapshot := ledger.snapshot) is None:
                return
        with suppress(FileNotFoundError):
            shutil.copyfile(folder / snapshot.name, snapshot)
            return
