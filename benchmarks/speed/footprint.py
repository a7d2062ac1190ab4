"""Latency, memory, disk, restarts, a scrape and --help."""

import threading
import time
from statistics import median

import numpy as np

from benchmarks.speed import rig
from benchmarks.speed.report import heading, row
from tests.support.live import Subscriber, cli, wait_for
from tests.support.traffic import singly

CELLS = 100_000
KILLED_AFTER = 12  # hours: about the longest journal before a snapshot is due


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def memory(fleet):
    return fleet.total(lambda process: process.memory_info().rss)


def written(fleet):
    return fleet.total(lambda process: process.io_counters().write_bytes)


def latencies(fleet, count, pause):
    """Seconds from publishing one reading to receiving its forecast."""
    hour = fleet.next_hour()[:count]
    with Subscriber(fleet.broker.port, *(f"streamfesn/forecast/{r['cell']}" for r in hour)) as client:
        wait_for(lambda: len(client.latest) == count)
        arrived = threading.Semaphore(0)
        client.on_each(arrived.release)
        for topic, payload in singly(hour):
            time.sleep(pause)
            yield seconds(lambda: (client.publish(topic, payload), arrived.acquire()))  # noqa: B023


def run(data):
    heading("Footprint", "Measure", "Result")
    with rig.ours(CELLS, "publish_rate = 50_000") as fleet:
        daemon, base = fleet.service, memory(fleet)
        row("Memory with no cells, both processes, MB", base / 1e6)
        fleet.warm(30)
        before = written(fleet)
        fleet.run(2, batched=False)
        fleet.warm(22)
        row(
            "Written to disk over a day, snapshots included, bytes a reading",
            (written(fleet) - before) / 24 / CELLS,
        )
        row(f"Memory at {CELLS:,} cells, bytes a cell", (memory(fleet) - base) / CELLS)
        row("A scrape, ms", 1e3 * median(seconds(lambda: daemon.get("/metrics")) for _ in range(21)))

        row("A clean stop, s", seconds(daemon.stop))
        row("From there to ready, s", seconds(daemon.start))
        before = written(fleet)
        typical, worst = np.percentile(list(latencies(fleet, 1000, 0.02)), (50, 99))
        row("From one reading to its forecast: median, ms", 1e3 * typical)
        row("The same: 99th percentile, ms", 1e3 * worst)
        row("Written to disk for readings that come alone, bytes each", (written(fleet) - before) / 1000)

        daemon.stop()
        daemon.start()
        fleet.warm(KILLED_AFTER)
        daemon.kill()
        row(f"From a kill, {KILLED_AFTER} hours after a snapshot, to ready, s", seconds(daemon.start))
    row("`streamfesn --help`, s", median(seconds(lambda: cli("--help")) for _ in range(11)))
