"""Rerun the experiments of "Fuzzy Echo State Networks" (Peng, Wang and Peng, 2011), beside its figures.

    python benchmarks/fuzzy_paper.py DATA [--runs 50]

DATA holds traffic/milan.csv.gz. NRMSE is the RMSE over the standard deviation of a cell's training hours.

Where the paper is silent, we chose:

- uniform reservoir weights with 20% of links present, no bias and no output feedback;
- a leak rate of 0.5, a washout of 50 steps, and an exponent of 2 in fuzzy c-means;
- a ridge of 0.001, where the paper has none; without it the FESN is the worst of the models;
- the last five of x as the BP network's inputs, and L-BFGS to train it;
- traffic divided by the cell's mean, and a fed-back prediction held to twice the cell's peak.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from streamfesn.files.options import FileOptions
from streamfesn.files.traffic.reader import read_traffic
from streamfesn.reservoir.models import ESN, FESN, TS
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.models.paper import REACH, TRAINING_HOURS, Recipe
from streamfesn.traffic.settings import ForecastSettings

POINTS = 500  # to train, and as many to test
WASHOUT = 50
SYSTEM = {"units": 30, "radius": 0.75, "input_scale": 0.2, "bias_scale": 0, "standardize": False}
RIDGE = 1e-3
TRAFFIC_SEEDS = 5


class BP:
    """The paper's 5-7-1 tanh network, on the last five inputs."""

    def __init__(self, seed):
        self.network = MLPRegressor(
            hidden_layer_sizes=(7,),
            activation="tanh",
            solver="lbfgs",
            tol=1e-8,
            max_iter=500,
            random_state=seed,
        )

    def fit(self, x, y):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.network.fit(self.lagged(x), y)
        return self

    def rewind(self):
        return self

    def predict(self, x):
        return self.network.predict(self.lagged(x))

    @staticmethod
    def lagged(x):
        return sliding_window_view(np.r_[np.zeros(4), x], 5)


# Each model, with the training error, test error and training seconds of Table 1.
MODELS = {
    "FESN, leaky": (lambda s, r: FESN(rules=2, leak=0.5, ridge=r, seed=s, **SYSTEM), 0.0298, 0.0178, 0.5823),
    "FESN, tanh": (lambda s, r: FESN(rules=2, ridge=r, seed=s, **SYSTEM), 0.0285, 0.00056, 0.4680),
    "ESN": (lambda s, r: ESN(ridge=r, seed=s, **SYSTEM), 0.0301, 0.5194, 0.1463),
    "TS": (lambda s, r: TS(rules=2, ridge=r, standardize=False), 0.0308, 0.0245, 0.02875),
    "BP": (lambda s, r: BP(s), 0.0343, 0.0363, 1.8946),
}


def system_9():
    """The input x and the clean response v of equation (9)."""
    x = 0.75 * np.sin(np.pi * np.arange(2 * POINTS) / 180)
    v = [0.1]
    for drive in x:
        v.append((-0.9 * v[-1] + drive) / (1 + v[-1] ** 2))
    return x, np.array(v[1:])


def rmse(found, truth):
    return float(np.sqrt(np.mean((found - truth) ** 2)))


def trial(make, seed, ridge=RIDGE):
    """One run's training error, test error against the noisy and the clean signal, and CPU seconds."""
    x, clean = system_9()
    noisy = clean + np.random.default_rng([seed, 9]).uniform(-0.05, 0.05, len(x))
    started = time.process_time()
    model = make(seed, ridge).fit(x[:POINTS], noisy[:POINTS])
    seconds = time.process_time() - started
    found = model.rewind().predict(x)
    train, test = slice(WASHOUT, POINTS), slice(POINTS, None)
    return (
        rmse(found[train], noisy[train]),
        rmse(found[test], noisy[test]),
        rmse(found[test], clean[test]),
        seconds,
    )


def show(*cells):
    print("|", " | ".join(cells), "|")


def header(*cells):
    show(*cells)
    show(*["---"] * len(cells))


