"""How a circuit's verdicts compare with the labels that follow: confusion, recent rates and drift."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, Self

from streamfesn.circuits.ledger import Verdict
from streamfesn.state.archive import State

_RECENT = 1000  # labelled verdicts behind the rates
_DRIFT_BLOCK = 128  # errors given to the detector at once, which spares a small line the import of river
_DRIFT_MEMORY = 4096  # errors replayed to restore the detector; past this it restarts on the newer half
_DRIFT_SLACK, _DRIFT_EXCESS = 0.05, 20.0  # drift is 20 errors more than the usual rate, plus 5%, explains


class Drift:
    """A rise in the error rate, by river's Page-Hinkley test."""

    def __init__(self, errors: list[int], count: int) -> None:
        self.errors, self.count = errors, count  # errors since the last drift
        self._detector: Any = None
        self._fed = 0

    def add(self, wrong: bool) -> None:
        self.errors.append(int(wrong))
        if len(self.errors) % _DRIFT_BLOCK:
            return
        if len(self.errors) > _DRIFT_MEMORY:
            self.errors, self._detector = self.errors[-_DRIFT_MEMORY // 2 :], None
        if self._detector is None:
            from river.drift import PageHinkley

            self._detector, self._fed = PageHinkley(delta=_DRIFT_SLACK, threshold=_DRIFT_EXCESS, mode="up"), 0
        for error in self.errors[self._fed :]:
            self._detector.update(error)
            if self._detector.drift_detected:
                self.errors, self._detector = [], None
                self.count += 1
                return
        self._fed = len(self.errors)


class Scores:
    def __init__(self) -> None:
        self.confusion: dict[str, dict[str, int]] = {}  # by truth, then by the label given
        self.drift = Drift([], 0)
        # By id: the truth, the label, and whether it was known (None if no board could have passed yet).
        self._recent: OrderedDict[str, tuple[str, str, bool | None]] = OrderedDict()

    def add(self, verdict: Verdict, truth: str, corrects: str | None, could_pass: bool) -> None:
        """Score a verdict that has a label, in place of its score under the truth `corrects`."""
        assert verdict.label is not None
        if corrects is None:
            self.drift.add(verdict.label != truth)
        else:
            self._count(corrects, verdict.label, -1)
        self._count(truth, verdict.label, 1)
        self._recent.pop(verdict.id, None)
        self._recent[verdict.id] = (truth, verdict.label, verdict.verdict == "known" if could_pass else None)
        if len(self._recent) > _RECENT:
            self._recent.popitem(last=False)

    def _count(self, truth: str, label: str, change: int) -> None:
        row = self.confusion.setdefault(truth, {})
        row[label] = row.get(label, 0) + change
        if row[label] <= 0:
            del row[label]
        if not row:
            del self.confusion[truth]

    def keep_only(self, classes: set[str]) -> None:
        """Drop the rows and columns of any other class."""
        rows = {truth: row for truth, row in self.confusion.items() if truth in classes}
        self.confusion = {
            truth: {c: n for c, n in row.items() if c in classes} for truth, row in rows.items()
        }

    def rates(self, good: str) -> tuple[float | None, float | None, float | None]:
        """The recent error, the faulty boards that passed, and the good ones that did not."""
        scored = self._recent.values()
        tested = [(truth, known and label == good) for truth, label, known in scored if known is not None]
        return (
            mean_or_none([truth != label for truth, label, _ in scored]),
            mean_or_none([passed for truth, passed in tested if truth != good]),
            mean_or_none([not passed for truth, passed in tested if truth == good]),
        )

    def state(self) -> State:
        recent = [[id, *score] for id, score in self._recent.items()]
        return {"confusion": self.confusion, "recent": recent, "drift": [self.drift.errors, self.drift.count]}

    @classmethod
    def from_state(cls, state: State) -> Self:
        scores = cls()
        scores.confusion, scores.drift = state["confusion"], Drift(*state["drift"])
        scores._recent.update((id, (truth, label, known)) for id, truth, label, known in state["recent"])
        return scores


def mean_or_none(values: Sequence[float]) -> float | None:
    return sum(values) / len(values) if values else None
