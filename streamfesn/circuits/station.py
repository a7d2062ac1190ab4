"""Everything about one circuit on a test line: responses and labels by id in, verdicts and scores out."""

import copy
import zlib
from collections import deque
from typing import Self, get_args

import msgspec
import numpy as np
from msgspec import Struct

from streamfesn.circuits.boards import Board, Boards, Verdict
from streamfesn.circuits.capture.checks import unreadable
from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.diagnoser import Diagnoser, Diagnosis, VerdictName
from streamfesn.circuits.model.features import Floats
from streamfesn.circuits.scores import Scores
from streamfesn.circuits.settings import MAX_CLASSES, CircuitSettings
from streamfesn.errors import InputError
from streamfesn.state.archive import State

__all__ = ["LABEL_OUTCOMES", "Station", "Stats", "Trace", "Verdict"]

LABEL_OUTCOMES = ("learned", "corrected", "duplicate", "waiting", "bad_capture", "frozen")
_SHOWN = 100  # recent verdicts
_TRACE_POINTS = 512


class Stats(Struct):
    verdicts: dict[str, int]
    confusion: dict[str, dict[str, int]]  # by truth, then by the label given
    error: float | None
    escape_rate: float | None  # faulty boards passed as good; None if no class has the good name
    false_reject_rate: float | None
    drifts: int
    classes: int
    examples: int
    model: int


class Trace(Struct):
    """A response as the model saw it, over the range of its class's examples."""

    id: str
    samples: list[float]
    label: str | None
    lower: list[float]
    upper: list[float]


