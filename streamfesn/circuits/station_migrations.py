"""A station's state of format 1, in today's layout. Its boards become records."""

from collections.abc import Iterator

import msgspec

from streamfesn.circuits.migrations import diagnoser_from_format_1
from streamfesn.circuits.records import Board, Given, KeptCapture, Test, Verdict
from streamfesn.circuits.scores import FirstTests
from streamfesn.state.archive import State


def station_from_format_1(state: State) -> State:
    good, scores = _good(state), state["scores"]
    recent = [[id, 1, truth, label, known and label == good] for id, truth, label, known in scores["recent"]]
    drift = {"count": scores["drift"][1], "errors": [], "block": []}
    return {
        "frozen": state["frozen"],
        "generation": 0,
        "diagnoser": diagnoser_from_format_1(state["diagnoser"]),
        "scores": {"confusion": scores["confusion"], "recent": recent, "drift": drift},
        "first_tests": FirstTests().state(),
        "verdicts": state["verdicts"],
        "labels": {},
        "overruled": 0,
    }


def boards_from_format_1(state: State) -> Iterator[Board]:
    """Each had its newest test alone, and no times."""
    classes = state["diagnoser"]["classifier"]["examples"]["classes"]
    good, learned = _good(state), {key: label for label, keys, _ in classes for key in keys}
    for id, fields in msgspec.msgpack.decode(state["ledger"]["boards"].data):
        said, digests, labels, waiting, scored, could_pass, raw, rate_hz, single, data = fields
        given = [Given(labels[-1], 0.0)] if labels else []
        board = Board(id, [], given[0] if waiting else None)
        if said:
            verdict = msgspec.convert(said | {"test": 1}, Verdict)
            nearest = verdict.label
            verdict.passed = verdict.verdict == "known" and nearest == good
            verdict.label = None if nearest == good and not verdict.passed else nearest
            test = Test(verdict, digests[-1], nearest, could_pass, 0, id if id in learned else None, scored)
            test.labels, test.offered = given, bool(given) and learned.get(id) == labels[-1]
            dtype = "<f4" if single else "<f8"
            if raw:
                test.samples = KeptCapture(dtype, data, rate_hz)
            elif data and verdict.verdict != "bad_capture":
                test.samples = KeptCapture(dtype, b"", aligned=data)
            board.tests.append(test)
        if board.tests or board.waiting:
            yield board


def _good(state: State) -> str:
    return str(state["diagnoser"]["classifier"]["settings"]["good"])
