"""python -m benchmarks.speed [--data FOLDER] [ROW ...]: the data folder adds milan to the backtest rows."""

import argparse
import os
from importlib import import_module
from pathlib import Path

ROWS = ("model", "circuits", "daemon", "exports", "forecast", "backtest", "files", "footprint")

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for us and the peers alike
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, help="a folder with traffic/milan.csv.gz")
parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; default: all")
arguments = parser.parse_args()
for row in arguments.rows or ROWS:
    import_module(f"benchmarks.speed.{row}").run(arguments.data)