def table_1(runs):
    print(f"Table 1: RMSE on system (9), mean ± standard deviation of {runs} runs\n")
    header(
        *("Model", "Train, printed", "Train", "Test, printed", "Test, clean", "Test, noisy"),
        *("Test, clean, no ridge", "Seconds, printed", "Seconds"),
    )
    for name, (make, printed_train, printed_test, printed_seconds) in MODELS.items():
        trial(make, 0)  # compiles
        train, noisy, clean, seconds = np.transpose([trial(make, seed) for seed in range(runs)])
        bare = "" if name == "BP" else f"{np.mean([trial(make, seed, 0)[2] for seed in range(runs)]):.4f}"
        show(
            *(name, f"{printed_train}", f"{train.mean():.4f}", f"{printed_test}"),
            *(f"{clean.mean():.4f} ± {clean.std():.4f}", f"{noisy.mean():.4f}", bare),
            *(f"{printed_seconds}", f"{seconds.mean():.4f}"),
        )


def read_cells(path):
    """Each cell's first 720 hours, for the cells that have them all."""
    readings = read_traffic([path], FileOptions())
    for cell in range(len(readings.names)):
        ts, value = (
            column[readings.cell == cell][: TRAINING_HOURS + 24] for column in (readings.ts, readings.value)
        )
        if len(ts) == TRAINING_HOURS + 24 and (np.diff(ts) == 3600).all():
            yield ts, value


def default_model(cells):
    """The default fleet's hour-ahead forecasts while it learns, and its forecast of the test day."""
    fleet = Fleet(ForecastSettings(timezone="Europe/Rome"))
    rows = fleet.rows([str(cell) for cell in range(len(cells))])
    ts, values = (np.transpose(column) for column in zip(*cells, strict=True))
    hour_ahead = []
    for hour in range(TRAINING_HOURS):
        fleet.learn(rows, ts[hour], values[hour])
        hour_ahead.append(fleet.forecast(rows).yhat[:, 0])
    return np.hstack([np.transpose(hour_ahead)[:, REACH + WASHOUT - 1 : -1], fleet.forecast(rows).yhat])


def traffic_experiment(path, runs):
    cells = list(read_cells(path))
    series = np.array([value for _, value in cells])
    first = REACH + WASHOUT

    def recipe(leak, seed):
        model = Recipe(leak, seed)
        return [model.predict(model.fit(known), known, first, 24) for known in series[:, :TRAINING_HOURS]]

    found = {
        "The paper's recipe, tanh": [recipe(1.0, seed) for seed in range(runs)],
        "The paper's recipe, leaky": [recipe(0.5, seed) for seed in range(runs)],
        "Same hour yesterday": [series[:, first - 24 : -24]],
        "The default model": [default_model(cells)],
    }
    print(f"\nTraffic: NRMSE over {len(cells)} cells of {path.name}, mean (variance); {runs} seeds\n")
    header(
        "Model", "Train, one hour ahead", "Test, the next 24 hours", "Test MAE against same hour yesterday"
    )
    show("Printed, on 131 private cells", "0.253 (0.0066)", "0.3201 (0.0202)", "")
    naive = np.abs(series[:, -48:-24] - series[:, -24:]).mean(axis=1)
    for name, predictions in found.items():
        errors = np.array(predictions) - series[:, first:]  # (runs, cells, hours)
        parts = errors[..., :-24], errors[..., -24:]
        nrmse = [np.sqrt((part**2).mean(axis=2) / series[:, :TRAINING_HOURS].var(axis=1)) for part in parts]
        ratio = np.exp(np.log(np.abs(parts[1]).mean(axis=2) / naive).mean())
        show(name, *(f"{e.mean():.3f} ({e.var():.4f})" for e in nrmse), f"{ratio:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=50)
    arguments = parser.parse_args()
    milan = arguments.data / "traffic" / "milan.csv.gz"
    if not milan.is_file():
        parser.error(f"{milan} does not exist")
    table_1(arguments.runs)
    traffic_experiment(milan, min(arguments.runs, TRAFFIC_SEEDS))


if __name__ == "__main__":
    main()
