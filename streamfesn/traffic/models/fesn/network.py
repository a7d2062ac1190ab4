"""The fuzzy echo state network that turns a cell's state into a forecast, one cell at a time.

It corrects the cell's first guess. With memberships βᵢ, reservoir states xᵢ and inputs u, the correction
is Σᵢ (c + βᵢ) wᵢ·u + βᵢ vᵢ·xᵢ. The constant c lets the ridge shrink what rules differ in harder than
what they agree on.
"""

import numpy as np

from streamfesn.compiled import Array, Record, kernel, step
from streamfesn.reservoir.fesn import reservoir_step
from streamfesn.reservoir.fuzzy import memberships
from streamfesn.traffic.calendar import DAY, WEEK
from streamfesn.traffic.models.fesn.cell import CELL, KIND, LANES, OUTLOOK, ZERO, f32, first_guess, look_up
from streamfesn.traffic.models.fesn.inputs import (
    AHEAD,
    DOUBTS,
    DRIVES,
    NOW,
    PREMISES,
    SIGNALS,
    describe_origin,
    describe_reading,
    describe_targets,
)
from streamfesn.traffic.models.fesn.profiles import catch_up, is_over, observe
from streamfesn.traffic.scores import LOWER, UPPER, YHAT
from streamfesn.traffic.settings import MAX_HORIZON, RULES, UNITS

# Steps ahead share a readout in bands: band b has the steps above BAND_EDGES[b], up to the next edge.
BAND_EDGES = (0, 1, 2, 4, 8, 16, 24, 48, 96, MAX_HORIZON)
BANDS = len(BAND_EDGES) - 1
PARTS = 4  # of the day, each with its own quantiles
INPUTS, STATES = AHEAD + NOW, RULES * UNITS
FEATURES = RULES * INPUTS + STATES

_COMMON = f32(0.5)  # c
_STATE_GAIN = f32(10)  # states are small beside the inputs, and would be shrunk away
_LEAST_SPREAD = f32(0.05)
_UNCHECKED = f32(2)  # over the readings behind the typical error: no new cell gets a narrow interval
_VECTOR = 8  # steps read out together

NETWORK = np.dtype(
    [
        ("w_in", "f4", (DRIVES, STATES)),
        ("w", "f4", (UNITS, STATES)),
        ("leak", "f4", (STATES,)),
        ("centres", "f4", (RULES, PREMISES)),
        ("minimum", "f8"),
        ("maximum", "f8"),
        ("horizon", "i8"),
        ("turns", "i8"),  # a cell gives examples once in this many hours
    ]
)
READOUT = np.dtype(
    [
        ("weights", "f4", (BANDS, FEATURES)),
        ("spread", "f4", (BANDS, DOUBTS)),
        ("quantiles", "f4", (BANDS, PARTS, 2)),  # of the error over the spread
        ("common", "f4", (WEEK,)),
        ("since", "i8"),  # the first origin that it serves
    ]
)
# One step of one forecast, kept until its hour has come. Guesses and their unit are roots.
EXAMPLE = np.dtype(
    [
        ("by_kind", "f4"),  # the shape of that kind of day alone
        ("guess", "f4"),
        ("unit", "f4"),
        ("correction", "f4"),
        ("spread", "f4"),
        ("weight", "f4"),
        ("row", "i4"),
        ("target", "i4"),  # its hour
        ("band", "i2"),
        ("slot", "i2"),
        ("inputs", "f4", (INPUTS,)),
        ("states", "f4", (STATES,)),
        ("gates", "f4", (RULES,)),
        ("doubts", "f4", (DOUBTS,)),
        ("premises", "f4", (PREMISES,)),
    ]
)
WORK = np.dtype(
    [
        ("outlook", OUTLOOK),
        ("signals", SIGNALS),
        ("correction", "f4", (LANES,)),
        ("spread", "f4", (LANES,)),
        ("below", "f4", (LANES,)),
        ("above", "f4", (LANES,)),
        ("states", "f4", (STATES,)),
        ("mixed", "f4", (INPUTS,)),
        ("gates", "f4", (RULES,)),
    ]
)
_BLANK = np.zeros(1, CELL)


