"""A circuit as ngspice understands it: what can be varied in it, and how a board of it responds."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamfesn.errors import InputError
from streamfesn.simulate.spice import ngspice
from streamfesn.simulate.spice.lines import Line, read_netlist, spice_number, with_parasitics

EXAMPLES = Path(__file__).parents[1] / "netlists"

_QUANTITIES = {"r": "resistance", "c": "capacitance", "l": "inductance"}
_SHORTED_PIN = {"r": 2, "c": 2, "l": 2, "d": 2, "q": 3, "m": 3, "j": 3}  # the one that a short joins to pin 1
_OHMS = {"open": (1e-6, 1e12), "short": (1e15, 1e-3)}  # of the resistor that makes a defect: sound, faulty
_PLAIN = re.compile(r"[a-z0-9_.]+")
_INTERVALS = 250  # of a `.tran` without a step; a round stop time then gives a round rate
_STEPS_A_SAMPLE = 4  # the solver's longest step is this share of a sample, for an accurate interpolation

Defect: TypeAlias = Literal["open", "short"]


class Value(NamedTuple):
    """A number that can be varied: of a part, a `.param`, a model's parameter or a supply."""

    name: str  # as a fault list writes it
    nominal: float
    command: str  # sets it, given the number
    unit: float = 1.0  # what the command takes for the nominal value; 1 if that is 0

    def set_to(self, ratio: float) -> str:
        return f"{self.command} = {ratio * self.unit:.12e}"


class Sampling(NamedTuple):
    rate_hz: float
    length: int
    start: float = 0.0  # seconds

    @property
    def times(self) -> NDArray[np.float64]:
        return self.start + np.arange(self.length) / self.rate_hz


