"""One cell's readings through the roll-up."""

import numpy as np

from streamfesn.traffic.rollup.fate import Fate
from streamfesn.traffic.rollup.rollup import Rollup

T = 1_772_445_600  # 2026-03-02T10:00:00Z
HOUR = 3600


class Book:
    """What a fleet would hold for one cell, by hours since T. Readings are (seconds since T, value)."""

    def __init__(self, period=None, how="sum", **settings):
        self.rollup = Rollup(period, how, **settings)
        self.hours = {}
        self.fates = []
        self.incomplete = 0

    def add(self, readings, batch=1):
        readings = np.array(list(readings), float)
        for start in range(0, len(readings), batch):
            ts, values = readings[start : start + batch].T
            given = self.rollup.add(np.zeros(len(ts), int), T + ts.astype(int), values)
            for erased in given.erased_ts.tolist():
                self.hours.pop((erased - T) / HOUR, None)
            self.hours |= zip(((given.ts - T) / HOUR).tolist(), given.value.tolist(), strict=True)
            assert set(np.flatnonzero(given.fate == Fate.HOUR)) == set(given.source)
            self.incomplete += given.abandoned
            self.fates += given.fate.tolist()
        return self


def hours_of(readings, **settings):
    """The hours that stand, which must be the same whatever the batching."""
    readings = list(readings)
    singly, by_sevens, at_once = (Book(**settings).add(readings, n).hours for n in (1, 7, len(readings)))
    assert singly == by_sevens == at_once
    return singly


def every(minutes, start, stop, value=1.0, lag=0):
    """Readings from the hour `start` up to the hour `stop`."""
    return [(ts + lag, value) for ts in range(round(start * HOUR), round(stop * HOUR), minutes * 60)]


def flat(start, stop, value):
    return dict.fromkeys(np.arange(start, stop).tolist(), value)