@kernel
def run(
    cells: Array,
    fresh: Array,
    rings: Array,
    origins: Array,
    slots: Array,
    networks: Array,
    readouts: Array,
    works: Array,
    seats: Array,
    forecasts: Array,
    examples: Array,
) -> int:
    """Have `cells[seats[i]]`, or without seats its own row, learn each of `fresh` that is not NaN.

    Then fill in `forecasts[i]` or append to `examples`, whichever has room. Returns the examples made.
    """
    network, work, count = networks[0], works[0], 0
    view, signals = work.outlook, work.signals
    days = (network.horizon + DAY - 1) // DAY if len(forecasts) or len(examples) else 0
    for i in range(len(fresh)):
        new = fresh[i]
        seat = seats[i] if len(seats) else new.row
        cell, ring, origin = cells[seat], rings[new.row], origins[new.row] // 3600
        root, slot = np.sqrt(max(new.value - network.minimum, 0.0)), slots[new.hour] % WEEK
        readout = readouts[1] if new.hour >= readouts[1].since else readouts[0]
        learns = not np.isnan(new.value)
        if learns:
            if is_over(cell, root):
                cells[seat] = _BLANK[0]
            catch_up(cell, new.hour)
        resting = len(examples) > 0 and (new.hour + new.index // 1024) % network.turns > 0
        for day in range(
            -learns, 0 if resting else days
        ):  # day -1 is the reading's own hour, before it is learned
            first = new.hour + DAY * max(day, 0)
            look_up(cell, ring, origin, slots, first, 1 if day < 0 else DAY + 2, network.minimum, view)
            first_guess(cell, max(day, 0) + 1, view)
            if day < 0:
                observe(cell, slot, root, view)
                describe_reading(cell, slot % DAY, signals)
                reservoir_step(
                    cell.reservoir, signals.drives, network.w_in, network.w, network.leak, work.states
                )
                continue
            for lane in range(DAY + 1):
                signals.common[lane] = readout.common[slots[np.uint64(first + lane)]]
            if day == 0:
                describe_origin(cell, view, signals)
                _fire_rules(cell, network, work)
            describe_targets(cell, view, signals)
            _read_out(cell, readout, slots, first, DAY * day, work)
            if len(forecasts):
                _publish(cell, network, DAY * day, work, forecasts[i])
            elif cell.mean > 1e-12 and cell.dead == 0:
                count = _exemplify(cell, new, slots, network.horizon, DAY * day, work, examples, count)
    return count


@step
def _fire_rules(cell: Record, network: Record, work: Record) -> None:
    memberships(work.signals.premises, network.centres, work.gates)
    for rule in range(RULES):
        for n in range(rule * UNITS, (rule + 1) * UNITS):
            work.states[n] = _STATE_GAIN * work.gates[rule] * cell.reservoir[n]
        work.gates[rule] += _COMMON


@step
def _read_out(cell: Record, readout: Record, slots: Array, first: int, before: int, work: Record) -> None:
    """The correction and the expected size of error for the day after step `before`, in typical errors."""
    signals, least = work.signals, max(_LEAST_SPREAD, _UNCHECKED / cell.checks)
    for band in range(BANDS):
        start, stop = max(BAND_EDGES[band] - before, 0) + 1, min(BAND_EDGES[band + 1] - before, DAY) + 1
        if start >= stop:
            continue
        for k in range(INPUTS):
            mixed = ZERO
            for rule in range(RULES):
                mixed += work.gates[rule] * readout.weights[band, rule * INPUTS + k]
            work.mixed[k] = mixed
        offset = ZERO
        for k in range(NOW):
            offset += work.mixed[AHEAD + k] * signals.now[k]
        for k in range(STATES):
            offset += readout.weights[band, RULES * INPUTS + k] * work.states[k]
        for left in range(start, stop, _VECTOR):  # what runs over into the next band is overwritten by it
            for j in range(_VECTOR):
                lane = np.uint64(left + j)
                correction, spread = offset, ZERO
                for k in range(AHEAD):
                    correction += work.mixed[k] * signals.ahead[k, lane]
                for k in range(DOUBTS):
                    spread += readout.spread[band, k] * signals.doubts[k, lane]
                work.correction[lane], work.spread[lane] = correction, max(spread, least)
        for at in range(np.uint64(start), np.uint64(stop)):
            part = slots[np.uint64(first) + at] % np.uint32(DAY) // np.uint32(DAY // PARTS)
            work.below[at], work.above[at] = (
                readout.quantiles[band, part, 0],
                readout.quantiles[band, part, 1],
            )


@step
def _publish(cell: Record, network: Record, before: int, work: Record, forecast: Array) -> None:
    view, level, low, high = work.outlook, cell.level, network.minimum, network.maximum
    for lane in range(LANES):
        unit = level * view.unit[lane]
        centre = level * view.guess[lane] + unit * work.correction[lane]
        work.correction[lane] = _traffic(centre, low, high)
        work.below[lane] = _traffic(centre + unit * work.spread[lane] * work.below[lane], low, high)
        work.above[lane] = _traffic(centre + unit * work.spread[lane] * work.above[lane], low, high)
    for j in range(min(network.horizon - before, DAY)):
        h = np.uint64(before + j)
        forecast[YHAT, h] = work.correction[j + 1]
        forecast[LOWER, h], forecast[UPPER, h] = work.below[j + 1], work.above[j + 1]


@step
def _traffic(root: float, minimum: float, maximum: float) -> float:
    return min(minimum + (np.float64(root) ** 2 if root > 1e-12 else 0.0), maximum)


@step
def _exemplify(
    cell: Record,
    new: Record,
    slots: Array,
    horizon: int,
    before: int,
    work: Record,
    examples: Array,
    count: int,
) -> int:
    """Keep one step of each band. Neighbouring steps would teach the same, so they take turns."""
    view, signals = work.outlook, work.signals
    for band in range(BANDS):
        width = min(BAND_EDGES[band + 1], horizon) - BAND_EDGES[band]
        if width <= 0:
            break
        h = BAND_EDGES[band] + 1 + (new.hour // width + new.index) % width
        lane = h - before
        if not 0 < lane <= DAY:
            continue
        example = examples[count]
        count += 1
        example.row, example.target, example.band, example.slot = (
            new.row,
            new.hour + h,
            band,
            slots[new.hour + h],
        )
        example.by_kind = cell.level * (view.day[lane] + view.opinions[KIND, lane])
        example.guess, example.unit = cell.level * view.guess[lane], cell.level * view.unit[lane]
        example.correction, example.spread = work.correction[lane], work.spread[lane]
        # An empty or perfectly regular cell would teach the others that there is no error.
        example.weight = ((1 - cell.zeros) * min(cell.error / (1e-3 * cell.mean), 1.0)) ** 2
        for k in range(INPUTS):
            example.inputs[k] = signals.ahead[k, lane] if k < AHEAD else signals.now[k - AHEAD]
        for k in range(DOUBTS):
            example.doubts[k] = signals.doubts[k, lane]
        for k in range(STATES):
            example.states[k] = work.states[k]
        for k in range(RULES):
            example.gates[k] = work.gates[k]
        for k in range(PREMISES):
            example.premises[k] = signals.premises[k]
    return count


@kernel
def expand(examples: Array, chosen: Array, features: Array) -> None:
    """Fill `features` (chosen, FEATURES) with the rows in which a readout is linear."""
    for i in range(len(chosen)):
        example = examples[chosen[i]]
        for rule in range(RULES):
            gate = example.gates[rule]
            for k in range(INPUTS):
                features[i, rule * INPUTS + k] = gate * example.inputs[k]
        for k in range(STATES):
            features[i, RULES * INPUTS + k] = example.states[k]
