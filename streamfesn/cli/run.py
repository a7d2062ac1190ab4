import signal
from typing import Annotated

import typer

from streamfesn.cli._daemon_options import Broker, Config, Protocol, StateDir


def command(
    config: Config = None,
    broker: Broker = None,
    state_dir: StateDir = None,
    http: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Metrics and status page; default: 127.0.0.1:9472."),
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Zone of the seasons and of bare times; default: UTC.")
    ] = None,
    protocol: Protocol = None,
) -> None:
    """Run the daemon until it is stopped."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the imports are done; the files are read after them

    from streamfesn.daemon.config import load_settings
    from streamfesn.daemon.service import run

    run(
        lambda: load_settings(
            config, broker=broker, state_dir=state_dir, http=http, timezone=timezone, protocol=protocol
        )
    )