class Station:
    def __init__(self, settings: CircuitSettings) -> None:
        self.frozen = False  # labels are then scored but not learned
        self._diagnoser = Diagnoser(settings)
        self._boards = Boards(settings.remember)
        self._scores = Scores()
        self._verdicts = dict.fromkeys(get_args(VerdictName), 0)
        self._shown: deque[Verdict] = deque(maxlen=_SHOWN)

    @property
    def settings(self) -> CircuitSettings:
        return self._diagnoser.classifier.settings

    def respond(
        self, id: str, samples: Floats, rate_hz: float | None = None, label: str | None = None
    ) -> Verdict:
        """Judge a response, then learn it if its label is here. The standing one is a duplicate."""
        if rate_hz is not None and not 1e-9 < rate_hz < 1e15:
            raise InputError(f"rate_hz must be a positive rate of sampling, not {rate_hz}")
        if label is not None:
            self._diagnoser.classifier.require_room_for(label, id)
        capture = Capture(np.ascontiguousarray(samples, np.float64), rate_hz and float(rate_hz))
        digest = zlib.crc32(capture.samples.data, zlib.crc32(repr(capture.rate_hz).encode()))
        earlier = self._boards.get(id) or Board()
        if earlier.verdict and digest == earlier.digest:
            if label is not None:
                self.label(id, label)
                return earlier.verdict
            return self._verdict(id, self._diagnoser.examine(capture))

        diagnosis = self._diagnoser.examine(capture)
        verdict = self._verdict(id, diagnosis)
        self._verdicts[verdict.verdict] += 1
        self._shown.appendleft(verdict)
        board = self._board(capture, diagnosis)
        board.verdict, board.digest = verdict, digest
        board.could_pass = self._diagnoser.classifier.established(self.settings.good)
        self._boards.put(id, board)
        waiting = earlier.label if earlier.waiting else None
        if label is None and waiting and self._diagnoser.classifier.has_room_for(waiting, id):
            label = waiting
        if label is not None:
            self._apply(id, board, label)
        return verdict

    def label(self, id: str, label: str | None) -> str:
        """Take the truth about a board's newest response. Returns one of `LABEL_OUTCOMES`."""
        if label is None:
            raise InputError("the label must be some text or a number")
        board = self._boards.get(id)
        if board and label == board.label:
            return "duplicate"
        classifier = self._diagnoser.classifier
        classifier.require_room_for(label, id)
        if board and board.verdict:
            return self._apply(id, board, label)
        board = Board(label=label)
        self._boards.put(id, board)
        stored = classifier.examples.labels.get(id)  # an example outlives its board
        if stored is None:
            board.waiting = True
            return "waiting"
        if stored == label:
            return "duplicate"
        if self.frozen:
            return "frozen"
        self._diagnoser.relabel(id, label)
        return "corrected"

    def _verdict(self, id: str, diagnosis: Diagnosis) -> Verdict:
        judgement, model = diagnosis.judgement, self._diagnoser.classifier.version
        confidence = round(diagnosis.confidence, 4)
        return Verdict(
            id, diagnosis.verdict, judgement.label, confidence, model, judgement.candidates, diagnosis.reason
        )

    def _board(self, capture: Capture, diagnosis: Diagnosis) -> Board:
        frame = self._diagnoser.frame
        if not self._diagnoser.settled and not unreadable(capture.samples):
            return Board(raw=True, rate_hz=capture.rate_hz, data=capture.samples.astype("<f8").tobytes())
        if frame is None or diagnosis.vector is None:
            return Board()
        data = diagnosis.vector.astype("<f4" if frame.waveform else "<f8").tobytes()
        return Board(single=frame.waveform, data=data)

    def _apply(self, id: str, board: Board, label: str) -> str:
        verdict, samples = board.verdict, board.samples
        assert verdict is not None
        bad = verdict.verdict == "bad_capture"
        corrects = None if board.waiting else board.label
        if verdict.label is not None and not bad:
            self._make_room_in_scores(label, verdict.label)
            self._scores.add(verdict, label, corrects if board.scored else None, board.could_pass)
            board.scored = True
        board.label = label
        if self.frozen:
            return "frozen"
        if board.raw and samples is not None:
            learned = self._diagnoser.learn(id, Capture(samples, board.rate_hz), label)
        else:
            learned = self._diagnoser.adopt(id, samples, label, bad)
        board.waiting = not learned
        return "bad_capture" if not learned else "corrected" if corrects else "learned"

    def _make_room_in_scores(self, truth: str, label: str) -> None:
        """Labels of a frozen station, and classes since unlearned, must not grow the table without end."""
        confusion = self._scores.confusion
        fresh = label not in confusion.get(truth, ())
        if fresh and len({*confusion, *(c for row in confusion.values() for c in row)}) > MAX_CLASSES:
            self._scores.keep_only(set(self._diagnoser.classifier.classes))

    def stats(self) -> Stats:
        classifier, good = self._diagnoser.classifier, self.settings.good
        error, escapes, false_rejects = self._scores.rates(good)
        return Stats(
            verdicts=dict(self._verdicts),
            confusion={truth: dict(row) for truth, row in self._scores.confusion.items()},
            error=error,
            escape_rate=escapes if classifier.established(good) else None,
            false_reject_rate=false_rejects,
            drifts=self._scores.drift.count,
            classes=len(classifier.examples.by_class),
            examples=len(classifier.examples),
            model=classifier.version,
        )

    def recent(self) -> list[Verdict]:
        """Newest first."""
        return list(self._shown)

    def trace(self, id: str) -> Trace | None:
        board, examples = self._boards.get(id), self._diagnoser.classifier.examples
        if board is None or board.verdict is None or (samples := board.samples) is None:
            return None
        label, lower, upper = board.verdict.label, [], []
        if board.raw:
            samples = samples[:: -(-len(samples) // _TRACE_POINTS)]
        if label is not None and examples.count(label) and len(samples) == self._diagnoser.classifier.length:
            lower, upper = np.quantile(examples.of(label), [0.01, 0.99], axis=0).tolist()
        return Trace(id, samples.tolist(), label, lower, upper)

    def reconfigured(self, settings: CircuitSettings) -> Self:
        station = copy.deepcopy(self)
        station._diagnoser.classifier.reconfigure(settings)
        station._boards.capacity = settings.remember
        return station

    def state(self) -> State:
        return {
            "frozen": self.frozen,
            "diagnoser": self._diagnoser.state(),
            "boards": self._boards.state(),
            "scores": self._scores.state(),
            "verdicts": self._verdicts,
            "shown": msgspec.to_builtins(list(self._shown)),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        diagnoser = Diagnoser.from_state(state["diagnoser"])
        station = cls(diagnoser.classifier.settings)
        station._diagnoser, station.frozen, station._verdicts = diagnoser, state["frozen"], state["verdicts"]
        station._boards = Boards.from_state(state["boards"])
        station._scores = Scores.from_state(state["scores"])
        station._shown.extend(msgspec.convert(state["shown"], list[Verdict]))
        return station
