import typer

from streamfesn.cli._daemon_options import AsJson, Config, StateDir, state_folder
from streamfesn.terminal import print_json


def command(as_json: AsJson = False, config: Config = None, state_dir: StateDir = None) -> None:
    """Show a daemon's health and errors. Exits with 1 if it has a problem."""
    from rich.console import Console

    from streamfesn.cli._tables import error_tables, health_lines
    from streamfesn.daemon.control import ask

    status = ask(state_folder(config, state_dir), "/api/status")
    if as_json:
        print_json(status, indent=2)
    else:
        Console().print(health_lines(status), error_tables(status))
    if status["health"]["problems"]:
        raise typer.Exit(1)
