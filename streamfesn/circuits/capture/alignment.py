"""Taking out of a capture what the bench put in: delay, jitter, converter steps, noise, gain and offset.

Each guess at its class, its whole delay and the way of its jitter is fitted as `jitter` describes. The
likeliest wins, and gives the restored vector s + e, with e shrunk to the class's usual noise. Whatever the
bench's errors cannot explain stays in e, for the classifier to see.
"""

from typing import NamedTuple

import numpy as np

from streamfesn.circuits.capture import checks
from streamfesn.circuits.capture.frame import Frame, Framed
from streamfesn.circuits.capture.jitter import MOST_JITTER, SPREAD, Guesses, Solutions, solved
from streamfesn.circuits.model.features import Floats, Indices, noise_variance
from streamfesn.circuits.model.fit import CircuitFit
from streamfesn.circuits.settings import CircuitSettings

_CONTENDER = 2.0  # a delay or a class is tried in earnest if it comes within this factor of the least gap
_MOST_GUESSES = 4  # of those, the nearest
_HALF_SAMPLE_COST = 25.0  # in −2 ln likelihood. A fault may shift the phase as jitter does
_DELAY_COST, _AGAINST_ONSET_COST = 10.0, 80.0  # likewise for a delay, and one that the onset does not show
_EXPLAINED = 4.0  # standard deviations; the rest of an error is the board's
# Times the variance of the noisier examples, which a capture may have. A fault is one however noisy.
_NOISIER, _NOISIER_FAULT = 1.5, 25.0
_UNSEEN = 1e12  # times the variance of the noise, for a sample that is outside the capture
_LOUD = 0.1  # of the peak: where a class's response is under way


class Aligned(NamedTuple):
    response: Framed
    delay: float  # in the frame's samples, whole
    jitter: float  # what remains, likewise
    cut_off: bool  # the start of the response is not in the capture


