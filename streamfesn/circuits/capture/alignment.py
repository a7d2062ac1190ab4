"""Taking out of a capture what the bench put in: delay, jitter, converter steps, noise, gain and offset.

Under each guess at its class and its whole delay, a capture x is taken to be

    x = s + δ · slope(s) + g · s + o + e,    s = centre + basis · z,    z ~ the class's envelope

Here δ is the part of a sample by which it is early or late, and g and o are its gain and offset, each within
its bounds. The error e is normal, and wider wherever the samples cannot tell what lay between them. The
likeliest guess wins, and gives the restored vector s + e, with e shrunk to the class's usual noise.
Whatever those errors cannot explain stays in e, for the classifier to see.
"""

from typing import NamedTuple

import numpy as np

from streamfesn.circuits.capture import checks
from streamfesn.circuits.capture.frame import Frame, Framed
from streamfesn.circuits.model.features import Floats, Indices, noise_variance
from streamfesn.circuits.model.fit import CircuitFit
from streamfesn.circuits.settings import CircuitSettings

_CONTENDER = (
    2.0  # a delay or a class is tried in earnest if it comes within this factor of the best one's gap
)
_MOST_GUESSES = 4  # of those, the nearest
_JITTER = 0.55  # the bound of δ: half a sample, and room for its error
# A fault may shift the phase as jitter does. So jitter must explain much: this, in −2 ln likelihood, to be
# considered at all, this for half a sample of it, and this for each edge that it carries across a sample.
_JITTER_COST, _HALF_SAMPLE_COST, _EDGE_COST = 4.0, 25.0, 20.0
_DELAY_COST, _AGAINST_ONSET_COST = (
    10.0,
    55.0,
)  # likewise for a delay, and for one that the onset does not show
_CLEAR = 10.0  # standard deviations of the noise, beyond which a feature is no accident
_CORNER = (
    0.25  # of the bends around a corner: the error of interpolating there. At a step that is half the step
)
_CURVE = 0.1  # of the bend elsewhere, where that error is an eighth of it at most
_FULL_ROOM = 0.25  # the δ at which those errors are reached; without jitter they would only hide a glitch
_SUDDEN = 2.0  # times the rise on either side
_EXPLAINED = 4.0  # standard deviations; the rest of an error is the board's
_NOISIER = 1.5  # times the variance of the noisier examples, which a capture may have
_ROUNDING = (
    1e-13  # of a matrix's largest number, on its diagonal: keeps it regular for examples without noise
)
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
        self.resolution = checks.converter_steps(samples) * gains
        usual = self.templates[fit.good or 0]
        self.noise = fit.envelopes.noise_energy(np.arange(len(fit.classes))) / len(
            usual
        )  # a variance, by class
        # Noise of half a step makes rounding random. With less, a sample may be this far out for long.
        self.rounding = np.maximum(self.resolution / 2 - np.sqrt(self.noise[fit.good or 0] * frame.bin), 0)
        offsets = np.ptp(self.split(usual), axis=1) * settings.offset_tolerance / 100 + self.rounding
        self.bounds = np.array([_JITTER, *[settings.gain_tolerance / 100] * len(gains), *offsets])

    def best(self, delays: Floats, expected: float) -> Aligned:
        """The likeliest of these delays, in the frame's samples. One other than `expected` must be clear."""
        rows, uncertainty = self.frame.views(self.samples, self.step, delays)
        rows *= self.gain
        tried, classes = self._guesses(
            rows, np.isfinite(uncertainty), int(np.abs(delays - expected).argmin())
        )
        ways = np.tile([0, 1, -1], len(tried))  # no jitter, an early response, a late one
        tried, classes = tried.repeat(3), classes.repeat(3)
        rows = rows[tried]
        onset = self.frame.onset  # one that has moved to the capture's first sample may lie before it
        shown = onset is not None and not 0 < onset == -expected
        unexpected = delays[tried] != expected
        certain, between = (
            self._variances(rows, uncertainty[tried], classes),
            self._between(classes, ways) ** 2,
        )
        shapes, errors, nuisance, _ = self._solve(
            rows, self.templates[classes], certain + between, classes, ways
        )
        # Again, with the slope of this very board, and no more room between samples than it needs.
        steps = self._steps(classes, ways * ~(unexpected & shown))
        room = np.maximum(np.clip(np.abs(nuisance[:, :1]) / _FULL_ROOM, 0, 1), steps)
        variances = certain + np.minimum(between * room**2, errors**2)
        shapes, errors, nuisance, cost = self._solve(rows, shapes, variances, classes, ways)
        cost += _JITTER_COST * (ways != 0) + _HALF_SAMPLE_COST * (2 * nuisance[:, 0]) ** 2
        cost += _EDGE_COST * ((variances - certain) / (between + _CLEAR**2 * certain)).sum(axis=1)
        cost += unexpected * (_AGAINST_ONSET_COST if shown else _DELAY_COST)
        # A delay that all the jitter undoes explains nothing. It only pushes an end sample out of sight.
        moved = np.abs((delays[tried] - expected) / self.frame.bin - nuisance[:, 0])
        cost[unexpected & np.isclose(moved, 1 - _JITTER)] = np.inf
        best = int(cost.argmin())

        error = _shrunk(self.split(errors[best]), self.rounding).reshape(-1)
        deviation = np.sqrt(variances[best])
        explained = error.clip(-_EXPLAINED * deviation, _EXPLAINED * deviation) if self.step == 1 else error
        error += explained * (self.noise[classes[best]] ** 0.5 / deviation - 1)
        vector = (shapes[best] + error) / self.gain
        delay = float(delays[tried[best]])
        detail = self.frame.cut(self.samples, delay, self.step).detail if self.frame.bin > 1 else None
        if detail is not None:
            detail /= max(self.step, 1) ** 0.5  # slower samples put the same noise in a narrower band
            detail = _shrunk(detail, 2 * self.rounding / self.split(self.gain)[:, 0]).astype(np.float32)
        return Aligned(
            Framed(vector, detail),
            delay,
            -nuisance.item(best, 0) * self.frame.bin,
            self._cut_off(delay, classes[best]),
        )

    def _cut_off(self, delay: float, c: int) -> bool:
        """Whether the capture would lack a part where the response of that class is under way."""
        if delay >= 0 or self.frame.onset is None:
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
        good = [] if self.fit.good is None else [(gaps[:, self.fit.good].argmin(), self.fit.good)]
        pairs = dict.fromkeys(
            [*zip(delays, classes, strict=True), (delays[0], likeliest), (expected, likeliest), *good]
        )
        return np.array([delay for delay, _ in pairs]), np.array([c for _, c in pairs])

    def _between(self, classes: Indices, ways: Indices) -> Floats:
        """For each guess, the error of interpolating its class's response from each bin toward the next."""
        bends = np.diff(self._padded(self.templates[classes], 2), 2)  # at the bins from −1 to size
        before, after = bends[..., :-1], bends[..., 1:]  # around each interval
        around = np.abs(before) + np.abs(after)
        corner = before * after < 0
        corner[..., 1:-1] |= (around[..., 1:-1] >= around[..., :-2]) & (around[..., 1:-1] >= around[..., 2:])
        corner[..., 0] = True
        between = np.where(corner, _CORNER * around, _CURVE * np.minimum(np.abs(before), np.abs(after)))
        return _toward(between, ways)

    def _steps(self, classes: Indices, ways: Indices) -> Floats:
        """1 where that interval holds a sudden step, which the least jitter may carry across a sample."""
        rises = np.abs(np.diff(self._padded(self.templates[classes], 2)))
        return _toward(1.0 * (rises[..., 1:-1] > _SUDDEN * np.maximum(rises[..., :-2], rises[..., 2:])), ways)

    def _variances(self, rows: Floats, uncertainty: Floats, classes: Indices) -> Floats:
        """For each guess, of the error that noise, the converter and resampling give."""
        templates = self.templates[classes]
        bends = np.abs(np.diff(self._padded(templates, 1), 2))
        if reach := min(int(np.ceil(self.step / self.frame.bin)) - 1, self.frame.size // 4):
            bends = np.apply_along_axis(np.convolve, -1, bends, np.ones(2 * reach + 1), "same")
        resampling = uncertainty * (bends.reshape(len(rows), -1) / 2 + 1e-100)

        steps = self.resolution**2 / 12 / self.frame.bin
        most = (
            _NOISIER * self.fit.noisiest * np.clip(self.step, 1, self.frame.bin) + steps
        )  # bins of fewer samples
        noise = np.minimum(noise_variance(self.split(rows - templates)), most)
        noise = np.maximum(np.maximum(noise, steps), self.noise[classes, None]).repeat(
            self.frame.size, axis=1
        )
        variances: Floats = np.minimum(noise + resampling**2, 1e12 * noise)
        return variances

    def _solve(
        self, rows: Floats, shapes: Floats, variances: Floats, classes: Indices, ways: Indices
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """For each guess: the response s, the error e, the bounded (δ, g, o), and −2 ln likelihood."""
        (_, _, basis), envelopes = self.fit.projection, self.fit.envelopes
        k, templates = basis.shape[1], self.templates[classes]
        by_probe = np.eye(len(self.rests)).repeat(self.frame.size, axis=1)
        inputs = np.empty((len(rows), k + len(self.bounds), rows.shape[1]))
        inputs[:, :k], inputs[:, k] = basis.T, _toward(np.diff(self._padded(shapes, 1)), ways)
        inputs[:, k + 1 : -len(by_probe)], inputs[:, -len(by_probe) :] = shapes[:, None] * by_probe, by_probe
        inputs[:, k:] *= self.bounds[:, None]
        weighted = inputs / variances[:, None]
        prior = envelopes.covariance_inverses(classes)
        precision = weighted @ inputs.mT
        pull = weighted @ (rows - templates)[..., None]
        precision[:, :k, :k] += prior
        precision[:, k:, k:] += np.eye(len(self.bounds))
        precision += _ROUNDING * precision.max(axis=(1, 2), keepdims=True) * np.eye(precision.shape[1])
        nuisance = np.linalg.solve(precision, pull)[:, k:].clip(-1, 1)
        nuisance[:, 0, 0] = np.maximum(nuisance[:, 0, 0] * ways, 0) * ways
        z = np.linalg.solve(precision[:, :k, :k], pull[:, :k] - precision[:, :k, k:] @ nuisance)
        shapes = templates + z[..., 0] @ basis.T
        errors = rows - shapes - (nuisance.mT @ inputs[:, k:])[:, 0]
        unseen = variances >= 1e11 * variances.min(axis=1, keepdims=True)  # costs what a usual sample does
        cost = np.where(
            unseen,
            1 + np.log(variances.min(axis=1, keepdims=True)),
            errors**2 / variances + np.log(variances),
        ).sum(axis=1)
        cost += (z.mT @ prior @ z)[:, 0, 0] - np.log(envelopes.precisions[classes, 1]).sum(axis=1)
        cost += np.linalg.slogdet(precision[:, :k, :k])[1]
        return shapes, errors, nuisance[..., 0] * self.bounds, cost

    def _padded(self, vectors: Floats, width: int) -> Floats:
        """(guesses, probes, bins), with `width` more at each end. Before a sharp onset a probe is at rest."""
        size = self.frame.size
        padded = self.split(vectors).take(np.arange(-width, size + width), axis=-1, mode="clip")
        if self.frame.onset is not None and self.frame.onset < self.frame.bin:
            padded[..., :width] = self.rests[:, None]
        return padded


def _toward(intervals: Floats, ways: Indices) -> Floats:
    """For each bin, the value of the interval after it, before it, or 0, as the way is 1, −1 or 0."""
    way = ways[:, None, None]
    chosen: Floats = intervals[..., 1:] * (way > 0) + intervals[..., :-1] * (way < 0)
    return chosen.reshape(len(ways), -1)


def _shrunk(errors: Floats, by: Floats) -> Floats:
    """Each probe's errors, moved so far toward zero."""
    shrunk: Floats = errors - errors.clip(-by[:, None], by[:, None])
    return shrunk
