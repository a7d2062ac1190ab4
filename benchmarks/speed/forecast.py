"""From five weeks of history to tomorrow's forecast: the whole command, and the daemon's ways to it."""

import os
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.speed import rig
from benchmarks.speed.backtest import seconds
from benchmarks.speed.report import against, heading, row
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.fleet import Fleet
from streamfesn.wire.encode import iso
from tests.support.live import STREAMFESN

CELLS, HOURS = 10_000, 5 * 168
PEER = sys.executable, Path(__file__).with_name("peer_forecast.py")


def write(path, traffic):
    cells = pl.DataFrame({"cell": [f"c{n}" for n in range(traffic.shape[1])]})
    hours = (
        cells.with_columns(ts=pl.lit(iso(START + 3600 * hour)), value=values.round(2))
        for hour, values in enumerate(traffic)
    )
    pl.concat(hours).write_csv(path)
    return path


def learning(traffic):
    """Seconds for a fleet that has its newest hour to learn the others, and then all of them again."""
    fleet = Fleet()
    rows = fleet.rows([f"c{n}" for n in range(traffic.shape[1])])
    start = time.perf_counter()
    for hour in (len(traffic) - 1, *range(len(traffic) - 1)):
        fleet.take(rows, np.full(len(rows), START + 3600 * hour), traffic[hour])
    fleet.catch_up()
    backfill, state = time.perf_counter() - start, fleet.state()
    state["learned"]["fingerprint"] = "other code"
    start = time.perf_counter()
    Fleet.from_state(state).catch_up()
    return backfill, time.perf_counter() - start


def published(file):
    """Seconds from the command's start until a new daemon has it all on disk, and has every forecast."""
    with rig.ours(1) as daemon:
        spent = seconds(*STREAMFESN, "publish", file, "--broker", daemon.broker.url)
        assert not daemon.service.metric("pending_cells")
    return spent


def run(data):
    heading(f"{CELLS:,} cells × 5 weeks: seconds", "Work", "streamfesn", "mlforecast")
    traffic = simulated_traffic(CELLS, HOURS, seed=7)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        file, out = write(folder / "fleet.csv", traffic), folder / "out.csv"
        ours = median(seconds(*STREAMFESN, "forecast", file, "--out", out) for _ in range(3))
        row("`forecast`, whole process", ours, against(seconds(*PEER, file, out), ours))
        row("`publish` to a daemon", median(published(file) for _ in range(3)), "")
        learning(traffic[:200, :20])  # it compiles once
        for work, spent in zip(("A backfill", "Learning again"), learning(traffic), strict=True):
            row(work, spent, "")
        small = data / "traffic/milan.csv.gz" if data else write(folder / "small.csv", traffic[:720, :25])
        os.environ["NUMBA_CACHE_DIR"] = str(folder / "compiled")
        for work in ("The first `forecast` of 25 cells after an install", "A later one"):
            row(work, seconds(*STREAMFESN, "forecast", small.resolve(), "--out", out), "")
        del os.environ["NUMBA_CACHE_DIR"]
