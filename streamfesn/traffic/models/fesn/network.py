"""The fuzzy echo state network, which corrects a cell's first guess and gives the size of its error.

With memberships βᵢ, reservoir states xᵢ and inputs u, the correction, in typical errors, is

    Σᵢ βᵢ ((w + wᵢ)·u + vᵢ·xᵢ)

All rules share w. Their own wᵢ cover only the RULED inputs, since more would add noise and time.
"""

import numpy as np

from streamfesn.compiled import Array, Record, step
from streamfesn.reservoir.fuzzy import memberships
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn.cell import LANES, ONE, RECENT, ZERO, f32
from streamfesn.traffic.models.fesn.days_off import COMMON
from streamfesn.traffic.models.fesn.guess import PLAN
from streamfesn.traffic.models.fesn.inputs import DRIVES, INPUTS, ORIGIN, PREMISES, RULED, SPREAD, TARGET
from streamfesn.traffic.models.fesn.like_days import LIKE
from streamfesn.traffic.models.fesn.past import PAST
from streamfesn.traffic.models.fesn.regimes import REVIEW
from streamfesn.traffic.models.fesn.vectors import WIDTH, weighted_sum
from streamfesn.traffic.settings import MAX_HORIZON, RULES, UNITS

# Steps ahead share a readout in bands: band b has the steps above BAND_EDGES[b], up to the next edge.
BAND_EDGES = (0, 1, 2, 4, 8, 16, 24, 48, 96, MAX_HORIZON)
BANDS = len(BAND_EDGES) - 1
PARTS = 4  # of the day, each with its own quantiles
VOTERS = 128  # cells whose votes make the fleet's; a median of more would be no steadier
TARGETS, ORIGINS, SPREADS = len(TARGET), len(ORIGIN), len(SPREAD)
RULE_INPUTS, STATES = TARGETS + ORIGINS, RULES * UNITS
INPUT_NAMES = [f"target.{name}" for name in TARGET] + [f"origin.{name}" for name in ORIGIN]
_RULED = np.array([INPUT_NAMES.index(name) for name in RULED])
_OWN = RULES * len(RULED)
FEATURES = RULE_INPUTS + _OWN + STATES  # w, then each wᵢ, then each vᵢ

_STATE_GAIN = f32(10)  # states are small beside the inputs, and would be shrunk away
_LEAST_SPREAD = f32(0.05)  # a linear readout could go below zero
_UNCHECKED = f32(0.08)  # over the days behind the typical error: no new cell gets a narrow interval

NETWORK = np.dtype(  # what is fixed
    [
        ("w_in", "f4", (len(DRIVES), STATES)),
        ("w", "f4", (UNITS, STATES)),
        ("leak", "f4", (STATES,)),
        ("centres", "f4", (RULES, len(PREMISES))),
        ("minimum", "f4"),  # rounded as readings are, so that one at the minimum has a root of zero
        ("maximum", "f8"),
        ("horizon", "i8"),
    ]
)
SHARED = np.dtype(  # what the fleet has learned
    [
        ("since", "i8"),  # the first origin that it serves
        ("voters", "i8", (VOTERS,)),  # rows, and then -1
        ("weights", "f4", (BANDS, RULES * RULE_INPUTS + STATES)),  # see `by_rule`
        ("spread", "f4", (BANDS, SPREADS)),
        ("quantiles", "f4", (BANDS, PARTS, 2)),  # of the error over the spread
        ("weekday", "f4", (7, DAY)),  # the mean of cells' departures from their kind of day, as a share
        ("shape", "f4", (2, DAY)),  # the median workday and day off
    ]
)
WORK = np.dtype(  # scratch
    [
        ("like", LIKE),  # the first two start on cache lines
        ("inputs", INPUTS),
        ("past", PAST),
        ("plan", PLAN),
        ("review", REVIEW),
        ("common", COMMON),
        ("recent", RECENT),  # as it will be tomorrow
        *((name, "f4", (LANES,)) for name in ("correction", "spread", "below", "above")),
        *((name, "f4", (VOTERS,)) for name in ("estimates", "weights")),
        ("states", "f4", (STATES,)),
        ("mixed", "f4", (RULE_INPUTS + WIDTH,)),
        ("gates", "f4", (RULES,)),
    ]
)


@step
def fire_rules(cell: Record, network: Record, work: Record) -> None:
    """Fill in the gates βᵢ and the states βᵢxᵢ."""
    memberships(work.inputs.premises.all, network.centres, work.gates)
    share = ONE - work.inputs.steady  # the trend needs no correction
    for rule in range(RULES):
        for n in range(rule * UNITS, (rule + 1) * UNITS):
            work.states[n] = share * _STATE_GAIN * work.gates[rule] * cell.reservoir[n]
        work.gates[rule] = share * work.gates[rule]


@step
def read_out(cell: Record, shared: Record, at: int, before: int, work: Record) -> None:
    """The correction, the spread and its quantiles, for the day after `before` hours ahead of hour `at`."""
    inputs, least = work.inputs, max(_LEAST_SPREAD, _UNCHECKED / cell.error_days)
    for band in range(BANDS):
        start, stop = max(BAND_EDGES[band] - before, 0) + 1, min(BAND_EDGES[band + 1] - before, DAY) + 1
        if start >= stop:
            continue
        for first in range(0, RULE_INPUTS, WIDTH):
            weighted_sum(work.gates, shared.weights[band], RULE_INPUTS, first, work.mixed)
        offset = ZERO
        for k in range(ORIGINS):
            offset += work.mixed[TARGETS + k] * inputs.origin.all[k]
        for k in range(STATES):
            offset += shared.weights[band, RULES * RULE_INPUTS + k] * work.states[k]
        for first in range(start, stop, WIDTH):  # what runs over into the next band is overwritten by it
            weighted_sum(work.mixed[:TARGETS], inputs.target.all, LANES, first, work.correction)
            weighted_sum(shared.spread[band], inputs.spread.all, LANES, first, work.spread)
        for lane in range(np.uint64(start), np.uint64(stop)):
            work.correction[lane] += offset
            work.spread[lane] = max(work.spread[lane], least)
            part = np.uint32(np.uint64(at) + lane) % np.uint32(DAY) // np.uint32(DAY // PARTS)
            work.below[lane], work.above[lane] = (
                shared.quantiles[band, part, 0],
                shared.quantiles[band, part, 1],
            )


@step
def expand(inputs: Array, gates: Array, states: Array, features: Array) -> None:
    """Fill in the FEATURES, in which the correction is linear."""
    total = ZERO
    for rule in range(RULES):
        total += gates[rule]
        for k in range(len(_RULED)):
            features[RULE_INPUTS + rule * len(_RULED) + k] = gates[rule] * inputs[_RULED[k]]
    for k in range(RULE_INPUTS):
        features[k] = total * inputs[k]
    for k in range(STATES):
        features[RULE_INPUTS + _OWN + k] = states[k]


def by_rule(weights: Array) -> Array:
    """From each band's weights of the FEATURES to each rule's w + wᵢ, and then each vᵢ."""
    shared, own, states = np.split(weights, [RULE_INPUTS, RULE_INPUTS + _OWN], axis=1)
    rules = np.repeat(shared[:, None], RULES, axis=1)
    rules[..., _RULED] += own.reshape(BANDS, RULES, -1)
    return np.concatenate([rules.reshape(BANDS, -1), states], axis=1)
