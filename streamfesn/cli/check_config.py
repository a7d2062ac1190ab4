from pathlib import Path
from typing import Annotated

import typer

from streamfesn.cli._daemon_options import Config
from streamfesn.terminal import print_json


def command(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The same as --config.")] = None,
    config: Config = None,
) -> None:
    """Check settings, and print them as the daemon would use them."""
    import msgspec

    from streamfesn.daemon.config import load_settings
    from streamfesn.daemon.mqtt.reader import Reader
    from streamfesn.engine.engine import Engine

    settings = load_settings(file or config)
    settings.check_secrets()
    Engine(settings.engine)
    subscriptions = Reader(settings.broker.topics, settings.engine).subscriptions()
    shown = msgspec.to_builtins(settings) | {"subscriptions": subscriptions}
    print_json(shown, indent=2)
