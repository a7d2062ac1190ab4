"""`streamfesn backtest` as a whole process, from a file to a file of forecasts."""

import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.speed.report import against, heading, row
from tests.support.live import ROOT, STREAMFESN
from tests.support.traffic import history, write_history

ORIGINS = {"every hour": 10**6, "the last week": 168}


def seconds(*command):
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True, cwd=ROOT)
    return time.perf_counter() - start


def run(data):
    heading("Backtest, whole process: seconds", "History", "Origins", "streamfesn", "A SNARIMAX loop")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = {"1,000 cells × 8 weeks": write_history(folder / "fleet.csv", history(1000, 8 * 168, seed=7))}
        if data:
            files["milan"] = data.resolve() / "traffic/milan.csv.gz"
        seconds(
            *STREAMFESN, "backtest", write_history(folder / "small.csv", history(3, 400))
        )  # it compiles once
        for (name, file), (origins, last) in product(files.items(), ORIGINS.items()):
            command = *STREAMFESN, "backtest", file, "--last", last, "--forecasts", folder / "out.csv"
            ours = median(seconds(*command) for _ in range(3))
            peer = sys.executable, "-m", "benchmarks.speed.peer_backtest", file, last, folder / "out.csv"
            row(name, origins, ours, against(seconds(*peer), ours))
