from typing import Annotated

import typer

from streamfesn.cli._daemon_options import Config, StateDir, StreamName, state_folder


def command(
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    stream: StreamName = None,
    config: Config = None,
    state_dir: StateDir = None,
) -> None:
    """Carry a cell's past to its new name."""
    from streamfesn.daemon.control import order
    from streamfesn.wire.payloads import name_of

    print(order(state_folder(config, state_dir), "rename", old, stream, name_of(new, "the new name")))
