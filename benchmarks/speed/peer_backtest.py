"""The backtest's peer: a river SNARIMAX loop. Arguments: the file, the hours to forecast from, the output."""

import csv
import gzip
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.speed.peers import snarimax

source, last, target = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
series = defaultdict(list)
with (gzip.open if source.endswith(".gz") else open)(source, "rt") as file:
    next(file)
    for cell, ts, value in csv.reader(file):
        series[cell].append((ts, float(value)))
with target.open("w") as out:
    for cell, readings in series.items():
        peer = snarimax()
        for remaining, (ts, value) in zip(range(len(readings) - 1, -1, -1), readings, strict=True):
            peer.learn(value)
            if 0 < remaining <= last and peer.seen > 25:
                out.writelines(f"{cell},{ts},{h},{y:.5g}\n" for h, y in enumerate(peer.model.forecast(24), 1))
