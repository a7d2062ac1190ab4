"""The JSON API."""

from collections.abc import Callable
from typing import Any

import msgspec

from streamfesn.daemon.view import View
from streamfesn.engine.summary import Ranking, Summary
from streamfesn.errors import InputError

_MOST_RANKED = 1000


def status(view: View, query: dict[str, str]) -> dict[str, Any]:
    with view.engine() as engine:
        return {"health": view.health} | msgspec.structs.asdict(Summary.of(engine))


def ranking(view: View, query: dict[str, str]) -> Ranking:
    count = query.get("count", "20")
    if not (count.isdecimal() and len(count) < 9 and 1 <= int(count) <= _MOST_RANKED):
        raise InputError(f"count must be from 1 to {_MOST_RANKED}")
    with view.engine() as engine:
        return Ranking.of(engine.stream(query.get("stream")), int(count))


ENDPOINTS: dict[str, Callable[[View, dict[str, str]], Any]] = {"/api/status": status, "/api/ranking": ranking}
