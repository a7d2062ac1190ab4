"""Traffic files in, hourly readings out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from streamfesn.formats.file_options import FileOptions
from streamfesn.formats.records import Readings


def read_traffic(paths: Sequence[Path], options: FileOptions = FileOptions()) -> Readings:  # noqa: B008
    schema = {"cell": pl.String, "ts": pl.Datetime("ms", "UTC"), "value": pl.Float64}
    frame = pl.concat([pl.read_csv(path, schema_overrides=schema) for path in paths])
    frame = frame.drop_nulls().sort("ts", "cell")
    names, cell = np.unique(frame["cell"].to_numpy(), return_inverse=True)
    ts = frame["ts"].dt.epoch("s").to_numpy(writable=True)
    return Readings(names.tolist(), cell.astype(np.int32), ts, frame["value"].to_numpy(writable=True))
