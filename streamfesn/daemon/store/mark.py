"""A database's mark: a small file beside it that counts its durable commits.

SQLite takes a damaged or missing write-ahead log for one that a power cut left unfinished, and silently goes
back to an earlier commit. The mark, which is written after each commit, shows that.

The file is also the lock on writing. SQLite 3.7.0 to 3.51.2 can lose a commit when one process writes
while another checkpoints (the "WAL-reset bug"), so the two never happen together.
"""

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Mark:
    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR)

    @staticmethod
    def create(path: Path, commits: int) -> None:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:  # noqa: PTH123
            file.write(_encoded(commits))
            file.flush()
            os.fsync(file)

    def read(self) -> int | None:
        """None if the file is damaged."""
        with self.held():
            stored = os.pread(self._descriptor, 64, 0)
        commits = int.from_bytes(stored[:8])
        return commits if stored == _encoded(commits) else None

    def write(self, commits: int) -> None:
        """Not synced: after a power cut the mark may be behind its database, but never ahead."""
        os.pwrite(self._descriptor, _encoded(commits), 0)

    @contextmanager
    def held(self) -> Iterator[None]:
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self._descriptor)


def _encoded(commits: int) -> bytes:
    count = commits.to_bytes(8)
    return count + zlib.crc32(count).to_bytes(4)
