"""Notices a lasting rise in a series, such as a model's error, with river's Page-Hinkley test."""

from typing import NamedTuple

from streamfesn.state.archive import State


class DriftTest(NamedTuple):
    """Lengths are in observations, and the rest in their unit."""

    window: int  # kept
    settled: int  # needed to know what is usual
    recent: int  # within which a rise must show
    tolerance: float  # the excess over the usual that means nothing
    threshold: float  # the summed further excess that is a drift


class DriftDetector:
    def __init__(self, test: DriftTest) -> None:
        self.count = 0
        self._test = test
        self._errors: list[float] = []  # since the last drift

    def observe(self, error: float) -> bool:
        """Take the next value, and say whether it completes a drift."""
        test = self._test
        self._errors = [*self._errors[1 - test.window :], error]
        if len(self._errors) <= test.settled or not self._suspect():
            return False
        from river.drift import PageHinkley  # 100 MB, which a steady series never pays

        detector = PageHinkley(test.settled, test.tolerance, test.threshold, alpha=1.0, mode="up")
        for past in self._errors:  # replayed, so that the detector itself need not be saved
            detector.update(past)
        if detector.drift_detected:
            self.count += 1
            self._errors = []
        return bool(detector.drift_detected)

    def _suspect(self) -> bool:
        """A cheap screen: is the recent excess over the usual value enough for a drift, and still growing?"""
        test, split = self._test, max(len(self._errors) - self._test.recent, 1)
        usual = min(sum(self._errors[:split]) / split, sum(self._errors) / len(self._errors))
        excess = [max(error - usual - test.tolerance, 0) for error in self._errors[split:]]
        return excess[-1] > 0 and sum(excess) > test.threshold

    def state(self) -> State:
        return {"count": self.count, "errors": self._errors}

    def restore(self, state: State) -> None:
        self.count, self._errors = state["count"], list(state["errors"])
