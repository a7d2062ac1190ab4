"""The settings of one stream's alerts."""

import math

from msgspec import Struct

from streamfesn.errors import InputError


class AlertSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    capacity: float | None = None  # of the cells that neither the per-cell file nor their readings give one
    congestion_probability: float = 0.5  # fires when the forecast is this likely to be over capacity
    anomaly_threshold: float = 6.0  # how many of a cell's typical errors are far outside its forecast
    silent_hours: int = 3  # missed by a cell, or by the whole feed

    def __post_init__(self) -> None:
        if self.capacity is not None and not 0 < self.capacity < math.inf:
            raise InputError(f"capacity must be a positive number, not {self.capacity}")
        if not 0 < self.congestion_probability < 1:
            raise InputError(
                f"congestion_probability must be within (0, 1), not {self.congestion_probability}"
            )
        if not 1 <= self.anomaly_threshold < math.inf:
            raise InputError(f"anomaly_threshold must be 1 or more, not {self.anomaly_threshold}")
        if not 1 <= self.silent_hours <= 168:
            raise InputError(f"silent_hours must be from 1 to 168, not {self.silent_hours}")
