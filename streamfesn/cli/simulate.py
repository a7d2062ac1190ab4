"""`streamfesn simulate`: labelled responses from a SPICE netlist."""

import gzip
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from streamfesn.circuits.settings import MAX_CLASSES
from streamfesn.cli._circuit_options import option, progress_bar
from streamfesn.errors import InputError

_MOST_NUMBERS = 100_000_000  # in the table: 800 MB of memory


def command(
    netlist: Annotated[Path, typer.Argument(help="A SPICE netlist, or an example: biquad, sallen_key.")],
    output: Annotated[Path | None, option("OUT.csv", "Default: standard output.", "--output", "-o")] = None,
    faults: Annotated[
        Path | None, option("FILE", "A fault a line; default: the netlist's name, ending in .faults.")
    ] = None,
    fault: Annotated[
        list[str] | None,
        option(
            "TEXT", "One fault, such as 'C1_up C1=10n'. A value may be +25%, x2, open or short. Repeatable."
        ),
    ] = None,
    tolerance: Annotated[
        list[str] | None,
        option("PART=PERCENT", "Such as R=1% or C2=5%; default: R=5% C=10% L=10%. Repeatable."),
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="Boards in each class.")] = 50,
    node: Annotated[str, typer.Option(help="The node whose voltage is captured.")] = "vout",
    rate: Annotated[str | None, option("HZ", "Sample rate, such as 500k; default: from .tran.")] = None,
    samples: Annotated[int | None, option("N", "Samples in a capture; default: from .tran.", min=2)] = None,
    start: Annotated[str | None, option("SECONDS", "Of the first sample; default: from .tran.")] = None,
    snr: Annotated[float, typer.Option(metavar="DB", min=0, help="Signal over added noise.")] = 40.0,
    good: Annotated[str, typer.Option(metavar="CLASS", help="Label of a board without a fault.")] = "NF",
    seed: Annotated[int, typer.Option(min=0, help="Of the part values and the noise.")] = 0,
) -> None:
    """Make labelled responses from a SPICE netlist, with ngspice."""
    import numpy as np

    from streamfesn.files.csv_out import write_csv
    from streamfesn.simulate import spice

    examples = {path.stem: path for path in spice.EXAMPLES.glob("*.cir")}
    path = netlist if netlist.is_file() else examples.get(str(netlist).replace("-", "_"))
    if path is None:
        raise InputError(f"{netlist} is no file, and no example ({', '.join(sorted(examples))})")
    if faults is None and not fault:
        faults = path.with_suffix(".faults")
        if not faults.is_file():
            raise InputError(f"list the faults with --fault or --faults, or in {faults}")
    if output and output.exists() and any(output.samefile(read) for read in (path, faults) if read):
        raise InputError(f"--output {output} is also an input, and would be overwritten")
    if output and not output.parent.is_dir():
        raise InputError(f"the folder of --output {output} does not exist")

    circuit = spice.Netlist(path)
    lines = spice.read_lines(faults) if faults else []
    listed = spice.parse_faults([*lines, *(fault or [])], circuit)
    if good in listed:
        raise InputError(f"{good!r} is the label of a good board, and cannot name a fault")
    classes = {good: {}, **listed}
    sampling = circuit.sampling(rate, samples, start)
    total = count * len(classes)
    if len(classes) > MAX_CLASSES or total * sampling.length > _MOST_NUMBERS:
        raise InputError(
            f"{len(classes)} classes of {count:,} captures of {sampling.length:,} samples are too many: "
            f"the limits are {MAX_CLASSES} classes and {_MOST_NUMBERS:,} samples in all"
        )
    tolerances = spice.parse_tolerances(tolerance or [], circuit)
    boards = []
    with progress_bar("Simulating", total) as advance:
        for board in spice.monte_carlo(
            circuit, classes, tolerances, sampling, node=node, count=count, snr_db=snr, seed=seed
        ):
            boards.append(board)
            advance()

    header = ["label", *(f"s{i}" for i in range(sampling.length))]
    rows = ([label, *response.astype(np.float32)] for label, response in boards)
    opener = gzip.open if output and output.suffix == ".gz" else open
    with opener(output, "wt", encoding="utf-8", newline="") if output else nullcontext(sys.stdout) as file:
        write_csv(file, header, rows)
    summary = f"{total:,} simulated responses in {len(classes)} classes"
    typer.echo(f"{summary}: {sampling.length:,} samples at {sampling.rate_hz:g} Hz", err=True)
