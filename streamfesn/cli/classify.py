"""`streamfesn classify`: train on labelled waveforms, and judge others."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamfesn.cli._circuit_options import (
    Circuit,
    Config,
    Good,
    GuardBand,
    Preset,
    circuit_settings,
    option,
    read_captures,
    read_labelled,
)
from streamfesn.cli._options import Channel, Encoding, Files, LabelColumn
from streamfesn.errors import InputError

if TYPE_CHECKING:
    from streamfesn.circuits.diagnoser import Diagnoser, Diagnosis

_COLUMNS = ["id", "verdict", "label", "confidence", "pass"]
_DETAILS = ["candidates", "reason", "distance", "shift", "part", "size"]


def command(
    files: Files,
    train: Annotated[
        list[Path] | None, option("LABELLED", "A labelled table, or a folder a class. Repeatable.")
    ] = None,
    model: Annotated[Path | None, option("FILE", "From `model export`; --train then adds to it.")] = None,
    rate: Annotated[
        float | None,
        option("HZ", "Sample rate of tables that state none, such as 500e3.", min=1e-6, max=1e14),
    ] = None,
    details: Annotated[bool, typer.Option("--details", help="Add why, how far, and which part.")] = False,
    good: Good = None,
    preset: Preset = None,
    guard_band: GuardBand = None,
    label: LabelColumn = None,
    channel: Channel = None,
    encoding: Encoding = None,
    config: Config = None,
    circuit: Circuit = None,
) -> None:
    """Label circuit responses or feature vectors. Prints CSV: id,verdict,label,confidence,pass."""
    from msgspec.structs import replace

    from streamfesn.circuits.diagnoser import Diagnoser
    from streamfesn.files.csv_out import write_csv

    if not train and not model:
        raise InputError("give --train with labelled responses, or --model")
    flags = {"good": good, "preset": preset, "guard_band": guard_band}
    how = {"channel": channel, "encoding": encoding, "rate_hz": rate, "label": label}
    settings = circuit_settings(config, circuit, **flags)
    examples = read_labelled(train or [], **how)
    if model:
        diagnoser = Diagnoser.load(model)
        own = settings if config else diagnoser.settings
        given = {name: getattr(settings, name) for name, value in flags.items() if value is not None}
        diagnoser.reconfigure(replace(own, **given, examples=diagnoser.settings.examples))
        left_out = sum(not diagnoser.learn(f"\0train {i}", *example) for i, example in enumerate(examples))
    else:
        diagnoser = Diagnoser.trained_on(examples, settings)
        left_out = len(examples) - len(diagnoser.classifier.examples)
    _report_training(diagnoser, left_out, len(examples))

    rows = []
    for path in files:
        waveforms = read_captures(path, **how)
        diagnoses = diagnoser.examine_many([capture for _, capture in waveforms])
        rows += [
            [each.id, *_row(found, details)] for (each, _), found in zip(waveforms, diagnoses, strict=True)
        ]
    write_csv(sys.stdout, _COLUMNS + _DETAILS * details, rows)


def _report_training(diagnoser: "Diagnoser", left_out: int, total: int) -> None:
    examples, good = diagnoser.classifier.examples, diagnoser.settings.good
    if not len(examples):
        unusable = "every training response is a bad capture: flat, or with a sample missing"
        raise InputError(unusable if total else "the model has no examples")
    if left_out:
        share = f"{left_out:,} of {total:,} training responses"
        typer.echo(f"left out {share}, as bad captures or past the limit of examples", err=True)
    if not examples.count(good):
        typer.echo(f"no class is named {good}, so no board can pass: see --good", err=True)


def _row(found: "Diagnosis", details: bool) -> list[object]:
    row = [found.verdict, found.label, _rounded(found.confidence), "true" if found.passed else "false"]
    if not details:
        return [*row]
    measures = _rounded(found.distance), _rounded(found.shift), found.part, _rounded(found.size)
    return [*row, "|".join(found.candidates), found.reason, *measures]


def _rounded(number: float | None) -> float | None:
    return None if number is None else round(float(number), 4)
