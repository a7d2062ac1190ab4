"""The flags that find a daemon: its settings, its state and its broker."""

from pathlib import Path
from typing import Annotated

import typer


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

    return load_settings(config, state_dir=state_dir).daemon.folder
