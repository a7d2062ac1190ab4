"""What a label does to a board's tests, and to the examples that the model has of that board.

A board is one example: the test that was labelled last. A repaired board is two, faulty and then good.
"""

from typing import Literal, TypeAlias

from streamfesn.circuits.diagnoser import Diagnoser, Diagnosis
from streamfesn.circuits.records import Board, Given, Test
from streamfesn.circuits.samples import capture_of, vector_of

Outcome: TypeAlias = Literal[
    "learned",
    "corrected",
    "withdrawn",
    "duplicate",
    "waiting",
    "frozen",
    "bad_capture",
    "no_samples",
    "no_test",
]
UNUSABLE: dict[Outcome, str] = {
    "bad_capture": "its test was a bad capture",
    "no_samples": "the samples of its test are no longer kept; see `remember`",
    "no_test": "there is no such test",
}


def wait(board: Board, label: str | None, at: float) -> Outcome:
    """Keep a label for the response that has yet to come."""
    if label == (board.waiting and board.waiting.label):
        return "duplicate"
    board.waiting = Given(label, at) if label else None
    return "waiting" if label else "withdrawn"


def learn(diagnoser: Diagnoser, board: Board, test: Test, diagnosis: Diagnosis | None = None) -> Outcome:
    """Make a labelled test its board's example. `diagnosis` is that of its capture, if just made."""
    assert test.label is not None
    others = [other for other in board.tests if other.example and other is not test]
    replaced = [other for other in others if not _are_a_repair(other, test, diagnoser.settings.good)]
    key = test.example or (replaced[0].example if replaced else None) or board.id
    while any(other.example == key and other not in replaced for other in others):
        key += "\0"
    stored, samples = diagnoser.classifier.examples.labels, test.samples
    test.offered = True
    if samples and (samples.raw or not samples.aligned):
        learned = diagnoser.learn(key, capture_of(samples), test.label, test.part, test.size, diagnosis)
    elif samples:
        learned = diagnoser.learn_vector(key, vector_of(samples), test.label)
    elif test.example in stored:
        diagnoser.relabel(key, test.label)
        learned = diagnoser.classifier.examples.labels.get(key) == test.label
    else:
        return "no_samples"
    # A bad capture leaves the board's example, unless it contradicts it. One that is not learned holds its
    # key all the same, since the first captures of a circuit are looked at again as more come.
    if learned or test.example or diagnoser.classifier.examples.labels.get(key) != test.label:
        for other in replaced:
            if other.example == key:
                other.example = None
            unlearn(diagnoser, other)
        test.example = key
    return "learned" if learned else "bad_capture"


def unlearn(diagnoser: Diagnoser, test: Test) -> None:
    if test.example:
        diagnoser.unlearn(test.example)
        test.example = None


def restore(diagnoser: Diagnoser, board: Board) -> None:
    """After a withdrawal, the board's example is again the test that was labelled last."""
    if labelled := [test for test in board.tests if test.labels and test.offered]:
        last = max(labelled, key=lambda test: (test.labels[-1].at, test.number))
        if not last.example and last.samples and diagnoser.classifier.has_room_for(last.labels[-1].label):
            learn(diagnoser, board, last)


def _are_a_repair(one: Test, other: Test, good: str) -> bool:
    before, after = sorted((one, other), key=lambda test: test.number)
    return before.label != good == after.label and after.verdict.passed and not before.verdict.passed
