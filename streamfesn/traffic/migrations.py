"""The facts of a format 1 state, in today's layout. What was learned from them is left behind."""

from streamfesn.state.archive import State


def fleet_from_format_1(state: State) -> State:
    return state


def alerts_from_format_1(state: State) -> State:
    return state
