"""Where hours start."""

from typing import Any, TypeVar

_Times = TypeVar("_Times", bound=Any)  # seconds since 1970: one, or an array

_QUARTER = 900


def hour_start(ts: _Times) -> _Times:
    """The start that a whole hour's stamp stands for. Every zone's hours start on a quarter of a UTC hour."""
    start: _Times = (ts + _QUARTER // 2) // _QUARTER * _QUARTER
    return start
