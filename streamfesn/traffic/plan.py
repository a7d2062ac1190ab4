"""What an operator says of the network: which cells form groups, and when they are off or expect a crowd."""

from typing import Literal

from msgspec import Struct

from streamfesn.errors import InputError

EVERY_CELL = "*"
PERIODS = {"daily": 24 * 3600, "weekly": 168 * 3600}
_LARGEST_FACTOR = 1000  # a stadium's cell may carry a hundred times its usual traffic


class Window(Struct, frozen=True, array_like=True):
    """It covers each hour that it touches."""

    cell: str  # a cell, a group or EVERY_CELL
    start: int  # seconds since 1970
    end: int  # exclusive
    kind: Literal["off", "event"]
    factor: float | None = None  # of an event; None takes it from the cell's earlier events
    repeat: Literal["daily", "weekly"] | None = None  # by the local clock, from `start` on

    def __post_init__(self) -> None:
        if self.end <= self.start:
            raise InputError("its end is not after its start")
        if self.repeat and self.end - self.start >= PERIODS[self.repeat]:
            raise InputError(f"it lasts too long to repeat {self.repeat}")
        if self.factor is not None and self.kind != "event":
            raise InputError("only an event has a factor")
        if self.factor is not None and not 0 < self.factor <= _LARGEST_FACTOR:
            raise InputError(f"the factor {self.factor:g} is not above 0 and at most {_LARGEST_FACTOR}")


class Plan(Struct, frozen=True, kw_only=True):
    groups: dict[str, list[str]] = {}  # each with its cells
    windows: list[Window] = []
    mean: bool = False  # a group is the mean of its cells, and not their sum

    def __post_init__(self) -> None:
        for group, cells in self.groups.items():
            if nested := self.groups.keys() & cells:
                raise InputError(f"{min(nested)!r} is a group, and so cannot be a cell of {group!r}")
