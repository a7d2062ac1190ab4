import numpy as np

from streamfesn.simulate.circuits import RATE_HZ, simulated_responses
from streamfesn.simulate.spice.monte_carlo import Simulated
from streamfesn.simulate.spice.visibility import visible


def test_a_fault_is_kept_if_its_examples_tell_it_from_good_boards_and_not_otherwise():
    boards = [
        Simulated(label, row[None], None, None)
        for seed, (label, truth) in enumerate([("NF", "NF"), ("near", "R4_up"), ("same", "NF")])
        for row in simulated_responses(50, seed, classes=[truth])[0]
    ]
    kept = np.array([board.label for board in visible(boards, "NF", ["out"], RATE_HZ)])
    assert (sum(kept == "NF"), sum(kept == "same")) == (50, 0)
    assert sum(kept == "near") >= 48
