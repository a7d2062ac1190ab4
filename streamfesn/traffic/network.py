"""The fuzzy echo state network that turns a cell's state into a forecast, one cell at a time."""

import numpy as np

from streamfesn.reservoir.fesn import reservoir_step
from streamfesn.reservoir.fuzzy import memberships
from streamfesn.traffic.calendar import DAY, WEEK, WEEKEND
from streamfesn.traffic.compiled import Array, Record, kernel, step
from streamfesn.traffic.history import kept_value
from streamfesn.traffic.profiles import CELL, OPINIONS, clip, is_over, observe, outlook
from streamfesn.traffic.scores import LOWER, UPPER, YHAT
from streamfesn.traffic.settings import MAX_HORIZON, RULES, UNITS

# Steps ahead share a readout in bands, band b being BAND_EDGES[b] <= h - 1 < BAND_EDGES[b + 1].
BAND_EDGES = (0, 1, 2, 4, 8, 16, 24, 48, 96, MAX_HORIZON)
BANDS = len(BAND_EDGES) - 1
PARTS = 4  # of the day, each with its own interval
PREMISES = 4
DRIVES = 6
AHEAD, NOW = 16, 16  # inputs that describe the target hour, and the origin
INPUTS = AHEAD + NOW
STATES = RULES * UNITS
FEATURES = RULES * INPUTS + STATES
DOUBTS = 12
_COMMON = 0.5
_OWN = 0.7
_STATE_GAIN = 1.0
_FEATURE_CLIP = 8.0
LEAST_SPREAD = 0.05

NETWORK = np.dtype(
    [
        ("w_in", "f4", (DRIVES, STATES)),
        ("w", "f4", (UNITS, STATES)),
        ("leak", "f4", (STATES,)),
        ("centres", "f4", (RULES, PREMISES)),
        ("minimum", "f8"),
        ("maximum", "f8"),
        ("horizon", "i8"),
    ]
)
READOUT = np.dtype(
    [
        ("weights", "f4", (BANDS, FEATURES)),
        ("spread", "f4", (BANDS, DOUBTS)),
        ("quantiles", "f4", (BANDS, PARTS, 2)),
        ("since", "i8"),  # the first origin that it serves
    ]
)
EXAMPLE = np.dtype(
    [
        ("inputs", "f4", (INPUTS,)),
        ("states", "f4", (STATES,)),
        ("gates", "f4", (RULES,)),
        ("doubts", "f4", (DOUBTS,)),
        ("base", "f4"),
        ("unit", "f4"),
        ("guess", "f4"),
        ("spread", "f4"),
        ("weight", "f4"),
        ("row", "i4"),
        ("target", "i4"),
        ("band", "i2"),
        ("part", "i2"),
    ]
)
WORK = np.dtype(
    [
        ("ahead", "f4", (MAX_HORIZON + 2, AHEAD)),
        ("doubts", "f4", (MAX_HORIZON + 2, DOUBTS)),
        ("base", "f4", (MAX_HORIZON + 2,)),
        ("unit", "f4", (MAX_HORIZON + 2,)),
        ("guess", "f4", (MAX_HORIZON + 2,)),
        ("spread", "f4", (MAX_HORIZON + 2,)),
        ("now", "f4", (NOW,)),
        ("states", "f4", (STATES,)),
        ("mixed", "f4", (INPUTS,)),
        ("opinions", "f4", (OPINIONS,)),
        ("drives", "f4", (DRIVES,)),
        ("premises", "f4", (PREMISES,)),
        ("gates", "f4", (RULES,)),
    ]
)
BLANK = np.zeros(1, CELL)


@kernel
def run(
    cells: Array,
    seats: Array,
    fresh: Array,
    rings: Array,
    origins: Array,
    slots: Array,
    networks: Array,
    readouts: Array,
    works: Array,
    forecasts: Array,
    examples: Array,
) -> int:
    """Have `cells[seats[i]]` learn `fresh[i]`, unless its value is NaN.

    Then, if `forecasts` has room, forecast from it. If `examples` has, append one for each band. Returns
    their number.
    """
    network, work, count = networks[0], works[0], 0
    for i in range(len(fresh)):
        new = fresh[i]
        cell, ring, origin = cells[seats[i]], rings[new.row], origins[new.row] // 3600
        if not np.isnan(new.value):
            root = np.sqrt(max(new.value - network.minimum, 0.0))
            if is_over(cell, root):
                cells[seats[i]] = BLANK[0]
            week_ago = _week_ago(ring, origin, slots, new.hour, network.minimum)
            observe(cell, new.hour, slots[new.hour], root, week_ago, work.opinions)
            _drive(cell, slots[new.hour], network, work)
        if len(forecasts) or len(examples):
            readout = readouts[1] if cell.hour >= readouts[1].since else readouts[0]
            _describe(cell, ring, origin, slots, network, work)
            _read_out(cell, network, readout, work)
            if len(forecasts):
                _publish(cell, slots, network, readout, work, forecasts[i])
            else:
                count = _exemplify(cell, new, slots, network.horizon, work, examples, count)
    return count


