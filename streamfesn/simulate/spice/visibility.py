"""Which simulated faults show at the probes. Learning one that does not would only fail good boards."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations

from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.diagnoser import Diagnoser, Diagnosis, Labelled
from streamfesn.circuits.model.refit import FEWEST_GOOD
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.simulate.spice.monte_carlo import Simulated

_CLEAR = 1.2  # the distance from which a class no longer reaches in among the good boards
_SURE = 0.99  # a nearer board counts too if the other examples of its fault name it with this probability
_FEW = 0.2  # of a fault's boards: so few that stand out are chance


def visible(boards: Sequence[Simulated], good: str, nodes: Sequence[str], rate_hz: float) -> list[Simulated]:
    """The good boards, and the faulty ones that stand clear of them or that examples tell from them."""

    def judged(examples: list[int], tests: list[int]) -> Iterator[tuple[int, Diagnosis]]:
        labelled = [Labelled(captures[i], boards[i].label) for i in examples]
        diagnoser = Diagnoser.trained_on(labelled, CircuitSettings(good=good))
        return zip(tests, diagnoser.examine_many([captures[i] for i in tests]), strict=True)

    probes, members = tuple(nodes) if len(nodes) > 1 else (), defaultdict(list)
    captures = [Capture(b.samples if probes else b.samples[0], rate_hz, probes, True) for b in boards]
    for i, board in enumerate(boards):
        members[board.label].append(i)
    sound = members.pop(good, [])
    if len(sound) < FEWEST_GOOD:
        return list(boards)
    kept = set(sound)
    for label, faulty in members.items():
        seen = {i for i, found in judged(sound, faulty) if found.distance is None or found.distance > _CLEAR}
        if len(seen) < len(faulty):
            for taught, tested in permutations([faulty[::2], faulty[1::2]]):
                named = [(i, found.judgement) for i, found in judged(sound + taught, tested)]
                seen |= {i for i, found in named if found.label == label and found.probability > _SURE}
        if len(seen) >= _FEW * len(faulty):
            kept |= seen
    return [boards[i] for i in sorted(kept)]
