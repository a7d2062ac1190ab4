"""What the readouts learn from: single steps of the panel's forecasts, kept until their hour has come."""

import numpy as np

from streamfesn.compiled import Array, Record, kernel, step
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.models.fesn.cell import ONE, f32, signed
from streamfesn.traffic.models.fesn.inputs import PREMISES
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
def keep_examples(
    cell: Record,
    new: Record,
    key: int,
    before: int,
    offsets: Array,
    network: Record,
    work: Record,
    examples: Array,
) -> int:
    """Keep one step of each band in the day after `before` hours ahead, and return how many that makes."""
    count, hour = 0, new.hour
    for band in range(BANDS):  # neighbouring steps would teach the same, so they take turns
        width = min(BAND_EDGES[band + 1], network.horizon) - BAND_EDGES[band]
        h = BAND_EDGES[band] + 1 + (hour // max(width, 1) + key) % max(width, 1)
        if width > 0 and before < h <= before + DAY and offsets[hour + h] == offsets[hour]:
            example = examples[count]
            example.row, example.target, example.band = new.row, hour + h, band
            example.at = (hour + h + signed(offsets[hour])) % DAY
            _keep(cell, new.value > network.minimum, h - before, work, example)
            count += 1
    return count


@step
def _keep(cell: Record, has_traffic: bool, lane: int, work: Record, example: Record) -> None:
    inputs = work.inputs
    example.guess, example.unit = cell.level * inputs.guess[lane], cell.level * inputs.unit[lane]
    example.correction, example.spread = work.correction[lane], work.spread[lane]
    # An empty or perfectly regular cell would teach the others that there is no error.
    alive = has_traffic or cell.level > f32(1e-3) * cell.former_level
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
