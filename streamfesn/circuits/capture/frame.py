"""A circuit's time grid, and how a capture of any rate, length or trigger delay is laid on it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from streamfesn.circuits.capture import checks
from streamfesn.circuits.model.features import Floats, are_waveforms

_MOST_BINS = 512  # a longer waveform is averaged down to this, which bounds time and memory
_MOST_FEATURES = 2048  # likewise for separate measurements, which averaging harms more
_STIRS, _RISEN = 0.04, 0.15  # shares of the peak: a sharp onset passes both within two bins
_SAME_GRID = 0.01  # samples by which two grids may drift apart over a whole capture
_FINE = 0.125  # samples this close, in bins, interpolate without doubt
_USUAL = 0.3  # what this share of the first captures show is the circuit's nature, and no defect


class Capture(NamedTuple):
    samples: Floats
    rate_hz: float | None = None
    probes: tuple[str, ...] = ()
    simulated: bool = False


class Frame(Struct, frozen=True):
    length: int
    rate_hz: float | None
    bin: int  # samples averaged into one number
    waveform: bool
    rest: float = 0.0  # the level without a stimulus
    onset: int | None = None  # the sample at which responses start; None if they have no sharp start
    may_rail: bool = True
    may_hold: bool = True

    @classmethod
    def of(cls, captures: Sequence[Capture]) -> Self:
        """The frame of the typical capture, so that a few bad ones cannot set it."""
        length = sorted(len(capture.samples) for capture in captures)[len(captures) // 2]
        alike = [capture for capture in captures if len(capture.samples) == length]
        rates = sorted(capture.rate_hz for capture in alike if capture.rate_hz)
        rate = rates[len(rates) // 2] if rates else None
        rows = np.array([capture.samples for capture in alike[:: 1 + len(alike) // 32]])
        width = -(-length // _MOST_BINS)
        binned = _averaged(rows, width)
        if not are_waveforms(binned):
            return cls(length, rate, -(-length // _MOST_FEATURES), waveform=False)
        tails = binned[:, -binned.shape[1] // 4 :]
        rest = float(np.median(tails))
        settles = np.median(np.abs(tails - rest).max(axis=1) / np.abs(binned - rest).max(axis=1)) < _RISEN
        onsets = sorted(at for row in rows if (at := _sharp_onset(row, rest, width)) is not None)
        return cls(
            *(length, rate, width, True, rest),
            onset=onsets[len(onsets) // 2] if settles and len(onsets) > len(rows) / 2 else None,
            may_rail=bool(np.mean([checks.railed(row, rest) for row in binned]) > _USUAL),
            may_hold=bool(np.mean([checks.held(row) for row in rows]) > _USUAL),
        )

    @property
    def size(self) -> int:
        return self.length // self.bin

    def step(self, capture: Capture) -> float:
        """The capture's sampling interval, in the frame's. Where either rate is unknown they are the same."""
        step = self.rate_hz / capture.rate_hz if self.waveform and self.rate_hz and capture.rate_hz else 1.0
        return 1.0 if abs(step - 1) * self.length < _SAME_GRID else step

    def delay(self, samples: Floats, max_shift: int) -> int:
        """By how many samples a capture at the frame's rate starts late, if its onset shows that plainly."""
        if self.onset is None or (self.onset == 0 and abs(samples[0] - self.rest) > _RISEN * np.ptp(samples)):
            return 0
        onset = _sharp_onset(samples, self.rest, self.bin)
        if onset is None or abs(onset - self.onset) > max_shift * self.bin:
            return 0
        return onset - self.onset

    def cut(self, samples: Floats, delay: int) -> Floats:
        """The vector of a capture at the frame's rate. A missing end repeats the nearest sample."""
        if delay or len(samples) != self.length:
            samples = samples.take(np.arange(delay, delay + self.length), mode="clip")
        return samples if self.bin == 1 else _averaged(samples, self.bin)

    def misfits(self, vectors: Floats) -> list[int]:
        """Which of one class's vectors are bad captures."""
        return checks.misfits(vectors, self.rest, self.may_rail, triggered=self.onset is not None)

    def views(self, samples: Floats, step: float, delays: Floats) -> tuple[Floats, Floats]:
        """The capture on the frame at each delay, (delays, size), and the doubt of each number.

        Doubt is 0 on a sample, grows between samples as the error of interpolation does, and is infinite
        outside the capture.
        """
        centres = (np.arange(self.size) * self.bin + (self.bin - 1) / 2 + delays[:, None]) / step
        last, spacing = len(samples) - 1, step / self.bin
        if self.bin == 1:
            rows = np.interp(centres, np.arange(len(samples)), samples)
            fraction = centres % 1
            doubt = fraction * (1 - fraction) * max(spacing, spacing**2) * (spacing > _FINE)
        else:
            edges, sums = np.arange(len(samples) + 1) - 0.5, np.append(0, np.cumsum(samples))
            inside = np.clip(centres, 0, last)
            low, high = (
                np.maximum(inside - 0.5 / spacing, -0.5),
                np.minimum(inside + 0.5 / spacing, last + 0.5),
            )
            rows = (np.interp(high, edges, sums) - np.interp(low, edges, sums)) / (high - low)
            exact = (step == 1) & (delays[:, None] % 1 == 0)
            doubt = np.where(exact, 0, np.full(rows.shape, max(spacing, spacing**2) / 4))
        doubt[(centres < -1e-6) | (centres > last + 1e-6)] = np.inf
        return rows, doubt


def _averaged(rows: Floats, width: int) -> Floats:
    size = rows.shape[-1] // width
    means: Floats = rows[..., : size * width].reshape(*rows.shape[:-1], size, width).mean(axis=-1)
    return means


def _sharp_onset(samples: Floats, rest: float, width: int) -> int | None:
    swing = np.abs(samples - rest)
    peak = swing.max()
    onset = int((swing > _STIRS * peak).argmax())
    return onset if swing[onset : onset + 2 * width].max() > _RISEN * peak else None
