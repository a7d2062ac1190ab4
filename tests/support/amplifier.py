"""Simulated pulse responses of an AC-coupled amplifier with tight tolerances, and models that learn them."""

import itertools

import numpy as np

from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.diagnoser import Diagnoser, Labelled
from streamfesn.circuits.settings import CircuitSettings

DURATION, SWING = 2.048e-3, 1.55
FAULTS = ("gain_up", "droop_down", "rise_up", "gain_down")
_NOMINAL = {"gain": 1.0, "droop": 1e-3, "rise": 15e-6}
_TOLERANCE = {"gain": 0.015, "droop": 0.05, "rise": 0.05}
_keys = itertools.count()


def responses(count, seed, classes=("NF",), length=257, noise=0.01, early=0, tolerance=1, sizes=None):
    """Rows and labels. A fault multiplies what it acts on by 1.5 or 0.5, or as `sizes` say."""
    rng = np.random.default_rng(seed)
    labels = [classes[i % len(classes)] for i in range(count)]
    parts = {
        part: 1 + tolerance * share * rng.uniform(-1, 1, (count, 1)) for part, share in _TOLERANCE.items()
    }
    for i, label in enumerate(labels):
        part, _, way = label.partition("_")
        if way:
            parts[part][i] *= sizes[i] if sizes is not None else 1.5 if way == "up" else 0.5
    gain, droop, rise = (parts[part] * value for part, value in _NOMINAL.items())
    times = (np.arange(length) + early) * DURATION / (length - 1)

    def step(start):
        since = np.maximum(times - start, 0)
        return np.exp(-since / droop) - np.exp(-since / rise)

    clean = gain * (step(1001e-6) - step(101e-6))
    return clean + noise * clean.std() * rng.standard_normal(clean.shape), labels


def capture(row, simulated=False):
    return Capture(row, (len(row) - 1) / DURATION, (), simulated)


def trained_on(rows, labels, simulated=False, **settings):
    examples = [Labelled(capture(row, simulated), label) for row, label in zip(rows, labels, strict=True)]
    return Diagnoser.trained_on(examples, CircuitSettings(**settings))


def teach(diagnoser, rows, label):
    """Returns their keys."""
    keys = [f"taught {next(_keys)}" for _ in rows]
    for key, row in zip(keys, rows, strict=True):
        assert diagnoser.learn(key, capture(row), label)
    return keys


def examine(diagnoser, rows):
    return diagnoser.examine_many([capture(row) for row in rows])


def passes(diagnoser, rows):
    return sum(each.passed for each in examine(diagnoser, rows))
