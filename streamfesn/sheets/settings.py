"""A stream's settings, as a command's flags or a function's keywords change them."""

import logging
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from streamfesn.engine.settings import StreamSettings
from streamfesn.errors import InputError
from streamfesn.files.capacities import read_capacities
from streamfesn.files.options import FileOptions
from streamfesn.files.plans import read_groups, read_windows
from streamfesn.traffic.plan import Plan
from streamfesn.traffic.replay import Replay
from streamfesn.wire.records import Readings

log = logging.getLogger(__name__)

_S = TypeVar("_S", bound=msgspec.Struct)


def with_settings(stream: StreamSettings, options: FileOptions, given: dict[str, Any]) -> StreamSettings:
    """`given` holds settings by their names in the daemon's TOML file. The zone is that of `options`."""
    capacities, groups, windows = stream.capacities, stream.plan.groups, stream.plan.windows
    if path := given.get("capacity_file"):
        capacities = read_capacities(Path(path))
    if path := given.get("groups_file"):
        groups = read_groups(Path(path))
    if path := given.get("windows_file"):
        windows = read_windows(Path(path), options.timezone)
    read = {"timezone": options.timezone, "minimum": min(options.minimum, stream.forecast.minimum)}
    return msgspec.structs.replace(
        stream,
        forecast=changed(stream.forecast, read | given),
        alerts=changed(stream.alerts, given),
        capacities=capacities,
        plan=Plan(groups=groups, windows=windows, mean=options.rollup == "mean"),
    )


def replay_of(readings: Readings, stream: StreamSettings) -> Replay:
    """Also gives `stream` the capacities that came with the readings, and logs names that match nothing."""
    stream.capacities.update(readings.capacities)
    for sentence in stream.unheard(readings.names):
        log.warning("%s", sentence)
    return Replay(readings, stream.forecast, stream.plan)


def changed(settings: _S, given: dict[str, Any]) -> _S:
    """`settings` with those of `given` that are its own."""
    own = {key: given.get(key, value) for key, value in msgspec.structs.asdict(settings).items()}
    try:
        return msgspec.convert(own, type(settings))
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("`$.", "`")) from None
