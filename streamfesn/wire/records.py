"""The typed records that every payload and file is read into."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray


class Readings(Struct):
    """Traffic readings as columns, one element a reading."""

    names: list[str]  # distinct cells
    cell: NDArray[np.int32]  # index into `names`
    ts: NDArray[np.int64]  # start of the period, in seconds since 1970
    value: NDArray[np.float64]  # NaN where it is missing

    def __len__(self) -> int:
        return len(self.ts)


class Waveform(Struct):
    """One capture of a circuit's response, evenly sampled, or a plain feature vector."""

    id: str
    samples: NDArray[np.float64]
    rate_hz: float | None = None
    label: str | None = None
