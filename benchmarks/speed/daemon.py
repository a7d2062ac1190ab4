"""The daemon through Mosquitto: durable, with default pacing, all its processes counted."""

import time

from benchmarks.speed import rig
from benchmarks.speed.report import against, heading, row

PEER_CELLS = 5_000  # at 100,000 its models would take 16 GB
WARM, LIVE = 30, 20  # hours. Those that are timed lie within the last day, so that alerts are judged too
FLEETS = ((100, 24), (5_000, 24), (20_000, 24), (100_000, 24), (10_000, 168))


def run(data):
    for batched, title, readings in ((False, "A message a cell", 40_000), (True, "Batches", 240_000)):
        heading(
            f"{title}, each way", "Cells", "Horizon", "CPU µs a cell", "Seconds an hour", "The paho script"
        )
        with rig.peer(PEER_CELLS) as peer:
            peer.run(1, batched)  # it makes its models
            theirs, _ = peer.run(2, batched)
        for cells, horizon in FLEETS:
            config = f"horizon = {horizon}\nbatch_forecasts = {str(batched).lower()}"
            with rig.ours(cells, config, 3600 * (int(time.time()) // 3600 - WARM - LIVE)) as ours:
                ours.warm(WARM)
                cpu, seconds = ours.run(min(max(readings // cells, 1), LIVE), batched)
            row(cells, horizon, cpu, seconds, against(theirs, cpu) if horizon == 24 else "")