class Aligner:
    """Lays one capture on the frame, under a fitted model. It works after the projection's gain."""

    def __init__(
        self, frame: Frame, fit: CircuitFit, settings: CircuitSettings, samples: Floats, step: float
    ) -> None:
        self.frame, self.fit, self.samples, self.step = frame, fit, samples, step
        self.split, self.gain = frame.layout.split, fit.projection.gain
        self.templates = fit.templates() * self.gain
        gains = self.split(self.gain)[:, 0]
        self.rests = np.array([probe.rest for probe in frame.probes]) * gains
        usual = self.templates[fit.good or 0]
        swings = np.ptp(self.split(usual), axis=1)
        self.resolution = checks.converter_steps(samples, swings / gains) * gains
        self.noise = fit.envelopes.noise_energy() / len(usual)  # a variance, by class
        # Noise of half a step makes rounding random. With less, a sample may be this far out for long.
        dither = np.minimum(noise_variance(samples) * gains**2, self.noise[fit.good or 0] * frame.bin)
        self.rounding = np.maximum(self.resolution / 2 - np.sqrt(dither), 0)
        offsets = swings * settings.offset_tolerance / 100 + self.rounding
        self.bounds = np.array([MOST_JITTER, *[settings.gain_tolerance / 100] * len(gains), *offsets])

    def best(self, delays: Floats, expected: float) -> Aligned:
        """The likeliest of these delays, in the frame's samples. One other than `expected` must be clear."""
        rows, uncertainty = self.frame.views(self.samples, self.step, delays)
        rows *= self.gain
        tried, classes = self._guesses(
            rows, np.isfinite(uncertainty), int(np.abs(delays - expected).argmin())
        )
        noises = self._variances(rows[tried], uncertainty[tried], classes).repeat(2, axis=0)
        ways = np.tile([1, -1], len(tried))  # an early response, and a late one
        tried, classes = tried.repeat(2), classes.repeat(2)
        priors = self.fit.envelopes.covariance_inverses(classes)
        rows, noises, templates = map(self.split, (rows[tried], noises, self.templates[classes]))
        guesses = Guesses(rows, noises, templates, priors, ways)
        basis = self.split(np.ascontiguousarray(self.fit.projection.basis.T))
        found = solved(guesses, basis, self.bounds, self._before())
        costs = self._costs(guesses, found, delays[tried] - expected, expected)
        best = int((costs - np.log(self.fit.envelopes.precisions[classes, 1]).sum(axis=1)).argmin())

        error, noise, room = found.errors[best], guesses.noises[best], found.rooms[best]
        error -= (error * (1 - noise / (noise + (SPREAD * room) ** 2))).clip(-room, room)
        error, deviation = _shrunk(error, self.rounding), np.sqrt(noise)
        explained = error.clip(-_EXPLAINED * deviation, _EXPLAINED * deviation) if self.step == 1 else error
        error += explained * (self.noise[classes[best]] ** 0.5 / deviation - 1)
        vector = (found.shapes[best] + error).reshape(-1) / self.gain
        delay = float(delays[tried[best]])
        detail = self.frame.cut(self.samples, delay, self.step).detail if self.frame.bin > 1 else None
        if detail is not None:
            detail /= max(self.step, 1) ** 0.5  # slower samples put the same noise in a narrower band
            detail = _shrunk(detail, 2 * self.rounding / self.split(self.gain)[:, 0]).astype(np.float32)
        shift = -found.jitters.item(best) * self.frame.bin
        return Aligned(Framed(vector, detail), delay, shift, self._cut_off(delay, shift, classes[best]))

    def _costs(self, guesses: Guesses, found: Solutions, moved: Floats, expected: float) -> Floats:
        """−2 ln likelihood, for guesses whose delays are `moved` from the expected one."""
        noises, least = guesses.noises, guesses.noises.min(axis=2, keepdims=True)
        variances = noises + (SPREAD * found.rooms) ** 2
        outside = (np.abs(found.errors) - found.rooms).clip(0)
        # By sample, beyond what a usual one costs. Past the end of its room, only noise explains an error.
        excess = np.maximum(found.errors**2 / variances, outside**2 / noises) + np.log(variances / least) - 1
        excess = np.where(noises < _UNSEEN / 10 * least, excess, 0).sum(axis=1)
        costs: Floats = found.costs + excess.sum(axis=1) + self.frame.size * np.log(least).sum(axis=(1, 2))
        costs += _HALF_SAMPLE_COST * (2 * found.jitters) ** 2
        onset = self.frame.onset  # one that has moved to the capture's first sample may lie before it
        shown = onset is not None and not 0 < onset == -expected
        # A delay gains nothing by pushing an end of the capture out of sight: that costs what it did.
        places = np.arange(self.frame.size) - moved[:, None] / self.frame.bin
        hidden = (places < 0) | (places >= self.frame.size)
        costs += hidden @ excess[np.where(moved == 0, costs, np.inf).argmin()].clip(0)
        costs += (moved != 0) * (_AGAINST_ONSET_COST if shown else _DELAY_COST)
        # Against the onset, a delay whose edges jitter carries back would only mimic a fault of phase.
        costs[shown & (moved * guesses.ways > 0)] = np.inf
        return costs

    def _cut_off(self, delay: float, jitter: float, c: int) -> bool:
        """Whether the capture would lack a part where the response of that class is under way."""
        if delay + jitter >= -MOST_JITTER * self.frame.bin or self.frame.onset is None:
            return False
        trigger = self.frame.trigger
        swings = np.abs(self.split(self.templates)[:, trigger] - self.rests[trigger])
        loud = _LOUD * max(swings[c].max(), _LOUD * swings.max())
        return bool((swings[c, : int(-delay / self.frame.bin)] > loud).any())

    def _guesses(self, rows: Floats, seen: Floats, expected: int) -> tuple[Indices, Indices]:
        """The delays and classes to try: those with the least gaps, the likeliest class, and the good one."""
        rows = np.where(seen, rows, 0)
        gaps = np.vecdot(rows, rows)[:, None] - 2 * rows @ self.templates.T + seen @ self.templates.T**2
        slopes = np.gradient(self.split(self.templates), axis=-1).reshape(self.templates.shape)
        along, steepness = rows @ slopes.T - seen @ (self.templates * slopes).T, seen @ slopes.T**2 + 1e-100
        jitter = np.clip(along / steepness, -0.5, 0.5)
        gaps = np.abs(gaps - 2 * jitter * along + jitter**2 * steepness)  # what the best jitter leaves
        nearest = np.argsort(gaps, axis=None)[:_MOST_GUESSES]
        nearest = nearest[gaps.flat[nearest] <= _CONTENDER * gaps.flat[nearest[0]]]
        delays, classes = np.unravel_index(nearest, gaps.shape)
        filled = np.where(seen[delays[0]], rows[delays[0]], self.templates[classes[0]]) / self.gain
        likeliest = self.fit.envelopes.measure(*self.fit.projection(filled[None]))[0].argmax()
        good = [] if (c := self.fit.good) is None else [(gaps[:, c].argmin(), c), (expected, c)]
        pairs = dict.fromkeys(
            [*zip(delays, classes, strict=True), (delays[0], likeliest), (expected, likeliest), *good]
        )
        return np.array([delay for delay, _ in pairs]), np.array([c for _, c in pairs])

    def _variances(self, rows: Floats, uncertainty: Floats, classes: Indices) -> Floats:
        """For each guess, of the error that noise, the converter and resampling give."""
        templates = self.templates[classes]
        by_probe, before = self.split(templates), self._before()[:, None]
        first = np.where(np.isnan(before), by_probe[..., :1], before)
        bends = np.abs(np.diff(by_probe, 2, prepend=first, append=by_probe[..., -1:]))
        if reach := min(int(np.ceil(self.step / self.frame.bin)) - 1, self.frame.size // 4):
            bends = np.apply_along_axis(np.convolve, -1, bends, np.ones(2 * reach + 1), "same")
        resampling = uncertainty * (bends.reshape(len(rows), -1) / 2 + 1e-100)

        steps = self.resolution**2 / 12 / self.frame.bin
        faulty = (classes != self.fit.good) & (self.fit.good is not None)
        noisier = np.where(faulty, _NOISIER_FAULT, _NOISIER)[:, None]
        fewer = min(max(self.step, 1), self.frame.bin)  # samples in a bin
        most = noisier * self.fit.noisiest * fewer + steps
        noise = np.minimum(noise_variance(self.split(rows - templates)), most)
        noise = np.maximum(np.maximum(noise, steps), self.noise[classes, None]).repeat(
            self.frame.size, axis=1
        )
        variances: Floats = np.minimum(noise + resampling**2, _UNSEEN * noise)
        return variances

    def _before(self) -> Floats:
        """Each probe's level before the first sample, or NaN. Before a sharp onset it is at rest."""
        at_once = self.frame.onset is not None and self.frame.onset < self.frame.bin
        return self.rests if at_once else np.full(len(self.rests), np.nan)


def _shrunk(errors: Floats, by: Floats) -> Floats:
    """Each probe's errors, moved so far toward zero."""
    shrunk: Floats = errors - errors.clip(-by[:, None], by[:, None])
    return shrunk
