from pathlib import Path
from typing import Annotated, Literal

import typer

from streamfesn.cli._daemon_options import Config, StateDir
from streamfesn.errors import InputError


def command(
    way: Annotated[Literal["export", "import"], typer.Argument(metavar="export|import")],
    circuit: Annotated[str, typer.Argument(metavar="CIRCUIT")],
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    config: Config = None,
    state_dir: StateDir = None,
) -> None:
    """Move a trained circuit to another station, through a file."""
    from msgspec.structs import asdict

    from streamfesn.circuits.diagnoser import Diagnoser
    from streamfesn.daemon.config import load_settings
    from streamfesn.daemon.control import order
    from streamfesn.daemon.store.models import model_of
    from streamfesn.wire.payloads import name_of

    settings = load_settings(config, state_dir=state_dir)
    if way == "export":
        if not file.parent.is_dir() or file.is_dir():
            raise InputError(f"{file} must be a file in a folder that exists")
        model, outcome = model_of(settings.daemon.folder, circuit), "done"
        model.save(file)
    else:
        model = Diagnoser.load(file)
        outcome = order(
            settings.daemon.folder, "import", name_of(circuit, "circuit"), model=file.read_bytes()
        )
        here = asdict(settings.engine.circuits.get(circuit, settings.engine.circuit))
        made = [f"{key} = {value}" for key, value in asdict(model.settings).items() if value != here[key]]
        if made:
            typer.echo(f"This station's settings apply. The model was made with {', '.join(made)}", err=True)
    examples = model.classifier.examples
    learned = f"{len(examples):,} examples of {len(examples.by_class)} classes"
    print(f"{outcome}: model {model.classifier.version}, {learned}")
