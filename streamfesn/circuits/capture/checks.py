"""What a bad capture looks like: unreadable, flat, clipped, padded, inverted or through the wrong probe."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from streamfesn.circuits.model.features import LARGEST, SHORTEST_WAVEFORM, Floats, noise_variance
from streamfesn.compiled import kernel

_ALIKE = 0.9  # the correlation at which two curves have one shape
_SAME, _SAME_GAIN = 0.98, 1.25  # and that, and the gain, at which they are one response
_QUIET = 0.2  # of the swing: what moves more is a response, whose later cycles may look like a start
_START = 0.45  # of a response: in sight though the trigger is mid-screen, as oscilloscopes have it by default
_PROBE = 5.0  # a gain beyond this, either way, is taken for a 10× probe; faults of parts give 2 or 3
_FLAT = 0.02  # of the smallest class's swing
_HELD = 0.3  # the share of a capture that must repeat its last value
_PLATEAU = 3  # equal samples at an extreme
_FAR = 0.05  # of the swing: an extreme nearer to the resting level is no rail
_MOVES = 0.025  # of the swing: more than noise and tolerances hide
_FINE = 1e-4  # of the swing: where values differ by so little, two seldom agree by chance
_APART = 4.0  # a ratio of squared distances that tolerances seldom give
_ABRUPT = 4.5  # times the smallest step in the capture, which is more than a converter's noise gives
_WAVER = 8.0  # standard deviations: the range of noise over some hundred samples is less
_COARSEST_STEP = 0.01  # of the swing: 8 bits, where the response fills 40% of the converter's range

FLAT = "the capture is flat"


def unreadable(samples: Floats) -> str | None:
    """Why no model can use these samples, if that is so."""
    if samples.ndim not in (1, 2) or not samples.size:
        return "there are no samples"
    if not np.vdot(samples, samples) < LARGEST**2:
        return "a sample is missing, infinite or absurdly large"
    return None


def flat(samples: Floats) -> bool:
    """Whether every probe of (probes, samples) holds one value throughout."""
    long_enough = samples.shape[1] >= SHORTEST_WAVEFORM
    return bool(long_enough and samples[0, 0] == samples[0, -1] and not np.ptp(samples, axis=1).any())


def converter_steps(samples: Floats, swings: Floats) -> Floats:
    """For each probe, the least difference between two values: the converter's step, or next to nothing.

    The converter's range is set for the good boards' `swings`, so a dead board spans few of its steps.
    """
    ordered = np.sort(samples)
    gaps = np.diff(ordered)
    least = gaps.min(axis=1, initial=np.inf, where=gaps > 0)
    steps: Floats = np.minimum(least, _COARSEST_STEP * np.maximum(ordered[:, -1] - ordered[:, 0], swings))
    return steps


def wavers(samples: Floats, width: int, noisiest: float) -> bool:
    """Whether one probe's samples go both up and down within `width` of them, as a glitch or ringing does.

    They may do so by their noise, of a variance up to `noisiest`, and where the whole curve turns.
    """
    floor = _WAVER * min(float(noise_variance(samples)), noisiest) ** 0.5 + _MOVES * np.ptp(samples)
    for start in (0, width // 2):  # a glitch at the end of one block is inside another
        blocks = np.pad(samples, (start, -(len(samples) + start) % width), "edge").reshape(-1, width)
        up = (blocks - np.minimum.accumulate(blocks, axis=1)).max(axis=1)
        down = (np.maximum.accumulate(blocks, axis=1) - blocks).max(axis=1)
        rises = sliding_window_view(np.pad(np.diff(np.median(blocks, axis=1)), 2, "edge"), 4)
        turn = np.minimum(rises.max(axis=1), -rises.min(axis=1)).clip(0)
        if (np.minimum(up, down) > floor + 2 * turn).any():
            return True
    return False


def held(samples: Floats) -> bool:
    """Whether the capture ends abruptly in a long run of one value, as a short one does when padded."""
    start = int((1 - _HELD) * len(samples))
    if samples[start] != samples[-1] or np.ptp(samples[start:]):
        return False
    steps = np.abs(np.diff(samples))
    return _abrupt(steps[steps > 0][-_PLATEAU:], steps)


def railed(vector: Floats, rest: float) -> bool:
    """Whether a peak is abruptly cut flat."""
    for rail in (vector.max(), vector.min()):
        on = vector == rail
        if np.count_nonzero(on) >= _PLATEAU and abs(rail - rest) > _FAR * np.ptp(vector):
            steps = np.abs(np.diff(vector))
            if _abrupt(steps[on[1:] | on[:-1]], steps):
                return True
    return False


def slightly_clipped(samples: Floats, rest: float, expected: Floats) -> bool:
    """Clipping too slight to be novel: an extreme repeated exactly, more often than chance would have it.

    `samples` are as captured, since interpolation hides a plateau. `expected` is their class's response.
    """
    low, high = samples.min(), samples.max()
    for rail in (low, high):
        on = samples == rail
        if (ties := np.count_nonzero(on)) < 2 or abs(rail - rest) < _FAR * (high - low):
            continue
        values, repeats = np.unique(samples, return_counts=True)
        if ties <= np.median(repeats):  # every value is held, as by a slower converter
            continue
        steps = np.abs(np.diff(samples))
        least = np.diff(values).min()
        fine = bool(least < _FINE * (high - low))
        plateau = bool(ties >= _PLATEAU) and _abrupt(steps[on[1:] | on[:-1]], steps)
        moves = bool(np.ptp(expected[on]) > _MOVES * (high - low) + 2 * least)
        if fine + plateau + moves >= 2:  # a coarse converter gives any one of these by chance
            return True
    return False


@kernel
def extreme_repeats(samples: Floats) -> bool:
    low, high, lows, highs = np.inf, -np.inf, 0, 0
    for t in range(len(samples)):
        low, high = min(low, samples[t]), max(high, samples[t])
    for t in range(len(samples)):
        lows += samples[t] == low
        highs += samples[t] == high
    return lows > 1 or highs > 1


def _abrupt(some: Floats, steps: Floats) -> bool:
    """A converter's own steps make runs of equal samples too, but lead into them a step at a time."""
    return bool(some.any() and some.max() > _ABRUPT * steps[steps > 0].min())


