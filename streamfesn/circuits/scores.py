"""How a circuit's verdicts compare with the labels that follow: confusion, recent rates and drift."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Self

from streamfesn.circuits.boards import Verdict
from streamfesn.drift import DriftDetector, DriftTest
from streamfesn.state.archive import State

_RECENT = 1000  # labelled verdicts behind the rates
_BLOCK = 32  # verdicts whose mean is one observation of a drift test
# A drift in a share of the verdicts is 20 more of them than the usual share, plus 5%, explains.
SHARE_TEST = DriftTest(window=256, settled=3, recent=32, tolerance=0.05, threshold=20 / _BLOCK)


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


class Scores:
    def __init__(self) -> None:
        self.confusion: dict[str, dict[str, int]] = {}  # by truth, then by the label given
        self.drift = VerdictDrift(SHARE_TEST)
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
        return {"confusion": self.confusion, "recent": recent, "drift": self.drift.state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        scores = cls()
        scores.confusion = state["confusion"]
        scores.drift.restore(state["drift"])
        scores._recent.update((id, (truth, label, known)) for id, truth, label, known in state["recent"])
        return scores


def mean_or_none(values: Sequence[float]) -> float | None:
    return sum(values) / len(values) if values else None
