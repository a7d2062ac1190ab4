"""Finding a capture's delay by the classes it could belong to, and filling in what it did not sample."""

from typing import NamedTuple

import numpy as np

from streamfesn.circuits.capture.frame import Frame
from streamfesn.circuits.classifier import Classifier, Fit
from streamfesn.circuits.model.features import Floats, Indices

_CONTENDER = 2.0  # a delay is tried in earnest if it comes within this factor of the best one's distance
_QUARTERS = np.array([-0.75, -0.5, -0.25, 0.25, 0.5, 0.75])
_GROSS = 10.0  # novelty or misfit
_EXPLAINED = 2.0  # the misfit that a fractional delay may leave; a rounded-off peak leaves more
_LOUD = 0.1  # of the peak: where a class's response is under way


class Placed(NamedTuple):
    vector: Floats
    delay: float  # in the frame's samples
    novelty: float
    misfit: float  # the energy outside the principal components, over what its class allows
    cut_off: bool  # the start of the response is not in the capture


class Aligner:
    """Lays one capture on the frame, under a fitted model."""

    def __init__(self, frame: Frame, classifier: Classifier, fit: Fit, samples: Floats, step: float) -> None:
        self.frame, self.classifier, self.fit, self.samples, self.step = frame, classifier, fit, samples, step
        self.templates = fit.templates()
        self.noise = fit.envelopes.slack.min() / frame.size / fit.projection.gain**2  # a variance, by bin
        bends = np.pad(np.abs(np.diff(self.templates, 2)), ((0, 0), (1, 1)), "edge")
        if frame.onset is not None:  # the edge just before the first sample
            bends[:, 0] = np.maximum(bends[:, 0], np.abs(self.templates[:, 0] - frame.rest))
        if reach := min(int(np.ceil(step / frame.bin)) - 1, frame.size // 4):
            bends = np.array([np.convolve(bend, np.ones(2 * reach + 1), "same") for bend in bends])
        self.bends = bends / 2 + 1e-100  # by class: the error of interpolation, for a unit of doubt

    def at(self, delay: float) -> Placed:
        return self._best(np.array([float(delay)]))

    def search(self, max_shift: int) -> Placed:
        """The delay at which the capture is most like a known class: in whole strides, then in quarters."""
        stride = max(self.frame.bin, self.step)
        whole = self._best(np.arange(-max_shift, max_shift + 1.0) * stride)
        if whole.novelty <= 1:
            return whole
        # A fractional delay leaves a large misfit, or a sample caught on an edge. A small, smooth misfit
        # could as well be a fault that shifts the phase, and is taken for one.
        if self.frame.bin == 1 and max(whole.novelty, whole.misfit) <= _GROSS:
            return whole
        between = self._best(whole.delay + _QUARTERS * stride)
        explained = between.misfit < _EXPLAINED or self.step != 1  # another rate has another filter
        return between if explained and between.novelty < whole.novelty else whole

    def _best(self, delays: Floats) -> Placed:
        rows, doubt = self.frame.views(self.samples, self.step, delays)
        seen = np.isfinite(doubt).astype(float)
        gaps = (seen * rows**2).sum(axis=1)[:, None] - 2 * (seen * rows) @ self.templates.T
        gaps = np.abs(gaps + seen @ self.templates.T**2)
        tried = np.flatnonzero(gaps.min(axis=1) <= _CONTENDER * gaps.min())
        rows, doubt, classes = rows[tried], doubt[tried], gaps[tried].argmin(axis=1)
        for _ in range(2):  # again if the judged class is not the one that filled the gaps
            vectors = self._restored(rows, doubt, classes)
            judged = self.classifier.judge_many(vectors)
            best = judged.novelty.argmin()
            if judged.best[best] == classes[best]:
                break
            classes = judged.best
        delay = float(delays[tried[best]])
        swing = np.abs(self.templates[judged.best[best]] - self.frame.rest)
        lost = swing[: max(int(-delay / self.frame.bin), 0)]
        cut_off = self.frame.onset is not None and bool((lost > _LOUD * swing.max()).any())
        misfit = self.fit.projection(vectors[best, None])[1] / self.fit.envelopes.slack[judged.best[best]]
        return Placed(vectors[best], delay, float(judged.novelty[best]), misfit.item(), cut_off)

    def _restored(self, rows: Floats, doubt: Floats, classes: Indices) -> Floats:
        """Each row with its doubtful numbers moved to what the rest of it implies, given its class."""
        (centre, gain, basis), envelopes = self.fit.projection, self.fit.envelopes
        trust = self.noise / (self.noise + (doubt * self.bends[classes]) ** 2)
        weighted = basis.T * (trust / (self.noise * gain**2))[:, None]
        prior = envelopes.covariance_inverses(classes)
        precision = weighted @ basis + prior
        pull = weighted @ ((rows - centre) * gain)[..., None] + prior @ envelopes.means[classes, :, None]
        implied = centre + np.linalg.solve(precision, pull)[..., 0] @ basis.T / gain
        restored: Floats = implied + (rows - implied) * np.sqrt(trust)
        return restored
