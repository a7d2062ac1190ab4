"""A circuit's time grid, and how a capture of any rate, length or trigger delay is laid on it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from streamfesn.circuits.capture import checks
from streamfesn.circuits.model.features import Floats, Layout, are_waveforms
from streamfesn.compiled import kernel
from streamfesn.reservoir.temporal import Singles

_MOST_BINS = 512  # a longer waveform is averaged down to this, which bounds time and memory
_MOST_NUMBERS = 2048  # the same for all probes together, and for measurements, which averaging harms more
_STIRS, _RISEN = 0.04, 0.15  # shares of the peak: a sharp onset passes both within two bins
_SAME_GRID = 0.01  # samples by which two grids may drift apart over a whole capture
_FINE = 0.125  # samples this close, in bins, interpolate without error
_USUAL = 0.3  # what this share of the first captures show is the circuit's nature, and no defect
_SAMPLED = 32  # captures that suffice to tell a circuit's nature


class Capture(NamedTuple):
    samples: Floats  # (samples,), or (probes, samples)
    rate_hz: float | None = None
    probes: tuple[str, ...] = ()  # their names, if they have any
    simulated: bool = False

    @property
    def by_probe(self) -> Floats:
        return self.samples[None] if self.samples.ndim == 1 else self.samples


class Framed(NamedTuple):
    """A capture on the time grid."""

    vector: Floats  # the means of its bins, with the probes end to end
    detail: Singles | None  # (probes, samples): what those leave out, if a bin is more than one sample


class Probe(Struct, frozen=True):
    name: str
    rest: float = 0.0  # the level without a stimulus
    may_rail: bool = True  # sound captures have flat peaks...
    may_hold: bool = True  # ...or end in a run of one value


class Frame(Struct, frozen=True):
    length: int
    rate_hz: float | None
    bin: int  # samples averaged into one number
    waveform: bool
    probes: tuple[Probe, ...]
    onset: int | None = None  # the sample at which responses start; None if they have no sharp start
    trigger: int = 0  # the probe that shows it

    @classmethod
    def of(cls, captures: Sequence[Capture]) -> Self:
        """The frame of the typical capture, so that a few bad ones cannot set it."""
        count, names = Counter((len(c.by_probe), c.probes) for c in captures).most_common(1)[0][0]
        alike = [capture for capture in captures if (len(capture.by_probe), capture.probes) == (count, names)]
        length = sorted(capture.samples.shape[-1] for capture in alike)[len(alike) // 2]
        alike = [capture for capture in alike if capture.samples.shape[-1] == length]
        rates = sorted(capture.rate_hz for capture in alike if capture.rate_hz)
        rate, names = rates[len(rates) // 2] if rates else None, names or ("",) * count
        rows = np.array([capture.by_probe for capture in alike[:: 1 + len(alike) // _SAMPLED]])
        most = max(_MOST_NUMBERS // count, 1)
        width = -(-length // min(_MOST_BINS, most))
        binned = _averaged(rows, width)
        if not are_waveforms(binned):
            return cls(length, rate, -(-length // most), False, tuple(map(Probe, names)))
        probes, starts = [], []
        for p, name in enumerate(names):
            tails = binned[:, p, -binned.shape[2] // 4 :]
            rest = float(np.median(tails))
            may_rail = np.mean([checks.railed(row, rest) for row in binned[:, p]]) > _USUAL
            may_hold = np.mean([checks.held(row) for row in rows[:, p]]) > _USUAL
            probes.append(Probe(name, rest, bool(may_rail), bool(may_hold)))
            unsettled = np.abs(tails - rest).max(axis=1) / (np.abs(binned[:, p] - rest).max(axis=1) + 1e-300)
            onsets = sorted(at for row in rows[:, p] if (at := _sharp_onset(row, rest, width)) >= 0)
            if (
                np.median(unsettled) < _RISEN
                and len(onsets) > len(rows) / 2
                and not _idles(binned[:, p], rest)
            ):
                starts.append((-onsets.count(onset := onsets[len(onsets) // 2]), onset, p))
        # The steadiest and earliest onset is that of the stimulus, if a probe is on it.
        return cls(length, rate, width, True, tuple(probes), *min(starts, default=(0, None, 0))[1:])

    @property
    def size(self) -> int:
        """The bins of one probe."""
        return self.length // self.bin

    @property
    def bin_seconds(self) -> float | None:
        return self.bin / self.rate_hz if self.rate_hz and self.waveform else None

    @property
    def layout(self) -> Layout:
        return Layout(len(self.probes), self.bin)

    def arranged(self, capture: Capture) -> Floats | str:
        """The (probes, samples) in the frame's order, or why there is no such order.

        Probes go by name. Where none of the names agree, as a netlist's nodes and a scope's channels do
        not, they go by their places.
        """
        samples = capture.by_probe
        wanted = [probe.name.casefold() for probe in self.probes] if capture.probes else []
        given = [name.casefold() for name in capture.probes]
        if given != wanted and set(given) >= set(wanted):
            return samples[[given.index(name) for name in wanted]]
        if len(samples) == len(self.probes) and (given == wanted or set(given).isdisjoint(wanted)):
            return samples
        usual = _listed(len(self.probes), [probe.name for probe in self.probes])
        return f"the capture has {_listed(len(samples), capture.probes)}, and the examples {usual}"

    def step(self, capture: Capture) -> float:
        """The capture's sampling interval, in the frame's. Where either rate is unknown they are the same."""
        step = self.rate_hz / capture.rate_hz if self.waveform and self.rate_hz and capture.rate_hz else 1.0
        return 1.0 if abs(step - 1) * self.length < _SAME_GRID else step

    def delay(self, samples: Floats, reach: int) -> int:
        """By how many samples a capture at the frame's rate starts late, if its onset shows that plainly."""
        if self.onset is None:
            return 0
        onset = _sharp_onset(samples[self.trigger], self.probes[self.trigger].rest, self.bin)
        return onset - self.onset if onset >= 0 and abs(onset - self.onset) <= reach * self.bin else 0

    def cut(self, samples: Floats, delay: float, step: float = 1.0) -> Framed:
        """The response that starts `delay` of the frame's samples in. A missing end repeats the nearest."""
        if step != 1 or delay % 1:
            times, known = (np.arange(self.length) + delay) / step, np.arange(samples.shape[1])
            samples = np.array([np.interp(times, known, row) for row in samples])
        elif delay or samples.shape[1] != self.length:
            samples = samples.take(np.arange(int(delay), int(delay) + self.length), axis=1, mode="clip")
        if self.bin == 1:
            return Framed(samples.reshape(-1), None)
        vector = _averaged(samples, self.bin).reshape(1, -1)
        lines = self.layout.full_rate(vector, np.zeros((1, *samples.shape), np.float32))
        return Framed(vector[0], (samples - lines[0]).astype(np.float32))

    def odd_ones(self, vectors: Floats) -> set[int]:
        """Which of one class's vectors are bad captures."""
        rows = self.layout.split(vectors)
        return {
            i
            for p, probe in enumerate(self.probes)
            for i in checks.odd_ones(
                rows[:, p], probe.rest, probe.may_rail, self.onset is not None and p == self.trigger
            )
        }

    def views(self, samples: Floats, step: float, delays: Floats) -> tuple[Floats, Floats]:
        """The capture's vector at each delay, (delays, probes · size), and the uncertainty of each number.

        Uncertainty is 0 on a sample, grows between samples as the error of interpolation does, and is
        infinite outside the capture.
        """
        centres = (np.arange(self.size) * self.bin + (self.bin - 1) / 2 + delays[:, None]) / step
        last, spacing = samples.shape[1] - 1, step / self.bin
        if self.bin == 1:
            rows = [np.interp(centres, np.arange(last + 1), row) for row in samples]
            fraction = centres % 1
            uncertainty = fraction * (1 - fraction) * max(spacing, spacing**2) * (spacing > _FINE)
        else:
            edges, inside = np.arange(last + 2) - 0.5, np.clip(centres, 0, last)
            low = np.maximum(inside - 0.5 / spacing, -0.5)
            high = np.minimum(inside + 0.5 / spacing, last + 0.5)
            sums = [np.append(0, np.cumsum(row)) for row in samples]
            rows = [(np.interp(high, edges, row) - np.interp(low, edges, row)) / (high - low) for row in sums]
            exact = (step == 1) & (delays[:, None] % 1 == 0)
            uncertainty = np.where(exact, 0, np.full(centres.shape, max(spacing, spacing**2) / 4))
        uncertainty[(centres < -1e-6) | (centres > last + 1e-6)] = np.inf
        return np.hstack(rows), np.tile(uncertainty, len(rows))


