"""Monte-Carlo simulation of a SPICE netlist with ngspice: labelled responses without faulty boards.

ngspice's command language can start programs, so no path or fault name is ever written into it. It gets
only numbers, and part and node names made of plain characters.
"""

import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.simulate.circuits import with_noise

EXAMPLES = Path(__file__).with_name("netlists")
TOLERANCES = {"r": 0.05, "c": 0.10, "l": 0.10}

_QUANTITIES = {"r": "resistance", "c": "capacitance", "l": "inductance"}
_OPEN = {"r": 1e12, "c": 1e-18, "l": 1e6}  # values that pass next to no current
_SHORT = {"r": 1e-3, "c": 1.0, "l": 1e-15}  # and that drop next to no voltage
_SCALES = {"t": 12, "g": 9, "meg": 6, "k": 3, "m": -3, "u": -6, "µ": -6, "n": -9, "p": -12, "f": -15}
_NUMBER = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(meg|[tgkmuµnpf])?(?:ohms?|hz|[fhs])?")
_PLAIN = re.compile(r"[a-z0-9_]+")
_DROPPED = (".ac", ".dc", ".op", ".noise", ".print", ".plot", ".probe", ".save", ".meas", ".measure", ".four")
_RUNS_A_PROCESS = 25  # hides the start of ngspice, and still moves a progress bar
_SAMPLES_A_PROCESS = 100_000  # bounds the text that one process prints
_TIMEOUT = 600  # seconds for one process: a circuit that fails to converge can run for ever
_STEPS_A_SAMPLE = 4  # the solver's longest step is this share of a sample, for an accurate interpolation


class Sampling(NamedTuple):
    rate_hz: float
    length: int
    start: float = 0.0  # seconds

    @property
    def times(self) -> NDArray[np.float64]:
        return self.start + np.arange(self.length) / self.rate_hz


def spice_number(text: str) -> float:
    """Read `4.7k`, `10nF` or `1meg`. As in SPICE, `m` is milli in either case."""
    match = _NUMBER.fullmatch(text.strip().lower())
    if not match:
        raise InputError(f"{text!r} is no SPICE number, such as 4.7k or 10n")
    return float(float(match[1]) * 10.0 ** _SCALES.get(match[2], 0))


def read_lines(path: Path) -> list[str]:
    return path.read_text("utf-8-sig", errors="replace").splitlines()


