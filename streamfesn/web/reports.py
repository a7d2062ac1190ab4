"""The reports of `backtest` and `crossval`: what data each file holds, and where it may be written."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from streamfesn.errors import InputError
from streamfesn.web.document import report_page

if TYPE_CHECKING:  # neither command should wait for the other's model to load
    from streamfesn.circuits.crossval import CrossValidation
    from streamfesn.circuits.diagnoser import Labelled
    from streamfesn.circuits.settings import CircuitSettings
    from streamfesn.traffic.backtest.run import Backtest
    from streamfesn.web.cell_charts import CellChart


class Envelope(Struct):
    """The 1st, 50th and 99th percentiles of a class's aligned responses."""

    label: str
    examples: int
    lower: list[float]
    median: list[float]
    upper: list[float]


def check_destination(report: Path, others: Iterable[Path | None]) -> None:
    """Refuse before the work, not after it. `others` are the command's other files."""
    for other in filter(None, others):
        if report.resolve() == other.resolve() or (
            report.exists() and other.exists() and report.samefile(other)
        ):
            raise InputError(f"--report {report} is another of this command's files, and would overwrite it")
    if report.suffix.lower() not in (".html", ".htm") and report.is_file():  # as in `--report *.csv`
        raise InputError(f"--report {report} would overwrite a file that is not named .html")
    if report.is_dir() or not report.parent.is_dir():
        raise InputError(f"--report {report} must name a file in a folder that exists")
    if not os.access(report if report.exists() else report.parent, os.W_OK):
        raise InputError(f"--report {report} cannot be written")


def write_backtest(
    report: Path, files: Sequence[Path], result: "Backtest", charts: Iterable["CellChart"]
) -> None:
    data = {
        "files": _names(files),
        "result": result,
        "charts": list(charts),
        "calendar": result.settings.calendar_country,
    }
    report.write_bytes(report_page("backtest.js", data).html)


def write_crossval(
    report: Path,
    files: Sequence[Path],
    result: "CrossValidation",
    labelled: Sequence["Labelled"],
    settings: "CircuitSettings",
) -> None:
    from streamfesn.circuits.diagnoser import Diagnoser

    diagnoser = Diagnoser.trained_on(labelled, settings)
    examples, frame = diagnoser.classifier.examples, diagnoser.frame
    envelopes = [
        Envelope(
            label, examples.count(label), *np.quantile(examples.of(label), [0.01, 0.5, 0.99], 0).tolist()
        )
        for label in sorted(examples.by_class)
    ]
    data: dict[str, object] = {"files": _names(files), "result": result, "classes": envelopes}
    data["probes"] = [probe.name for probe in frame.probes] if frame else []
    data["step"] = frame and frame.bin_seconds
    report.write_bytes(report_page("crossval.js", data).html)


def _names(files: Sequence[Path]) -> list[str]:
    """Without their folders, since a report is passed around."""
    return [os.fsencode(file.name).decode(errors="replace") for file in files]
