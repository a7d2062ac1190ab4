"""Learn what a fleet knows before its first reading, from simulated traffic alone.

    python benchmarks/forecast_prior.py

writes streamfesn/traffic/models/fesn/prior.json: for the default and each ablation, the rules' centres, the
reservoirs, and the readouts toward which a fleet's own are shrunk. Run it after changing the model's inputs.
"""

import json

import numpy as np

from streamfesn.reservoir.fesn import rule_weights
from streamfesn.reservoir.fuzzy import FuzzyRules
from streamfesn.simulate.networks import simulated_network
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.history import KEPT_HOURS, History
from streamfesn.traffic.models.fesn import prior
from streamfesn.traffic.models.fesn.cell import CELL
from streamfesn.traffic.models.fesn.inputs import DRIVES, PREMISES, SPREAD
from streamfesn.traffic.models.fesn.network import BANDS, FEATURES, SHARED, by_rule
from streamfesn.traffic.models.fesn.panel import share_shapes
from streamfesn.traffic.models.fesn.readouts import BINS, Readouts
from streamfesn.traffic.models.fesn.runner import Runner
from streamfesn.traffic.settings import MAX_HORIZON, RULES, UNITS, ForecastSettings

NETWORKS = 100
TURNS = 11  # a cell gives examples once in so many hours, which walks round the clock
RADIUS, DENSITY = 0.8, 0.5
INPUT_SCALE = {"departure": 0.3, "height": 0.7, "slope": 0.7}  # and 0.5 for the other drives
LEAKS = (1, 1, 0.5, 0.5, 0.25, 0.25, 0.1, 0.05)  # memories from an hour to a day
PASSES = 3  # of reweighted least squares


class WholeHistory(History):
    """All of a simulated network's hours, however many."""

    def __init__(self, network):
        super().__init__(0.0, None)
        self.first, self.traffic = network.start // 3600, network.traffic.astype(np.float32)
        self.rows = np.arange(self.traffic.shape[1])
        self.open(self.rows, [f"{network.start} {row}" for row in self.rows])

    def reach(self, hour):
        """Have the rings end at this hour."""
        hours = np.arange(max(hour - KEPT_HOURS + 1, self.first), hour + 1)
        self.table["values"][self.rows[:, None], hours % KEPT_HOURS] = self.at(self.rows[:, None], hours)
        self.table["origin"][self.rows] = 3600 * hour

    def at(self, rows, hours):
        return self.traffic[np.minimum(hours - self.first, len(self.traffic) - 1), rows]


def examples_of(network, known, horizon):
    """The examples that a network gives under what is `known`, and the roots that followed."""
    history = WholeHistory(network)
    runner = Runner(ForecastSettings(horizon=horizon, holidays=network.holidays), history, known)
    cells, shared = np.zeros(len(history.rows), CELL), np.zeros(2, SHARED)
    shared["weights"], shared["spread"] = by_rule(known["weights"]), known["spread"]
    last = history.first + len(history.traffic) - 1
    for after in range(history.first - 1, last, 2 * DAY):
        share_shapes(cells, shared[1])
        history.reach(min(after + 2 * DAY, last))
        made = runner.exemplify(cells, history.rows, after, min(after + 2 * DAY, last), TURNS, shared[1:])
        made = made.take(np.flatnonzero(made["target"] <= last))
        yield made, np.sqrt(history.at(made["row"], made["target"]))


def learn(networks, rules, units, horizon=MAX_HORIZON):
    scales = np.array([INPUT_SCALE.get(name, 0.5) for name in DRIVES])
    w_in, w = rule_weights(RULES, UNITS, scales, RADIUS, DENSITY, np.random.default_rng(0))
    known = {
        "w_in": w_in * (units > 0),  # an undriven reservoir stays at zero
        "w": w,
        "leak": np.tile(LEAKS, RULES),
        "centres": np.zeros((RULES, len(PREMISES))),  # rules with one centre act as one
        "weights": np.zeros((BANDS, FEATURES)),
        "spread": np.tile([float(name == "bias") for name in SPREAD], (BANDS, 1)),
        "errors": np.full((BANDS, BINS), 1e-6),
    }
    if rules > 1:
        points = [made["premises"][::7] for each in networks for made, _ in examples_of(each, known, 1)]
        premises = FuzzyRules(RULES, len(PREMISES))
        premises.fit(np.concatenate(points).astype(np.float64))
        known["centres"] = premises.centres
    for _ in range(PASSES):
        readouts = Readouts(known, 0.9)
        for network in networks:
            examples, roots = map(np.concatenate, zip(*examples_of(network, known, horizon), strict=True))
            readouts.add(examples, np.arange(len(roots)), roots, live=False)
        weights, spread = readouts.weights()
        errors = readouts.errors.sum(axis=1)
        known |= {
            "weights": weights,
            "spread": spread,
            "errors": (errors + 1e-3) / errors.sum(axis=1, keepdims=True).clip(1),
        }
    return known


def main(variants=((RULES, UNITS), (RULES, 0), (1, UNITS), (1, 0))):
    networks = [simulated_network(seed) for seed in range(NETWORKS)]
    stored = {f"{rules}x{units}": prior.by_name(learn(networks, rules, units)) for rules, units in variants}
    prior.PATH.write_text(json.dumps(stored, separators=(",", ":")).replace('],"', '],\n"') + "\n")


if __name__ == "__main__":
    main()
