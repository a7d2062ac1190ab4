from typing import Annotated

import typer

from streamfesn.cli._daemon_options import Config, StateDir, state_folder


def command(
    circuit: Annotated[str, typer.Argument(metavar="CIRCUIT")],
    thaw: Annotated[bool, typer.Option("--thaw", help="Let it learn again.")] = False,
    config: Config = None,
    state_dir: StateDir = None,
) -> None:
    """Stop a circuit's model from learning."""
    from streamfesn.daemon.control import order

    print(order(state_folder(config, state_dir), "thaw" if thaw else "freeze", circuit))