def _match(rows: Floats, templates: Floats) -> tuple[Floats, Floats]:
    """The correlation and the gain of each row against its template, by broadcasting."""
    rows, templates = (a - a.mean(axis=-1, keepdims=True) for a in (rows, templates))
    shared, power = np.vecdot(rows, templates), np.vecdot(templates, templates) + 1e-150
    return shared / np.sqrt(power * np.vecdot(rows, rows) + 1e-300), shared / power


def _plausible(correlation: Floats, gain: Floats) -> NDArray[np.bool_]:
    return (correlation > _ALIKE) & (gain < _PROBE) & (gain > 1 / _PROBE)


def miswired(vector: Floats, templates: Floats) -> str | None:
    """How the capture is a known shape at an impossible gain, if it is. `templates` is (classes, size)."""
    if np.ptp(vector) < _FLAT * np.ptp(templates, axis=1).min():
        return FLAT
    correlation, gain = _match(vector, templates)
    closest = np.abs(correlation).argmax()
    if abs(correlation[closest]) < _ALIKE or _plausible(correlation, gain).any():
        return None
    if gain[closest] < 0:
        return "the capture is inverted"
    return f"the capture is {gain[closest]:.2g} times the usual size: check the probe's setting"


def displaced(curve: Floats, template: Floats) -> int:
    """The quiet bins after which the curve begins as the template does; 0 if it never does."""
    start = template[: int(_START * len(template))]
    correlation, gain = _match(sliding_window_view(curve, len(start)), start)
    best = int(correlation.argmax())
    same = correlation[best] > _SAME and 1 / _SAME_GAIN < gain[best] < _SAME_GAIN
    return best if same and best and np.ptp(curve[:best]) < _QUIET * np.ptp(start) else 0


def odd_ones(rows: Floats, rest: float, may_rail: bool, triggered: bool) -> list[int]:
    """The bad captures among one class's examples, going by what most of them look like."""
    template = rows[np.abs(rows - np.median(rows, axis=0)).sum(axis=1).argmin()]
    correlation, gain = _match(rows, template)
    usual = _plausible(correlation, gain)
    if usual.mean() < 0.5:  # the class has no one shape
        return []
    bad = {int(i) for i in np.flatnonzero(~usual) if miswired(rows[i], template[None])}
    if triggered:
        gaps = ((rows - template) ** 2).mean(axis=1)
        bad |= {
            int(i) for i in np.flatnonzero(gaps > _APART * np.median(gaps)) if _cut_off(rows[i], template)
        }
    tied = [] if may_rail else [i for i, row in enumerate(rows) if extreme_repeats(row)]
    clipped = {i for i in tied if railed(rows[i], rest) or slightly_clipped(rows[i], rest, template)}
    return sorted(bad | clipped if len(clipped) < len(rows) / 2 else bad)


def _cut_off(vector: Floats, template: Floats) -> bool:
    """Whether the vector is much more like the template without its first samples."""
    size = len(vector)
    gaps = [np.mean((vector[: size - lost] - template[lost:]) ** 2) for lost in range(size // 8)]
    return bool(_APART * min(gaps) < gaps[0])
