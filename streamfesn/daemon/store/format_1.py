"""The tables of format 1, read as today's. Commands need this too, since only a daemon's start migrates."""

import zlib

from streamfesn.daemon.store.schema import TableSchema

COLUMNS = {
    "meta": ("key", "value"),
    "inbox": ("id", "messages", "body"),
    "journal": ("id", "body"),
    "outbox": ("id", "topic", "payload", "retain"),
    "quarantine": ("id", "bytes_so_far", "arrival", "topic", "reason", "retained", "payload"),
}
_CHECKED = ("body", "value")  # each of these blobs began with its CRC-32, and nothing else had a check


def checked(blob: bytes) -> bytes:
    """The SQL function of that name."""
    return zlib.crc32(blob).to_bytes(4) + blob


def values(table: TableSchema) -> str:
    """The SQL of a row. A column that is newer is null."""
    old = {name: f"substr({name}, 5)" if name in _CHECKED else name for name in COLUMNS[table.name]}
    old["waited"] = old.get("retained", "NULL")
    return ", ".join(old.get(name, "NULL") for name in table.columns)


def is_sound(table: TableSchema) -> str:
    return next(
        (f"{c} = checked(CAST(substr({c}, 5) AS BLOB))" for c in _CHECKED if c in COLUMNS[table.name]), "1"
    )