class Netlist:
    """A circuit whose top-level resistors, capacitors and inductors can be varied."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._tran: list[str] = []
        self._lines: list[str] = []
        parts, depth, in_control = [], 0, False
        for line in read_lines(path)[1:]:
            words = line.partition(";")[0].lower().split() or ["*"]
            if words[0] == ".end":
                break
            if in_control or words[0] == ".control":
                in_control = words[0] != ".endc"
            elif words[0] == ".tran":
                self._tran = [word for word in words[1:] if word != "uic"]
            elif not words[0].startswith("*") and words[0] not in _DROPPED:
                depth += (words[0] == ".subckt") - (words[0] == ".ends")
                if not depth and words[0][0] in _QUANTITIES and _PLAIN.fullmatch(words[0]):
                    parts.append(words[0])
                self._lines.append(line)
        if not parts:
            raise InputError(f"{path} has no resistor, capacitor or inductor outside a subcircuit")
        printed, complaint = self._run(["op", *(f"print @{part}[{_QUANTITIES[part[0]]}]" for part in parts)])
        self.nominal = {part: float(value) for part, value in re.findall(r"@(\w+)\[\w+\] = (\S+)", printed)}
        if not self.nominal:
            raise InputError(f"ngspice cannot read {path}: {complaint}")

    def part(self, name: str) -> str:
        if name.lower() not in self.nominal:
            known = ", ".join(self.nominal).upper()
            raise InputError(f"{self.path.name} has no part {name!r} to vary; it has {known}")
        return name.lower()

    def sampling(
        self, rate: str | None = None, length: int | None = None, start: str | None = None
    ) -> Sampling:
        """What is not given comes from the netlist's `.tran STEP STOP [START]`."""
        if rate and re.search(r"M(Hz)?$", rate):  # milli to SPICE, but nobody samples in millihertz
            rate = re.sub(r"M(Hz)?$", "meg", rate)
        if len(self._tran) < 2 and not (rate and length):
            raise InputError(f"{self.path.name} has no .tran line: give --rate and --samples")
        rate_hz = spice_number(rate) if rate else 1 / (spice_number(self._tran[0]) or np.inf)
        begin = spice_number(start or [*self._tran[2:], "0"][0])
        if not 0 < rate_hz < np.inf:
            raise InputError("the sample rate must be above zero: give --rate, or a step in .tran")
        length = length or int((spice_number(self._tran[1]) - begin) * rate_hz + 1e-6) + 1
        if length < 2:
            raise InputError("the capture would end before its second sample: see --rate and --start")
        return Sampling(rate_hz, length, begin)

    def responses(
        self, boards: list[dict[str, float]], node: str, sampling: Sampling
    ) -> Iterator[NDArray[np.float64]]:
        """The voltage at `node`, for each board's part values."""
        if not _PLAIN.fullmatch(node.lower()):
            raise InputError(f"a node's name has only letters, digits and _, unlike {node!r}")
        times, step = sampling.times, 1 / sampling.rate_hz
        runs = max(1, min(_RUNS_A_PROCESS, _SAMPLES_A_PROCESS // sampling.length))
        for first in range(0, len(boards), runs):
            batch = boards[first : first + runs]
            commands = ["set nopage", "set numdgt=10", f"save v({node})"]
            for board in batch:
                commands += [f"alter {part} = {value:.9e}" for part, value in board.items()]
                commands += [f"tran {step:.9e} {times[-1] + step:.9e} 0 {step / _STEPS_A_SAMPLE:.9e}"]
                commands += ["echo NEXT_BOARD", f"print col v({node})", "destroy all"]
            printed, complaint = self._run(commands)
            tables = printed.split("NEXT_BOARD")[1:]
            for table in tables + [""] * (len(batch) - len(tables)):
                points = np.array(re.findall(r"^\d+\t(\S+)\t(\S+)", table, re.MULTILINE), float)
                if not len(points) or points[-1, 0] < times[-1]:
                    raise InputError(f"ngspice gave no response at node {node!r} (see --node): {complaint}")
                yield np.interp(times, points[:, 0], points[:, 1])

    def _run(self, commands: list[str]) -> tuple[str, str]:
        """What ngspice printed, and the start of its complaints."""
        program = shutil.which("ngspice")
        if program is None:
            raise InputError("ngspice is not installed; on Debian: apt install ngspice")
        deck = "\n".join(["streamfesn", *self._lines, ".control", *commands, "quit", ".endc", ".end", ""])
        try:
            done = subprocess.run(
                [program, "--batch", "--no-spiceinit"],
                input=deck,
                cwd=self.path.parent,  # where `.include` looks
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"ngspice did not finish {self.path} in {_TIMEOUT} seconds") from None
        return done.stdout, " ".join(done.stderr.split())[:300]


def parse_faults(lines: Iterable[str], netlist: Netlist) -> dict[str, dict[str, float]]:
    """Read lines such as `C1_up C1=10n` or `leak R1=-25% R2=open` into part values by fault."""
    faults: dict[str, dict[str, float]] = {}
    for line in lines:
        words = re.split(r"[\s,;:]+", re.sub(r"\s*=\s*", "=", line.partition("#")[0]).strip(" \t\r\n,;"))
        if words == [""]:
            continue
        changes = [word.partition("=") for word in words if "=" in word]
        name = " ".join(word for word in words if "=" not in word) or " ".join(words)
        if not changes:
            raise InputError(f"the fault {line.strip()!r} changes no part; write it like C1_up C1=10n")
        if name in faults:
            raise InputError(f"the fault {name!r} is listed twice")
        faults[name] = {}
        for written, _, value in changes:
            part = netlist.part(written)
            faults[name][part] = _faulty_value(part, value.lower(), netlist.nominal[part])
    return faults


def _faulty_value(part: str, text: str, nominal: float) -> float:
    if text in ("open", "short"):
        return (_OPEN if text == "open" else _SHORT)[part[0]]
    if text.endswith("%") and text[0] in "+-":
        value = nominal * (1 + (1 if text[0] == "+" else -1) * spice_number(text[1:-1]) / 100)
    else:
        value = nominal * spice_number(text[1:]) if text.startswith("x") else spice_number(text)
    if not 0 < value < np.inf:
        raise InputError(f"{part.upper()}={text} leaves no positive value; write open or short")
    return value


def parse_tolerances(texts: Iterable[str], netlist: Netlist) -> dict[str, float]:
    """Read `R=1%` (a kind of part) and `C2=5%` (one part) into each part's relative tolerance."""
    given = dict(TOLERANCES)
    for text in texts:
        name, _, percent = text.lower().replace(" ", "").partition("=")
        if not percent.endswith("%") or spice_number(percent[:-1]) >= 100:
            raise InputError(f"a tolerance is under 100% and written like R=1% or C2=5%, unlike {text!r}")
        given[name if name in TOLERANCES else netlist.part(name)] = spice_number(percent[:-1]) / 100
    return {part: given.get(part, given[part[0]]) for part in netlist.nominal}


def monte_carlo(
    netlist: Netlist,
    classes: Mapping[str, Mapping[str, float]],
    tolerances: Mapping[str, float],
    sampling: Sampling,
    *,
    node: str = "vout",
    count: int = 50,
    snr_db: float = 40.0,
    seed: int = 0,
) -> Iterator[tuple[str, NDArray[np.float64]]]:
    """Yield `count` noisy responses a class, shuffled. Sound parts are uniform within their tolerances."""
    rng = np.random.default_rng(seed)
    names = list(classes)
    labels = [names[i % len(names)] for i in rng.permutation(count * len(names))]
    boards = [
        {part: value * (1 + tolerances[part] * rng.uniform(-1, 1)) for part, value in netlist.nominal.items()}
        | dict(classes[label])
        for label in labels
    ]
    for label, response in zip(labels, netlist.responses(boards, node, sampling), strict=True):
        yield label, with_noise(response, snr_db, rng)
