"""One circuit on a test line: it judges responses, takes their labels, and keeps the line's figures.

A station holds no boards. Each call is given the board's record, and writes into it.
"""

import zlib
from typing import NamedTuple, Self, get_args

import numpy as np
from msgspec import Struct, structs

from streamfesn.circuits import labels
from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.diagnoser import Diagnoser, Diagnosis, VerdictName
from streamfesn.circuits.labels import Outcome
from streamfesn.circuits.records import Board, Given, Test, Verdict
from streamfesn.circuits.samples import packed
from streamfesn.circuits.scores import FirstTests, VerdictScores
from streamfesn.circuits.settings import MAX_CLASSES, CircuitSettings
from streamfesn.circuits.spelling import usual_spelling
from streamfesn.errors import InputError
from streamfesn.state.archive import State

_LABELS_KEPT = 8  # of one test


class Submission(NamedTuple):
    """A response as it reaches its station."""

    capture: Capture
    at: float = 0.0
    label: str | None = None
    part: str | None = None
    size: float | None = None
    meta: str | None = None
    redelivered: bool = False  # the broker says that it may have come before


class Stats(Struct):
    verdicts: dict[str, int]
    confusion: dict[str, dict[str, int]]  # by truth, then by the nearest class
    error: float | None
    escape_rate: float | None  # faulty boards passed as good; None if no class has the good name
    false_reject_rate: float | None
    drifts: int
    drifts_in: dict[str, int]  # error, yield and distance
    classes: int
    examples: int
    model: int
    first_tests: dict[str, int]
    first_pass_yield: float | None
    commonest_faults: dict[str, int]
    distance: float | None  # the median of the newest boards
    labels: dict[str, int]  # by outcome
    overruled: int  # good labels on boards that had failed
    lacks_good: bool  # it has been trained, but not on the good class


