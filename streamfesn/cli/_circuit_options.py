"""What the circuit commands share: their settings, their labelled files and a progress bar."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import typer

from streamfesn.circuits.settings import MOST_EXAMPLES, CircuitSettings
from streamfesn.errors import InputError

if TYPE_CHECKING:
    from streamfesn.circuits.capture.frame import Capture


def option(metavar: str, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False, **more)


Good = Annotated[str | None, option("CLASS", "The class of a board without a fault; default: NF.")]
Preset = Annotated[
    Literal["default", "paper"] | None, typer.Option(help="The model; paper is the published method.")
]
Config = Annotated[Path | None, option("FILE", "Take the other settings from the daemon's TOML.")]
Circuit = Annotated[str | None, option("NAME", "The circuit of --config.")]


def circuit_settings(config: Path | None, circuit: str | None, **flags: str | None) -> CircuitSettings:
    """The daemon's settings for that circuit, with room for a whole file of examples."""
    from streamfesn.daemon.config import load_settings

    engine = load_settings(config).engine
    if circuit is not None and circuit not in engine.circuits:
        raise InputError(f"the settings have no [circuits.{circuit}]")
    settings = engine.circuits.get(circuit or "", engine.circuit)
    given: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    given["examples"] = MOST_EXAMPLES
    return CircuitSettings(**msgspec.structs.asdict(settings) | given)


def read_labelled(
    paths: Sequence[Path], channel: str | None, encoding: str | None, rate_hz: float | None = None
) -> tuple[list["Capture"], list[str]]:
    """The captures that have a label, and their labels. `rate_hz` serves those that state no rate."""
    from streamfesn.circuits.capture.frame import Capture
    from streamfesn.files.waveforms.reader import read_waveforms

    captures, labels = [], []
    for path in paths:
        waveforms = read_waveforms(path, channel, encoding)
        labelled = [waveform for waveform in waveforms if waveform.label]
        if not labelled:
            raise InputError(f"{path} has no labels: it needs a `label` column, or a folder for each class")
        if skipped := len(waveforms) - len(labelled):
            typer.echo(f"{path}: left out {skipped:,} without a label", err=True)
        captures += [Capture(waveform.samples, waveform.rate_hz or rate_hz) for waveform in labelled]
        labels += [str(waveform.label) for waveform in labelled]
    return captures, labels


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives the function that advances it by one. It shows only on a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(title, total=total)
        yield lambda: progress.advance(task)
