"""What counts as a drift in the fleet's error."""

import math

from streamfesn.drift import DriftDetector, DriftTest

# In days and log error. Weekends and weather move the error by the tolerance. The threshold is a
# doubled error for two days, or half more for four.
_TEST = DriftTest(window=56, settled=7, recent=7, tolerance=0.15, threshold=0.8)


class Drift(DriftDetector):
    def __init__(self) -> None:
        super().__init__(_TEST)

    def observe(self, error: float) -> bool:
        """Take a day's mean error, and say whether it completes a drift."""
        return super().observe(math.log(error + 1e-3))
