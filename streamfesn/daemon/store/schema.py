"""Tables whose rows carry checksums. SQLite checks its own structure, but not what it holds."""

import zlib
from typing import NamedTuple

import msgspec

_encode = msgspec.msgpack.Encoder().encode


def checksum(*values: object) -> int:
    """The SQL function of that name."""
    return zlib.crc32(_encode(values))


class TableSchema(NamedTuple):
    """SQLite itself keeps a last column, `checksum`, up with each insert and update."""

    name: str
    columns: dict[str, str]  # the SQL of each one's type and constraints
    indexes: tuple[str, ...] = ()  # the columns of each

    @property
    def statements(self) -> list[str]:
        columns = "".join(f"{name} {kind}, " for name, kind in self.columns.items())
        return [
            f"CREATE TABLE {self.name} ({columns}checksum INTEGER AS ({self._checksum}) STORED)",
            *(f"CREATE INDEX {self.name}_{n} ON {self.name} ({on})" for n, on in enumerate(self.indexes)),
        ]

    @property
    def is_sound(self) -> str:
        """The SQL of a row's check."""
        return f"checksum IS {self._checksum}"

    @property
    def _checksum(self) -> str:
        """Text goes as bytes, since Python would cut it at a NUL, and fail if it were damaged."""
        value = "CASE typeof({0}) WHEN 'text' THEN CAST('text' || {0} AS BLOB) ELSE {0} END"
        return f"checksum({', '.join(map(value.format, self.columns))})"
