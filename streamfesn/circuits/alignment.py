"""Finding a capture's delay by the classes it could belong to, and filling in what it did not sample."""

from typing import NamedTuple

import numpy as np

from streamfesn.circuits.classifier import Classifier, Fit
from streamfesn.circuits.features import Floats, Indices
from streamfesn.circuits.frame import Frame

_CONTENDER = 2.0  # a delay is tried in earnest if it comes within this factor of the best one's distance
_QUARTERS = np.array([-0.75, -0.5, -0.25, 0.25, 0.5, 0.75])
_GROSS = 10.0  # times the limit of novelty, or the usual energy outside the principal components
_LOUD = 0.1  # of the peak: where a class's response is under way


class Placed(NamedTuple):
    vector: Floats
    delay: float  # in the frame's samples
    novelty: float
    cut_off: bool  # the start of the response is not in the capture


class Aligner:
    """Lays one capture on the frame, under a fitted model."""

    def __init__(self, frame: Frame, classifier: Classifier, fit: Fit, samples: Floats, step: float) -> None:
        self.frame, self.classifier, self.fit, self.samples, self.step = frame, classifier, fit, samples, step
        self.templates = fit.templates()
        self.noise = fit.envelopes.slack.min() / frame.size / fit.projection.gain**2  # a variance, by bin
        bend = np.abs(np.diff(self.templates, 2)).max(axis=0)
        reach = min(int(np.ceil(step / frame.bin)) - 1, frame.size // 4)
        first = bend[0] if frame.onset is None else np.abs(self.templates[:, 0] - frame.rest).max()
        self.bend = np.convolve(np.r_[max(first, bend[0]), bend, bend[-1]], np.ones(2 * reach + 1), "same")

    def at(self, delay: float) -> Placed:
        return self._best(np.array([float(delay)]))

    def search(self, max_shift: int) -> Placed:
        """The delay at which the capture is most like a known class: in whole strides, then in quarters."""
        stride = max(self.frame.bin, self.step)
        whole = self._best(np.arange(-max_shift, max_shift + 1.0) * stride)
        if whole.novelty <= 1 or not (self.frame.bin > 1 or self._gross(whole)):
            return whole
        return min(whole, self._best(whole.delay + _QUARTERS * stride), key=lambda placed: placed.novelty)

    def _gross(self, placed: Placed) -> bool:
        """Whether the misfit is large or is a sample caught on an edge, as a fractional delay makes it.

        A small, smooth misfit could as well be a fault that shifts the phase, and is taken for one.
        """
        left_out = self.fit.projection(placed.vector[None])[1].item()
        return bool(max(placed.novelty, left_out / np.median(self.fit.envelopes.slack)) > _GROSS)

    def _best(self, delays: Floats) -> Placed:
        rows, doubt = self.frame.views(self.samples, self.step, delays)
        trust = self.noise / (self.noise + (doubt * (self.bend + 1e-100)) ** 2)
        seen = np.isfinite(doubt).astype(float)
        gaps = (seen * rows**2).sum(axis=1)[:, None] - 2 * (seen * rows) @ self.templates.T
        gaps = np.abs(gaps + seen @ self.templates.T**2)
        tried = np.flatnonzero(gaps.min(axis=1) <= _CONTENDER * gaps.min())
        rows, trust, classes = rows[tried], trust[tried], gaps[tried].argmin(axis=1)
        for _ in range(2):  # again if the judged class is not the one that filled the gaps
            vectors = self._restored(rows, trust, classes)
            judged = self.classifier.judge_many(vectors)
            best = judged.novelty.argmin()
            if judged.best[best] == classes[best]:
                break
            classes = judged.best
        delay = float(delays[tried[best]])
        swing = np.abs(self.templates[judged.best[best]] - self.frame.rest)
        lost = swing[: max(int(-delay / self.frame.bin), 0)]
        cut_off = self.frame.onset is not None and bool((lost > _LOUD * swing.max()).any())
        return Placed(vectors[best], delay, float(judged.novelty[best]), cut_off)

    def _restored(self, rows: Floats, trust: Floats, classes: Indices) -> Floats:
        """Each row with its doubtful numbers moved to what the rest of it implies, given its class."""
        (centre, gain, basis), envelopes = self.fit.projection, self.fit.envelopes
        weighted = basis.T * (trust / (self.noise * gain**2))[:, None]
        prior = envelopes.covariance_inverses(classes)
        precision = weighted @ basis + prior
        pull = weighted @ ((rows - centre) * gain)[..., None] + prior @ envelopes.means[classes, :, None]
        implied = centre + np.linalg.solve(precision, pull)[..., 0] @ basis.T / gain
        restored: Floats = implied + (rows - implied) * np.sqrt(trust)
        return restored
