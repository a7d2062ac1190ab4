"""Learn what a fleet knows before its first reading, from simulated traffic alone.

    python benchmarks/forecast_prior.py

writes streamfesn/traffic/models/fesn/prior.json: for the default and each ablation, the rules' centres, the
reservoirs, and the readouts toward which a fleet's own are shrunk. Run it after changing the model's inputs.
"""

import json
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from streamfesn.reservoir.fesn import rule_weights
from streamfesn.reservoir.fuzzy import FuzzyRules
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.history import FRESH, NEVER, History
from streamfesn.traffic.models.fesn import inputs, network, prior
from streamfesn.traffic.models.fesn.model import SharedModel
from streamfesn.traffic.models.fesn.readouts import BINS, Readouts
from streamfesn.traffic.settings import MAX_HORIZON, RULES, UNITS, ForecastSettings

HOURS = 840
NETWORKS, CELLS = 60, 12  # each network has its own character, and starts at its own hour of the week
RADIUS, DENSITY = 0.8, 0.5
INPUT_SCALE = (0.5, 0.5, 0.3, 0.5, 0.7, 0.7)  # of a bias, the residual, its size, the level and the clock
LEAKS = (1, 1, 0.5, 0.5, 0.25, 0.25, 0.1, 0.05)  # memories from an hour to a day
PASSES = 3  # of reweighted least squares


def wander(rng, memory):
    """Autoregressive noise (hours, cells) of unit variance."""
    keep = np.exp(-1 / memory)
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.normal(size=(HOURS + 500, CELLS)), axis=0)[500:]


def simulated_network(rng, start):
    """Traffic (hours, cells), from smooth city totals to small cells where one user shows."""

    def between(low, high):
        return np.exp(rng.uniform(np.log(low), np.log(high)))

    clean = simulated_traffic(CELLS, HOURS, int(rng.integers(2**31)), start, noise=0, events=0)
    daily = np.tile(clean.reshape(-1, 24, CELLS).mean(axis=0), (HOURS // 24, 1))
    week = 2 * rng.uniform(0, 1) ** 2 * rng.uniform(0.3, 1.6, CELLS)  # mostly mild, at times very strong
    shape = (week * np.log(clean) + (1 - week) * np.log(daily)) * rng.uniform(0.5, 1.4)
    shape -= shape.mean(axis=0)

    rough = between(0.015, 0.6) * np.exp(rng.normal(0, 0.3, CELLS))
    slow = np.minimum(rough, 0.15)
    noise = between(0.1, 1) ** (1 - min(rough.mean() / 0.3, 1)) * rng.standard_t(6, (HOURS, CELLS)) * 0.7
    noise += between(0.3, 1) * wander(rng, between(1, 6))
    log = shape + rough * noise * np.exp(-rng.uniform(0, 0.4) * shape + 0.25 * wander(rng, 100))
    log += slow * between(0.15, 1) * wander(rng, between(8, 40))
    log += slow * between(0.3, 1.5) * wander(rng, between(100, 500))
    log += slow * between(0.05, 0.6) * wander(rng, between(10, 200)) * shape / shape.std(axis=0)
    restless = between(0.15, 0.8)
    for phase in range(0, 24, 3):  # habits at each time of day drift over days and weeks
        near = np.exp(-0.5 * (((np.arange(HOURS) - phase + 12) % 24 - 12) / 1.8) ** 2)
        log += restless * slow * near[:, None] * wander(rng, between(50, 500))
    weekday = np.tile(wander(rng, between(2, 12))[:168], (HOURS // 168, 1))  # and each weekday has its own
    log += slow * between(0.15, 0.8) * weekday
    log += np.linspace(0, 1, HOURS)[:, None] * rng.normal(0, between(0.02, 0.3), CELLS)

    for cell in log.T:
        for _ in range(rng.poisson(2)):  # crowds
            at, length = rng.integers(HOURS), rng.integers(1, 6)
            cell[at : at + length] += 0.2 + rng.exponential(0.3)
        for _ in range(rng.poisson(0.5)):  # outages, and a neighbour's
            at = rng.integers(HOURS)
            cell[at : at + int(between(3, 60))] += rng.choice([-2.5, -1, -0.5, 0.4]) * rng.uniform(0.5, 1.2)
        for _ in range(rng.poisson(0.35)):  # lasting shifts
            cell[rng.integers(HOURS) :] += rng.normal(0, 0.5)
    traffic = np.exp(log)
    if rng.random() < 0.05:  # so quiet that many hours are empty
        traffic *= rng.poisson(traffic * between(0.1, 2))
    return traffic


def lessons(networks, settings, known):
    """The examples that the networks give under what is `known`, and the roots that followed."""
    examples, roots = [], []
    for start, traffic in networks:
        history = History(0.0, None)
        history.open(np.arange(CELLS), [""] * CELLS)
        ts = np.repeat(start + 3600 * np.arange(HOURS), CELLS)
        readings = np.tile(np.arange(CELLS), HOURS), ts, traffic.ravel(), np.zeros(traffic.size, np.uint8)
        size = traffic.size
        history.admit(
            readings, NEVER, None, np.empty(size, np.uint8), np.empty(size, np.int64), np.empty(size, FRESH)
        )
        made = SharedModel(settings, history, known).examples(np.arange(CELLS))[::5]
        values = history.at(made["row"], made["target"])
        examples.append(made[~np.isnan(values)])
        roots.append(np.sqrt(values[~np.isnan(values)]))
    return np.concatenate(examples), np.concatenate(roots)


def learn(networks, rules, units):
    settings = ForecastSettings(horizon=MAX_HORIZON, rules=rules, units=units)
    w_in, w = rule_weights(RULES, UNITS, np.array(INPUT_SCALE), RADIUS, DENSITY, np.random.default_rng(0))
    known = {
        "w_in": w_in * (units > 0),  # an undriven reservoir stays at zero
        "w": w,
        "leak": np.tile(LEAKS, RULES),
        "centres": np.zeros((RULES, inputs.PREMISES)),  # rules with one centre act as one
        "weights": np.zeros((network.BANDS, network.FEATURES)),
        "spread": np.eye(1, inputs.DOUBTS).repeat(network.BANDS, axis=0),
        "errors": np.full((network.BANDS, BINS), 1e-6),
    }
    if rules > 1:
        premises = FuzzyRules(RULES, inputs.PREMISES)
        premises.fit(lessons(networks, settings, known)[0]["premises"][::50].astype(np.float64))
        known["centres"] = premises.centres
    for _ in range(PASSES):
        readouts = Readouts(known, settings.level)
        examples, roots = lessons(networks, settings, known)
        readouts.add(examples, np.arange(len(roots)), roots, live=False)
        solved, errors = readouts.solve(), readouts.errors.sum(axis=1)
        known |= {
            "weights": solved["weights"],
            "spread": solved["spread"],
            "errors": (errors + 1e-3) / errors.sum(axis=1, keepdims=True).clip(1),
        }
    return known


def main(variants=((RULES, UNITS), (RULES, 0), (1, UNITS), (1, 0))):
    rng = np.random.default_rng(0)
    starts = START + 3600 * rng.integers(168, size=NETWORKS)
    networks = [(start, simulated_network(rng, int(start))) for start in starts]
    lines = []
    for rules, units in variants:
        for name, array in learn(networks, rules, units).items():
            rounded = np.asarray(array, np.float64).round(5).tolist()
            lines.append(f'"{rules}x{units} {name}":{json.dumps(rounded, separators=(",", ":"))}')
    Path(prior.__file__).with_name("prior.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
