"""The classifier's error, novelty detection and calibration, on given data and on fresh draws from ngspice.

    python benchmarks/circuit_accuracy.py DATA [--draws 10]

DATA holds circuits/{biquad,biquad_unknown,sallen_key,sallen_key_incipient,wafer}.csv.gz.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
from pathlib import Path

import numpy as np

from streamfesn.circuits.capture.bench import Bench
from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.crossval import cross_validate
from streamfesn.circuits.diagnoser import Diagnoser, Labelled
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.files.waveforms.reader import read_waveforms
from streamfesn.simulate.spice.faults import NO_FAULT, parse_faults, parse_tolerances
from streamfesn.simulate.spice.lines import read_text
from streamfesn.simulate.spice.monte_carlo import monte_carlo
from streamfesn.simulate.spice.netlist import EXAMPLES, Netlist

SETS = ("biquad", "biquad_unknown", "sallen_key", "sallen_key_incipient", "wafer")
PAIR = {"C2_down", "R4_down"}
INCIPIENT = [f"{part}={change}" for part in ("C1", "C2", "R2", "R3") for change in ("+25%", "-25%")]
UNKNOWN = [
    *(f"R{n}={change}" for n in (7, 8, 9, 10) for change in ("x2", "x0.5")),
    *("R5=x2", "R6=x2", "C1=10n R3=2.7k", "R1=3k R4=2.5k", "R2=2k R3=12k", "C2=1.5n R1=3k", "R1=open"),
    "R3=open",
]
GOOD_ONLY = 25  # boards
LATE = 3  # samples


def read(path):
    waveforms = read_waveforms(path)
    return [waveform.samples for waveform in waveforms], [waveform.label for waveform in waveforms]


def draw(circuit, seed, count=50, faults=None, good=True):
    netlist = Netlist(EXAMPLES / f"{circuit}.cir")
    lines = faults or read_text(EXAMPLES / f"{circuit}.faults")
    classes = ({"NF": NO_FAULT} if good else {}) | parse_faults(lines, netlist)
    tolerances, sampling = parse_tolerances([], netlist), netlist.sampling()
    boards = monte_carlo(
        netlist, classes, tolerances, sampling, count=count, bench=Bench(0, 0, 0, 1), seed=seed
    )
    return [board.samples[0] for board in boards], [board.label for board in boards]


def fresh_sets(seed):
    return {
        "biquad": draw("biquad", seed),
        "biquad_unknown": draw("biquad", seed + 1, 10, UNKNOWN, good=False),
        "sallen_key": draw("sallen_key", seed + 2),
        "sallen_key_incipient": draw("sallen_key", seed + 3, faults=INCIPIENT),
    }


def streamed(rows, labels):
    """A model that has judged and then learned each response, and its diagnoses."""
    diagnoser, diagnoses = Diagnoser(CircuitSettings()), []
    for i, (row, label) in enumerate(zip(rows, labels, strict=True)):
        diagnoses.append(diagnoser.examine(Capture(row)))
        diagnoser.learn(str(i), Capture(row), label, diagnosis=diagnoses[-1])
    return diagnoser, diagnoses


def judged(diagnoser, rows):
    return diagnoser.examine_many([Capture(row) for row in rows])


def passed(diagnoses):
    return np.mean([diagnosis.passed for diagnosis in diagnoses])


def measure(sets, others):
    """Shares by name. `others` are more boards of the biquad's known classes."""
    figures = {}
    for name, (rows, labels) in sets.items():
        if name != "biquad_unknown":
            examples = [Labelled(Capture(row), label) for row, label in zip(rows, labels, strict=True)]
            result = cross_validate(examples, CircuitSettings())
            figures[f"{name}, 2-fold x 10"] = result.error
            if name == "biquad":
                wrong = zip(result.classes, result.confusion, strict=True)
                excused = sum(row[result.classes.index(*PAIR - {c})] for c, row in wrong if c in PAIR)
                figures["  look-alike pair merged"] = result.error - excused / (len(rows) * result.repeats)
                figures["  confidence less accuracy"] = result.mean_confidence - result.known_accuracy

    rows, labels = sets["biquad"]
    model, found = streamed(rows, labels)
    figures["biquad, test then train"] = np.mean([d.nearest != y for d, y in zip(found, labels, strict=True)])
    novel = judged(model, sets["biquad_unknown"][0])
    figures["  then unknown faults flagged"] = np.mean([d.verdict == "unknown" for d in novel])
    kinds = zip(novel, sets["biquad_unknown"][1], strict=True)
    figures["  the same, R5 aside"] = np.mean([d.verdict == "unknown" for d, y in kinds if "R5" not in y])
    figures["  unknown faults passed as good"] = passed(novel)
    figures["  known classes flagged"] = np.mean([d.verdict != "known" for d in judged(model, others[0])])
    late = [np.pad(row, (LATE, 0))[:-LATE] for row, label in zip(*others, strict=True) if label == "NF"]
    figures[f"  good, {LATE} samples late: rejected"] = 1 - passed(judged(model, late))

    good = [row for row, label in zip(rows, labels, strict=True) if label == "NF"]
    model, _ = streamed(good[:GOOD_ONLY], ["NF"] * GOOD_ONLY)
    for name, wanted in ((f"{GOOD_ONLY} good boards only: good passed", True), ("  faulty passed", False)):
        probes = [row for row, label in zip(*others, strict=True) if (label == "NF") == wanted]
        figures[name] = passed(judged(model, probes))
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=10, help="fresh draws from ngspice")
    parser.add_argument("--seed", type=int, default=1000)
    arguments = parser.parse_args()
    others = draw("biquad", arguments.seed - 1, count=150)
    given = measure({name: read(arguments.data / "circuits" / f"{name}.csv.gz") for name in SETS}, others)
    fresh = [measure(fresh_sets(arguments.seed + 10 * n), others) for n in range(arguments.draws)]
    print(f"{'%':36}{'given':>8}   fresh draws: mean (least to most)")
    for name, share in given.items():
        shares = [100 * figures[name] for figures in fresh if name in figures]
        spread = f"{np.mean(shares):8.2f} ({min(shares):.2f} to {max(shares):.2f})" if shares else ""
        print(f"{name:36}{100 * share:8.2f}{spread}")


if __name__ == "__main__":
    main()
