"""Reading a history of simulated traffic from CSV, each reader in a process of its own."""

import gzip
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.report import against, heading, row

CELLS, HOURS = 20_000, 500


def write(plain, by_cell, packed):
    import polars as pl

    from streamfesn.simulate.fleet import START, simulated_traffic
    from streamfesn.wire.encode import iso

    cells = pl.DataFrame({"cell": [f"site{n // 3:04}-{n % 3 + 1}" for n in range(CELLS)]})
    with plain.open("wb") as text, gzip.open(packed, "wb", compresslevel=1) as compressed:
        for hour, values in enumerate(simulated_traffic(CELLS, HOURS, seed=7)):
            rows = cells.with_columns(ts=pl.lit(iso(START + 3600 * hour)), value=values.round(2))
            lines = rows.write_csv(include_header=hour == 0).encode()
            text.write(lines)
            compressed.write(lines)
    pl.read_csv(plain, infer_schema=False).sort("cell", maintain_order=True).write_csv(by_cell)


def ours():
    from streamfesn.files.traffic.reader import read_traffic

    return lambda path: read_traffic([path])


def peer():
    import pandas as pd

    return lambda path: pd.read_csv(path, parse_dates=["ts"])


def measured(reader, path):
    """Seconds to read, without the imports, and the process's peak memory in MB."""
    output = subprocess.check_output(
        [sys.executable, "-m", __name__, reader, path], cwd=Path(__file__).parents[2]
    )
    return map(float, output.split())


def run(data):
    heading(
        f"Reading {CELLS * HOURS:,} simulated rows",
        *("File", "Rows a second", "Seconds", "pandas.read_csv", "Peak MB", "pandas.read_csv"),
    )
    with TemporaryDirectory() as scratch:
        files = {"CSV by time": "by_time.csv", "CSV by cell": "by_cell.csv", "gzip": "by_time.csv.gz"}
        files = {name: Path(scratch, file) for name, file in files.items()}
        write(*files.values())
        for name, path in files.items():
            (seconds, peak), (their_seconds, their_peak) = measured("ours", path), measured("peer", path)
            rate = CELLS * HOURS / seconds
            row(name, rate, seconds, against(their_seconds, seconds), peak, against(their_peak, peak))


if __name__ == "__main__":
    read = {"ours": ours, "peer": peer}[sys.argv[1]]()
    start = time.perf_counter()
    count = len(read(Path(sys.argv[2])))
    elapsed = time.perf_counter() - start
    assert count == CELLS * HOURS
    # getrusage would count the parent's peak too.
    peak_kib = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(elapsed, int(peak_kib) * 1024 / 1e6)
