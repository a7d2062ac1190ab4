"""Helpers for tests of the file readers."""

from datetime import UTC, datetime
from pathlib import Path

from streamfesn.files.options import FileOptions
from streamfesn.files.traffic.reader import read_traffic

SAMPLES = Path(__file__).parents[1] / "samples"


def saved(folder, content, name="file.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def hours(*paths, **options):
    """The readings as (cell, "2026-03-14 10:00" in UTC, value)."""
    readings = read_traffic(paths, FileOptions(**options))
    return [
        (readings.names[cell], f"{datetime.fromtimestamp(ts, UTC):%F %R}", value)
        for cell, ts, value in zip(readings.cell, readings.ts.tolist(), readings.value.tolist(), strict=True)
    ]
