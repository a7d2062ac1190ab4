"""How outlooks hold on real traffic, what they cost, and what plans cost, and how fast a fleet is exported.

    python benchmarks/outlooks.py [FOLDER]

FOLDER holds the sets below as .csv.gz tables of `cell,ts,value`. Without it, only the costs are measured,
on simulated traffic.
"""

import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import numpy as np

from streamfesn.daemon.http.server import serving
from streamfesn.daemon.mqtt.sink import forecast_publications
from streamfesn.daemon.view import View
from streamfesn.engine.batch import Command, Reload, Work
from streamfesn.engine.engine import Engine
from streamfesn.engine.settings import EngineSettings, StreamSettings
from streamfesn.files.options import FileOptions
from streamfesn.files.traffic.reader import read_traffic
from streamfesn.simulate.fleet import START, simulated_traffic
from streamfesn.traffic.backtest.run import backtest
from streamfesn.traffic.plan import Plan, Window
from streamfesn.traffic.replay import Replay
from streamfesn.traffic.settings import ForecastSettings
from streamfesn.wire.topics import Topics

HOUR = 3600
NETWORKS = {  # the zone, and the hours scored
    "milan": ("Europe/Rome", 168),
    "lte_kaggle": ("UTC", 336),
    "lte_noised": ("UTC", 336),
    "lte_byond_volte": ("UTC", 336),
}
FIGURES = ["f1", "f1_yesterday", "calibration", "peak", "peak_coverage", "total", "total_coverage"]
FIGURES += ["quiet_held", "quiet_hours"]


def accuracy(folder):
    """A cell's capacity is the 97th percentile of the four weeks before its scored hours."""
    print("| Set |", " | ".join(FIGURES), "|")
    for name, (zone, last) in NETWORKS.items():
        readings = read_traffic([folder / f"{name}.csv.gz"], FileOptions(timezone=zone))
        capacities = {}
        for code, cell in enumerate(readings.names):
            ts, values = readings.ts[readings.cell == code], readings.value[readings.cell == code]
            age = (ts.max() - ts) // HOUR - last
            capacities[cell] = np.quantile(values[(age >= 0) & (age < 672)], 0.97, method="higher")
        replay = Replay(readings, ForecastSettings(timezone=zone), Plan())
        score = backtest(replay, last, None, capacities).outlooks
        print(f"| {name} |", " | ".join(f"{getattr(score, key):.3f}" for key in FIGURES), "|")


def live(cells, hours, with_capacities):
    """An engine, and the CPU µs a reading of its last days: to learn, judge and make the message."""
    traffic, names = simulated_traffic(cells, hours), [f"SITE{cell}/A" for cell in range(cells)]
    capacities = dict(zip(names, traffic.max(axis=0).tolist(), strict=True)) if with_capacities else {}
    engine = Engine(EngineSettings(streams={"traffic": StreamSettings(capacities=capacities)}))
    stream, times = engine.stream(None), []
    rows = stream.fleet.rows(names)
    for hour, values in enumerate(traffic):
        times.append(time.process_time())
        ts = np.full(cells, START + HOUR * hour)
        learned = stream.fleet.learn(rows, ts, values)
        stream.alerts.observe(stream.fleet, rows, ts, values, ts + 3600.0, np.full(cells, np.nan), learned)
        for some in np.array_split(rows, cells // 500):
            forecast_publications(Topics(), engine.forecasts("traffic", some), batched=True)
    return engine, np.diff(times)[-75:].mean() / cells * 1e6


def plans(cells):
    """CPU seconds of each edit, on two weeks of hours: in all, and the longest that it holds the engine."""
    engine = live(cells, 336, False)[0]
    names, now = list(engine.stream(None).fleet.names), START + 337 * HOUR
    groups = {f"site{i}": names[i : i + 3] for i in range(0, cells, 3)} | {"network": [*names, "renamed"]}
    groups["site0"].append("renamed")
    nights = [Window(name, START + HOUR, START + 5 * HOUR, "off", repeat="daily") for name in names[1::3]]
    outage = Window(names[2], now - 50 * HOUR, now - 40 * HOUR, "off")

    def reload(*windows):
        plan = Plan(groups=groups, windows=list(windows))
        return Reload(now, EngineSettings(streams={"traffic": StreamSettings(plan=plan)}))

    for label, batch in (
        ("Sites of three, and the network", reload()),
        ("A third of the cells sleep nightly", reload(*nights)),
        ("One more window", reload(*nights, outage)),
        ("A rename", Command(now, "rename", names[0], None, "renamed")),
    ):
        times = [time.process_time()]
        while len(times) == 1 or engine.pending:
            engine.apply(batch if len(times) == 1 else Work(now))
            times.append(time.process_time())
        spent = np.diff(times)
        print(f"{label}, {cells:,} cells: {spent.sum():.2f} s, at most {spent.max():.2f} s at once")


def costs():
    without, with_one = (live(10_000, 276, with_capacities)[1] for with_capacities in (False, True))
    print(f"CPU µs a reading: {without:.2f} without a capacity, {with_one:.2f} with one")
    view = View()
    view.worker = SimpleNamespace(engine=live(100_000, 3, True)[0], lock=threading.Lock())
    with serving(view, ("127.0.0.1", 0)) as url:
        for path in ("forecasts", "forecasts?format=influx", "outlooks") * 2:
            start = time.perf_counter()
            with urlopen(f"{url}/api/{path}") as reply:
                size = len(reply.read())
            print(f"/api/{path}, 100,000 cells: {size / 1e6:.0f} MB in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    if sys.argv[1:]:
        accuracy(Path(sys.argv[1]))
    costs()
    for size in (500, 2000, 20_000):  # the first loads the compiled code
        plans(size)
