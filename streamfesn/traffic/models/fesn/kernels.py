"""The compiled loops over cells, one for each job."""

import numpy as np

from streamfesn.compiled import Array, Record, kernel, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn.cell import ONE, f32, signed
from streamfesn.traffic.models.fesn.days_off import count_votes
from streamfesn.traffic.models.fesn.forecasting import forecast, forecast_day, prepare
from streamfesn.traffic.models.fesn.inputs import PREMISES
from streamfesn.traffic.models.fesn.learning import learn_hour, turn_to
from streamfesn.traffic.models.fesn.network import (
    BAND_EDGES,
    BANDS,
    ORIGINS,
    RULE_INPUTS,
    SPREADS,
    STATES,
    TARGETS,
    expand,
)
from streamfesn.traffic.settings import RULES

_PREMISES = len(PREMISES)
_REGULAR = f32(1e-3)  # a typical error below which a cell is a constant, and no example to others
_LARGEST_STAKE = f32(3)  # or a few peak hours would decide alone
EXAMPLE = np.dtype(  # one step of one forecast, kept until its hour has come
    [
        ("guess", "f4"),  # a root
        ("unit", "f4"),  # likewise
        ("correction", "f4"),
        ("spread", "f4"),
        ("weight", "f4"),
        ("stake", "f4"),  # what a typical error costs in traffic at this hour, over the cell's mean
        ("row", "i4"),
        ("target", "i4"),  # its hour since 1970
        ("band", "i2"),
        ("at", "i2"),  # its local hour of the day
        ("inputs", "f4", (RULE_INPUTS,)),
        ("states", "f4", (STATES,)),
        ("gates", "f4", (RULES,)),
        ("spread_inputs", "f4", (SPREADS,)),
        ("premises", "f4", (_PREMISES,)),
    ]
)


@step
def _learn(
    cell: Record, hour: int, value: float, offsets: Array, days: Array, network: Record, work: Record
) -> None:
    root = f32(np.sqrt(max(value - network.minimum, 0.0)))
    learn_hour(cell, hour, hour + signed(offsets[hour]), root, days, network, work)


@kernel
def advance(
    cells: Array,
    places: Array,
    fresh: Array,
    voters: Array,
    offsets: Array,
    days: Array,
    networks: Array,
    shareds: Array,
    works: Array,
    spares: Array,
    forecasts: Array,
) -> None:
    """Have `cells[places[i]]` learn `fresh[i]`, unless that is NaN, and fill in the forecast from its hour.

    `shareds` holds what the fleet had learned before, and what it has since. `voters` are its cells.
    """
    network, work, counted = networks[0], works[0], -1
    for i in range(len(fresh)):
        cell, hour = cells[places[i]], fresh[i].hour
        shared = shareds[1] if hour >= shareds[1].since else shareds[0]
        if hour != counted:
            count_votes(voters, shared.voters, hour - 1, work.estimates, work.weights, work.common)
            counted = hour
        if not np.isnan(fresh[i].value):
            _learn(cell, hour, fresh[i].value, offsets, days, network, work)
        if fresh[i].skip:
            continue
        if cell.level == 0:
            for k in range(3):
                for h in range(network.horizon):
                    forecasts[i, k, h] = network.minimum
            continue
        today = (hour + signed(offsets[hour])) // DAY
        if today > cell.today:  # with nothing to learn, so the cell itself must stay as it is
            spares[0] = cell
            turn_to(spares[0], today, days, work)
        planned = spares[0] if today > cell.today else cell
        forecast(planned, hour, offsets, days, network, shared, work, forecasts[i])


@kernel
def replay(
    cells: Array,
    places: Array,
    firsts: Array,
    values: Array,
    offsets: Array,
    days: Array,
    networks: Array,
    works: Array,
) -> None:
    """Have `cells[places[i]]` learn `values[i]`, which are those of the hours from `firsts[i]` on, or NaN."""
    for i in range(len(places)):
        for t in range(values.shape[1]):
            if not np.isnan(values[i, t]):
                _learn(cells[places[i]], firsts[i] + t, values[i, t], offsets, days, networks[0], works[0])


@kernel
def exemplify(
    cells: Array,
    keys: Array,
    first: int,
    values: Array,
    turns: int,
    voters: Array,
    offsets: Array,
    days: Array,
    networks: Array,
    shareds: Array,
    works: Array,
    examples: Array,
) -> int:
    """Have `cells[i]` learn `values[i]` from the hour `first` on, and keep examples of its forecasts.

    Each does so once in `turns` hours, by its key. An example's row is `i`. Returns how many there are.
    """
    network, shared, work, count = networks[0], shareds[1], works[0], 0
    for t in range(values.shape[1]):
        hour = first + t
        at = (hour + signed(offsets[hour])) % DAY
        count_votes(cells, voters, hour - 1, work.estimates, work.weights, work.common)
        for i in range(len(cells)):
            if np.isnan(values[i, t]):
                continue
            cell = cells[i]
            _learn(cell, hour, values[i, t], offsets, days, network, work)
            if (hour + keys[i] // 1024) % turns or cell.level == 0:
                continue
            prepare(cell, at, days, network, shared, work)
            for before in range(0, network.horizon, DAY):
                forecast_day(cell, at, before, days, shared, work)
                for band in range(BANDS):  # neighbouring steps would teach the same, so they take turns
                    width = min(BAND_EDGES[band + 1], network.horizon) - BAND_EDGES[band]
                    h = BAND_EDGES[band] + 1 + (hour // max(width, 1) + keys[i]) % max(width, 1)
                    if width > 0 and before < h <= before + DAY and offsets[hour + h] == offsets[hour]:
                        example = examples[count]
                        example.row, example.target, example.band, example.at = (
                            i,
                            hour + h,
                            band,
                            (at + h) % DAY,
                        )
                        _keep(cell, h - before, work, example)
                        count += 1
    return count


@step
def _keep(cell: Record, lane: int, work: Record, example: Record) -> None:
    inputs = work.inputs
    example.guess, example.unit = cell.level * inputs.guess[lane], cell.level * inputs.unit[lane]
    example.correction, example.spread = work.correction[lane], work.spread[lane]
    # An empty or perfectly regular cell would teach the others that there is no error.
    alive = cell.level > f32(1e-3) * cell.former_level
    example.weight = alive * ((ONE - cell.zeros) * min(cell.error / _REGULAR, ONE)) ** 2
    example.stake = min(inputs.guess[lane] * inputs.unit[lane] / cell.error, _LARGEST_STAKE)
    for k in range(TARGETS):
        example.inputs[k] = inputs.target.all[k, lane]
    for k in range(ORIGINS):
        example.inputs[TARGETS + k] = inputs.origin.all[k]
    for k in range(SPREADS):
        example.spread_inputs[k] = inputs.spread.all[k, lane]
    for k in range(STATES):
        example.states[k] = work.states[k]
    for k in range(RULES):
        example.gates[k] = work.gates[k]
    for k in range(_PREMISES):
        example.premises[k] = inputs.premises.all[k]


@kernel
def features_of(examples: Array, chosen: Array, features: Array) -> None:
    """Fill `features` (chosen, FEATURES)."""
    for i in range(len(chosen)):
        example = examples[chosen[i]]
        expand(example.inputs, example.gates, example.states, features[i])
