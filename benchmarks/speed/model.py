"""Learn a reading and forecast the horizon."""

import time

import numpy as np

from benchmarks.speed import peers
from benchmarks.speed.report import against, heading, row
from streamfesn.estimators import FESNForecaster
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.settings import ForecastSettings

PEERS = {"reservoirpy": peers.Reservoirpy, "SNARIMAX": peers.snarimax, "HoltWinters": peers.holt_winters}
PEER_CELLS = 200  # fewer than ours, which is kinder to their use of the cache


def microseconds(step, traffic, timed_hours):
    """The time for a reading, over the last hours: whole days, so that the scheduled solves are in."""
    for hour, values in enumerate(traffic):
        if hour == len(traffic) - timed_hours:
            start = time.perf_counter()
        step(hour, values)
    return (time.perf_counter() - start) / (timed_hours * len(traffic[0])) * 1e6


def fleet_cost(cells, horizon, days):
    fleet = Fleet(ForecastSettings(horizon=horizon))
    rows = fleet.rows([f"c{cell}" for cell in range(cells)])

    def step(hour, values):
        fleet.learn(rows, np.full(cells, START + 3600 * hour), values)
        fleet.forecast(rows)

    return microseconds(step, simulated_traffic(cells, 24 * days, seed=7), 24 * max(days // 4, 1))


def peer_cost(make, cells, horizon, days):
    models = [make(horizon) for _ in range(cells)]

    def step(hour, values):
        for model, value in zip(models, values, strict=True):
            model.update(hour, value)

    return microseconds(step, simulated_traffic(cells, 24 * days, seed=7).tolist(), 24 * (days - 2))


def one_cell_cost(days):
    model = FESNForecaster()

    def step(hour, values):
        model.learn_one(values[0])
        model.forecast(24)

    return microseconds(step, simulated_traffic(1, 24 * days, seed=7).tolist(), 24 * (days - 14))


def run(data):
    heading("Learn and forecast: µs a reading", "Cells", "Horizon", "streamfesn", *PEERS)
    for horizon, fleets in (
        (24, ((100, 56), (10_000, 28), (100_000, 16), (1_000_000, 4))),
        (168, ((100, 56), (10_000, 28), (100_000, 12))),
    ):
        theirs = [peer_cost(make, PEER_CELLS, horizon, 4) for make in PEERS.values()]
        for cells, days in fleets:
            ours = fleet_cost(cells, horizon, days)
            row(cells, horizon, ours, *(against(cost, ours) for cost in theirs))
    ours = one_cell_cost(365)
    row(
        "1, through river", 24, ours, *(against(peer_cost(make, 1, 24, 365), ours) for make in PEERS.values())
    )
