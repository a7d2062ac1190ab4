"""What a user can say about a file that does not say it itself. Each field is a flag of the same name."""

from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Struct

from streamfesn.errors import InputError


class FileOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    timezone: str = "UTC"  # of times that carry no offset
    cell: str | None = None  # COLUMN[,COLUMN]
    time: str | None = None  # COLUMN[,COLUMN]
    value: str | None = None
    time_format: str | None = None
    encoding: str | None = None
    rollup: Literal["sum", "mean", "max", "counter"] | None = None
    repeats: Literal["last", "sum"] | None = None  # what rows of one cell and time come to
    period: int | None = None  # minutes
    stamp: Literal["start", "end"] | None = None
    decimal: Literal["point", "comma"] | None = None
    sheet: list[str] | None = None
    minimum: float = 0.0  # lower values are skipped
    stream_value: str | None = None  # no flag: the field that the stream reads, to be preferred

    def traffic_flags(self) -> list[str]:
        """Those given that only traffic has a use for."""
        names = ("cell", "time", "value", "time_format", "rollup", "period", "stamp", "sheet", "repeats")
        return [f"--{name.replace('_', '-')}" for name in names if getattr(self, name)]

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InputError(f"--timezone {self.timezone!r} is not a zone such as Europe/Madrid") from None
        if self.period is not None and (self.period < 1 or 60 % self.period):
            raise InputError(f"--period {self.period} is not a number of minutes that divides an hour")
