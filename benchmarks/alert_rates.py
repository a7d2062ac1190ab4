"""How often anomalies fire on real traffic, and how soon a cell that falls asleep is caught.

    python benchmarks/alert_rates.py DATA

DATA holds traffic/{milan,lte_kaggle,lte_noised,m4_hourly}.csv.gz. Each set is replayed as if live, with
default settings. It is then replayed with simulated outages: six hours of zeros in each cell about every
fortnight, beginning at a random hour at which the cell carried at least half its mean.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np

from streamfesn.files.options import FileOptions
from streamfesn.files.traffic.reader import read_traffic
from streamfesn.traffic.alerts.alerts import Alerts
from streamfesn.traffic.fleet import Fleet
from streamfesn.traffic.settings import ForecastSettings

ZONES = {"milan": "Europe/Rome", "lte_kaggle": "UTC", "lte_noised": "UTC", "m4_hourly": "UTC"}
HOUR, FORTNIGHT, OUTAGE = 3600, 336, 6


def replay(readings, values, zone):
    """The anomaly alerts, and whether one was firing for each reading's cell once it was learned."""
    fleet, alerts = Fleet(ForecastSettings(timezone=zone)), Alerts()
    rows, ts = fleet.rows(readings.names)[readings.cell], readings.ts
    fired, firing = [], np.zeros(len(ts), bool)
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(ts)) + 1, len(ts)]):
        hour = rows[start:stop], ts[start:stop], values[start:stop]
        learned = fleet.learn(*hour)
        raised = alerts.observe(fleet, *hour, hour[1] + float(HOUR), np.full(stop - start, np.nan), learned)
        fired += [alert for alert in raised if (alert.kind, alert.state) == ("anomaly", "firing")]
        firing[start:stop] = ["anomaly" in alerts.firing_for(row) for row in hour[0]]
    return fired, firing


def with_outages(readings):
    """The values with outages, and the index of each outage's second reading."""
    rng, values, seconds = np.random.default_rng(0), readings.value.copy(), []
    for cell in range(len(readings.names)):
        own = np.flatnonzero(readings.cell == cell)
        busy = readings.value[own] >= readings.value[own].mean() / 2
        for start in range(FORTNIGHT // 2, len(own) - FORTNIGHT // 2, FORTNIGHT):
            if len(choices := start + np.flatnonzero(busy[start : start + FORTNIGHT // 2 - OUTAGE])):
                first = rng.choice(choices)
                values[own[first : first + OUTAGE]] = 0
                seconds.append(own[first + 1])
    return values, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print("| Set | Cells | Anomalies a cell in two weeks | Hours firing | Outages caught within two hours |")
    print("|---|---|---|---|---|")
    for name, zone in ZONES.items():
        readings = read_traffic([data / "traffic" / f"{name}.csv.gz"], FileOptions(timezone=zone))
        fired, firing = replay(readings, readings.value, zone)
        values, seconds = with_outages(readings)
        caught = replay(readings, values, zone)[1][seconds]
        rate, cells = len(fired) * FORTNIGHT / len(readings), len(readings.names)
        print(f"| {name} | {cells} | {rate:.2f} | {firing.mean():.1%} | {caught.sum()} of {len(caught)} |")


if __name__ == "__main__":
    main()
