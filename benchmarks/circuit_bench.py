"""Models trained by simulation alone, on simulated captures of a bench: what passes, and which part is named.

    python benchmarks/circuit_bench.py [NETLIST --node out]

The default is the amplifier of the tests. Resistors are within 1% and capacitors within 5%.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import re
from collections import Counter
from pathlib import Path

import numpy as np

from streamfesn.circuits.capture.bench import Bench
from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.crossval import part_found
from streamfesn.circuits.diagnoser import Diagnoser, Labelled
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.simulate.spice.faults import NO_FAULT, parse_faults, parse_tolerances, proposed_faults
from streamfesn.simulate.spice.lines import read_text
from streamfesn.simulate.spice.monte_carlo import monte_carlo
from streamfesn.simulate.spice.netlist import Netlist

AMPLIFIER = Path(__file__).parents[1] / "tests" / "simulate" / "netlists" / "ce.cir"
GAIN, OFFSET, HUM, LEVELS = 0.015, 0.005, 0.003, 200  # of the captures; the swing fills 200 of 256 levels
FINER = 4  # times the sample rate, from which jitter takes its samples
NOISELESS = Bench(0, 0, 0, 1, snr_db=200)


class Trial:
    def __init__(self, path, node, seed):
        self.netlist, self.node, self.rng = Netlist(path), node, np.random.default_rng(seed)
        self.tolerances = parse_tolerances(["R=1%", "C=5%"], self.netlist)
        self.sampling = self.netlist.sampling()
        self.swing = np.ptp(self.boards([], 1, self.sampling, NOISELESS)[0].samples)

    def boards(self, lines, count, sampling, bench, good=True):
        classes = ({"NF": NO_FAULT} if good else {}) | (parse_faults(lines, self.netlist) if lines else {})
        options = {"nodes": [self.node], "count": count, "bench": bench, "seed": self.rng.integers(1 << 30)}
        return monte_carlo(self.netlist, classes, self.tolerances, sampling, **options, on_failure=print)

    def trained(self, lines):
        boards = self.boards(lines, 50, self.sampling, Bench())
        examples = [Labelled(Capture(b.samples, simulated=True), b.label, b.part, b.size) for b in boards]
        return Diagnoser.trained_on(examples, CircuitSettings())

    def tested(self, model, lines, count):
        """Each board of those faults, or good ones, with its diagnosis."""
        rate_hz, length, _ = self.sampling
        fine = self.sampling._replace(rate_hz=FINER * rate_hz, length=FINER * length)
        boards = self.boards(lines, count, fine, NOISELESS, good=not lines)
        return list(
            zip(boards, model.examine_many([self.captured(b.samples[0]) for b in boards]), strict=True)
        )

    def captured(self, fine):
        times = FINER * (np.arange(self.sampling.length) + self.rng.uniform(-0.5, 0.5))
        return Capture(self.with_errors(np.interp(times, np.arange(len(fine)), fine)))

    def with_errors(self, clean):
        """All but jitter."""
        rng, ticks = self.rng, np.arange(len(clean))
        samples = clean + 0.01 * np.sqrt(np.mean(clean**2)) * rng.standard_normal(len(clean))
        hum = HUM * np.sin(2 * np.pi * (50 * ticks / self.sampling.rate_hz + rng.random()))
        samples *= 1 + GAIN * rng.choice([-1, 1])
        samples += self.swing * (OFFSET * rng.choice([-1, 1]) + hum)
        return np.round(samples / self.swing * LEVELS) * self.swing / LEVELS


def show(name, shares):
    print(f"{name:56}{100 * np.mean(shares):7.2f}%  of {len(shares)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("netlist", type=Path, nargs="?", default=AMPLIFIER)
    parser.add_argument("--node", default="out")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    trial = Trial(arguments.netlist, arguments.node, arguments.seed)
    proposed = proposed_faults(trial.netlist, trial.tolerances)
    parts = sorted({line.split()[-1].partition("=")[0] for line in proposed})

    listed = read_text(arguments.netlist.with_suffix(".faults"))
    model = trial.trained(listed)
    show("good boards rejected", [not found.passed for _, found in trial.tested(model, [], 300)])
    faulty = trial.tested(model, listed, 20)
    show("trained faults known and right", [(d.verdict, d.label) == ("known", b.label) for b, d in faulty])
    print("  not known:", dict(Counter((b.label, d.reason) for b, d in faulty if d.verdict != "known")))
    show("trained faults passed", [found.passed for _, found in faulty])

    def off(part):
        """From 15% to 100% higher, or lower by the same factor."""
        return f"{part}=x{trial.rng.uniform(1.15, 2) ** trial.rng.choice([-1, 1]):.4f}"

    singles = {off(part) for part in parts for _ in range(30)}
    pairs = {" ".join(map(off, trial.rng.choice(parts, 2, replace=False))) for _ in range(100)}
    dead = [f"{part}={state}" for part in parts for state in ("open", "short")]
    untrained = trial.tested(model, sorted({*singles, *dead, *pairs}), 1)
    show("untrained faults passed", [found.passed for _, found in untrained])
    print("  which:", dict(Counter(re.sub(r"=\S+", "", b.label) for b, d in untrained if d.passed)))

    ways = {"high": "+20%..+200%", "low": "-20%..-70%"}
    ranges = [f"{part}_{way} {part}={span}" for part in parts for way, span in ways.items()]
    model, part_of = trial.trained(ranges), {line.split()[0]: line.split("_")[0] for line in ranges}
    show("trained on ranges: good boards rejected", [not d.passed for _, d in trial.tested(model, [], 200)])
    sized = [(b.part, *part_found(b, d, part_of)) for b, d in trial.tested(model, ranges, 15)]
    show("  right part among at most three candidates", [found for _, found, _ in sized])
    print("  missed:", dict(Counter(part for part, found, _ in sized if not found)))
    errors = [error for _, _, error in sized if error is not None]
    print(f"  median error of the size, where it was named first: {np.median(errors):.1%} of {len(errors)}")


if __name__ == "__main__":
    main()
