"""`streamfesn forecast`: the coming hours of every cell, from a history."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from streamfesn.cli._options import Files, traffic_flags
from streamfesn.cli._progress import progress_bar
from streamfesn.cli._stream_options import StreamFlags, option, stream_flags
from streamfesn.files.options import FileOptions


@traffic_flags
@stream_flags
def command(
    context: typer.Context,
    options: FileOptions,
    flags: StreamFlags,
    files: Files,
    out: Annotated[
        Path | None, option("OUT", "A .csv, .xlsx or .parquet file; default: standard output.")
    ] = None,
    outlook: Annotated[
        bool, typer.Option("--outlook", help="A row a cell: peak, total, congestion and quiet window.")
    ] = False,
) -> None:
    """Write the coming hours of every cell as a sheet."""
    from streamfesn.sheets.formats import check_format, write_sheet

    if out:
        check_format(out)
        flags.check_output("--out", out, files or [])
    from streamfesn.files.traffic.reader import read_traffic
    from streamfesn.sheets.rows import replayed_csv
    from streamfesn.traffic.replay import Replay

    stream, options = flags.settings(context, options)
    with progress_bar("Learning") as on_progress:
        readings = read_traffic(files, options)
        stream.capacities.update(readings.capacities)
        replay = Replay(readings, stream.forecast, stream.plan)
        if out:
            check_format(out, len(replay.names) * (1 if outlook else stream.forecast.horizon))
        csv = replayed_csv(replay, stream, outlook, on_progress)
    with progress_bar("Writing") if out else nullcontext():
        write_sheet(csv, out, options.timezone)
