"""Which simulated faults show at the probes at all."""

from collections.abc import Sequence

from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.diagnoser import Diagnoser
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.simulate.spice.monte_carlo import Simulated

_UNSEEN = (
    0.9  # of a fault's boards pass: a range may begin among the good boards, and still be worth learning
)


def unseen_faults(boards: Sequence[Simulated], good: str, nodes: Sequence[str]) -> list[str]:
    """The faults whose boards pass as good ones. Learning them would only fail good boards."""
    diagnoser = Diagnoser(CircuitSettings(good=good))
    passes: dict[str, list[bool]] = {}
    for i, board in enumerate(sorted(boards, key=lambda board: board.label != good)):
        capture = Capture(board.samples, None, tuple(nodes)) if len(nodes) > 1 else Capture(board.samples[0])
        if board.label == good:
            diagnoser.learn(str(i), capture, good)
        else:
            passes.setdefault(board.label, []).append(diagnoser.examine(capture).passed)
    return sorted(label for label, passed in passes.items() if sum(passed) > _UNSEEN * len(passed))