@step
def _week_ago(ring: Array, origin: int, slots: Array, hour: int, minimum: float) -> float:
    """The root of the reading a week earlier; NaN if a holiday or a change of clocks lies between."""
    if hour < WEEK or slots[hour] != slots[hour - WEEK]:
        return np.nan
    return float(np.sqrt(kept_value(ring, origin, hour - WEEK) - minimum))


@step
def _drive(cell: Record, slot: int, network: Record, work: Record) -> None:
    at = slot % DAY
    drives, scale = work.drives, cell.mean + 1e-18
    drives[0] = 1.0
    drives[1] = cell.r0
    drives[2] = abs(cell.r0) - 1
    drives[3] = clip(4 * (cell.level / cell.usual - 1), 2.0)
    drives[4] = clip(3 * (cell.day[at] / scale - 1), 2.0)
    drives[5] = clip(3 * (cell.day[(at + 3) % DAY] - cell.day[at]) / scale, 2.0)
    reservoir_step(cell.reservoir, drives, network.w_in, network.w, network.leak, work.states)


@step
def _describe(cell: Record, ring: Array, origin: int, slots: Array, network: Record, work: Record) -> None:
    """Fill in the readouts' inputs."""
    rho = clip(cell.rho1 / cell.power, 1.0)
    persistence = clip(3 * cell.rho24 / cell.power, 1.5)
    youth = 1 / (1 + cell.age / 72)
    scale = cell.mean + 1e-18
    noise = min(cell.error / scale, 0.5)
    now, at = work.now, slots[cell.hour] % DAY
    now[0] = 1.0
    now[1], now[2], now[3] = cell.r0, cell.r1, cell.r2
    now[4], now[5], now[6] = cell.quick, cell.slow, cell.slower
    now[7], now[8] = cell.r0 * rho, cell.r1 * rho
    now[9] = cell.slow * persistence
    now[10] = cell.r0 * persistence
    now[11] = clip(cell.wander / (cell.error * cell.noise[at] + 1e-18), 12.0) - cell.r0
    now[12] = cell.rough - 1
    now[13] = 5 * noise
    now[14] = 3 * cell.zeros
    now[15] = cell.quick * youth
    work.premises[0] = 2 * rho
    work.premises[1] = 3 * np.sqrt(noise)
    work.premises[2] = 0.5 * min(abs(cell.slow), 2.0)
    work.premises[3] = 1.5 * youth
    memberships(work.premises, network.centres, work.gates)
    for rule in range(RULES):
        for n in range(UNITS):
            work.states[rule * UNITS + n] = _STATE_GAIN * work.gates[rule] * cell.reservoir[rule * UNITS + n]
        work.gates[rule] = _COMMON + _OWN * work.gates[rule]

    reversion = clip(cell.usual / cell.level - 1, 1.0)
    for h in range(network.horizon + 2):
        hour = cell.hour + h
        slot = slots[hour]
        at = slot % DAY
        week_ago = _week_ago(ring, origin, slots, hour, network.minimum) if h <= WEEK else np.nan
        blend, unit, shape = outlook(cell, slot, week_ago, (h + DAY - 1) // DAY, work.opinions)
        work.base[h], work.unit[h] = blend, unit
        inverse = 1 / unit
        for k in range(OPINIONS):
            work.ahead[h, k] = clip(work.opinions[k] * inverse, _FEATURE_CLIP)
        work.ahead[h, 8] = clip((blend - cell.day[at]) * inverse, _FEATURE_CLIP)
        work.ahead[h, 9] = clip(reversion * shape * inverse, _FEATURE_CLIP)
        work.ahead[h, 10] = clip(cell.miss[at] * inverse, 3.0)
        work.ahead[h, 11] = clip(cell.error * inverse * cell.slow * shape / scale, _FEATURE_CLIP)
        work.ahead[h, 12] = clip((shape - scale) / scale * 2, 3.0)
        same = (slot >= WEEKEND) == (slots[cell.hour] >= WEEKEND)
        work.ahead[h, 13] = 0.0 if same else cell.slow
        doubts = work.doubts[h]
        doubts[0] = 1.0
        doubts[1] = cell.change
        doubts[2] = cell.rough
        doubts[3] = abs(cell.slow)
        doubts[4] = youth
        doubts[5] = min(cell.error * inverse, 4.0)
        doubts[6] = abs(work.ahead[h, 9])
        doubts[7] = cell.day_n[at] == 0
        doubts[8] = cell.kind_n[at + DAY * (slot >= WEEKEND)] == 0
        doubts[9] = abs(now[11]) + abs(cell.r0)
        doubts[10] = abs(work.ahead[h, 10])
        doubts[11] = persistence
    for h in range(1, network.horizon + 1):
        bend = 0.5 * (work.base[h - 1] + work.base[h + 1]) - work.base[h]
        work.ahead[h, 14] = clip(bend / work.unit[h], 3.0)
        work.ahead[h, 15] = 0.5 * (work.ahead[h - 1, 4] + work.ahead[h + 1, 4])


@step
def _read_out(cell: Record, network: Record, readout: Record, work: Record) -> None:
    """The correction to the blend at each step, and its expected size of error, in typical errors."""
    for band in range(BANDS):
        if BAND_EDGES[band] >= network.horizon:
            break
        weights = readout.weights[band]
        for k in range(INPUTS):
            total = np.float32(0)
            for rule in range(RULES):
                total += work.gates[rule] * weights[rule * INPUTS + k]
            work.mixed[k] = total
        offset = np.float32(0)
        for k in range(NOW):
            offset += work.mixed[AHEAD + k] * work.now[k]
        for k in range(STATES):
            offset += weights[RULES * INPUTS + k] * work.states[k]
        for h in range(BAND_EDGES[band] + 1, min(BAND_EDGES[band + 1], network.horizon) + 1):
            guess, spread = offset, np.float32(0)
            for k in range(AHEAD):
                guess += work.mixed[k] * work.ahead[h, k]
            for k in range(DOUBTS):
                spread += readout.spread[band, k] * work.doubts[h, k]
            work.guess[h], work.spread[h] = guess, max(spread, LEAST_SPREAD)


@step
def _publish(
    cell: Record, slots: Array, network: Record, readout: Record, work: Record, forecast: Array
) -> None:
    band = 0
    for h in range(1, network.horizon + 1):
        band += h > BAND_EDGES[band + 1]
        part = slots[cell.hour + h] % DAY * PARTS // DAY
        unit = cell.level * work.unit[h]
        centre = cell.level * work.base[h] + unit * work.guess[h]
        forecast[YHAT, h - 1] = _traffic(centre, network)
        forecast[LOWER, h - 1] = _traffic(
            centre + unit * work.spread[h] * readout.quantiles[band, part, 0], network
        )
        forecast[UPPER, h - 1] = _traffic(
            centre + unit * work.spread[h] * readout.quantiles[band, part, 1], network
        )


@step
def _traffic(root: float, network: Record) -> float:
    root = np.float64(root) if root > 1e-12 else 0.0
    return min(network.minimum + root * root, network.maximum)  # type: ignore[no-any-return]


@step
def _exemplify(
    cell: Record, new: Record, slots: Array, horizon: int, work: Record, examples: Array, count: int
) -> int:
    """Keep one step of each band, a different one each hour, to be learned from when its hour has come."""
    if cell.mean < 1e-12 or cell.dead > 0:
        return count
    for band in range(BANDS):
        width = min(BAND_EDGES[band + 1], horizon) - BAND_EDGES[band]
        if width <= 0:
            break
        h = BAND_EDGES[band] + 1 + (cell.hour // width + new.index) % width
        example = examples[count]
        count += 1
        for k in range(AHEAD):
            example.inputs[k] = work.ahead[h, k]
        for k in range(NOW):
            example.inputs[AHEAD + k] = work.now[k]
        for k in range(STATES):
            example.states[k] = work.states[k]
        for k in range(RULES):
            example.gates[k] = work.gates[k]
        for k in range(DOUBTS):
            example.doubts[k] = work.doubts[h, k]
        example.base, example.unit = cell.level * work.base[h], cell.level * work.unit[h]
        example.guess, example.spread = work.guess[h], work.spread[h]
        example.weight = (1 - cell.zeros) ** 2 * min(cell.error / (1e-3 * cell.mean), 1.0) ** 2
        example.row, example.target = new.row, cell.hour + h
        example.band, example.part = band, slots[cell.hour + h] % DAY * PARTS // DAY
    return count


def features(examples: Array) -> Array:
    """The rows (examples, FEATURES) in which a readout is linear."""
    gated = examples["gates"][:, :, None] * examples["inputs"][:, None, :]
    return np.hstack([gated.reshape(len(examples), RULES * INPUTS), examples["states"]])
