"""Running ngspice, which parses the netlist, expands it and solves it.

Its command language can start programs, so no path, node or fault name is ever written into it. It gets
only numbers, and names of parts made of plain characters.
"""

import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.simulate.spice.lines import Line

KEEP = "write plots.raw"  # the command that hands back the newest analysis

_START_UP = "set ngbehavior=ltpsa\nset num_threads=1\n"  # read LTspice's and PSpice's dialects too
_SETTINGS = ("set nopage", "set numdgt=15", "set appendwrite", "set filetype=binary")
_TIMEOUT = 600  # seconds: a circuit that fails to converge can run for ever
_HEADER = re.compile(rb"No\. Points: (\d+)\s+Variables:\n(.*?)Binary:\n", re.DOTALL)
_BLAMED = re.compile(r"(?:Error on line|Netlist line no\.) (\d+)(?: or its substitute)?:?")
_NOISE = re.compile(r'Simulation interrupted.*|Note: No "\.plot".*|ERROR: fatal error in ngspice.*')


class NgspiceOutput(NamedTuple):
    printed: str
    plots: list[dict[str, NDArray[np.float64]]]  # one for each KEEP: its vectors by name
    complaint: str


def run(lines: Sequence[Line], commands: Sequence[str]) -> NgspiceOutput:
    program = shutil.which("ngspice")
    if program is None:
        raise InputError("ngspice is not installed; on Debian: apt install ngspice")
    deck = ["streamfesn", *(line.text for line in lines), ".control", *_SETTINGS, *commands, "quit", ".endc"]
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / ".spiceinit").write_text(_START_UP)
        (folder / "deck.cir").write_text("\n".join([*deck, ".end\n"]), "utf-8", "surrogateescape")
        (folder / "plots.raw").touch()
        try:
            done = subprocess.run(
                [program, "--batch", "deck.cir"],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"ngspice did not finish in {_TIMEOUT} seconds") from None
        return NgspiceOutput(
            done.stdout, _plots((folder / "plots.raw").read_bytes()), _complaint(done.stderr, lines)
        )


def _plots(raw: bytes) -> list[dict[str, NDArray[np.float64]]]:
    plots, at = [], 0
    while header := _HEADER.search(raw, at):
        names = [row.split()[1] for row in header[2].decode(errors="replace").splitlines()]
        points = np.frombuffer(raw, float, int(header[1]) * len(names), header.end())
        plots.append(dict(zip(names, points.reshape(-1, len(names)).T, strict=True)))
        at = header.end() + points.nbytes
    return plots


def _complaint(said: str, lines: Sequence[Line]) -> str:
    """The start of what ngspice said, with the user's own line numbers."""

    def place(blamed: re.Match[str]) -> str:
        index = int(blamed[1]) - 2  # past the title
        return f"{lines[index].place}:" if 0 <= index < len(lines) else ""

    first = _BLAMED.search(said)
    said = _NOISE.sub("", said[first.start() if first else 0 :])
    return " ".join(_BLAMED.sub(place, said).split())[:400]
