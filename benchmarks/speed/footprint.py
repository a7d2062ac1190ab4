"""Latency, memory, disk, restarts, a scrape and --help."""

import threading
import time
from statistics import median

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.speed import rig
from benchmarks.speed.report import heading, row
from tests.support.live import Subscriber, cli, program, wait_for
from tests.support.traffic import singly
from tests.web.conftest import OFFLINE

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


def latencies(fleet, count):
    """Seconds from publishing one reading to another client's receiving its forecast."""
    hour, port = fleet.next_hour()[:count], fleet.broker.port
    topics = [f"streamfesn/forecast/{reading['cell']}" for reading in hour]
    with Subscriber(port, *topics) as listener, Subscriber(port, "nothing") as collector:
        wait_for(lambda: len(listener.latest) == count)
        arrived = threading.Semaphore(0)
        listener.on_each(arrived.release)
        for topic, payload in singly(hour):
            time.sleep(0.02)
            yield seconds(lambda: (collector.publish(topic, payload), arrived.acquire()))  # noqa: B023


def trickle(fleet):
    """Bytes written a reading, when they go on coming one by one."""
    messages = singly(fleet.next_hour()[:6500])
    with Subscriber(fleet.broker.port, "nothing") as collector:
        for count, (topic, payload) in enumerate(messages):
            if count == 5500:
                before = written(fleet)
            collector.publish(topic, payload)
            time.sleep(0.01 if count < 5500 else 0.05)
    return (written(fleet) - before) / 1000


def page_seconds(url):
    """From navigating in a new tab to the first chart drawn."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)
        for _ in range(5):
            with browser.new_page() as page:
                yield seconds(
                    lambda: (page.goto(f"{url}/#stream=traffic"), page.locator(".plot svg").first.wait_for())
                )


def run(data):
    heading("Footprint", "Measure", "Result")
    with rig.ours(CELLS, "publish_rate = 50_000") as fleet:
        daemon = fleet.service
        daemon.stop()  # the first start may have compiled
        daemon.start()
        base = memory(fleet)
        row("Memory with no cells, both processes, MB", base / 1e6)
        fleet.warm(30)
        before = written(fleet)
        fleet.run(2, batched=False)
        fleet.warm(22)
        row(
            "Written to disk over a day, snapshots included, bytes a reading",
            (written(fleet) - before) / 24 / CELLS,
        )
        time.sleep(6)
        row(f"Memory at {CELLS:,} cells, bytes a cell", (memory(fleet) - base) / CELLS)
        row("A scrape, ms", 1e3 * median(seconds(lambda: daemon.get("/metrics")) for _ in range(21)))
        row("The status page in Chromium, ms", 1e3 * median(page_seconds(daemon.url)))

        row("A clean stop, s", seconds(daemon.stop))
        row("From there to ready, s", seconds(daemon.start))
        before = written(fleet)
        typical, worst = np.percentile(list(latencies(fleet, 1000)), (50, 99))
        row("From one reading to its forecast: median, ms", 1e3 * typical)
        row("The same: 99th percentile, ms", 1e3 * worst)
        row("Written to disk for those lone readings, bytes each", (written(fleet) - before) / 1000)
        row("The same in a lasting trickle of 20 a second", trickle(fleet))

        daemon.stop()
        daemon.start()
        fleet.warm(KILLED_AFTER)
        daemon.kill()
        row(f"From a kill, {KILLED_AFTER} hours after a snapshot, to ready, s", seconds(daemon.start))
    row("`streamfesn --help`, s", median(seconds(lambda: cli("--help")) for _ in range(11)))
