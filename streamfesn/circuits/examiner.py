"""From captures to diagnoses under a trained model: check each, lay it on the frame, and judge it.

A capture is first judged as it came. Only one that is not known so is looked into further.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from streamfesn.circuits.capture import checks
from streamfesn.circuits.capture.alignment import Aligner
from streamfesn.circuits.capture.frame import Capture, Frame, Framed
from streamfesn.circuits.classifier import Classifier, Judgement
from streamfesn.circuits.diagnosis import Diagnosis
from streamfesn.circuits.model.features import Floats
from streamfesn.circuits.model.fit import CircuitFit

_FREE_SHIFT = 5  # bins by which a trigger wanders on any bench. A later response may be a fault of delay
_REACH = 16  # bins within which a shift is looked for, unless `max_shift` is more
_SEARCHED = 3  # frames of a long capture, in which a response that is far too late is looked for
_WHOLE = 0.98  # of the frame's duration: a board passes only on this much of its response
_LEAST_COVERAGE = 0.6  # under this, not even a fault is named
_COARSEST = 8.0  # bins a sample: with fewer samples than that, the verdict would be the model's guess
_SKIPPING = 0.9  # of the frame's step: a finer capture has samples that the frame never sees
_NOISIER = 4.0  # times the examples' variance, which such a capture's noise may have
_SHORTEST_WAVER = 4  # samples: up and down again
_EXPLAINS = 2.0  # a jitter of δ must divide the novelty by 1 + this · |δ|, since a fault may shift the phase
_EXPLAINS_RESIDUAL = 1.3  # and a residual by this, since that of a good board lies well inside its limit
_NEAR = 10.0  # the novelty up to which the nearest class tells what the response should have been
_RECENT = 16  # examples that tell whether a fault clips
_UNLIKE = "the response is unlike every known class"
_CUT_OFF = "the start of the response was cut off"
_CLIPPED = "the capture is clipped"
_GLITCH = "the response has a glitch"


class Arranged(NamedTuple):
    """A capture that can be laid on the frame."""

    rows: Floats  # (probes, samples), in the frame's order
    step: float  # its sampling interval, in the frame's


def reach(max_shift: int | None) -> int:
    return _REACH if max_shift is None else max_shift and max(max_shift, _REACH)


def fitted_to(frame: Frame, capture: Capture, step: float) -> Arranged | str:
    """Or why it cannot be."""
    rows = frame.arranged(capture)
    if isinstance(rows, str):
        return rows
    length = rows.shape[1]
    if not frame.waveform:
        return Arranged(rows, step) if length == frame.length else f"{length} numbers, not {frame.length}"
    if length * step < _LEAST_COVERAGE * frame.length:
        return _partial(length * step / frame.length)
    if step > _COARSEST * frame.bin:
        return f"the capture is sampled {step:.3g} times more slowly than usual"
    for p, probe in enumerate(frame.probes):
        if not probe.may_hold and checks.held(rows[p, : int(frame.length / step) + 1]):
            return "the capture stops early and repeats its last value"
    return Arranged(rows, step)


def _partial(coverage: float) -> str:
    return f"the capture covers only {coverage:.0%} of the usual time"


def _marginal(first: Diagnosis, second: Diagnosis, jitter: float) -> bool:
    """Whether the bench's errors explain so little that they would only give a fault a second chance."""
    before, after = first.judgement, second.judgement
    if first.reason == _UNLIKE:
        return after.novelty * (1 + _EXPLAINS * abs(jitter)) > before.novelty
    return _EXPLAINS_RESIDUAL * max(after.ringing, after.glitch) > max(before.ringing, before.glitch) > 1


