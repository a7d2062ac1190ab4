from typing import Annotated

import typer

from streamfesn.cli._daemon_options import Config, StateDir, StreamName, state_folder


def command(
    cell: Annotated[str, typer.Argument(metavar="CELL")],
    stream: StreamName = None,
    config: Config = None,
    state_dir: StateDir = None,
) -> None:
    """Unlearn a cell's past, as after a change of antenna."""
    from streamfesn.daemon.control import order

    print(order(state_folder(config, state_dir), "reset", cell, stream))
