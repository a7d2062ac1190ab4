"""A `CircuitFit` as a state, under the fingerprint of the code that learned it."""

from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from streamfesn.circuits.model.fit import CircuitFit
from streamfesn.reservoir.rls import RLS
from streamfesn.state.archive import State
from streamfesn.state.fingerprint import fingerprint


def _current() -> str:
    return fingerprint("circuits/model", "circuits/classifier.py", "reservoir")


def stored(fit: CircuitFit) -> State:
    return {"fingerprint": _current(), "fit": _plain(fit)}


def restored(state: State) -> CircuitFit | None:
    """None if other code learned it."""
    return _typed(CircuitFit, state["fit"]) if state["fingerprint"] == _current() else None


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value.state() if isinstance(value, RLS) else value


def _typed(kind: Any, value: Any) -> Any:
    """Undoes `_plain`, by the annotations of the named tuples."""
    if value is None:
        return None
    if get_origin(kind) is list:
        return [_typed(get_args(kind)[0], item) for item in value]
    if isinstance(kind, UnionType):  # with None
        return _typed(get_args(kind)[0], value)
    if hasattr(kind, "_fields"):
        return kind(*map(_typed, get_type_hints(kind).values(), value))
    return RLS.from_state(value) if kind is RLS else value
