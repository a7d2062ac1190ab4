"""A daemon, or its peer, on a real Mosquitto, fed a simulated fleet hour by hour."""

import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from streamfesn.simulate.fleet import START, simulated_traffic
from tests.support.engine import readings
from tests.support.live import ROOT, Daemon, Mosquitto, Process, Subscriber, blast, wait_for
from tests.support.traffic import singly

SHIPPED = (ROOT / "deploy/mosquitto/streamfesn.conf").read_text()


class Rig:
    def __init__(self, broker, service, cells, start=START):
        self.broker, self.service, self.cells, self._start = broker, service, cells, start
        self._traffic = simulated_traffic(cells, max(2_000_000 // cells, 80), seed=7, start=start).round(3)
        self._hour = 0

    def total(self, measure):
        """Over all the service's processes."""
        main = psutil.Process(self.service.process.pid)
        return sum(map(measure, (main, *main.children())))

    def cpu(self):
        return self.total(lambda process: sum(process.cpu_times()[:2]))

    def next_hour(self):
        self._hour += 1
        return readings(self._traffic[self._hour - 1 : self._hour], self._start + 3600 * (self._hour - 1))

    def warm(self, hours):
        """Send `hours` as batches, and wait until their forecasts are out."""
        awaited = self.service.metric("readings_total") + hours * self.cells
        for _ in range(hours):
            blast(self.broker.port, [("streamfesn/traffic", self.next_hour())])
        wait_for(lambda: self.service.metric("readings_total") == awaited, seconds=600)
        wait_for(lambda: self.service.metric("outbox_messages") == 0, seconds=600)

    def run(self, hours, batched):
        """CPU µs a cell, and seconds from sending an hour to having all its forecasts."""
        with Subscriber(
            self.broker.port, "streamfesn/forecasts" if batched else "streamfesn/forecast/+"
        ) as out:
            cpu, elapsed = self.cpu(), 0.0
            for _ in range(hours):
                hour = self.next_hour()
                mark, awaited, start = hour[0]["ts"].encode(), self.cells, time.perf_counter()
                blast(self.broker.port, [("streamfesn/traffic", hour)] if batched else singly(hour))
                while awaited:
                    wait_for(lambda: out.messages, "forecasts")
                    while out.messages:
                        awaited -= out.messages.pop().payload.count(mark)
                elapsed += time.perf_counter() - start
            return (self.cpu() - cpu) / (hours * self.cells) * 1e6, elapsed / hours


@contextmanager
def _broker():
    with TemporaryDirectory() as folder, Mosquitto(Path(folder), SHIPPED) as broker:
        yield Path(folder), broker.start()


@contextmanager
def ours(cells, config="", start=START):
    with _broker() as (folder, broker), Daemon(folder, broker.url, config) as daemon:
        yield Rig(broker, daemon.start(), cells, start)


@contextmanager
def peer(cells):
    with _broker() as (folder, broker):
        command = [sys.executable, "-m", "benchmarks.speed.peer_script", str(broker.port)]
        with Process(command, folder / "peer.log", cwd=ROOT) as script:
            script.spawn()
            wait_for(lambda: "subscribed" in script.log)
            yield Rig(broker, script, cells)
