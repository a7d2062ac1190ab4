"""The settings of the fault classifier."""

from typing import Literal

from msgspec import Struct

from streamfesn.errors import InputError

MAX_CLASSES = 100  # each class needs a cluster of the reservoir and a share of the stored examples
MOST_EXAMPLES = 20_000  # a refit of that many takes under a second
MOST_SHIFT = 64  # samples; an eighth of the longest time grid


class CircuitSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    good: str = "NF"  # the class of a board without a fault
    preset: Literal["default", "paper"] = "default"
    examples: int = 2000  # labelled responses kept; the commonest class gives up its oldest first
    remember: int = 10_000  # responses kept for a label that comes late
    max_shift: int | None = None  # samples by which a good board may start early or late; 0: no alignment
    guard_band: float = 0.0  # per cent by which the limit of passing is drawn in; below 0, let out
    gain_tolerance: float = 0.0  # per cent of gain, either way, that is put down to the bench
    offset_tolerance: float = 0.0  # likewise for offset, in per cent of the good boards' swing

    def __post_init__(self) -> None:
        if not self.good:
            raise InputError("good must name a class")
        if self.preset not in ("default", "paper"):
            raise InputError(f'preset must be "default" or "paper", not {self.preset!r}')
        for key, low, high in (
            ("examples", 200, MOST_EXAMPLES),
            ("remember", 1, 100_000),
            ("max_shift", 0, MOST_SHIFT),
            ("guard_band", -100, 90),
            ("gain_tolerance", 0, 50),
            ("offset_tolerance", 0, 50),
        ):
            if getattr(self, key) is not None and not low <= getattr(self, key) <= high:
                raise InputError(f"{key} must be from {low} to {high:,}, not {getattr(self, key)}")
