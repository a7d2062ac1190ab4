"""Simulated boards, and stations that have learned them."""

import copy
import functools
import itertools

from streamfesn.circuits.capture.frame import Capture
from streamfesn.circuits.records import Board
from streamfesn.circuits.settings import CircuitSettings
from streamfesn.circuits.station import Station, Submission
from streamfesn.simulate.circuits import CLASSES, RATE_HZ, simulated_responses

LOOK_ALIKES = {"C2_down", "R4_down"}
DISTINCT = tuple(name for name in CLASSES if name != "R4_down")
_ids = itertools.count()


def boards(count, seed, *classes, **options):
    samples, labels, _ = simulated_responses(count, seed, classes=classes or CLASSES, **options)
    return samples, labels


def good_boards(count, seed=100, **options):
    return boards(count, seed, "NF", **options)[0]


def respond(station, board, samples, label=None, rate_hz=None, **more):
    return station.respond(board, Submission(Capture(samples, rate_hz), label=label, **more))


def teach(station, samples, labels, rate_hz=RATE_HZ):
    pairs = zip(samples, labels, strict=False)
    return [respond(station, Board(f"t{next(_ids)}"), row, label, rate_hz) for row, label in pairs]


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
    return copy.deepcopy(_trained())


def passed(verdicts):
    return sum(verdict.passed for verdict in verdicts)


def right(verdicts, labels):
    """How many are nearest to their true class, or to its look-alike."""
    pairs = zip(verdicts, labels, strict=True)
    return sum({*verdict.candidates[:1]} ^ {label} in (set(), LOOK_ALIKES) for verdict, label in pairs)
