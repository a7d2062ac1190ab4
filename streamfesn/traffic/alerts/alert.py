"""An alert as it is published: the firing or the resolving of one kind, for one cell."""

from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

from msgspec import Struct

Kind: TypeAlias = Literal["anomaly", "congestion", "silent"]
Ending: TypeAlias = Literal["reset", "renamed", "replaced", "expired", "announced"]  # that is no recovery


class Alert(Struct, omit_defaults=True):
    cell: str | None  # None for the whole feed
    kind: Kind
    state: Literal["firing", "resolved"]
    ts: int  # the hour that showed it; the server's time where no reading did
    cause: Literal["sleeping", "high", "low"] | Ending | None = None
    value: float | None = None  # anomaly: the reading, and what was forecast for it
    expected: float | None = None
    when: datetime | None = None  # congestion: the first hour forecast over capacity, else the likeliest
    probability: float | None = None  # that any hour is over it
    peak: float | None = None
    capacity: float | None = None
    last_heard: datetime | None = None  # silent: the newest hour of the cell, or of the fleet


def moment(ts: float) -> datetime:
    return datetime.fromtimestamp(int(ts), UTC)


def figure(value: Any) -> float:
    """A model's number without the digits that mean nothing."""
    return float(f"{value:.5g}")
