"""`streamfesn simulate`: labelled responses from a SPICE netlist."""

import gzip
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamfesn.circuits.settings import MAX_CLASSES
from streamfesn.cli._circuit_options import option
from streamfesn.cli._progress import progress_bar
from streamfesn.errors import InputError

if TYPE_CHECKING:
    from streamfesn.simulate.spice.monte_carlo import Simulated

_MOST_NUMBERS = 100_000_000  # in the table: 800 MB of memory


def _of_the_bench(metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="The bench's errors", **more)


def command(
    netlist: Annotated[Path, typer.Argument(help="A SPICE netlist, or an example: biquad, sallen_key.")],
    output: Annotated[Path | None, option("OUT.csv", "Default: standard output.", "--output", "-o")] = None,
    faults: Annotated[
        Path | None,
        option("FILE", "A fault a line; default: the netlist's name ending in .faults, or a proposed list."),
    ] = None,
    fault: Annotated[
        list[str] | None,
        option("TEXT", "Such as 'C1_up C1=10n'; or +25%, x2, +20%..+200%, open or short. Repeatable."),
    ] = None,
    propose: Annotated[bool, typer.Option("--propose", help="Print the proposed faults, and stop.")] = False,
    tolerance: Annotated[
        list[str] | None,
        option("PART=PERCENT", "Such as R=1% or C2=5%; default: R=5% C=10% L=10%. Repeatable."),
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="Boards in each class.")] = 50,
    node: Annotated[list[str] | None, option("NAME", "A probed node; default: vout. Repeatable.")] = None,
    rate: Annotated[str | None, option("HZ", "Sample rate, such as 500k; default: from .tran.")] = None,
    samples: Annotated[int | None, option("N", "Samples in a capture; default: from .tran.", min=2)] = None,
    start: Annotated[str | None, option("SECONDS", "Of the first sample; default: from .tran.")] = None,
    gain: Annotated[str, _of_the_bench("PERCENT", "Gain error, either way.")] = "2%",
    offset: Annotated[str, _of_the_bench("PERCENT", "Offset, either way, of a good board's swing.")] = "1%",
    hum: Annotated[str, _of_the_bench("PERCENT", "Mains hum's amplitude, of that swing.")] = "0.5%",
    snr: Annotated[float, _of_the_bench("DB", "A good board's signal over the least noise.", min=0)] = 40.0,
    noise: Annotated[float, _of_the_bench("TIMES", "The most noise, in times the least.")] = 2.0,
    good: Annotated[str, typer.Option(metavar="CLASS", help="Label of a board without a fault.")] = "NF",
    seed: Annotated[int, typer.Option(min=0, help="Of the part values and the noise.")] = 0,
) -> None:
    """Make labelled responses from a SPICE netlist, with ngspice."""
    from streamfesn.circuits.capture.bench import Bench
    from streamfesn.simulate.spice.faults import NO_FAULT, parse_faults, parse_tolerances, proposed_faults
    from streamfesn.simulate.spice.lines import read_text
    from streamfesn.simulate.spice.monte_carlo import monte_carlo
    from streamfesn.simulate.spice.netlist import EXAMPLES, Netlist
    from streamfesn.simulate.spice.visibility import visible

    examples = {path.stem: path for path in EXAMPLES.glob("*.cir")}
    path = netlist if netlist.is_file() else examples.get(str(netlist).replace("-", "_"))
    if path is None:
        raise InputError(f"{netlist} is no file, and no example ({', '.join(sorted(examples))})")
    if faults is None and not fault and path.with_suffix(".faults").is_file():
        faults = path.with_suffix(".faults")
    if output and output.exists() and any(output.samefile(read) for read in (path, faults) if read):
        raise InputError(f"--output {output} is also an input, and would be overwritten")
    if output and not output.parent.is_dir():
        raise InputError(f"the folder of --output {output} does not exist")
    bench = Bench(_share("gain", gain), _share("offset", offset), _share("hum", hum), noise, snr)

    circuit = Netlist(path)
    if circuit.milliohms:
        typer.echo(
            f"M is milli in SPICE; write Meg if these are megohms: {', '.join(circuit.milliohms)}", err=True
        )
    tolerances = parse_tolerances(tolerance or [], circuit)
    proposal, proposed = proposed_faults(circuit, tolerances), not (faults or fault)
    if propose:
        typer.echo("\n".join(proposal))
        return
    if not tolerances:
        raise InputError(f"no part of {path.name} varies; name some, as in --tolerance X1.R=5%")
    lines = proposal if proposed else [*(read_text(faults) if faults else []), *(fault or [])]
    listed = parse_faults(lines, circuit)
    if good.casefold() in map(str.casefold, listed):
        raise InputError(f"{good!r} is the label of a good board, and cannot name a fault")
    classes, nodes = {good: NO_FAULT, **listed}, list(dict.fromkeys(node or ["vout"]))
    sampling = circuit.sampling(rate, samples, start)
    if len(classes) > MAX_CLASSES or count * len(classes) * len(nodes) * sampling.length > _MOST_NUMBERS:
        raise InputError(
            f"{len(classes)} classes of {count:,} captures of {sampling.length:,} samples are too many: "
            f"the limits are {MAX_CLASSES} classes and {_MOST_NUMBERS:,} samples in all"
            + proposed
            * ". Print the proposed faults with --propose, and give fewer with --faults"
        )
    unsolved: list[str] = []
    with progress_bar("Simulating") as on_progress:
        boards = monte_carlo(
            *(circuit, classes, tolerances, sampling),
            nodes=nodes,
            count=count,
            bench=bench,
            seed=seed,
            on_progress=on_progress,
            on_failure=unsolved.append if proposed else None,
        )
    clear = visible(boards, good, nodes, sampling.rate_hz)
    seen = Counter(board.label for board in clear)
    hidden = [
        f"{name} ({count - seen[name]})" for name in listed if seen[name] < count and name not in unsolved
    ]
    boards = clear if proposed else boards
    _write(output, boards, nodes, sampling.rate_hz)

    if proposed:
        typer.echo(
            "No faults were listed, so each part is open, shorted, high and low (--propose).", err=True
        )
    if unsolved:
        typer.echo(f"Left out, since ngspice cannot solve them: {', '.join(unsolved)}", err=True)
    if hidden:
        fate = "They are left out" if proposed else "If they are many, good boards will fail: add a --node"
        typer.echo(
            f"Boards that the probes hardly tell from good ones: {', '.join(hidden)}. {fate}.", err=True
        )
    summary = f"{len(boards):,} simulated responses in {len({board.label for board in boards})} classes"
    typer.echo(f"{summary}: {sampling.length:,} samples at {sampling.rate_hz:g} Hz", err=True)


def _share(flag: str, text: str) -> float:
    try:
        number = float(text.strip().removesuffix("%").lstrip("±"))
    except ValueError:
        number = None
    if number is None or (number and "%" not in text):  # 0.02 might be a share, a percentage or volts
        raise InputError(f"--{flag} takes a percentage, such as 1.5%, not {text!r}")
    return number / 100


def _write(output: Path | None, boards: Sequence["Simulated"], nodes: Sequence[str], rate_hz: float) -> None:
    import numpy as np

    from streamfesn.files.csv_out import write_csv
    from streamfesn.wire.records import sample_names

    ranged = any(board.part for board in boards)
    names = sample_names(nodes, boards[0].samples.shape[1])
    rows = (
        [label, *[part, size and round(size, 5)] * ranged, rate_hz, "true", *samples.astype(np.float32).flat]
        for label, samples, part, size in boards
    )
    opener = gzip.open if output and output.suffix == ".gz" else open
    with opener(output, "wt", encoding="utf-8", newline="") if output else nullcontext(sys.stdout) as file:
        write_csv(file, ["label", *["part", "size"] * ranged, "rate_hz", "simulated", *names], rows)
