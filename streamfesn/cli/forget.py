from typing import Annotated

import typer

from streamfesn.cli._daemon_options import Config, StateDir, StreamName, state_folder


def command(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    circuit: Annotated[bool, typer.Option("--circuit", help="Remove a circuit and all it learned.")] = False,
    stream: StreamName = None,
    config: Config = None,
    state_dir: StateDir = None,
) -> None:
    """Remove a cell, and clear its retained forecast."""
    from streamfesn.daemon.control import order

    print(order(state_folder(config, state_dir), "forget_circuit" if circuit else "forget", name, stream))