class Netlist:
    def __init__(self, path: Path) -> None:
        self.path = path
        lines = read_netlist(path)
        self._lines = [line for line in lines if line.words[0] != ".tran"]
        run = ngspice.run(self._deck({}), ["listing expand", "listing param"])
        listed = [row.split() for row in re.findall(r"^ *\d+ : (\w.*)", run.printed, re.MULTILINE)[1:]]
        if not listed:
            raise InputError(f"ngspice cannot read {path.name}: {run.complaint or 'it holds no circuit'}")
        models = re.findall(r"^ *\d+ : \.model ([\w.:]+) ", run.printed, re.MULTILINE)
        self._models = {model.replace(":", "."): model for model in models}
        self._params = set(re.findall(r"---> (\w+) =", run.printed))
        solved = ngspice.run(self._deck({}), ["tran 1p 2p uic", ngspice.KEEP])
        if not solved.plots:
            raise InputError(f"ngspice cannot solve {path.name}: {solved.complaint}")
        self._nodes = [name[2:-1] for name in solved.plots[0] if name[:2] == "v(" and "#" not in name]
        # ngspice calls R1 of X1 r.x1.r1, and we X1.R1.
        written = {line.words[0] for line in self._lines}
        self._devices = {
            words[0].split(".", 1)[-1]: words
            for words in listed
            if _PLAIN.fullmatch(words[0]) and words[0].rpartition(".")[2] in written
        }
        self.parts = self._parts()
        self._read_tran(next((line for line in reversed(lines) if line.words[0] == ".tran"), Line(".tran")))

    @property
    def milliohms(self) -> list[str]:
        """The resistors written like `1M`, whose author may have meant a megohm."""
        found = (re.match(r"([rR]\w*) \S+ \S+ [\d.]+M(?![eE][gG])", line.text) for line in self._lines)
        return [match[1] for match in found if match and match[1].lower() in self.parts]

    def value(self, written: str) -> Value:
        """`R1`, `X1.R1`, a `.param` (in braces, if a part has its name), `MODEL.PARAMETER` or a supply."""
        name = written.lower().strip("{}")
        model, _, parameter = name.rpartition(".")
        if written.lower() in self.parts:
            return self.parts[name]
        if name in self._params:
            command, (nominal,) = f"alterparam {name}", self._evaluated([name])
        elif name in self._devices and (device := self._devices[name][0])[0] in "vi":
            command, (nominal,) = f"alter {device} dc", self._asked([f"@{device}[dc]"])
        elif _PLAIN.fullmatch(name) and (model := self._models.get(model, "")):
            command, (nominal,) = f"altermod {model} {parameter}", self._asked([f"@{model}[{parameter}]"])
        else:
            nominal = None
        if nominal is None:
            known = ", ".join([part.upper() for part in self.parts if "." not in part][:50])
            raise InputError(f"{self.path.name} has no part or parameter {written!r} to vary; it has {known}")
        if not nominal and command.endswith(" dc"):
            raise InputError(f"{written} is no steady supply; give its level as a .param, and vary that")
        return Value(written.upper(), nominal, command, nominal or 1.0)

    def breakable(self, written: str) -> str:
        """The name of a part that may be open or shorted."""
        name = written.lower()
        if name not in self._devices or self._devices[name][0][0] not in _SHORTED_PIN:
            raise InputError(f"{self.path.name} has no part {written!r} that can be open or shorted")
        return name

    def node(self, written: str) -> str:
        """KiCad's `/OUT` answers to `out` too."""
        for name in (written.lower(), f"/{written.lower()}"):
            if name in self._nodes:
                return name
        known = ", ".join(sorted(name for name in self._nodes if "." not in name)[:50])
        raise InputError(f"{self.path.name} has no node {written!r} (see --node); it has {known}")

    def sampling(
        self, rate: str | None = None, length: int | None = None, start: str | None = None
    ) -> Sampling:
        """What is not given comes from the netlist's `.tran`."""
        if not self._stop and not (rate and length):
            raise InputError(f"{self.path.name} has no .tran line: give --rate and --samples")
        begin = spice_number(start) if start else self._start
        if rate:  # M is milli to SPICE, but nobody samples in millihertz
            rate_hz = spice_number(re.sub(r"M(Hz)?$", "meg", rate))
        else:
            span = max(self._stop - begin, 0) / (length - 1 if length else _INTERVALS)
            rate_hz = 1 / (self._step or self._longest_step or span or np.inf)
        length = length or int((self._stop - begin) * rate_hz + 1e-6) + 1
        if length < 2 or begin < 0 or not 0 < rate_hz < np.inf:
            raise InputError("the capture would not have two samples: see --rate, --start and .tran")
        return Sampling(float(f"{rate_hz:.12g}"), length, begin)

    def responses(
        self,
        boards: Sequence[Mapping[Value, float]],
        defects: Mapping[str, Defect],
        nodes: Sequence[str],
        sampling: Sampling,
    ) -> NDArray[np.float64]:
        """Voltages, (boards, nodes, samples). Each board gives the same values, over their nominal."""
        times, step = sampling.times, 1 / sampling.rate_hz
        longest = min(step / _STEPS_A_SAMPLE, self._longest_step or np.inf)
        tran = f"tran {step:.9e} {times[-1] + step:.9e} 0 {longest:.9e}{' uic' * self._uic}"
        commands = []
        for board in boards:
            settings = [value.set_to(ratio) for value, ratio in board.items()]
            params = [setting for setting in settings if setting.startswith("alterparam")]
            commands += [*params, "reset"] if params else []
            commands += [setting for setting in settings if setting not in params]
            commands += [
                f"alter {_resistor(part, kind)} = {_OHMS[kind][1]}" for part, kind in defects.items()
            ]
            commands += [tran, ngspice.KEEP, "destroy all"]
        # Followers give each probe a plain name.
        probes = [Line(f"eprobe__{i} probe__{i} 0 {node} 0 1") for i, node in enumerate(nodes)]
        vectors = [f"v(probe__{i})" for i in range(len(nodes))]
        run = ngspice.run([*self._deck(defects), *probes, Line(f".save {' '.join(vectors)}")], commands)
        whole = [plot for plot in run.plots if len(plot.get("time", ())) and plot["time"][-1] >= times[-1]]
        if len(whole) < len(boards):
            raise InputError(f"ngspice cannot solve {self.path.name}: {run.complaint}")
        return np.array([[np.interp(times, plot["time"], plot[name]) for name in vectors] for plot in whole])

    def _parts(self) -> dict[str, Value]:
        """Resistors, capacitors and inductors. Their `scale` varies them whatever their value rests on."""
        found = {name: words for name, words in self._devices.items() if words[0][0] in _QUANTITIES}
        keys = [
            (device, key) for device, *_ in found.values() for key in (_QUANTITIES[device[0]], "scale", "m")
        ]
        answers = self._asked([f"@{device}[{key}]" for device, key in keys])
        parts = {}
        for i, (name, (device, *_)) in enumerate(found.items()):
            nominal, scale, parallel = answers[3 * i : 3 * i + 3]
            if nominal and scale and parallel:  # ngspice reports the sum of parallel capacitors
                each = nominal / parallel if device[0] == "c" else nominal
                parts[name] = Value(name.upper(), each, f"alter {device} scale", scale)
        return parts

    def _read_tran(self, line: Line) -> None:
        """`.tran STEP STOP [START [LONGEST_STEP]] [uic]`, or LTspice's `.tran STOP`."""
        words = [word for word in line.words[1:] if word != "uic"]
        if odd := next((word for word in words if word.isalpha()), None):
            raise InputError(f"{line.place}: ngspice has no {odd!r} in .tran; `uic` starts from no charge")
        numbers = self._evaluated([word.strip("{}'") for word in words], line.place)
        times = [0.0] * (len(words) == 1) + [number or 0.0 for number in numbers] + [0.0] * 4
        self._step, self._stop, self._start, self._longest_step = times[:4]
        self._uic = "uic" in line.words

    def _evaluated(self, expressions: Sequence[str], place: str = "") -> list[float | None]:
        sources = [Line(f"vask__{i} ask__{i} 0 {{{text}}}", place) for i, text in enumerate(expressions)]
        return self._asked([f"@vask__{i}[dc]" for i in range(len(sources))], sources)

    def _asked(self, questions: Sequence[str], extra: Sequence[Line] = ()) -> list[float | None]:
        run = ngspice.run([*self._deck({}), *extra], ["op", *(f"print {name}" for name in questions)])
        answers = dict(re.findall(r"^(@\S+) = (\S+)$", run.printed, re.MULTILINE))
        if extra and not answers:
            raise InputError(f"ngspice cannot read {self.path.name}: {run.complaint}")
        return [float(answers[name]) if name in answers else None for name in questions]

    def _deck(self, defects: Mapping[str, Defect]) -> list[Line]:
        """A part that is to be open or shorted gets a resistor in its first lead, or across it."""
        wanted = {(part.rpartition(".")[2], kind) for part, kind in defects.items()}
        deck = []
        for line in self._lines:
            words, name = line.text.split(), line.text.split()[0].lower()
            if (name, "short") in wanted:
                pins = f"{words[1]} {words[_SHORTED_PIN[name[0]]]}"
                deck.append(Line(f"{_resistor(name, 'short')} {pins} {_OHMS['short'][0]}"))
            if (name, "open") in wanted:
                deck.append(Line(f"{_resistor(name, 'open')} {words[1]} {name}__lead {_OHMS['open'][0]}"))
                line = line._replace(text=" ".join([name, f"{name}__lead", *words[2:]]))
            deck += with_parasitics(line)
        return deck


def _resistor(part: str, defect: Defect) -> str:
    within, _, name = part.rpartition(".")
    return f"r.{within}.r{defect}__{name}" if within else f"r{defect}__{name}"