class Station:
    def __init__(self, settings: CircuitSettings, generation: int = 0) -> None:
        self.frozen = False  # labels are then scored but not learned
        self.diagnoser = Diagnoser(settings)
        self.generation = generation  # records outlive a model, and this tells whose examples they are
        self._scores, self._first_tests = VerdictScores(), FirstTests()
        self._verdicts = dict.fromkeys(get_args(VerdictName), 0)
        self._labels = dict.fromkeys(get_args(Outcome), 0)
        self._overruled = 0

    @property
    def settings(self) -> CircuitSettings:
        return self.diagnoser.settings

    def respond(self, board: Board, sent: Submission) -> Verdict:
        """Judge a response, then learn it if its label is here. The standing one is no new test."""
        capture = sent.capture._replace(samples=np.ascontiguousarray(sent.capture.samples, np.float64))
        if capture.rate_hz is not None and not 1e-9 < capture.rate_hz < 1e15:
            raise InputError(f"rate_hz must be a positive rate of sampling, not {capture.rate_hz}")
        label = self._admitted(board, sent.label)
        digest = zlib.crc32(capture.samples.data, zlib.crc32(f"{capture.rate_hz}{sent.meta or ''}".encode()))
        seen = [test for test in board.tests[0 if sent.redelivered else -1 :] if test.digest == digest]
        test = seen[-1] if seen and seen[-1].generation == self.generation else None
        verdict, diagnosis = None, None
        if test is None or not (label or sent.redelivered):
            diagnosis = self.diagnoser.examine(capture)
            verdict = self._verdict(board, diagnosis, sent)
            if test and test.verdict.passed == verdict.passed:  # asked again, it is told what is thought now
                return structs.replace(verdict, test=test.number, ts=test.verdict.ts)
            test = self._record(board, verdict, diagnosis, digest, sent)
        given = Given(label, sent.at) if label else None
        if diagnosis:
            given, board.waiting = given or self._waited_for(board, test), None
        if given:
            test.samples = test.samples or packed(capture, None)
            test.part, test.size = sent.part, sent.size
            self._labels[self._give(board, test, given, diagnosis)] += 1
        return test.verdict

    def label(
        self,
        board: Board,
        label: str | None,
        at: float = 0.0,
        number: int | None = None,
        packet_id: int = 0,
        redelivered: bool = False,
    ) -> Outcome:
        """Take the truth about a board, or about its test of that `number`. None withdraws it."""
        label = self._admitted(board, label)
        test = board.addressed(label == self.settings.good) if number is None else board.numbered(number)
        outcome: Outcome
        if test is None and number is not None:
            outcome = "no_test"
        elif test is None:
            outcome = self._label_unrecorded(board, label, at)
        elif label is None:
            outcome = self._withdraw(board, board.tests if number is None else [test], learn=not self.frozen)
        elif redelivered and any((packet_id, label) in t.deliveries for t in board.tests if t is not test):
            outcome = "duplicate"  # it came before a retest, and must not go to that one now
        else:
            test.deliveries = [*test.deliveries[1 - _LABELS_KEPT :], (packet_id, label)]
            outcome = self._give(board, test, Given(label, at))
        self._labels[outcome] += 1
        return outcome

    def unlabel(self, board: Board, since: float, until: float) -> None:
        """Withdraw the labels of that time, frozen or not. A label that one had replaced stands again."""
        self._adopt(board)
        waiting = board.waiting
        for test in [test for test in board.tests if test.labels and since <= test.labels[-1].at <= until]:
            earlier = [given for given in test.labels if given.at < since]
            self._labels[self._withdraw(board, [test], learn=True)] += 1
            if earlier:
                self._scores.rescore(test, earlier[-1].label)
                test.labels, test.offered = earlier, True
                labels.restore(self.diagnoser, board)
        board.waiting = None if waiting and since <= waiting.at <= until else waiting

    def _record(
        self, board: Board, verdict: Verdict, diagnosis: Diagnosis, digest: int, sent: Submission
    ) -> Test:
        could_pass = self.diagnoser.classifier.established(self.settings.good)
        samples = packed(sent.capture, diagnosis.vector)
        board.tests.append(
            Test(verdict, digest, diagnosis.nearest, could_pass, self.generation, samples=samples)
        )
        self._verdicts[verdict.verdict] += 1
        if verdict.test == 1 and could_pass and not (sent.label or sent.capture.simulated):  # no example
            self._first_tests.add(verdict)
        return board.tests[-1]

    def _verdict(self, board: Board, diagnosis: Diagnosis, sent: Submission) -> Verdict:
        reason, good = diagnosis.reason, self.settings.good
        if self._lacks_good() and diagnosis.verdict != "bad_capture":
            reason = (
                f"no board can pass, since no example has the good label {good!r}; see the setting `good`"
            )
        return Verdict(
            *(board.id, diagnosis.verdict, diagnosis.label, round(diagnosis.confidence, 4)),
            *(self.diagnoser.classifier.version, diagnosis.candidates, reason, bool(diagnosis.passed)),
            *(
                _rounded(diagnosis.distance),
                _rounded(diagnosis.shift),
                diagnosis.part,
                _rounded(diagnosis.size),
            ),
            test=board.tests[-1].number + 1 if board.tests else 1,
            ts=sent.at,
            meta=sent.meta,
        )

    def _admitted(self, board: Board, label: str | None) -> str | None:
        """The label in its class's spelling. Raises if it would be one class too many."""
        self._adopt(board)
        if label is not None:
            label = usual_spelling(label, self.settings.good, self.diagnoser.classifier.examples.by_class)
            self.diagnoser.classifier.require_room_for(label, board.id)
        return label

    def _adopt(self, board: Board) -> None:
        for test in board.tests:
            if test.generation != self.generation:
                test.example, test.scored, test.offered = None, False, False

    def _waited_for(self, board: Board, test: Test) -> Given | None:
        """The waiting label, unless the board has been repaired since its bad capture."""
        if board.waiting is None:
            return None
        classifier, good = self.diagnoser.classifier, self.settings.good
        label = usual_spelling(board.waiting.label, good, classifier.examples.by_class)
        repaired = test.number > 1 and test.verdict.passed and label != good
        return None if repaired or not classifier.has_room_for(label) else board.waiting._replace(label=label)

    def _give(self, board: Board, test: Test, given: Given, diagnosis: Diagnosis | None = None) -> Outcome:
        standing = test.label
        if given.label == standing and (test.offered or self.frozen):
            return "duplicate"
        if given.label != standing:
            failed = test.could_pass and not test.verdict.passed and test.verdict.verdict != "bad_capture"
            simulated = test.samples and test.samples.simulated
            self._overruled += failed and given.label == self.settings.good and not simulated
            if given.label not in self._scores.confusion:
                self._scores.bound(MAX_CLASSES, set(self.diagnoser.classifier.examples.by_class))
            self._scores.rescore(test, given.label)
            test.labels = [*test.labels[1 - _LABELS_KEPT :], given]
        test.generation, test.offered = self.generation, False
        if self.frozen:
            return "frozen"
        outcome = labels.learn(self.diagnoser, board, test, diagnosis)
        if test is board.tests[-1]:
            board.waiting = given if outcome == "bad_capture" else None
        return "corrected" if outcome == "learned" and standing not in (None, given.label) else outcome

    def _withdraw(self, board: Board, tests: list[Test], learn: bool) -> Outcome:
        tests = [test for test in tests if test.labels or test.example]
        for test in tests:
            self._scores.rescore(test, None)
            test.labels, test.offered, board.waiting = [], False, None
            if learn:
                labels.unlearn(self.diagnoser, test)
        if learn and tests:
            labels.restore(self.diagnoser, board)
        return "duplicate" if not tests else "withdrawn" if learn else "frozen"

    def _label_unrecorded(self, board: Board, label: str | None, at: float) -> Outcome:
        """An example may outlive its record, or have come with an imported model."""
        stored = self.diagnoser.classifier.examples.labels.get(board.id)
        if stored is None:
            return labels.wait(board, label, at)
        if stored == label or self.frozen:
            return "duplicate" if stored == label else "frozen"
        if label is None:
            self.diagnoser.unlearn(board.id)
            return "withdrawn"
        self.diagnoser.relabel(board.id, label)
        return "corrected"

    def _lacks_good(self) -> bool:
        classifier = self.diagnoser.classifier
        classes = classifier.examples.by_class
        return self.settings.good not in classes and any(map(classifier.established, classes))

    def stats(self) -> Stats:
        classifier, good, first = self.diagnoser.classifier, self.settings.good, self._first_tests
        error, escapes, false_rejects = self._scores.rates(good)
        drifts = {name: drift.count for name, drift in ({"error": self._scores.drift} | first.drifts).items()}
        return Stats(
            verdicts=dict(self._verdicts),
            confusion={truth: dict(row) for truth, row in self._scores.confusion.items()},
            error=error,
            escape_rate=escapes if classifier.established(good) else None,
            false_reject_rate=false_rejects,
            drifts=sum(drifts.values()),
            drifts_in=drifts,
            classes=len(classifier.examples.by_class),
            examples=len(classifier.examples),
            model=classifier.version,
            first_tests=dict(first.counts),
            first_pass_yield=first.first_pass_yield,
            commonest_faults=first.commonest_faults,
            distance=first.distance,
            labels=dict(self._labels),
            overruled=self._overruled,
            lacks_good=self._lacks_good(),
        )

    def take_model(self, diagnoser: Diagnoser, generation: int) -> None:
        """Judge by another station's model from now on, under this one's settings."""
        if (good := diagnoser.settings.good) != self.settings.good:
            raise InputError(f"the model's good class is {good!r}; set `good` to that for this circuit first")
        diagnoser.reconfigure(self.settings)
        self.diagnoser, self.generation, self._scores = diagnoser, generation, VerdictScores()

    def state(self) -> State:
        return {
            "frozen": self.frozen,
            "generation": self.generation,
            "diagnoser": self.diagnoser.state(),
            "scores": self._scores.state(),
            "first_tests": self._first_tests.state(),
            "verdicts": self._verdicts,
            "labels": self._labels,
            "overruled": self._overruled,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        diagnoser = Diagnoser.from_state(state["diagnoser"])
        station = cls(diagnoser.settings, state["generation"])
        station.diagnoser, station.frozen, station._overruled = diagnoser, state["frozen"], state["overruled"]
        station._scores = VerdictScores.from_state(state["scores"])
        station._first_tests = FirstTests.from_state(state["first_tests"])
        station._verdicts |= state["verdicts"]
        station._labels |= state["labels"]
        return station


def _rounded(figure: float | None) -> float | None:
    return None if figure is None else round(float(figure), 4)
