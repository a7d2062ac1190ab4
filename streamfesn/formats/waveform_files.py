"""Waveform files in, evenly sampled waveforms out."""

from pathlib import Path

import polars as pl

from streamfesn.formats.records import Waveform


def holds_waveforms(path: Path, encoding: str | None = None) -> bool:
    return "label" in pl.read_csv(path, n_rows=1).columns


def read_waveforms(path: Path, channel: str | None = None, encoding: str | None = None) -> list[Waveform]:
    frame = pl.read_csv(path, infer_schema=False)
    ids = frame["id"] if "id" in frame else [f"{path.name}:{n + 1}" for n in range(len(frame))]
    labels = frame["label"] if "label" in frame else [None] * len(frame)
    samples = frame.drop("id", "label", strict=False).cast(pl.Float64).to_numpy(order="c", writable=True)
    return [Waveform(id, row, None, label) for id, row, label in zip(ids, samples, labels, strict=True)]
