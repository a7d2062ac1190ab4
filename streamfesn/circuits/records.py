"""The record of a test: what was captured, what was said of it, and what the board turned out to be."""

from typing import NamedTuple, Self

from msgspec import Struct, field
from msgspec.structs import replace


class Verdict(Struct, gc=False):
    """What is published for a response."""

    id: str
    verdict: str  # known, unknown, bad_capture or untrained
    label: str | None = None  # the nearest class, but the good one only if the board passed
    confidence: float = 0.0
    model: int = 0  # rises with every change of what has been learned
    candidates: list[str] = []  # the nearest class, then those that it cannot be told from
    reason: str | None = None
    passed: bool = field(default=False, name="pass")
    distance: float | None = None  # from the good boards, where 1 is the limit
    shift: float | None = None  # of the trigger, in samples
    part: str | None = None
    size: float | None = None  # the part's value over nominal
    test: int | None = None  # counts the tests under this id, from 1
    ts: float | None = None  # seconds since 1970; format 1 kept none
    meta: str | None = None  # the line's own fields, as JSON


class KeptCapture(Struct, array_like=True, gc=False):
    """A capture as it is kept for a late label."""

    dtype: str
    raw: bytes  # empty in a record of format 1 that kept only `aligned`
    rate_hz: float | None = None
    probes: tuple[str, ...] = ()
    simulated: bool = False
    aligned: bytes = b""  # as the model saw it, if that differs


class Given(NamedTuple):
    """A label, and when it came."""

    label: str
    at: float


class Test(Struct, array_like=True, gc=False):
    verdict: Verdict
    digest: int  # of the response, by which it is known when it is sent again
    nearest: str | None  # the class, good or not
    could_pass: bool  # the good class had enough examples then
    generation: int  # the station's, for which the next three hold
    example: str | None = None  # the key under which the model has learned it
    scored: bool = False  # it is in the scores, under its label
    offered: bool = False  # the model has been offered it under its label
    labels: list[Given] = []  # the last stands; earlier ones are there for `unlabel` to return to
    deliveries: list[tuple[int, str]] = []  # its last labels, each with the packet id that brought it
    part: str | None = None  # of a labelled example of a range
    size: float | None = None
    samples: KeptCapture | None = None  # None where they are no longer kept, or were not read

    @property
    def number(self) -> int:
        return self.verdict.test or 0

    @property
    def label(self) -> str | None:
        return self.labels[-1].label if self.labels else None


class Board(Struct, array_like=True):
    """The tests under one id, oldest first. Of a long history, only those that a label may concern."""

    id: str
    tests: list[Test] = []
    waiting: Given | None = None  # a label that came before its response, or for a bad capture

    def addressed(self, is_good: bool) -> Test | None:
        """The test that a label is about. A repaired board passes, so a fault's is the last that failed."""
        failed = [] if is_good else [test for test in self.tests if not test.verdict.passed]
        sound = [test for test in failed if test.verdict.verdict != "bad_capture"]
        return (sound or failed or self.tests)[-1] if self.tests else None

    def numbered(self, number: int) -> Test | None:
        return next((test for test in self.tests if test.number == number), None)

    def updated(self, changed: Self) -> Self:
        """With the tests of `changed` added or in place of its own, and its waiting label."""
        tests = {test.number: test for test in self.tests}
        for test in changed.tests:
            tests[test.number] = replace(test, samples=test.samples or tests.get(test.number, test).samples)
        return replace(changed, tests=[tests[number] for number in sorted(tests)])
