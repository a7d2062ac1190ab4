from pathlib import Path
from typing import Annotated

import typer

from streamfesn.cli._daemon_options import Config, StateDir, state_folder


def command(
    file: Annotated[Path, typer.Argument(metavar="BACKUP.tar")],
    new_session: Annotated[
        bool,
        typer.Option("--new-session", help="For a copy that runs beside the original, on the same broker."),
    ] = False,
    config: Config = None,
    state_dir: StateDir = None,
) -> None:
    """Unpack a backup into an empty state folder."""
    from streamfesn.daemon.store.backup import restore

    folder = state_folder(config, state_dir)
    restore(file, folder, new_session=new_session)
    print(f"restored into {folder}")
