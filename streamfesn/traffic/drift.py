"""Notices a lasting rise in the fleet's error, with river's Page-Hinkley test."""

import math

from streamfesn.state.archive import State

_WINDOW = 56  # days of errors kept
_SETTLED = 7  # days needed to know what is usual
_TOLERANCE = 0.15  # in log error: weekends and weather move it by this much
_THRESHOLD = 0.8  # the summed excess that is a drift: a doubled error for two days, or half more for four


class Drift:
    def __init__(self) -> None:
        self.count = 0
        self._errors: list[float] = []  # the logarithm of each day's, since the last drift

    def observe(self, error: float) -> bool:
        """Take a day's mean error, and say whether it completes a drift."""
        self._errors = [*self._errors[1 - _WINDOW :], math.log(error + 1e-3)]
        if len(self._errors) <= _SETTLED or not self._suspect():
            return False
        from river.drift import PageHinkley  # 100 MB, which a steady fleet never pays

        detector = PageHinkley(_SETTLED, _TOLERANCE, _THRESHOLD, alpha=1.0, mode="up")
        for past in self._errors:  # replayed, so that the detector itself need not be saved
            detector.update(past)
        if detector.drift_detected:
            self.count += 1
            self._errors = []
        return bool(detector.drift_detected)

    def _suspect(self) -> bool:
        """A cheap screen: is the last week's excess over the usual error enough for a drift at all?"""
        earlier = self._errors[:-_SETTLED]
        usual = min(sum(earlier) / len(earlier), sum(self._errors) / len(self._errors))
        return sum(max(error - usual - _TOLERANCE, 0) for error in self._errors[-_SETTLED:]) > _THRESHOLD

    def state(self) -> State:
        return {"count": self.count, "errors": self._errors}

    def restore(self, state: State) -> None:
        self.count, self._errors = state["count"], list(state["errors"])
