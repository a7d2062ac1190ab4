"""`streamfesn crossval`: how well a labelled set can be learned."""

from pathlib import Path
from statistics import pstdev
from textwrap import wrap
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
    read_labelled,
)
from streamfesn.cli._options import Channel, Encoding, Files, LabelColumn
from streamfesn.cli._progress import progress_bar
from streamfesn.terminal import print_json

if TYPE_CHECKING:
    from streamfesn.circuits.crossval import CrossValidation

_WIDTH = 44  # of a list of names, so that the table fits 80 columns


def command(
    files: Files,
    folds: Annotated[int, typer.Option(min=2, help="Parts; each is tested once in a repeat.")] = 2,
    repeats: Annotated[int, typer.Option(min=1, max=1000, help="Times that the set is split afresh.")] = 10,
    seed: Annotated[int, typer.Option(min=0, help="Of the splits.")] = 0,
    json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
    report: Annotated[Path | None, option("OUT.html", "Write the figures here, with charts.")] = None,
    good: Good = None,
    preset: Preset = None,
    guard_band: GuardBand = None,
    label: LabelColumn = None,
    channel: Channel = None,
    encoding: Encoding = None,
    config: Config = None,
    circuit: Circuit = None,
) -> None:
    """Cross-validate the classifier on labelled responses."""
    from streamfesn.circuits.crossval import cross_validate
    from streamfesn.web.reports import check_destination, write_crossval

    if report:
        check_destination(report, [*files, config])
    settings = circuit_settings(config, circuit, good=good, preset=preset, guard_band=guard_band)
    examples = read_labelled(files, channel=channel, encoding=encoding, label=label)
    with progress_bar("Cross-validating") as on_progress:
        result = cross_validate(examples, settings, folds, repeats, seed, on_progress)
    if report:
        write_crossval(report, files, result, examples, settings)
    if json:
        print_json(result)
    else:
        _print(result)


def _sets(name: str, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Pairs that share a member make one set."""
    sets: list[set[str]] = []
    for pair in map(set, pairs):
        sets = [each for each in sets if not each & pair] + [pair.union(*(s for s in sets if s & pair))]
    return _rows(name, [f"{', '.join(others)} and {last}" for *others, last in sorted(map(sorted, sets))])


def _rows(name: str, texts: list[str]) -> list[tuple[str, str]]:
    lines = [line for text in texts for line in wrap(text, _WIDTH, subsequent_indent="  ")]
    return [("" if i else name, line) for i, line in enumerate(lines)]


def _print(result: "CrossValidation") -> None:
    from rich.console import Console

    from streamfesn.cli._tables import table

    total = result.responses * result.repeats
    figures = [("error", f"{result.error:.2%} (sd {pstdev(result.errors):.2%} over repeats)")]
    if result.look_alikes:
        figures += _sets("look-alikes", result.look_alikes)
        figures.append(("error with those merged", f"{result.merged_error:.2%}"))
    if result.unseen:
        figures += _rows("the probes cannot see", [", ".join(result.unseen)])
    if result.inseparable and result.inseparable != result.look_alikes:
        figures += _sets("the probes cannot separate", result.inseparable)
    shares = {
        "right part among the candidates": result.right_part,
        "median error of its size": result.size_error,
        "faulty boards passed": result.escape_rate,
        "good boards not passed": result.false_reject_rate,
        **{f"verdict {name}": count / total for name, count in result.verdicts.items() if count},
        "mean confidence when known": result.mean_confidence,
        "right when known": result.known_accuracy,
    }
    figures += [(name, f"{share:.2%}") for name, share in shares.items() if share is not None]
    numbers = [str(c + 1) for c in range(len(result.classes))]
    confusion = [
        [number, name, *(count or "." for count in row)]
        for number, name, row in zip(numbers, result.classes, result.confusion, strict=True)
    ]
    console = Console(width=10_000)  # a folded confusion table cannot be read
    title = f"{result.responses:,} responses, {result.folds}-fold, {result.repeats} repeats"
    console.print(table(title, ["measure", "result"], figures))
    console.print(table("Confusion: truth by label given", ["", "truth", *numbers], confusion))
