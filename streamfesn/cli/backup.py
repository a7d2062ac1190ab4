import signal
from pathlib import Path
from typing import Annotated

import typer

from streamfesn.cli._daemon_options import Config, StateDir, state_folder


def command(
    file: Annotated[Path, typer.Argument(metavar="OUT.tar")],
    config: Config = None,
    state_dir: StateDir = None,
) -> None:
    """Copy the whole state to one file. The daemon may be running."""
    from streamfesn.daemon.store.backup import back_up

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its hidden copies are cleared
    back_up(state_folder(config, state_dir), file)
    print(f"wrote {file}")
