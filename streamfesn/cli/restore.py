from pathlib import Path
from typing import Annotated

import typer

from streamfesn.cli._daemon_options import Config, StateDir, state_folder


def command(
    file: Annotated[Path, typer.Argument(metavar="BACKUP.tar")],
    config: Config = None,
    state_dir: StateDir = None,
) -> None:
    """Unpack a backup into an empty state folder."""
    from streamfesn.daemon.store.backup import restore

    folder = state_folder(config, state_dir)
    restore(file, folder)
    print(f"restored into {folder}")
