"""One circuit's model, from raw captures in to diagnoses out. It decides what may be learned from them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from streamfesn.circuits.capture import checks
from streamfesn.circuits.capture.frame import Capture, Frame, Framed
from streamfesn.circuits.classifier import BLOCK, Classifier
from streamfesn.circuits.diagnosis import Diagnosis, VerdictName
from streamfesn.circuits.examiner import Examiner, fitted_to, reach
from streamfesn.circuits.examples import Example, packed
from streamfesn.circuits.model.features import Floats
from streamfesn.circuits.model.refit import FEWEST
from streamfesn.circuits.model.transfer import SHORTEST_RUN
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.state.archive import State
from streamfesn.state.saving import Saveable

__all__ = ["Diagnoser", "Diagnosis", "Labelled", "VerdictName"]

_TO_SETTLE = 12  # sound examples that fix the frame; until then each new one may change it
_MOST_FIRST = 32  # captures, sound or not, after which it is fixed anyway...
_MOST_TRAININGS = 64  # ...or changes of them, such as retests
_SCREENED = 16  # a class up to this size is searched for bad captures whenever it grows
_BLOCK_SAMPLES = 1 << 20  # examined at once


class Labelled(NamedTuple):
    capture: Capture
    label: str
    part: str | None = None  # of a fault that is trained over a range...
    size: float | None = None  # ...and the part's value over nominal


class Diagnoser(Saveable):
    def __init__(self, settings: CircuitSettings) -> None:
        self.classifier = Classifier(settings)
        self.frame: Frame | None = None
        self.settled = False  # whether the frame is fixed for good
        self._first: dict[str, Labelled] = {}  # by key, the raw examples until it is
        self._trainings = 0
        self._rejected_good = 0  # boards in a row that were labelled good, and had not passed

    @classmethod
    def trained_on(cls, examples: Iterable[Labelled], settings: CircuitSettings) -> Self:
        diagnoser = cls(settings)
        diagnoser.train({str(i): example for i, example in enumerate(examples)})
        return diagnoser

    @property
    def settings(self) -> CircuitSettings:
        return self.classifier.settings

    def reconfigure(self, settings: CircuitSettings) -> None:
        self.classifier.reconfigure(settings)

    def examine(self, capture: Capture) -> Diagnosis:
        return self._examine([capture])[0]

    def examine_many(self, captures: Sequence[Capture]) -> list[Diagnosis]:
        """As `examine` does for each, but faster."""
        longest = max((capture.samples.size for capture in captures), default=0)
        block = max(min(BLOCK, _BLOCK_SAMPLES // (longest + 1)), 1)
        return [
            found for i in range(0, len(captures), block) for found in self._examine(captures[i : i + block])
        ]

    def _examine(self, captures: Sequence[Capture]) -> list[Diagnosis]:
        classifier = self.classifier
        if self.frame is None or (fit := classifier.fit()) is None:
            return [self._without_examples(capture) for capture in captures]
        diagnoses = Examiner(self.frame, classifier, fit).examine(captures)
        for i, diagnosis in enumerate(diagnoses):
            # A frame that is not settled may be what is at fault.
            unsure = diagnosis.verdict == "bad_capture" and not self.settled and not _useless(captures[i])
            if (unsure or diagnosis.verdict == "unknown") and not any(
                map(classifier.established, fit.classes)
            ):
                diagnoses[i] = diagnosis.but("untrained", "too few labelled responses have been learned")
        return diagnoses

    def _without_examples(self, capture: Capture) -> Diagnosis:
        if reason := _useless(capture):
            return Diagnosis("bad_capture", reason=reason)
        response, _ = self._plainly(capture) or (None, 0)
        return Diagnosis("untrained", reason="no labelled response has been learned", response=response)

    def _plainly(self, capture: Capture) -> tuple[Framed, int] | None:
        """The response and its delay, for a capture that can be laid on the frame without a model."""
        frame = self.frame
        if frame is None or frame.step(capture) != 1 or capture.samples.shape[-1] != frame.length:
            return None
        samples = fitted_to(frame, capture, 1.0)
        if isinstance(samples, str):
            return None
        delay = frame.delay(samples.rows, reach(self.settings.max_shift))
        return frame.cut(samples.rows, delay), delay

    def learn(
        self,
        key: str,
        capture: Capture,
        label: str,
        part: str | None = None,
        size: float | None = None,
        diagnosis: Diagnosis | None = None,
    ) -> bool:
        """Learn a capture in place of any under that key, unless it is a bad one.

        `diagnosis` spares a second look, if `examine` has just given it.
        """
        if self.settled or _useless(capture):
            return self._learn(key, Labelled(capture, label, part, size), diagnosis or self.examine(capture))
        self.classifier.require_room_for(label, key)
        self._first[key] = Labelled(capture._replace(samples=capture.samples.copy()), label, part, size)
        self.train(self._first)
        return key in self.classifier.examples.labels

    def learn_vector(self, key: str, vector: Floats, label: str) -> bool:
        """Learn a response that is on the time grid already."""
        return self._store(key, Example(vector.copy(), order=self.classifier.version), label)

    def relabel(self, key: str, label: str) -> None:
        """Correct the label of a stored example."""
        if key in self._first:
            self.learn(key, self._first[key].capture, label)
        else:
            example = self.classifier.examples.get(key)
            self._store(key, msgspec.structs.replace(example, part=None, size=None), label)

    def unlearn(self, key: str) -> bool:
        """Forget an example. Returns whether it was stored."""
        stored = key in self.classifier.examples.labels
        if self._first.pop(key, None):
            self.train(self._first)
        self.classifier.unlearn(key)
        return stored

    def train(self, labelled: Mapping[str, Labelled]) -> None:
        """Start afresh from these captures by key, leaving out the bad ones."""
        usable = {key: example for key, example in labelled.items() if not _useless(example.capture)}
        version = self.classifier.version
        self.frame = Frame.of([example.capture for example in usable.values()]) if usable else None
        self.classifier = Classifier(self.settings, *[self.frame.layout] if self.frame else [])
        others = {}
        for order, (key, example) in enumerate(usable.items()):
            if plain := self._plainly(example.capture):
                self.classifier.learn_example(self._example(example, *plain, order), example.label, key)
            else:
                others[key] = example, order
        for label in self.classifier.classes:
            self._screen(label)
        for key, (example, order) in others.items():
            self._learn(key, example, self.examine(example.capture), order)
        self.classifier.version = max(version + 1, len(usable))
        self._trainings += 1
        enough = len(usable) >= _MOST_FIRST or (self._trainings >= _MOST_TRAININGS and bool(usable))
        self.settled = enough or len(self.classifier.examples) >= _TO_SETTLE
        self._first = {} if self.settled else usable

    def _learn(self, key: str, labelled: Labelled, diagnosis: Diagnosis, order: int | None = None) -> bool:
        classifier, label, response = self.classifier, labelled.label, diagnosis.response
        bad = diagnosis.verdict == "bad_capture"
        if self.frame is None or response is None or (bad and not self._may_look_bad(label, response)):
            standing = self._first[key].label if key in self._first else classifier.examples.labels.get(key)
            if standing not in (None, label):
                self.unlearn(key)
            return False
        if label == self.settings.good:  # a run of them may come from another bench, which a refit finds
            self._rejected_good = 0 if diagnosis.passed else self._rejected_good + 1
            runs, rest = divmod(self._rejected_good, SHORTEST_RUN)
            if not rest and runs.bit_count() == 1:
                classifier.refit_soon()
        shift = (diagnosis.shift or 0) * self.frame.step(labelled.capture)
        return self._store(
            key,
            self._example(labelled, response, shift, classifier.version if order is None else order),
            label,
        )

    def _example(self, labelled: Labelled, response: Framed, shift: float, order: int) -> Example:
        """Waveforms are kept in 32 bits, which is finer than any oscilloscope."""
        vector = response.vector.astype(np.float32 if self.frame and self.frame.waveform else float)
        detail = None if response.detail is None else packed(response.detail)
        size = labelled.size if labelled.size and 0 < labelled.size < np.inf else None
        return Example(vector, detail, order, labelled.capture.simulated, shift, labelled.part, size)

    def _store(self, key: str, example: Example, label: str) -> bool:
        examples = self.classifier.examples
        self.classifier.learn_example(example, label, key)
        if examples.count(label) <= _SCREENED:
            self._screen(label)
        return True

    def _may_look_bad(self, label: str, response: Framed) -> bool:
        """Whether a fault of this name might itself clip, invert or silence the response."""
        examples = self.classifier.examples
        if label == self.settings.good or self.frame is None:
            return False
        if examples.count(label) < FEWEST:
            return True
        return 0 not in self.frame.odd_ones(np.vstack([response.vector, examples.of(label)[-_SCREENED:]]))

    def _screen(self, label: str) -> None:
        """Unlearn the bad captures that got in before their class had a shape to check them against."""
        examples, frame = self.classifier.examples, self.frame
        if frame and frame.waveform and examples.count(label) >= FEWEST:
            keys = list(examples.by_class[label])
            for i in sorted(frame.odd_ones(examples.of(label))):
                self.classifier.unlearn(keys[i])

    def state(self) -> State:
        return {
            "classifier": self.classifier.state(),
            "frame": msgspec.to_builtins(self.frame),
            "settled": self.settled,
            "first": [[key, list(capture), *rest] for key, (capture, *rest) in self._first.items()],
            "trainings": self._trainings,
            "rejected_good": self._rejected_good,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        classifier = Classifier.from_state(state["classifier"])
        diagnoser = cls(classifier.settings)
        diagnoser.classifier, diagnoser.settled = classifier, state["settled"]
        diagnoser.frame = msgspec.convert(state["frame"], Frame) if state["frame"] else None
        diagnoser._trainings, diagnoser._rejected_good = state["trainings"], state["rejected_good"]
        for key, (samples, rate_hz, probes, simulated), *rest in state["first"]:
            diagnoser._first[key] = Labelled(Capture(samples, rate_hz, tuple(probes), simulated), *rest)
        return diagnoser


def _useless(capture: Capture) -> str | None:
    """Why no frame could be drawn from the capture, if that is so."""
    return checks.unreadable(capture.samples) or (checks.FLAT if checks.flat(capture.by_probe) else None)
