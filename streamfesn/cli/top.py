from typing import Annotated

import typer

from streamfesn.cli._daemon_options import AsJson, Config, StateDir, StreamName, state_folder
from streamfesn.terminal import print_json


def command(
    count: Annotated[int, typer.Option(help="Cells in each list.")] = 10,
    stream: StreamName = None,
    as_json: AsJson = False,
    config: Config = None,
    state_dir: StateDir = None,
) -> None:
    """List the most congested and the worst forecast cells."""
    from rich.console import Console

    from streamfesn.cli._tables import percent, table
    from streamfesn.daemon.control import ask

    ranking = ask(state_folder(config, state_dir), "/api/ranking", count=count, stream=stream)
    if as_json:
        print_json(ranking, indent=2)
        return
    congestion = [
        (c["cell"], percent(c["score"]), c["peak"], c["capacity"], percent(c["probability"]), c["when"])
        for c in ranking["congestion"]
    ]
    worst = [
        (c["cell"], c["score"], c["error"], c["naive_error"], " ".join(c["firing"])) for c in ranking["error"]
    ]
    Console().print(
        table("Nearest to congestion", ("cell", "load", "peak", "capacity", "chance", "when"), congestion)
        if congestion
        else "No reporting cell has a capacity; set `capacity` or `capacity_file`.\n",
        table("Worst forecast", ("cell", "error / naive", "error", "naive error", "alerts"), worst),
    )
