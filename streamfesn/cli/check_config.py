from pathlib import Path
from typing import Annotated

import typer

from streamfesn.cli._daemon_options import Config


def command(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The same as --config.")] = None,
    config: Config = None,
) -> None:
    """Check settings, and print them as the daemon would use them."""
    import msgspec

    from streamfesn.daemon.config import load_settings
    from streamfesn.engine.engine import Engine, decoder_for

    settings = load_settings(file or config)
    settings.broker.check_files()
    Engine(settings.engine)
    shown = msgspec.to_builtins(settings) | {"subscriptions": decoder_for(settings.engine).subscriptions()}
    print(msgspec.json.format(msgspec.json.encode(shown)).decode())
