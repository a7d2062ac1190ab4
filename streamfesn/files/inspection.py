"""How a file is read, as plain data for JSON."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from streamfesn.files.options import FileOptions
from streamfesn.files.skips import Skips
from streamfesn.files.traffic.reader import read_files
from streamfesn.files.traffic.table import TrafficTable
from streamfesn.files.waveforms.reader import waveform_files
from streamfesn.files.waveforms.scope import ScopeExport
from streamfesn.wire.encode import iso
from streamfesn.wire.records import Readings

_LISTED = 10  # names, gaps and hours shown of any number


def describe_traffic(paths: Sequence[Path], options: FileOptions) -> dict[str, Any]:
    found = read_files(paths, options)
    hours, periods = found.hours, Counter(found.periods.tolist())
    return {
        "holds": "traffic",
        "files": len(found.bodies),
        **_describe_table(found.bodies[0].table),
        "timezone": options.timezone,
        "stamp": found.bodies[0].table.layout.stamp,
        "period_s": periods.most_common(1)[0][0],
        **({"cells_by_period_s": dict(periods.most_common(_LISTED))} if len(periods) > 1 else {}),
        "rollup": found.rollup,
        "cells": len(found.first.names),
        "cell_names": found.first.names[:_LISTED],
        "readings": sum(body.size for body in found.bodies),
        "missing_values": found.missing,
        "hours": len(hours),
        "span": {"first": iso(int(hours.ts[0])), "last": iso(int(hours.ts[-1]))} if len(hours) else None,
        "gaps": _gaps(hours),
        "skipped": list(found.skips.by_reason.values()),
        "first_readings": _first(found.first),
        "first_hours": _first(hours),
    }


def _describe_table(table: TrafficTable) -> dict[str, Any]:
    layout = table.layout

    def names(*columns: int | None) -> list[str]:
        return [layout.names[n] for n in columns if n is not None]

    columns = {
        "cell": names(*layout.cell),
        "site": names(layout.site),
        "time": names(*layout.time),
        "period": names(layout.period, layout.end)[:1],
        "counter": names(layout.counter),
        "value": names(*layout.values[:_LISTED]),
        "capacity": names(layout.capacity),
        "unused": names(*layout.spare[: 4 * _LISTED]),
    }
    found = {
        "format": table.grid.kind,
        "separator": table.grid.separator,
        "sheet": table.grid.sheet,
        "layout": "wide" if layout.wide else "long" if layout.cell else "single series",
        "columns": {role: names for role, names in columns.items() if names},
    }
    return {key: value for key, value in found.items() if value is not None}


def _first(readings: Readings) -> list[dict[str, Any]]:
    return [
        {"cell": readings.names[cell], "start_utc": iso(int(ts)), "value": float(value)}
        for cell, ts, value in zip(readings.cell[:_LISTED], readings.ts, readings.value, strict=False)
    ]


def _gaps(hours: Readings) -> dict[str, Any]:
    """The hours that are missing between each cell's first and last."""
    keys = np.sort(hours.cell.astype(np.int64) << 32 | hours.ts)
    steps = np.diff(keys)
    at = np.flatnonzero((steps > 5400) & (np.diff(keys >> 32) == 0))
    lengths = np.round(steps[at] / 3600).astype(int) - 1
    longest = [
        {
            "cell": hours.names[keys[at[n]] >> 32],
            "from": iso(int(keys[at[n]] & 0xFFFFFFFF) + 3600),
            "hours": int(lengths[n]),
        }
        for n in np.argsort(-lengths, kind="stable")[:_LISTED]
    ]
    return {"count": len(at), "missing_hours": int(lengths.sum()), "longest": longest}


def describe_waveforms(
    paths: Sequence[Path], channel: str | None, encoding: str | None, label: str | None
) -> dict[str, Any]:
    """All the files are counted, and the first waveform's last probe is shown."""
    skips = Skips()
    files = [file for path in paths for file in waveform_files(path, skips, channel, encoding, label)]
    waveforms = [waveform for file in files for waveform in file.waveforms]
    form, first = files[0].form, waveforms[0]
    found: dict[str, Any] = {
        "holds": "waveforms",
        "files": len(files),
        "layout": "capture" if isinstance(form, ScopeExport) else "table",
        "waveforms": len(waveforms),
        "labels": dict(Counter(waveform.label for waveform in waveforms if waveform.label)),
        "skipped": list(skips.by_reason.values()),
        "id": first.id,
        "probes": form.probes,
    }
    if not isinstance(form, ScopeExport):
        columns: dict[str, Any] = {role: form.names[n] for role, n in form.roles.items()}
        used = {*form.samples, *form.roles.values()}
        columns["samples"] = len(form.samples)
        columns["unused"] = [name for n, name in enumerate(form.names) if name and n not in used]
        return found | {"columns": columns, "rate_hz": first.rate_hz, "samples": first.by_probe[-1].tolist()}
    found |= {"channels": form.channels, "channel": form.probes[-1], "rate_hz": form.rate_hz}
    if form.times is not None:
        found |= {"t0_s": _rounded(form.times[0]), "span_s": _rounded(form.times[-1] - form.times[0])}
        if form.rate_hz is None:
            found["resampled"] = {"rate_hz": first.rate_hz, "count": first.by_probe.shape[1]}
            found["times_s"] = form.times.tolist()
    return found | {"samples": form.samples[-1].tolist()}


def _rounded(seconds: float) -> float:
    return float(f"{seconds:.12g}")
