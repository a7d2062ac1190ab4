"""From a raw capture to a verdict: check it, lay it on the frame, judge it, decide what may be learned."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple, Self, TypeAlias

import msgspec
import numpy as np

from streamfesn.circuits.capture import checks
from streamfesn.circuits.capture.alignment import Aligner
from streamfesn.circuits.capture.frame import Capture, Frame
from streamfesn.circuits.classifier import FEWEST, NO_JUDGEMENT, Classifier, Fit, Judgement
from streamfesn.circuits.model.features import Floats
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.state.archive import State
from streamfesn.state.saving import Saveable

VerdictName: TypeAlias = Literal["known", "unknown", "bad_capture", "untrained"]

_FOUNDERS = 12  # sound examples that fix the frame; until then each new one may change it
_MOST_FOUNDERS = 32  # sound or not
_AUDITED = 16  # a class up to this size is searched for bad captures whenever it grows
_LEAST_COVERAGE = 0.6  # of the frame's duration
_COARSEST = 8.0  # bins a sample: with fewer samples than that, the verdict would be the model's guess
_NEAR = 10.0  # the novelty up to which the nearest class tells what the response should have been
_CUT_OFF = "the start of the response was cut off"
_CLIPPED = "the capture is clipped"


class Diagnosis(NamedTuple):
    verdict: VerdictName
    judgement: Judgement = NO_JUDGEMENT
    reason: str | None = None
    vector: Floats | None = None  # the capture on the frame; None if nothing may be learned from it
    passed: bool = False
    distance: float | None = None
    shift: float | None = None
    part: str | None = None
    size: float | None = None
    label: str | None = None  # the nearest class, but never the good one unless the board passed

    @property
    def nearest(self) -> str | None:
        return self.judgement.label

    @property
    def candidates(self) -> list[str]:
        return self.judgement.candidates

    def bad(self, reason: str) -> "Diagnosis":
        return self._replace(verdict="bad_capture", reason=reason)

    @property
    def confidence(self) -> float:
        """The probability that the label is right. Under a half for an unknown, falling with its distance."""
        if self.verdict == "known":
            return self.judgement.probability
        if self.verdict == "unknown":
            return self.judgement.probability / 2 / max(self.judgement.novelty, 1)
        return 0.0


class Diagnoser(Saveable):
    def __init__(self, settings: CircuitSettings) -> None:
        self.classifier = Classifier(settings)
        self.frame: Frame | None = None
        self.settled = False  # whether the frame is fixed for good
        self._founders: dict[str, tuple[Capture, str]] = {}

    @property
    def settings(self) -> CircuitSettings:
        return self.classifier.settings

    def reconfigure(self, settings: CircuitSettings) -> None:
        self.classifier.reconfigure(settings)

    def examine(self, capture: Capture) -> Diagnosis:
        diagnosis = self._examine(capture)
        good = diagnosis.nearest == self.settings.good
        passed = good and diagnosis.verdict == "known"
        distance = diagnosis.judgement.novelty**0.5 if good else None
        label = None if good and not passed else diagnosis.nearest
        return diagnosis._replace(passed=passed, label=label, distance=distance)

    def _examine(self, capture: Capture) -> Diagnosis:
        samples, frame = capture.samples, self.frame
        if reason := checks.unreadable(samples):
            return Diagnosis("bad_capture", reason=reason)
        fit = self.classifier.fit()
        if frame is None or fit is None:
            return self._first_of_all(capture)
        step = frame.step(capture)
        reason = _unfit(frame, samples, step)
        diagnosis = (
            Diagnosis("bad_capture", reason=reason) if reason else self._place(frame, fit, samples, step)
        )
        if diagnosis.verdict != "known" and frame.waveform and capture.rate_hz and not frame.rate_hz:
            diagnosis = self._or_stretched(diagnosis, frame, fit, samples)
        doubtful = diagnosis.verdict == "unknown" or (diagnosis.verdict == "bad_capture" and not self.settled)
        if doubtful and not self._trained():  # a frame that is not settled may be the one at fault
            reason = "too few labelled responses have been learned"
            return diagnosis._replace(verdict="untrained", reason=reason)
        return diagnosis

    def learn(
        self,
        key: str,
        capture: Capture,
        label: str,
        part: str | None = None,
        size: float | None = None,
        diagnosis: Diagnosis | None = None,
    ) -> bool:
        """Learn a raw capture in place of any under that key, unless it is a bad one."""
        if self.settled:
            diagnosis = diagnosis or self.examine(capture)
            return self.adopt(key, diagnosis.vector, label, diagnosis.verdict == "bad_capture")
        if checks.unreadable(capture.samples):
            return self.adopt(key, None, label, suspect=True)
        self._founders[key] = (capture._replace(samples=capture.samples.copy()), label)
        self.train(self._founders)
        return key in self.classifier.examples.labels

    def learn_vector(self, key: str, vector: Floats, label: str) -> bool:
        """Learn a response that is on the time grid already."""
        return self.adopt(key, vector, label, suspect=False)

    def adopt(self, key: str, vector: Floats | None, label: str, suspect: bool) -> bool:
        """Learn an examined capture. A suspect one counts only if its fault itself may look that way."""
        examples = self.classifier.examples
        if vector is None or (suspect and not self._excuses(label, vector)):
            if examples.labels.get(key, label) != label:
                self.unlearn(key)
            return False
        self.classifier.learn(vector, label, key)
        if examples.count(label) <= _AUDITED:
            self._audit(label)
        return True

    def relabel(self, key: str, label: str) -> None:
        """Correct the label of a stored example."""
        examples = self.classifier.examples
        if key in self._founders:
            self.learn(key, self._founders[key][0], label)
        else:
            self.adopt(key, examples.by_class[examples.labels[key]][key], label, suspect=False)

    def train(self, labelled: Mapping[str, tuple[Capture, str]]) -> None:
        """Start afresh from these captures by key, leaving out the bad ones."""
        usable = {key: pair for key, pair in labelled.items() if not checks.unreadable(pair[0].samples)}
        version, settings = self.classifier.version, self.classifier.settings
        self.classifier = Classifier(settings)
        self.frame = frame = Frame.of([capture for capture, _ in usable.values()]) if usable else None
        others = []
        for key, (capture, label) in usable.items():
            assert frame is not None
            if frame.step(capture) != 1 or len(capture.samples) != frame.length:
                others.append((key, capture, label))
            elif not _unfit(frame, capture.samples, 1.0):
                delay = frame.delay(capture.samples, settings.max_shift)
                self.classifier.learn(frame.cut(capture.samples, delay), label, key)
        for label in self.classifier.classes:
            self._audit(label)
        for key, capture, label in others:
            diagnosis = self.examine(capture)
            self.adopt(key, diagnosis.vector, label, diagnosis.verdict == "bad_capture")
        self.classifier.version = version + 1
        self.settled = len(self.classifier.examples) >= _FOUNDERS or len(usable) >= _MOST_FOUNDERS
        self._founders = {} if self.settled else usable

    def unlearn(self, key: str) -> bool:
        """Forget an example. Returns whether it was stored."""
        stored = key in self.classifier.examples.labels
        if self._founders.pop(key, None):
            self.train(self._founders)
        self.classifier.unlearn(key)
        return stored

    def _trained(self) -> bool:
        return any(map(self.classifier.established, self.classifier.examples.by_class))

    def _first_of_all(self, capture: Capture) -> Diagnosis:
        frame, vector = self.frame, None
        if frame and frame.step(capture) == 1 and not _unfit(frame, capture.samples, 1.0):
            vector = frame.cut(capture.samples, 0)
        return Diagnosis("untrained", reason="no labelled response has been learned", vector=vector)

    def _or_stretched(self, diagnosis: Diagnosis, frame: Frame, fit: Fit, samples: Floats) -> Diagnosis:
        """Where the examples gave no rate, a capture of another length may span the same time."""
        step, missing = frame.length / len(samples), frame.length - len(samples)
        lost_start = diagnosis.reason == _CUT_OFF and missing <= self.classifier.settings.max_shift
        if step == 1 or lost_start or _unfit(frame, samples, step):
            return diagnosis
        stretched = self._place(frame, fit, samples, step)
        nearer = stretched.judgement.novelty < diagnosis.judgement.novelty
        better = stretched.verdict == "known" or (diagnosis.verdict == "unknown" and nearer)
        return stretched if better else diagnosis

    def _place(self, frame: Frame, fit: Fit, samples: Floats, step: float) -> Diagnosis:
        """Judge the capture where it seems to start. Only one that is novel there is looked into further."""
        classifier, max_shift = self.classifier, self.classifier.settings.max_shift
        delay = frame.delay(samples, max_shift) if step == 1 else 0
        if step == 1 and len(samples) >= frame.length + delay - frame.bin:
            vector = frame.cut(samples, delay)
        else:
            vector = Aligner(frame, classifier, fit, samples, step).at(delay).vector
        diagnosis = self._judge(vector)
        if not frame.waveform:
            return diagnosis
        if diagnosis.judgement.novelty <= 1:
            return self._unless_grazed(diagnosis, frame, fit, samples, step, delay)
        if reason := checks.miswired(vector, fit.templates()):
            return diagnosis.bad(reason)
        if max_shift:
            moved = Aligner(frame, classifier, fit, samples, step).search(max_shift)
            there = self._judge(moved.vector)
            if there.verdict == "known" and moved.cut_off:
                return there.bad(_CUT_OFF)._replace(vector=None)
            if there.verdict == "known":
                return self._unless_grazed(there, frame, fit, samples, step, moved.delay)
        if not frame.may_rail and checks.railed(frame.cut(samples, 0), frame.rest):
            return diagnosis.bad(_CLIPPED)
        if diagnosis.judgement.novelty < _NEAR:
            return self._unless_grazed(diagnosis, frame, fit, samples, step, delay)
        return diagnosis

    def _judge(self, vector: Floats) -> Diagnosis:
        judgement = self.classifier.judge(vector)
        if judgement.label is None or not self.classifier.established(judgement.label):
            return Diagnosis("unknown", judgement, "the nearest class has too few examples", vector)
        if judgement.novelty > 1:
            return Diagnosis("unknown", judgement, "the response is unlike every known class", vector)
        return Diagnosis("known", judgement, None, vector)

    def _unless_grazed(
        self, diagnosis: Diagnosis, frame: Frame, fit: Fit, samples: Floats, step: float, delay: float
    ) -> Diagnosis:
        """The diagnosis, unless the part of the capture that it rests on is slightly clipped."""
        label = diagnosis.judgement.label
        if frame.may_rail or label is None:
            return diagnosis
        first = max(math.ceil(delay / step), 0)
        used = samples[first : int((delay + frame.length) / step)]

        def expected() -> Floats:
            template = fit.templates()[self.classifier.classes.index(label)]
            times = (first + np.arange(len(used))) * step - delay
            return np.asarray(np.interp(times / frame.bin, np.arange(frame.size), template))

        if not checks.grazed(used, frame.rest, expected) or self._rails_by_nature(label, frame):
            return diagnosis
        return diagnosis.bad(_CLIPPED)

    def _rails_by_nature(self, label: str, frame: Frame) -> bool:
        """Whether this is a fault that drives the output into a rail."""
        if label == self.classifier.settings.good:
            return False
        return any(checks.railed(row, frame.rest) for row in self.classifier.examples.of(label)[-_AUDITED:])

    def _excuses(self, label: str, vector: Floats) -> bool:
        """Whether a fault of this name might clip, invert or silence the response."""
        examples, frame = self.classifier.examples, self.frame
        if label == self.classifier.settings.good or frame is None:
            return False
        if examples.count(label) < FEWEST:
            return True
        rows = np.vstack([vector, examples.of(label)[-_AUDITED:]])
        return 0 not in frame.misfits(rows)

    def _audit(self, label: str) -> None:
        """Unlearn the bad captures that got in before their class had a shape to check them against."""
        examples, frame = self.classifier.examples, self.frame
        if frame and frame.waveform and examples.count(label) >= FEWEST:
            keys = list(examples.by_class[label])
            for i in frame.misfits(examples.of(label)):
                self.classifier.unlearn(keys[i])

    def state(self) -> State:
        return {
            "classifier": self.classifier.state(),
            "frame": msgspec.to_builtins(self.frame),
            "settled": self.settled,
            "founders": [[key, *capture[:2], label] for key, (capture, label) in self._founders.items()],
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        classifier = Classifier.from_state(state["classifier"])
        diagnoser = cls(classifier.settings)
        diagnoser.classifier, diagnoser.settled = classifier, state["settled"]
        diagnoser.frame = msgspec.convert(state["frame"], Frame) if state["frame"] else None
        diagnoser._founders = {key: (Capture(x, rate), label) for key, x, rate, label in state["founders"]}
        return diagnoser


def _unfit(frame: Frame, samples: Floats, step: float) -> str | None:
    """Why the capture cannot be laid on the frame, if that is so."""
    if not frame.waveform:
        return None if len(samples) == frame.length else f"{len(samples)} numbers, not {frame.length}"
    coverage = len(samples) * step / frame.length
    if coverage < _LEAST_COVERAGE:
        return f"the capture covers only {coverage:.0%} of the usual time"
    if step > _COARSEST * frame.bin:
        return f"the capture is sampled {step:.3g} times more slowly than usual"
    if not frame.may_hold and checks.held(samples[: int(frame.length / step) + 1]):
        return "the capture stops early and repeats its last value"
    return None
