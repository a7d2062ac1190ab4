"""`streamfesn forecast`: the coming hours of every cell, from a history or from the running daemon."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from streamfesn.cli._daemon_options import StateDir, state_folder
from streamfesn.cli._options import traffic_flags
from streamfesn.cli._progress import progress_bar
from streamfesn.cli._stream_options import StreamFlags, option, stream_flags
from streamfesn.errors import InputError
from streamfesn.files.options import FileOptions

_FOR_THE_DAEMON = ("out", "outlook", "state_dir", "config", "stream")


@traffic_flags
@stream_flags
def command(
    context: typer.Context,
    options: FileOptions,
    flags: StreamFlags,
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE...]", help="Files or folders; - is standard input. None: ask the daemon."
        ),
    ] = None,
    out: Annotated[
        Path | None, option("OUT", "A .csv, .xlsx or .parquet file; default: standard output.")
    ] = None,
    outlook: Annotated[
        bool, typer.Option("--outlook", help="A row a cell: peak, total, congestion and quiet window.")
    ] = False,
    state_dir: StateDir = None,
) -> None:
    """Write the coming hours of every cell as a sheet."""
    from streamfesn.sheets.formats import check_format, write_sheet

    if out:
        check_format(out)
        flags.check_output("--out", out, files or [])
    if not files:
        _ask_the_daemon(context, flags, state_dir, out, outlook)
        return
    if state_dir:
        raise InputError("give a history FILE or --state-dir, not both")

    from streamfesn.files.traffic.reader import read_traffic
    from streamfesn.sheets.rows import replayed_csv
    from streamfesn.sheets.settings import replay_of

    stream, options = flags.settings(context, options)
    with progress_bar("Learning") as on_progress:
        replay = replay_of(read_traffic(files, options), stream)
        if out:
            check_format(out, len(replay.names) * (1 if outlook else stream.forecast.horizon))
        csv = replayed_csv(replay, stream, outlook, on_progress)
    with progress_bar("Writing") if out else nullcontext():
        write_sheet(csv, out, options.timezone)


def _ask_the_daemon(
    context: typer.Context, flags: StreamFlags, state_dir: str | None, out: Path | None, outlook: bool
) -> None:
    from streamfesn.daemon.control import fetch
    from streamfesn.sheets.formats import write_sheet

    for name in context.params.keys() - _FOR_THE_DAEMON:
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE":
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} needs a history FILE; without one, the daemon's own settings hold")
    path = "/api/outlooks" if outlook else "/api/forecasts"
    csv, headers = fetch(state_folder(flags.config, state_dir), path, stream=flags.stream)
    write_sheet([csv], out, headers["X-Timezone"])
