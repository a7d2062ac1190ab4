"""The forecasting peers, a model a cell, each with `update(hour, value) -> forecast`.

They give no intervals and store nothing. Imports are inside, so that a peer's process pays only for its own.
"""

import math
from collections import deque
from functools import cache

import numpy as np


@cache
def _shared_reservoir():
    """One set of dense weights for all cells: quicker than reservoirpy's sparse default at this size."""
    from reservoirpy.nodes import Reservoir

    reservoir = Reservoir(120, sr=0.9, lr=0.5, rc_connectivity=1.0, input_connectivity=1.0, seed=0)
    reservoir.initialize(np.zeros(3))
    return reservoir


class Reservoirpy:
    """120 units, and RLS with an output for each step."""

    def __init__(self, horizon=24):
        from reservoirpy.nodes import RLS

        self.readout = RLS(alpha=1.0)
        self.readout.initialize(np.zeros(120), np.zeros(horizon))
        self.states = deque([np.zeros(120)] * horizon, maxlen=horizon)
        self.targets = np.zeros(horizon)

    def update(self, hour, value):
        reservoir, angle = _shared_reservoir(), hour * math.tau / 24
        self.targets[:-1], self.targets[-1] = self.targets[1:], math.log1p(value)
        self.readout.partial_fit(self.states[0][None], self.targets[None])
        reservoir.state = {"out": self.states[-1]}
        self.states.append(
            reservoir.step(np.array([self.targets[-1] / 10, math.sin(angle), math.cos(angle)]))
        )
        return np.expm1(self.readout.step(self.states[-1]).clip(0, 40))


class River:
    def __init__(self, model, horizon):
        self.model, self.horizon, self.seen = model, horizon, 0

    def learn(self, value):
        self.model.learn_one(value)
        self.seen += 1

    def update(self, hour, value):
        self.learn(value)
        return self.model.forecast(self.horizon) if self.seen > 25 else None  # it needs a season first


def snarimax(horizon=24):
    from river import time_series

    return River(time_series.SNARIMAX(p=2, d=0, q=1, m=24, sp=1, sd=1), horizon)


def holt_winters(horizon=24):
    from river import time_series

    return River(time_series.HoltWinters(alpha=0.2, beta=0.001, gamma=0.2, seasonality=24), horizon)
