"""The roll-up's state of format 1, in today's layout."""

from streamfesn.state.archive import State


def rollup_from_format_1(state: State) -> State:
    return state
