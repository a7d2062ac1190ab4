"""The settings of one stream's alerts."""

import math

from msgspec import Struct

from streamfesn.errors import InputError


class AlertSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    capacity: float | None = None  # of the cells that neither the per-cell file nor their readings give one
    congestion_probability: float = 0.5  # fires when some hour ahead is this likely to be over capacity
    quiet_share: float = 0.3  # a quiet window stays at or under this share of capacity throughout,
    quiet_probability: float = 0.95  # and holds this often
    anomaly_threshold: float = 6.0  # how many of a cell's typical errors are far outside its forecast
    silent_hours: int = 3  # missed by a cell, or by the whole feed

    def __post_init__(self) -> None:
        if self.capacity is not None and not 0 < self.capacity < math.inf:
            raise InputError(f"capacity must be a positive number, not {self.capacity}")
        for key in ("congestion_probability", "quiet_probability"):
            if not 0 < getattr(self, key) < 1:
                raise InputError(f"{key} must be within (0, 1), not {getattr(self, key)}")
        if not 0 < self.quiet_share <= 1:
            raise InputError(f"quiet_share must be above 0 and at most 1, not {self.quiet_share}")
        if not 1 <= self.anomaly_threshold < math.inf:
            raise InputError(f"anomaly_threshold must be 1 or more, not {self.anomaly_threshold}")
        if not 1 <= self.silent_hours <= 168:
            raise InputError(f"silent_hours must be from 1 to 168, not {self.silent_hours}")

    @property
    def quiet(self) -> tuple[float, float]:
        return self.quiet_share, self.quiet_probability
