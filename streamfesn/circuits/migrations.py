"""The facts of a format 1 state, in today's layout. What was learned from them is left behind."""

import numpy as np

from streamfesn.state.archive import State

_MAX_SHIFT = 16  # format 1's default, which it stored as though it had been set


def classifier_from_format_1(state: State, bin: int = 1) -> State:
    """Its examples have no detail or order. Their shifts are unknown, so they show all that was allowed."""
    settings = state["settings"]
    plain = {"order": 0, "simulated": False, "shift": settings["max_shift"] * bin, "part": None, "size": None}
    examples = {
        label: {"keys": keys, "vectors": vectors, "detailed": [], "details": np.zeros(0, np.uint16)}
        | {name: [value] * len(keys) for name, value in plain.items()}
        for label, keys, vectors in state["examples"]["classes"]
    }
    return {
        "settings": settings | ({"max_shift": None} if settings["max_shift"] == _MAX_SHIFT else {}),
        "layout": [1, bin],
        "length": state["length"],
        "version": state["version"],
        "examples": examples,
        "learned": None,
    }


def diagnoser_from_format_1(state: State) -> State:
    if frame := state["frame"]:
        probe = {"name": "", **{name: frame[name] for name in ("rest", "may_rail", "may_hold")}}
        frame = {name: frame[name] for name in ("length", "rate_hz", "bin", "waveform", "onset")}
        frame["probes"] = [probe]
    return {
        "classifier": classifier_from_format_1(state["classifier"], frame["bin"] if frame else 1),
        "frame": frame,
        "settled": state["settled"],
        "first": [
            [key, [samples, rate_hz, [], False], label, None, None]
            for key, samples, rate_hz, label in state["founders"]
        ],
        "trainings": 0,
        "rejected_good": 0,
    }
