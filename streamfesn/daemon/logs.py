"""Logs on standard error: a line a record, in journald's own form when it is listening."""

import logging
import os
import sys

from streamfesn.terminal import printable

_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _JournalFormatter(_Formatter):
    """journald adds the time itself, and takes each line's priority from its prefix."""

    def format(self, record: logging.LogRecord) -> str:
        lines = super().format(record).splitlines()
        return "\n".join(f"<{_PRIORITIES[record.levelno]}>{line}" for line in lines)


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    stderr = os.fstat(sys.stderr.fileno())
    if os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}":
        handler.setFormatter(_JournalFormatter())
    else:
        handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("streamfesn").setLevel(level.upper())
    logging.getLogger("streamfesn.compiled").disabled = True  # the daemon shows that as progress
