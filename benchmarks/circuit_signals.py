"""Error and CPU time on measured signals, with and without the temporal reservoir, beside MiniRocket.

    python benchmarks/circuit_signals.py DATA [--peer PYTHON]

DATA holds measured/NAME_train.csv.gz and NAME_test.csv.gz. PYTHON is an interpreter that has aeon.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import functools
import subprocess
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from streamfesn.circuits import classifier
from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.diagnoser import Diagnoser, Labelled
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.files.waveforms.reader import read_waveforms

ROUNDS, SINGLY = 3, 100
MINIROCKET = f"""
import sys, time, numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
data = dict(np.load(sys.argv[1]))
model, times = MiniRocketClassifier(random_state=0).fit(data["rows"], data["labels"]), []
for _ in range({ROUNDS}):
    start = time.process_time()
    found = model.predict(data["tests"])
    times.append(time.process_time() - start)
start = time.process_time()
for row in data["tests"][:{SINGLY}]:
    model.predict(row[None])
singly = (time.process_time() - start) / {SINGLY}
print(np.mean(found != data["truth"]), min(times) / len(found) * 1e6, singly * 1e6)
"""


def read(path):
    waveforms = read_waveforms(path)
    return np.array([each.samples for each in waveforms]), np.array([each.label for each in waveforms])


def microseconds(work, count):
    times = []
    for _ in range(ROUNDS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) / count * 1e6


def measure(rows, labels, tests, truth, peer):
    """Errors in per cent, and µs a response, by name."""
    examples = [Labelled(Capture(row), label) for row, label in zip(rows, labels.tolist(), strict=True)]
    captures = [Capture(row) for row in tests]

    def error(model):
        return 100 * np.mean(np.array([found.nearest for found in model.examine_many(captures)]) != truth)

    model, arrays = Diagnoser.trained_on(examples, CircuitSettings()), classifier.Classifier()
    arrays.learn_many(rows, labels.tolist())
    figures = {"error": error(model)}
    with mock.patch.object(classifier, "refit", functools.partial(classifier.refit, temporal=False)):
        figures["no temporal"] = error(Diagnoser.trained_on(examples, CircuitSettings()))
    figures["µs judge_many"] = microseconds(lambda: arrays.judge_many(tests), len(tests))
    figures["µs classify"] = microseconds(lambda: model.examine_many(captures), len(tests))
    figures["µs one by one"] = microseconds(lambda: [model.examine(each) for each in captures], len(tests))
    if peer:
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file.name, rows=rows, labels=labels, tests=tests, truth=truth)
            said = subprocess.check_output([peer, "-c", MINIROCKET, file.name], text=True)
        share, each, singly = map(float, said.split())
        figures |= {"MiniRocket": 100 * share, "µs MiniRocket": each, "µs its singly": singly}
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", metavar="PYTHON")
    arguments, table = parser.parse_args(), {}
    for path in sorted(arguments.data.glob("measured/*_train.csv.gz")):
        tests = path.with_name(path.name.replace("_train", "_test"))
        table[path.name.partition("_train")[0]] = measure(*read(path), *read(tests), arguments.peer)
    columns = list(next(iter(table.values())))
    table["mean"] = {column: np.mean([row[column] for row in table.values()]) for column in columns}
    print(f"{'':10}", *(f"{column:>14}" for column in columns))
    for name, row in table.items():
        print(f"{name:10}", *(f"{row[column]:14.1f}" for column in columns))


if __name__ == "__main__":
    main()
