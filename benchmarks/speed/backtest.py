"""`streamfesn backtest` as a whole process, from a file to a file of forecasts."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.report import against, heading, row
from tests.support.live import ROOT, STREAMFESN
from tests.support.traffic import history, write_history

LAST = 168


def seconds(*command):
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True, cwd=ROOT)
    return time.perf_counter() - start


def run(data):
    heading("Backtest, whole process: seconds", "History", "streamfesn", "A SNARIMAX loop")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = {"1,000 cells × 8 weeks": write_history(folder / "fleet.csv", history(1000, 8 * 168, seed=7))}
        if data:
            files["milan"] = data.resolve() / "traffic/milan.csv.gz"
        seconds(
            *STREAMFESN, "backtest", write_history(folder / "small.csv", history(3, 400))
        )  # it compiles once
        for name, file in files.items():
            ours = seconds(*STREAMFESN, "backtest", file, "--last", LAST, "--forecasts", folder / "ours.csv")
            theirs = seconds(
                sys.executable, "-m", "benchmarks.speed.peer_backtest", file, LAST, folder / "peer.csv"
            )
            row(name, ours, against(theirs, ours))
