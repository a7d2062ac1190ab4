"""How a circuit's verdicts compare with the labels that follow, and how its line yields without them."""

from collections import Counter, OrderedDict, deque
from collections.abc import Sequence
from statistics import median
from typing import Self

from streamfesn.circuits.records import Test, Verdict
from streamfesn.drift import DriftDetector, DriftTest
from streamfesn.state.archive import State

_RECENT = 1000  # verdicts behind each rate
_COMMONEST = 10  # faults named
_BLOCK = 32  # verdicts whose mean is one observation of a drift test
# A drift in a share of the verdicts is 20 more of them than the usual share, plus 5%, explains.
_SHARE_TEST = DriftTest(window=256, settled=3, recent=32, tolerance=0.05, threshold=20 / _BLOCK)
# In distance it is 100 boards that lie further out than usual by a quarter of the limit.
_DISTANCE_TEST = _SHARE_TEST._replace(tolerance=0.08, threshold=0.5)
_FARTHEST = 1.5  # a distance counts as no more, so that a few dead boards are no drift


class VerdictDrift(DriftDetector):
    """A lasting rise in a figure that each verdict has."""

    def __init__(self, test: DriftTest) -> None:
        super().__init__(test)
        self._block: list[float] = []

    def add(self, figure: float) -> None:
        self._block.append(float(figure))
        if len(self._block) == _BLOCK:
            self.observe(sum(self._block) / _BLOCK)
            self._block = []

    def state(self) -> State:
        return super().state() | {"block": self._block}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._block = list(state["block"])


class VerdictScores:
    """Of the labelled tests."""

    def __init__(self) -> None:
        self.confusion: dict[str, dict[str, int]] = {}  # by truth, then by the nearest class
        self.drift = VerdictDrift(_SHARE_TEST)
        # By id and test: the truth, the nearest class, and whether it passed (None if no board could have).
        self._recent: OrderedDict[tuple[str, int], tuple[str, str, bool | None]] = OrderedDict()

    def rescore(self, test: Test, truth: str | None) -> None:
        """Score a test under `truth`, in place of any score under its standing label."""
        if test.nearest is None or test.verdict.verdict == "bad_capture":
            return
        key = (test.verdict.id, test.number)
        if test.scored and test.label is not None:
            self._count(test.label, test.nearest, -1)
            self._recent.pop(key, None)
        elif truth is not None:
            self.drift.add(test.nearest != truth)
        test.scored = truth is not None
        if truth is not None:
            self._count(truth, test.nearest, 1)
            self._recent[key] = (truth, test.nearest, test.verdict.passed if test.could_pass else None)
            if len(self._recent) > _RECENT:
                self._recent.popitem(last=False)

    def _count(self, truth: str, nearest: str, change: int) -> None:
        row = self.confusion.setdefault(truth, {})
        row[nearest] = row.get(nearest, 0) + change
        if row[nearest] <= 0:
            del row[nearest]
        if not row:
            del self.confusion[truth]

    def bound(self, most: int, classes: set[str]) -> None:
        """Labels of a frozen station, and classes since unlearned, must not grow the table without end."""
        if len({*self.confusion, *(c for row in self.confusion.values() for c in row)}) > most:
            rows = {truth: row for truth, row in self.confusion.items() if truth in classes}
            self.confusion = {t: {c: n for c, n in row.items() if c in classes} for t, row in rows.items()}

    def rates(self, good: str) -> tuple[float | None, float | None, float | None]:
        """The recent error, the faulty boards that passed, and the good ones that did not."""
        scored = self._recent.values()
        tested = [(truth, passed) for truth, _, passed in scored if passed is not None]
        return (
            mean_or_none([truth != nearest for truth, nearest, _ in scored]),
            mean_or_none([passed for truth, passed in tested if truth != good]),
            mean_or_none([not passed for truth, passed in tested if truth == good]),
        )

    def state(self) -> State:
        recent = [[*key, *score] for key, score in self._recent.items()]
        return {"confusion": self.confusion, "recent": recent, "drift": self.drift.state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        scores = cls()
        scores.confusion = state["confusion"]
        scores.drift.restore(state["drift"])
        for id, number, truth, nearest, passed in state["recent"]:
            scores._recent[id, number] = (truth, nearest, passed)
        return scores


class FirstTests:
    """Of each board's first test, which needs no label: the yield, the faults and the distance."""

    def __init__(self) -> None:
        self.counts = {"pass": 0, "fail": 0}
        self.drifts = {"yield": VerdictDrift(_SHARE_TEST), "distance": VerdictDrift(_DISTANCE_TEST)}
        self._faults: deque[str | None] = deque(maxlen=_RECENT)  # None for a pass
        self._distances: deque[float] = deque(maxlen=4 * _BLOCK)

    def add(self, verdict: Verdict) -> None:
        self.counts["pass" if verdict.passed else "fail"] += 1
        fault = verdict.label if verdict.verdict == "known" else None
        self._faults.append(None if verdict.passed else fault or verdict.verdict)
        self.drifts["yield"].add(not verdict.passed)
        if verdict.distance is not None:
            self._distances.append(verdict.distance)
            self.drifts["distance"].add(min(verdict.distance, _FARTHEST))

    @property
    def first_pass_yield(self) -> float | None:
        return self._faults.count(None) / len(self._faults) if self._faults else None

    @property
    def commonest_faults(self) -> dict[str, int]:
        return dict(Counter(fault for fault in self._faults if fault).most_common(_COMMONEST))

    @property
    def distance(self) -> float | None:
        return median(self._distances) if self._distances else None

    def state(self) -> State:
        return {
            "counts": self.counts,
            "drifts": {name: drift.state() for name, drift in self.drifts.items()},
            "faults": list(self._faults),
            "distances": list(self._distances),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        first = cls()
        first.counts = state["counts"]
        for name, drift in first.drifts.items():
            drift.restore(state["drifts"][name])
        first._faults.extend(state["faults"])
        first._distances.extend(state["distances"])
        return first


def mean_or_none(values: Sequence[float]) -> float | None:
    return sum(values) / len(values) if values else None