class Examiner:
    def __init__(self, frame: Frame, classifier: Classifier, fit: CircuitFit) -> None:
        self.frame, self.classifier, self.fit, self.settings = frame, classifier, fit, classifier.settings
        self.reach = reach(self.settings.max_shift)

    def examine(self, captures: Sequence[Capture]) -> list[Diagnosis]:
        frame = self.frame
        fitted = [checks.unreadable(c.samples) or fitted_to(frame, c, frame.step(c)) for c in captures]
        sound = iter(self._diagnoses([samples for samples in fitted if not isinstance(samples, str)]))
        diagnoses = []
        for capture, samples in zip(captures, fitted, strict=True):
            diagnosis = Diagnosis("bad_capture", reason=samples) if isinstance(samples, str) else next(sound)
            if diagnosis.verdict != "known" and frame.waveform and capture.rate_hz and not frame.rate_hz:
                diagnosis = self._or_stretched(diagnosis, capture)
            diagnoses.append(diagnosis)
        return diagnoses

    def _or_stretched(self, diagnosis: Diagnosis, capture: Capture) -> Diagnosis:
        """Where the examples gave no rate, a capture of another length may span the same time."""
        missing = self.frame.length - capture.samples.shape[-1]
        if (
            not missing
            or checks.unreadable(capture.samples)
            or (diagnosis.reason == _CUT_OFF and missing <= self.reach)
        ):
            return diagnosis
        samples = fitted_to(self.frame, capture, self.frame.length / capture.samples.shape[-1])
        if isinstance(samples, str):
            return diagnosis
        stretched = self._diagnoses([samples])[0]
        nearer = stretched.judgement.novelty < diagnosis.judgement.novelty
        better = stretched.verdict == "known" or (diagnosis.verdict == "unknown" and nearer)
        return stretched if better else diagnosis

    def _diagnoses(self, captures: list[Arranged]) -> list[Diagnosis]:
        frame, diagnoses = self.frame, []
        delays = [frame.delay(rows, self.reach) if step == 1 else 0 for rows, step in captures]
        responses = [
            self._as_it_came(samples, delay) for samples, delay in zip(captures, delays, strict=True)
        ]
        for samples, delay, response, judgement in zip(
            captures, delays, responses, self._judge(responses), strict=True
        ):
            diagnosis = self._diagnosis(judgement, response, delay / samples.step)
            if frame.waveform and self.fit.triggered and judgement.novelty > 1:
                diagnosis = self._looked_into(diagnosis, samples)
            diagnoses.append(self._checked(diagnosis, samples))
        return diagnoses

    def _as_it_came(self, samples: Arranged, delay: int) -> Framed:
        if (
            samples.step == 1 and samples.rows.shape[1] >= _WHOLE * self.frame.length
        ) or not self.fit.triggered:
            return self.frame.cut(samples.rows, delay, samples.step)
        return (
            Aligner(self.frame, self.fit, self.settings, *samples)
            .best(np.array([float(delay)]), delay)
            .response
        )

    def _judge(self, responses: list[Framed]) -> list[Judgement]:
        if not responses:
            return []
        details = np.array([response.detail for response in responses]) if self.frame.bin > 1 else None
        return self.classifier.judge_each(np.array([response.vector for response in responses]), details)

    def _diagnosis(self, judgement: Judgement, response: Framed, shift: float) -> Diagnosis:
        reason = None
        if judgement.label is None or not self.classifier.established(judgement.label):
            reason = "the nearest class has too few examples"
        elif judgement.novelty > 1:
            reason = _UNLIKE
            if judgement.distance in (judgement.ringing, judgement.glitch):
                reason = (
                    _GLITCH if judgement.glitch > judgement.ringing else "the response rings, or is noisy"
                )
        good = judgement.label == self.settings.good
        return Diagnosis("unknown" if reason else "known", judgement, reason, response, shift, good)

    def _looked_into(self, first: Diagnosis, samples: Arranged) -> Diagnosis:
        """The diagnosis of a novel response, once its wiring and the bench's errors have been considered."""
        frame, split = self.frame, self.frame.layout.split
        assert first.response is not None
        vectors, templates = split(first.response.vector), split(self.fit.templates())
        if first.judgement.novelty > _NEAR and (late := self._out_of_reach(samples, templates)):
            why = f"the response starts {late} samples late: set the trigger's position as in the examples"
            return structs.replace(first.but("bad_capture", why), shift=float(late))
        for p, probe in enumerate(frame.probes):
            if reason := checks.miswired(vectors[p], templates[:, p]):
                return first.but(
                    "bad_capture", f"{probe.name or p + 1}: {reason}" if len(vectors) > 1 else reason
                )
        expected = (first.shift or 0) * samples.step
        reach = math.ceil(self.reach * max(samples.step / frame.bin, 1))
        aligned = Aligner(frame, self.fit, self.settings, *samples).best(
            expected + np.arange(-reach, reach + 1.0) * frame.bin, expected
        )
        shift = round((aligned.delay + aligned.jitter) / samples.step, 2) + 0.0
        taught = aligned.response if aligned.delay != expected or samples.step != 1 else first.response
        second = self._diagnosis(self._judge([aligned.response])[0], taught, shift)
        if (
            second.verdict == "known"
            and samples.step == 1
            and _marginal(first, second, aligned.jitter / frame.bin)
        ):
            second = first
        if second.verdict == "known":
            return second.unusable(_CUT_OFF) if aligned.cut_off else second
        unshifted = split(frame.cut(samples.rows, 0).vector)
        if any(
            not probe.may_rail and checks.railed(unshifted[p], probe.rest)
            for p, probe in enumerate(frame.probes)
        ):
            return first.but("bad_capture", _CLIPPED)
        same_guess = second.nearest == first.nearest and aligned.delay == expected
        return second if same_guess and second.judgement.novelty < first.judgement.novelty else first

    def _out_of_reach(self, samples: Arranged, templates: Floats) -> int:
        """The samples by which a good response is late, where that is more than alignment looks for."""
        frame, (rows, step) = self.frame, samples
        if self.fit.good is None or not self.reach:
            return 0
        places = np.arange(0, min(rows.shape[1] * step, _SEARCHED * frame.length), frame.bin) / step
        curve = rows[frame.trigger].take(places.astype(int), mode="clip")
        late = checks.displaced(curve, templates[self.fit.good, frame.trigger])
        return round(late * frame.bin / step) if late > self.reach else 0

    def _checked(self, diagnosis: Diagnosis, samples: Arranged) -> Diagnosis:
        """The diagnosis, unless the capture cannot bear it out."""
        frame, (rows, step) = self.frame, samples
        if checks.flat(rows) and (diagnosis.verdict != "known" or diagnosis.nearest_is_good):
            return diagnosis.unusable(checks.FLAT)
        if not frame.waveform or diagnosis.verdict == "bad_capture":
            return diagnosis
        if (coverage := rows.shape[1] * step / frame.length) < _WHOLE:
            if diagnosis.verdict != "known" or self.settings.good in diagnosis.candidates:
                return diagnosis.unusable(_partial(coverage))
            diagnosis = structs.replace(diagnosis, response=None)
        if diagnosis.judgement.novelty < _NEAR and self._slightly_clipped(diagnosis, samples):
            return diagnosis.but("bad_capture", _CLIPPED)
        if diagnosis.passed and step < _SKIPPING and self._wavers(samples):
            return diagnosis.but("unknown", "the response rings or glitches between the examples' samples")
        if diagnosis.passed and diagnosis.shift and self._too_far(abs(diagnosis.shift) * step):
            way = "late" if diagnosis.shift > 0 else "early"
            return diagnosis.but(
                "unknown", f"the response is {abs(diagnosis.shift):.0f} samples {way}: see max_shift"
            )
        return diagnosis

    def _wavers(self, samples: Arranged) -> bool:
        frame, (rows, step) = self.frame, samples
        noises = (
            _NOISIER * self.fit.noisiest * frame.bin / frame.layout.split(self.fit.projection.gain)[:, 0] ** 2
        )
        used, width = rows[:, : int(frame.length / step)], max(int(1 / step), _SHORTEST_WAVER)
        return any(checks.wavers(row, width, noise) for row, noise in zip(used, noises, strict=True))

    def _too_far(self, shift: float) -> bool:
        """Whether a good board may not be so many of the frame's samples early or late."""
        shift -= self.frame.bin * 0.75  # jitter never fails a board
        if self.settings.max_shift is not None:
            return shift > self.settings.max_shift * self.frame.bin
        good = self.classifier.examples.by_class[self.settings.good].values()
        return shift > _FREE_SHIFT * self.frame.bin and not any(
            abs(example.shift) >= shift for example in good
        )

    def _slightly_clipped(self, diagnosis: Diagnosis, samples: Arranged) -> bool:
        """In the part of the capture that the diagnosis rests on, and not by the nature of its fault."""
        frame, (rows, step), late = self.frame, samples, round(diagnosis.shift or 0)
        first, end = late if late > 0 else 0, late + int(frame.length / step)
        for p, probe in enumerate(frame.probes):
            if probe.may_rail or not checks.extreme_repeats(used := rows[p, first:end]):
                continue
            label = diagnosis.nearest or ""
            template = frame.layout.split(self.fit.templates())[self.fit.classes.index(label), p]
            times = ((first + np.arange(len(used))) * step - (diagnosis.shift or 0) * step) / frame.bin
            if checks.slightly_clipped(used, probe.rest, np.interp(times, np.arange(frame.size), template)):
                examples = list(self.classifier.examples.by_class.get(label, {}).values())[-_RECENT:]
                clips = (checks.railed(frame.layout.split(e.vector)[p], probe.rest) for e in examples)
                if diagnosis.nearest_is_good or not any(clips):
                    return True
        return False
