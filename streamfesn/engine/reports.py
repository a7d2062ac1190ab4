"""Reports of rejected messages, few enough that a flood of bad input is no flood of output."""

import msgspec

from streamfesn.engine.batch import Event

_BURST = 100.0
_A_SECOND = 10.0
_LONGEST_TOPIC = 500  # characters quoted


class RejectionReports:
    def __init__(self) -> None:
        self._allowance = _BURST
        self._last = 0.0
        self._suppressed = 0

    def report(self, to: str, topic: str, kind: str, reason: str, now: float) -> list[Event]:
        self._allowance = min(self._allowance + max(now - self._last, 0) * _A_SECOND, _BURST)
        self._last = now
        if self._allowance < 1:
            self._suppressed += 1
            return []
        self._allowance -= 1
        report = {
            "topic": topic[:_LONGEST_TOPIC],
            "kind": kind,
            "reason": reason,
            "suppressed": self._suppressed,
        }
        self._suppressed = 0
        return [Event(to, msgspec.json.encode(report))]
