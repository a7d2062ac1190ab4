"""The compiled loop over cells. One serves every job, since compiling the model takes long."""

import numpy as np

from streamfesn.compiled import Array, kernel
from streamfesn.traffic.calendar import DAY
from streamfesn.traffic.history import KEPT_HOURS, kept_value
from streamfesn.traffic.models.fesn.cell import MISSING, f32, signed
from streamfesn.traffic.models.fesn.days_off import count_votes
from streamfesn.traffic.models.fesn.examples import keep_examples
from streamfesn.traffic.models.fesn.forecasting import forecast_day, prepare, publish
from streamfesn.traffic.models.fesn.learning import learn_hour
from streamfesn.traffic.models.fesn.past import recall
from streamfesn.traffic.models.fesn.vectors import prefetch


@kernel
def advance(
    cells: Array,
    places: Array,
    fresh: Array,
    forecasts: Array,
    examples: Array,
    voters: Array,
    shareds: Array,
    rings: Array,
    origins: Array,
    books: Array,
    offsets: Array,
    days: Array,
    networks: Array,
    works: Array,
    spares: Array,
) -> int:
    """Have `cells[places[i]]` learn the kept hours that `fresh[i]` is `behind` by, then its value, if any.

    Unless it is to be skipped, the forecast from its hour goes into `forecasts[i]`, or if there is room for
    `examples`, into those. Returns their count. `shareds` holds what the fleet had learned before, and what
    it has since. `voters` are its cells.
    """
    network, work, counted, count = networks[0], works[0], -1, 0
    for i in range(len(fresh)):
        new, cell = fresh[i], cells[places[i]]
        ring, newest = rings[new.row], origins[new.row] // 3600
        shared = shareds[1] if new.hour >= shareds[1].since else shareds[0]
        if new.hour != counted and not new.skip:
            count_votes(voters, shared.voters, new.hour - 1, work.estimates, work.weights, work.common)
            counted = new.hour
        for hour in range(new.hour - min(new.behind, KEPT_HOURS), new.hour + 1):
            value = new.value if hour == new.hour else kept_value(ring, newest, hour)
            local, root = hour + signed(offsets[hour]), MISSING
            if not np.isnan(value):
                root = f32(np.sqrt(max(value - network.minimum, 0.0)))
            elif hour == new.hour and not new.skip and local // DAY > cell.today:
                spares[0] = cell  # which must stay as it is, with nothing to learn
                cell = spares[0]
            else:
                continue
            learn_hour(cell, hour, local, root, days, network, work)
        if new.skip:
            continue
        if cell.level == 0:  # it has had no traffic yet
            if not len(examples):
                forecasts[i].fill(network.minimum)
            continue

        after = min(i + 1, len(fresh) - 1)  # a large fleet does not fit the cache
        prefetch(cells[places[after] :][:1])
        at = (new.hour + signed(offsets[new.hour])) % DAY
        recall(ring, newest, new, offsets, network.minimum, cell.level, work.past)
        prepare(cell, at, days, network, shared, work)
        prefetch(rings[fresh[after].row])
        for before in range(0, network.horizon, DAY):
            forecast_day(cell, at, before, days, shared, work)
            if len(examples):
                count += keep_examples(
                    cell, new, books[new.row].key, before, offsets, network, work, examples[count:]
                )
            else:
                publish(cell, new.hour, before, offsets, network, work, forecasts[i])
    return count
