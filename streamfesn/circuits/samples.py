"""Captures as a record keeps them, and as a page draws them."""

from typing import Self

import numpy as np
from msgspec import Struct

from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.diagnoser import Diagnoser
from streamfesn.circuits.model.features import Floats
from streamfesn.circuits.records import KeptCapture, Test

_SINGLE_ERROR = 1e-5  # of the swing: where 32 bits err by no more, they are finer than any oscilloscope
_TRACE_POINTS = 512  # a probe


def packed(capture: Capture, vector: Floats | None) -> KeptCapture:
    samples = capture.samples.ravel()
    with np.errstate(all="ignore"):
        coarse = samples.size and np.abs(samples.astype("<f4") - samples).max() > _SINGLE_ERROR * np.ptp(
            samples
        )
        dtype = "<f8" if coarse else "<f4"
        aligned = b"" if vector is None or np.array_equal(vector, samples) else vector.astype(dtype).tobytes()
        return KeptCapture(dtype, samples.astype(dtype).tobytes(), *capture[1:], aligned=aligned)


def capture_of(kept: KeptCapture) -> Capture:
    samples = np.frombuffer(kept.raw, kept.dtype).astype(float)
    by_probe = samples.reshape(len(kept.probes), -1) if kept.probes else samples
    return Capture(by_probe, kept.rate_hz, kept.probes, kept.simulated)


def vector_of(kept: KeptCapture) -> Floats:
    return np.frombuffer(kept.aligned or kept.raw, kept.dtype).astype(float)


class Trace(Struct):
    """A response as the model saw it, with the range of its nearest class and that of the good boards."""

    id: str
    test: int
    probes: tuple[str, ...]  # whose samples follow one another
    step: float | None  # seconds between two samples, if that is known
    samples: list[float]
    label: str | None
    lower: list[float]
    upper: list[float]
    good_lower: list[float]
    good_upper: list[float]

    @classmethod
    def of(cls, test: Test, diagnoser: Diagnoser | None) -> Self | None:
        if test.samples is None or not (test.samples.raw or test.samples.aligned):
            return None
        vector, probes = vector_of(test.samples), test.samples.probes
        frame, step = diagnoser.frame if diagnoser else None, None
        if frame and len(vector) == frame.size * len(frame.probes):  # it has the frame's order of probes
            probes, step = tuple(probe.name for probe in frame.probes if probe.name), frame.bin_seconds
        elif not test.samples.aligned:
            rows = vector.reshape(len(probes) or 1, -1)
            vector = rows[:, :: -(-rows.shape[1] // _TRACE_POINTS)].ravel()

        def band(label: str | None) -> list[list[float]]:
            if diagnoser and label and diagnoser.classifier.examples.count(label):
                rows = diagnoser.classifier.examples.of(label)
                if rows.shape[1] == len(vector):
                    return list(np.quantile(rows, [0.01, 0.99], axis=0).tolist())
            return [[], []]

        bands = (*band(test.nearest), *band(diagnoser.settings.good if diagnoser else None))
        return cls(test.verdict.id, test.number, probes, step, vector.tolist(), test.nearest, *bands)
