"""Fault lists and tolerances as people write them, and the list that is proposed when there is none."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from streamfesn.errors import InputError
from streamfesn.simulate.spice.lines import COMMA_CAUSE, UNCLEAR_COMMA, spice_number
from streamfesn.simulate.spice.netlist import Defect, Netlist, Value

_TOLERANCES = {"r": 0.05, "c": 0.10, "l": 0.10}
_LEAST_FAULT = 0.2  # a proposed range starts here, or at twice the part's tolerance,
_WIDTH = 2.5  # and spans this factor: +20% to +200%
_BEFORE_NUMBER = r"(?:=|\.\.)[-+x]?"


class Fault(NamedTuple):
    ratios: dict[Value, tuple[float, float]]  # the least and the greatest, over nominal
    defects: dict[str, Defect]

    @property
    def ranged(self) -> Value | None:
        """The value that it has over a range."""
        return next((value for value, (low, high) in self.ratios.items() if low != high), None)


NO_FAULT = Fault({}, {})


def parse_faults(lines: Iterable[str], netlist: Netlist) -> dict[str, Fault]:
    """Read lines such as `C1_up C1=10n`, `leak R1=-25% R2=open` or `R1_high R1=+20%..+200%`."""
    faults: dict[str, Fault] = {}
    for line in lines:
        text = re.sub(r"\s*(=|\.\.)\s*", r"\1", line.partition("#")[0]).strip(" \t\r\n,;")
        if not text:
            continue
        if re.search(_BEFORE_NUMBER + UNCLEAR_COMMA, text):
            raise InputError(f"the fault {text!r}: {COMMA_CAUSE}")
        words = re.split(r"[\s,;:]+", re.sub(rf"({_BEFORE_NUMBER}\d+),(\d)", r"\1.\2", text))
        changes = [word.split("=", 1) for word in words if "=" in word]
        name = " ".join(word for word in words if "=" not in word) or " ".join(words)
        if not changes:
            raise InputError(f"the fault {text!r} changes no part; write it like C1_up C1=10n")
        if not name.isprintable():
            raise InputError(f"the name of the fault {name!r} is not plain text; save the list as UTF-8")
        if name in faults:
            raise InputError(f"the fault {name!r} is listed twice")
        faults[name] = fault = Fault({}, {})
        for part, written in changes:
            if written.lower() in ("open", "short"):
                fault.defects[netlist.breakable(part)] = "open" if written.lower() == "open" else "short"
                continue
            value = netlist.value(part)
            ends = [_ratio(value, end) for end in written.split("..", 1)]
            if len(ends) > 1 and (fault.ranged or not value.nominal or min(ends) <= 1 <= max(ends)):
                raise InputError(f"the fault {name!r} may have one range, on one side of the nominal value")
            fault.ratios[value] = min(ends), max(ends)
    return faults


def proposed_faults(netlist: Netlist, tolerances: Mapping[Value, float]) -> list[str]:
    """Each part that varies: open, shorted, high and low."""
    lines = []
    for part in netlist.parts.values():
        if part in tolerances:
            least = min(max(_LEAST_FAULT, 2 * tolerances[part]), (1 + tolerances[part]) / 2)
            high = f"{least:+.0%}..{(1 + least) * _WIDTH - 1:+.0%}"
            low = f"{-least:.0%}..{(1 - least) / _WIDTH - 1:.0%}"
            kinds = {"open": "open", "short": "short", "high": high, "low": low}
            lines += [f"{part.name}_{kind} {part.name}={value}" for kind, value in kinds.items()]
    return lines


def parse_tolerances(texts: Iterable[str], netlist: Netlist) -> dict[Value, float]:
    """Read `R=1%` (a kind of part), `X1.R=1%` (that kind within X1) and `C2=5%` (any one value).

    A subcircuit most often models a chip, whose inner parts are matched, so it varies only by request.
    """
    kinds: dict[str, float] = dict(_TOLERANCES)
    single = {}
    for text in texts:
        name, _, percent = text.lower().replace(" ", "").partition("=")
        if not percent.endswith("%") or not 0 <= (share := spice_number(percent[:-1]) / 100) < 1:
            raise InputError(f"a tolerance is under 100% and written like R=1% or C2=5%, unlike {text!r}")
        if name in _TOLERANCES or name in map(_kind, netlist.parts):
            kinds[name] = share
        elif (value := netlist.value(name)).nominal:
            single[value] = share
    return {part: kinds[_kind(name)] for name, part in netlist.parts.items() if _kind(name) in kinds} | single


def _kind(part: str) -> str:
    """`r` for r1, and `x1.r` for x1.r1."""
    return part[: part.rfind(".") + 2]


def _ratio(value: Value, written: str) -> float:
    text = written.lower()
    if not value.nominal and (text.endswith("%") or text.startswith("x")):
        raise InputError(f"{value.name} is 0 in the netlist, so its fault needs a plain number")
    if text.endswith("%") and text[0] in "+-":
        ratio = 1 + spice_number(text[:-1]) / 100
    elif text.startswith("x"):
        ratio = spice_number(text[1:])
    else:
        is_resistor = value.command.startswith("alter r")  # whose 1M, in a list of faults, is no milliohm
        ratio = spice_number(written.replace("M", "meg") if is_resistor and "eg" not in text else text)
        ratio /= value.nominal or 1
    if not 0 < ratio < float("inf"):
        raise InputError(f"{value.name}={written} leaves no positive value; write open or short")
    return ratio
