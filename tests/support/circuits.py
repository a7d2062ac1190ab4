"""Simulated boards, and stations that have learned them."""

import functools
import itertools

from streamfesn.circuits.settings import CircuitSettings
from streamfesn.circuits.station import Station
from streamfesn.simulate.circuits import CLASSES, RATE_HZ, simulated_responses

LOOK_ALIKES = {"C2_down", "R4_down"}
DISTINCT = tuple(name for name in CLASSES if name != "R4_down")
_ids = itertools.count()


def boards(count, seed, *classes, **options):
    samples, labels, _ = simulated_responses(count, seed, classes=classes or CLASSES, **options)
    return samples, labels


def good_boards(count, seed=100, **options):
    return boards(count, seed, "NF", **options)[0]


def teach(station, samples, labels, rate_hz=RATE_HZ):
    return [
        station.respond(f"t{next(_ids)}", *row) for row in zip(samples, itertools.repeat(rate_hz), labels)
    ]


def ask(station, samples, rate_hz=RATE_HZ):
    return teach(station, samples, itertools.repeat(None), rate_hz)


def station_of(samples, labels, rate_hz=RATE_HZ, **settings):
    station = Station(CircuitSettings(**settings))
    teach(station, samples, labels, rate_hz)
    return station


@functools.cache
def _trained():
    return station_of(*boards(520, 1))


def trained():
    """A station of one's own that has learned 40 boards of each class."""
    return _trained().reconfigured(CircuitSettings())


def passed(verdicts):
    return sum(verdict.verdict == "known" and verdict.label == "NF" for verdict in verdicts)


def right(verdicts, labels):
    """How many have the true label, or its look-alike."""
    pairs = zip(verdicts, labels, strict=True)
    return sum(verdict.label == label or {verdict.label, label} == LOOK_ALIKES for verdict, label in pairs)
