"""`streamfesn classify`: train on labelled waveforms, and judge others."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from streamfesn.cli._circuit_options import (
    Circuit,
    Config,
    Good,
    Preset,
    circuit_settings,
    option,
    read_labelled,
)
from streamfesn.cli._options import Channel, Encoding, Files
from streamfesn.errors import InputError


def command(
    files: Files,
    train: Annotated[list[Path], option("LABELLED", "A labelled table, or a folder a class. Repeatable.")],
    rate: Annotated[
        float | None,
        option("HZ", "Sample rate of tables that state none, such as 500e3.", min=1e-6, max=1e14),
    ] = None,
    details: Annotated[bool, typer.Option("--details", help="Add the candidates and the reason.")] = False,
    good: Good = None,
    preset: Preset = None,
    channel: Channel = None,
    encoding: Encoding = None,
    config: Config = None,
    circuit: Circuit = None,
) -> None:
    """Label circuit responses or feature vectors. Prints CSV: id,verdict,label,confidence."""
    from streamfesn.circuits.capture.frame import Capture
    from streamfesn.circuits.diagnoser import Diagnoser
    from streamfesn.files.csv_out import write_csv
    from streamfesn.files.waveforms.reader import read_waveforms

    diagnoser = Diagnoser(circuit_settings(config, circuit, good=good, preset=preset))
    captures, labels = read_labelled(train, channel, encoding, rate)
    diagnoser.train({str(i): pair for i, pair in enumerate(zip(captures, labels, strict=True))})
    learned = len(diagnoser.classifier.examples)
    if not learned:
        raise InputError("every training response is a bad capture: flat, or with a sample missing")
    if learned < len(labels):
        left_out = f"{len(labels) - learned:,} of {len(labels):,} training responses"
        typer.echo(f"left out {left_out}, as bad captures or past the limit of examples", err=True)

    rows = []
    for path in files:
        for waveform in read_waveforms(path, channel, encoding):
            diagnosis = diagnoser.examine(Capture(waveform.samples, waveform.rate_hz or rate))
            judgement = diagnosis.judgement
            row = [waveform.id, diagnosis.verdict, judgement.label, round(diagnosis.confidence, 4)]
            rows.append([*row, "|".join(judgement.candidates), diagnosis.reason] if details else row)
    write_csv(sys.stdout, ["id", "verdict", "label", "confidence", *["candidates", "reason"] * details], rows)
