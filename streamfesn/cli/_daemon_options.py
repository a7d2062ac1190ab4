"""The flags that find a daemon: its settings, its state and its broker."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from streamfesn.errors import InputError
from streamfesn.files.options import FileOptions
from streamfesn.wire.topics import DEFAULT_STREAM

if TYPE_CHECKING:
    from streamfesn.daemon.config import Settings
    from streamfesn.engine.settings import StreamSettings


def _flag(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=help, show_default=False)


Config = Annotated[Path | None, _flag("FILE", "TOML settings; default: $STREAMFESN_CONFIG, or none.")]
StateDir = Annotated[str | None, _flag("DIR", "The state folder; default: ~/.local/state/streamfesn.")]
Broker = Annotated[str | None, _flag("URL", "mqtt://HOST:PORT or mqtts://; default: mqtt://127.0.0.1:1883.")]
Protocol = Annotated[str | None, _flag("VERSION", "MQTT 5 or 3.1.1; default: 5.")]
StreamName = Annotated[str | None, _flag("NAME", "The stream; default: traffic.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def state_folder(config: Path | None, state_dir: str | None) -> Path:
    from streamfesn.daemon.config import load_settings

    return load_settings(config, read_files=False, state_dir=state_dir).daemon.folder


def as_the_stream_reads(
    context: typer.Context, options: FileOptions, settings: "Settings", name: str | None
) -> tuple["StreamSettings", FileOptions]:
    """A stream's settings, and `options` with its zone, value, roll-up and minimum where no flag is given."""
    streams = settings.engine.streams
    if (stream := streams.get(name or DEFAULT_STREAM)) is None:
        raise InputError(f"there is no stream {name!r}; the streams are {', '.join(streams)}")
    source = context.get_parameter_source("timezone")
    return stream, replace(
        options,
        timezone=options.timezone if source and source.name == "COMMANDLINE" else stream.forecast.timezone,
        rollup=options.rollup or (None if stream.feed.rollup == "auto" else stream.feed.rollup),
        stream_value=stream.feed.value,
        minimum=options.minimum or stream.forecast.minimum,
    )
