"""Which simulated faults show at the probes. Learning one that does not would only fail good boards."""

from collections import Counter
from collections.abc import Sequence

from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.diagnoser import Diagnoser
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.simulate.spice.monte_carlo import Simulated

_CLEAR = 1.2  # the distance from which a class no longer reaches in among the good boards
_FEW = 0.2  # of a fault's boards: so few that stand out are chance


def visible(boards: Sequence[Simulated], good: str, nodes: Sequence[str], rate_hz: float) -> list[Simulated]:
    """The good boards, and the faulty ones that stand clear of them."""

    def captured(board: Simulated) -> Capture:
        several = len(nodes) > 1
        return Capture(board.samples if several else board.samples[0], rate_hz, tuple(nodes) * several, True)

    def stands_out(board: Simulated) -> bool:
        distance = diagnoser.examine(captured(board)).distance
        return distance is None or distance > _CLEAR

    diagnoser = Diagnoser(CircuitSettings(good=good))
    for i, board in enumerate(boards):
        if board.label == good:
            diagnoser.learn(str(i), captured(board), good)
    if not diagnoser.classifier.established(good):
        return list(boards)
    kept = [board for board in boards if board.label == good or stands_out(board)]
    drawn, seen = (Counter(board.label for board in each) for each in (boards, kept))
    return [board for board in kept if seen[board.label] >= _FEW * drawn[board.label]]
