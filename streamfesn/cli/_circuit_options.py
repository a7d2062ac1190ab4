"""What the circuit commands share: their settings and their labelled files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import typer

from streamfesn.circuits.settings import MOST_EXAMPLES, CircuitSettings
from streamfesn.errors import InputError

if TYPE_CHECKING:
    from streamfesn.circuits.capture.frame import Capture
    from streamfesn.circuits.diagnoser import Labelled
    from streamfesn.wire.records import Waveform


def option(metavar: str, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False, **more)


Good = Annotated[str | None, option("CLASS", "The class of a board without a fault; default: NF.")]
Preset = Annotated[
    Literal["default", "paper"] | None, typer.Option(help="The model; paper is the published method.")
]
Config = Annotated[Path | None, option("FILE", "Take the other settings from the daemon's TOML.")]
Circuit = Annotated[str | None, option("NAME", "The circuit of --config.")]


GuardBand = Annotated[float | None, option("PERCENT", "Draw the limit of passing in by so much; default: 0.")]


def circuit_settings(
    config: Path | None, circuit: str | None, **flags: str | float | None
) -> CircuitSettings:
    """The daemon's settings for that circuit, with room for a whole file of examples."""
    from streamfesn.daemon.config import load_settings

    engine = load_settings(config).engine
    if circuit is not None and circuit not in engine.circuits:
        raise InputError(f"the settings have no [circuits.{circuit}]")
    settings = engine.circuits.get(circuit or "", engine.circuit)
    given: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    given["examples"] = MOST_EXAMPLES
    return CircuitSettings(**msgspec.structs.asdict(settings) | given)


def read_captures(path: Path, **how: Any) -> list[tuple["Waveform", "Capture"]]:
    """`how` is for `read_waveforms`. Its `rate_hz` serves the waveforms that state no rate."""
    from streamfesn.circuits.capture.frame import Capture
    from streamfesn.files.waveforms.reader import read_waveforms

    return [
        (each, Capture(each.by_probe, each.rate_hz or how.get("rate_hz"), each.probes, each.simulated))
        for each in read_waveforms(path, **how)
    ]


def read_labelled(paths: Sequence[Path], **how: Any) -> list["Labelled"]:
    """The captures that have a label."""
    from streamfesn.circuits.diagnoser import Labelled

    examples = []
    for path in paths:
        captures = read_captures(path, **how)
        labelled = [
            Labelled(capture, each.label, each.part, each.size) for each, capture in captures if each.label
        ]
        if not labelled:
            raise InputError(f"{path} has no labels: it needs a `label` column, or a folder for each class")
        if skipped := len(captures) - len(labelled):
            typer.echo(f"{path}: left out {skipped:,} without a label", err=True)
        examples += labelled
    return examples