def _idles(rows: Floats, rest: float) -> bool:
    """Whether responses wait at a level other than that of their end, which only looks like an onset."""
    swing = np.abs(np.median(rows, axis=0) - rest)
    return bool(
        _STIRS < swing[0] / swing.max(initial=1e-300) < 0.5 and np.ptp(swing[:3]) < _STIRS * swing.max()
    )


def _listed(count: int, names: Sequence[str]) -> str:
    return f"{count} probe{'s' * (count != 1)}" + (f" ({', '.join(names)})" if any(names) else "")


def _averaged(rows: Floats, width: int) -> Floats:
    size = rows.shape[-1] // width
    means: Floats = rows[..., : size * width].reshape(*rows.shape[:-1], size, width) @ np.full(
        width, 1 / width
    )
    return means


@kernel
def _sharp_onset(samples: Floats, rest: float, width: int) -> int:
    """−1 if there is none. A bias differs between boards, so a capture may rest where it ends instead."""
    peak, own, tail = 0.0, 0.0, len(samples) // 4 + 1
    for t in range(len(samples) - tail, len(samples)):
        own += samples[t] / tail
    rest = own if abs(samples[0] - own) < abs(samples[0] - rest) else rest
    for t in range(len(samples)):
        peak = max(peak, abs(samples[t] - rest))
    for onset in range(len(samples)):
        if abs(samples[onset] - rest) > _STIRS * peak:
            for t in range(onset, min(onset + 2 * width, len(samples))):
                if abs(samples[t] - rest) > _RISEN * peak:
                    return onset
            break
    return -1
