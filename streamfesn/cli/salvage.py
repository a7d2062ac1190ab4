from pathlib import Path
from typing import Annotated

import typer

from streamfesn.cli._daemon_options import Config, StateDir, state_folder
from streamfesn.terminal import printable


def command(
    folder: Annotated[Path, typer.Argument(metavar="NEW_FOLDER")],
    config: Config = None,
    state_dir: StateDir = None,
) -> None:
    """Save what is sound in a damaged state, to a new folder."""
    from streamfesn.daemon.store.salvage import salvage

    damaged = state_folder(config, state_dir)
    losses = salvage(damaged, folder)
    print(*map(printable, losses or ["nothing was lost"]), sep="\n")
    print(f"the rest is in {folder}; put that in the place of {damaged}")
    if losses:
        raise typer.Exit(1)
