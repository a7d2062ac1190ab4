"""What is sound in a snapshot. Damage costs the least part that stands alone: some cells, or a circuit."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamfesn.daemon.store.migrations import engine_from_format_1
from streamfesn.engine.engine import Engine
from streamfesn.engine.settings import EngineSettings
from streamfesn.engine.stream import Stream
from streamfesn.errors import StoreError
from streamfesn.state import archive
from streamfesn.state.archive import Damaged, State

_NAMED = 20  # cells, in a sentence


def salvage_snapshot(damaged: Path, saved: Path) -> Iterator[str]:
    """Write what is sound, if anything is. Yields what is not."""
    try:
        state = archive.load_damaged(damaged)
    except StoreError as error:
        yield f"none of it can be read ({error.__cause__}), so only what came after it is saved"
        return
    settings = msgspec.convert(state["settings"], EngineSettings)
    is_format_1 = "prefix" in state["settings"]
    circuits = state["stations"] if is_format_1 else state["stations"]["circuits"]
    for name in [name for name in circuits if _damage(circuits, name)]:
        del circuits[name]
        yield f"lost the model and the examples of the circuit {name!r}"

    lost_cells: dict[str, list[int]] = {}
    fresh = Engine(settings).state()["streams"]
    whole = {}
    for name, stream in state["streams"].items():
        if _damage(stream, "rollup") and not is_format_1:
            stream["rollup"] = fresh[name]["rollup"]
            yield f"lost the parts of the open hours of the stream {name!r}"
        if (rows := _damaged_cells(stream, name, is_format_1)) is None:
            yield f"lost the stream {name!r}"
        else:
            whole[name], lost_cells[name] = stream, rows
    state["streams"] = whole
    state = engine_from_format_1(state) if is_format_1 else state
    engine = Engine.from_state(state | {"streams": fresh | state["streams"], "dormant": []})
    for name, rows in lost_cells.items():
        if rows:
            yield f"lost the past of {_reset(engine.streams[name], rows)} of the stream {name!r}"
    archive.save(saved, engine.state())


def _damage(parent: Any, key: Any) -> list[tuple[Any, Any]]:
    """Where damaged arrays lie under `parent[key]`. What has a fingerprint is learned again instead."""
    node = parent[key]
    if isinstance(node, Damaged):
        return [(parent, key)]
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    places = [place for inner in keys for place in _damage(node, inner)]
    if places and isinstance(node, dict) and "fingerprint" in node:
        node["fingerprint"] = None
        for holder, inner in places:
            holder[inner] = None
        return []
    return places


def _damaged_cells(stream: State, name: str, is_format_1: bool) -> list[int] | None:
    """The rows in which damage lies, now blanked; None if some lies outside the cells' own rows."""
    rows: set[int] = set()
    for holder, key in _damage({name: stream}, name):
        array, bad = holder[key].array, holder[key].rows
        if array is None or is_format_1 or array.shape[:1] != (len(stream["fleet"]["names"]),):
            return None
        holder[key] = array
        rows.update(bad)
    return sorted(rows)


def _reset(stream: Stream, rows: list[int]) -> str:
    names = [stream.fleet.names[row] for row in rows if stream.fleet.names[row]]
    stream.reset(np.array(rows, np.int64), time.time())
    return f"{len(names):,} cells ({', '.join(map(repr, names[:_NAMED]))}{', …' * (len(names) > _NAMED)})"
