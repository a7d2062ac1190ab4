"""Rerun Tables 2 and 3 of the clustered ESN paper (Guo, Lei and Peng, 2011), beside its figures.

    python benchmarks/clustered_paper.py DATA [--repeats 50]

DATA holds uci/{iris,wine,sonar}.csv and circuits/biquad.csv.gz.

The paper gives settings for Wine only: 20 units, spectral radius 0.2, α 0.5, β 0.1 and γ 4, which give its
printed density of 0.089. Where it is silent, we chose:

- Wine's settings for the other sets, with 6 units a class where that is over 20;
- the time windows of Nisbach and Kaiser (2007), which it cites;
- link weights uniform in ±1, scaled to the radius;
- a standard reservoir of the same size, density, radius and input weights;
- inputs scaled from 0 to 1/√inputs, normal input weights with a deviation of 2, and no bias;
- as circuit features, the first Haar approximation coefficient at levels 1 to 5, from 64 samples or more;
- as the settled state, the limit of its iteration, (I − W)⁻¹ Wⁱⁿ u;
- a BP network of 20 tanh units, trained by L-BFGS on the same features standardised.

Each fold draws a new reservoir, where the preset "paper" keeps one for each number of classes. The intervals
cover the splits and the random weights, not the drawing of the data.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from streamfesn.circuits.classifier import Classifier
from streamfesn.circuits.crossval import stratified_folds
from streamfesn.circuits.model import features, readout
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.files.waveforms.reader import read_waveforms
from streamfesn.reservoir.clustered import clustered_reservoir
from streamfesn.reservoir.random import random_reservoir

FILES = {
    "Iris": "uci/iris.csv",
    "Wine": "uci/wine.csv",
    "Sonar": "uci/sonar.csv",
    "Biquad": "circuits/biquad.csv.gz",
}
PRINTED_ERROR = {
    "standard": {"Iris": 3.13, "Wine": 3.60, "Sonar": 24.33, "Biquad": 8.91},
    "clustered": {"Iris": 2.67, "Wine": 2.75, "Sonar": 23.32, "Biquad": 8.37},
    "BP network": {"Biquad": 17.88},
}
PRINTED_SECONDS = {  # to make the reservoir, to train and to test
    "standard": (0.134, 0.197, 0.017),
    "clustered": (0.717, 0.117, 0.010),
    "BP network": (None, 8.031, 0.010),
}
TIMED_RUNS = 100


class OnPaperFeatures:
    def choose_features(self, rows):
        self.taps, self.origin = features.paper_inputs(
            rows, features.are_waveforms(rows[:, None]), features.Layout()
        )

    def inputs(self, rows):
        return rows @ self.taps - self.origin


class StaticESN(OnPaperFeatures):
    """Section 3.2 to the letter: settle, tanh, then the pseudo-inverse."""

    def __init__(self, reservoir, seed):
        self.reservoir, self.seed = reservoir, seed

    def fit(self, rows, y):
        self.choose_features(rows)
        rng = np.random.default_rng(self.seed)  # both kinds of reservoir get the same input weights
        self.drive = readout.input_map(self.reservoir, self.taps.shape[1], readout.RECIPES["paper"], rng)[:-1]
        self.weights = np.linalg.pinv(self.states(rows)) @ readout.targets(y, y.max() + 1)
        return self

    def states(self, rows):
        return np.tanh(self.inputs(rows) @ self.drive)

    def predict(self, rows):
        return (self.states(rows) @ self.weights).argmax(axis=1)


class BP(OnPaperFeatures):
    def __init__(self, seed):
        network = MLPClassifier((20,), activation="tanh", solver="lbfgs", max_iter=300, random_state=seed)
        self.network = make_pipeline(StandardScaler(), network)

    def fit(self, rows, y):
        self.choose_features(rows)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.network.fit(self.inputs(rows), y)
        return self

    def predict(self, rows):
        return self.network.predict(self.inputs(rows))


class Product:
    def __init__(self, preset):
        self.model = Classifier(CircuitSettings(preset=preset))

    def fit(self, rows, y):
        self.model.learn_many(rows, list(map(str, y)))
        self.model.fit()
        return self

    def predict(self, rows):
        return np.array(self.model.classes, int)[self.model.judge_many(rows).best]


def models(classes, seed):
    """New models by name, and the seconds that each reservoir took to make."""
    rng, units = np.random.default_rng([seed, 1]), readout.units_for("paper", classes)
    clustered, growing = timed(clustered_reservoir, units, classes, readout.RADIUS, rng)
    standard, drawing = timed(random_reservoir, units, readout.RADIUS, np.mean(clustered != 0), rng)
    return {
        "standard": StaticESN(standard, seed),
        "clustered": StaticESN(clustered, seed),
        "BP network": BP(seed),
        "preset paper": Product("paper"),
        "default": Product("default"),
    }, {"standard": drawing, "clustered": growing}


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def errors(rows, y, repeats):
    """Percent wrong by model, one figure a repeat of 2-fold cross-validation. All see the same splits."""
    rng, wrong = np.random.default_rng(0), {}
    for repeat in range(repeats):
        fold = stratified_folds(y, 2, rng)
        for test in (fold == 0, fold == 1):
            for name, model in models(y.max() + 1, int(rng.integers(1 << 30)))[0].items():
                missed = model.fit(rows[~test], y[~test]).predict(rows[test]) != y[test]
                wrong.setdefault(name, np.zeros(repeats))[repeat] += 100 * missed.sum() / len(y)
    return wrong


def seconds(rows, y):
    """Means by model over random splits of 90% to 10%: making the reservoir, training and testing."""
    rng, times = np.random.default_rng(0), {}
    for seed in range(TIMED_RUNS):
        test = stratified_folds(y, 10, rng) == 0
        fresh, making = models(y.max() + 1, seed)
        for name, model in fresh.items():
            training, testing = (
                timed(model.fit, rows[~test], y[~test])[1],
                timed(model.predict, rows[test])[1],
            )
            times.setdefault(name, []).append((making.get(name, np.nan), training, testing))
    return {name: np.mean(runs, axis=0) for name, runs in times.items()}


def interval(values):
    return f"{values.mean():.2f} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.2f}"


def read(path):
    waveforms = read_waveforms(path)
    labels = [waveform.label for waveform in waveforms]
    return np.array([waveform.samples for waveform in waveforms]), np.unique(labels, return_inverse=True)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--repeats", type=int, default=50, help="of 2-fold cross-validation; the paper has 10"
    )
    arguments = parser.parse_args()
    sets = {name: read(arguments.data / file) for name, file in FILES.items()}
    results = {name: errors(*data, arguments.repeats) for name, data in sets.items()}

    print(f"Error %, with 95% intervals over {arguments.repeats} repeats (printed figure)")
    print(" " * 22, *(f"{name:22}" for name in sets))
    for model in results["Iris"]:
        printed = {name: f" ({figure:.2f})" for name, figure in PRINTED_ERROR.get(model, {}).items()}
        print(
            f"{model:22}", *(f"{interval(results[name][model]) + printed.get(name, ''):22}" for name in sets)
        )
    gaps = (interval(result["clustered"] - result["standard"]) for result in results.values())
    print(f"{'clustered - standard':22}", *(f"{gap:22}" for gap in gaps))

    print(f"\nCPU ms on the biquad, mean of {TIMED_RUNS} runs (printed figure)")
    print(" " * 22, *(f"{name:22}" for name in ("reservoir", "training", "testing")))
    for model, times in seconds(*sets["Biquad"]).items():
        cells = [
            ("-" if np.isnan(ours) else f"{1000 * ours:.2f}") + (f" ({1000 * theirs:.0f})" if theirs else "")
            for ours, theirs in zip(times, PRINTED_SECONDS.get(model, [None] * 3), strict=True)
        ]
        print(f"{model:22}", *(f"{cell:22}" for cell in cells))


if __name__ == "__main__":
    main()
