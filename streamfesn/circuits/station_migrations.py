"""A station's state of format 1, in today's layout."""

from streamfesn.circuits.migrations import diagnoser_from_format_1
from streamfesn.state.archive import State


def station_from_format_1(state: State) -> State:
    return state | {"diagnoser": diagnoser_from_format_1(state["diagnoser"])}
