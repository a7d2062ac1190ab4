"""The typed records that every payload and file is read into."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray


class Readings(Struct):
    """Traffic readings as columns, one element a reading."""

    names: list[str]  # distinct cells
    cell: NDArray[np.int32]  # index into `names`
    ts: NDArray[np.int64]  # start of the period, in seconds since 1970
    value: NDArray[np.float64]  # NaN where it is missing
    capacities: dict[str, float] = {}  # as a file states them beside its readings

    def __len__(self) -> int:
        return len(self.ts)


class Waveform(Struct):
    """One capture of a circuit's response, evenly sampled, or a plain feature vector."""

    id: str
    samples: NDArray[np.float64]  # those of each probe, one probe after another
    rate_hz: float | None = None
    label: str | None = None
    probes: tuple[str, ...] = ()  # their names; none for a plain array
    meta: str | None = None  # the line's own fields, as the text of a JSON object
    part: str | None = None  # of an example of a fault that has a range: the part,
    size: float | None = None  # and its value over nominal
    simulated: bool = False

    @property
    def by_probe(self) -> NDArray[np.float64]:
        """[probes, samples]"""
        return self.samples.reshape(len(self.probes) or 1, -1)


def sample_names(probes: Sequence[str], length: int) -> list[str]:
    """The columns of a table of waveforms: s0, s1, …; with several probes out:s0, out:s1, …, in:s0, …"""
    prefixes = [f"{probe}:" for probe in probes] if len(probes) > 1 else [""]
    return [f"{prefix}s{n}" for prefix in prefixes for n in range(length)]
