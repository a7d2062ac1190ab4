"""One stream's alerts: anomaly, congestion and silent. Each fires once and resolves once."""

from typing import Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfesn.compiled import Array, kernel
from streamfesn.state.archive import State
from streamfesn.traffic.alerts import anomaly, congestion, habits, silence
from streamfesn.traffic.alerts.alert import Alert, Ending, Kind
from streamfesn.traffic.alerts.settings import AlertSettings
from streamfesn.traffic.alerts.silence import HOUR, is_live
from streamfesn.traffic.fleet import Fleet, Learned, Outcome
from streamfesn.traffic.plan import Plan


class Alerts:
    """Shows the readings and the passing time to a watch for each kind."""

    def __init__(self, settings: AlertSettings | None = None) -> None:
        self.settings = settings = settings or AlertSettings()
        self._anomalies = anomaly.AnomalyWatch(settings.anomaly_threshold)
        self._congestion = congestion.CongestionWatch(settings)
        self._silence = silence.SilenceWatch(settings.silent_hours)
        self.calls = self._congestion.calls
        capacities = self._congestion.capacities
        self._tables = self._anomalies.cells, self._congestion.cells, capacities.cells, self._silence.cells

    def set_capacities(self, by_name: dict[str, float], plan: Plan | None = None) -> None:
        """The per-cell capacities, which are no part of the state. They serve later cells too."""
        self._congestion.set_capacities(by_name, plan or Plan())

    def observe(
        self,
        fleet: Fleet,
        rows: Array,
        ts: NDArray[np.int64],
        values: Array,
        arrival: Array,
        capacity: Array,
        learned: Learned,
    ) -> list[Alert]:
        """Call after each `Fleet.learn`, with the same arrays."""
        self._grow(fleet)
        if not len(rows):
            return []
        new, live = np.empty(len(rows), np.int64), is_live(ts, arrival)
        count, in_order, now, has_capacity = _pick(learned.outcome, ts, arrival, capacity, new)
        new = new[:count] if in_order else new[np.argsort(ts[new[:count]], kind="stable")]
        alerts = self._silence.hear(fleet, rows, ts, live, new, now)
        alerts += self._anomalies.watch(fleet, rows, ts, values, learned, live, new)
        changed = learned.changed
        if has_capacity:
            given = self._congestion.capacities.note(fleet, rows, ts, capacity, learned.outcome)
            changed = np.union1d(changed, given)
        return alerts + self.judge_again(fleet, changed, now)

    def hear(self, fleet: Fleet, rows: Array, ts: Array, arrival: Array) -> list[Alert]:
        """Note that cells have reported in the hours from `ts`, though that gave no value to learn."""
        if not len(rows):
            return []
        self._grow(fleet)
        order = np.argsort(ts, kind="stable")
        return self._silence.hear(fleet, rows, ts, is_live(ts, arrival), order, float(arrival.max()))

    def tick(self, fleet: Fleet, now: float, is_off: silence.IsOff | None = None) -> list[Alert]:
        """Call about once a minute: what the lack of readings means is judged here."""
        excused = self._silence.excuse(fleet, now, is_off) if is_off else []
        return excused + self._silence.judge(fleet, now) + self._congestion.expire(fleet, now)

    def reset(self, fleet: Fleet, rows: Array, now: float) -> list[Alert]:
        """Call before cells are reset or forgotten. Resolves what is firing for them."""
        alerts = self._resolve(fleet, rows, now, "reset")
        for table in self._tables:
            table.reset(rows)
        self.calls.reset(rows)
        return alerts

    def rename(self, fleet: Fleet, rows: Array, now: float) -> list[Alert]:
        """Call before cells are renamed. Resolves what is firing for them, and keeps their habits."""
        return self._resolve(fleet, rows, now, "renamed")

    def _resolve(self, fleet: Fleet, rows: Array, now: float, cause: Ending) -> list[Alert]:
        alerts = [
            Alert(fleet.names[row], kind, "resolved", int(now), cause)
            for row in np.unique(rows).tolist()
            for kind in self.firing_for(row)
        ]
        for flags in self.flags().values():
            flags[rows[rows < len(flags)]] = False
        self._congestion.look_up_again(rows)
        return alerts

    def capacities(self, fleet: Fleet, rows: Array | None = None) -> NDArray[np.float64]:
        """NaN for a cell without one."""
        return self._congestion.capacities.of(fleet, np.arange(len(fleet.names)) if rows is None else rows)

    def outlooks(self, fleet: Fleet, rows: Array) -> Array:
        """The OUTLOOK of each of these cells, which must have a forecast."""
        return fleet.outlooks(rows, self.capacities(fleet, rows), self.settings.quiet)

    def against_capacity(self, fleet: Fleet, rows: Array) -> Array | None:
        return self._congestion.outlooks(fleet, rows)

    def urgencies(self, fleet: Fleet, rows: Array) -> Array:
        return self._congestion.urgencies(fleet, rows)

    def judge_again(self, fleet: Fleet, rows: Array, now: float) -> list[Alert]:
        """Call for the cells that have a new forecast, unless `observe` has seen it."""
        self._grow(fleet)
        return self._anomalies.excuse(fleet, rows, now) + self._congestion.look_ahead(fleet, rows, now)

    def drop_habits(self, fleet: Fleet, rows: Array) -> None:
        """Call when these cells' past has changed, other than by readings that are observed."""
        self._grow(fleet)
        self._anomalies.drop_habits(rows)

    def last_heard(self, fleet: Fleet, rows: Array) -> Array:
        return self._silence.last_heard(fleet, rows)

    def firing(self) -> dict[str, int]:
        """How many cells each kind is firing for. A silent feed counts as one."""
        counts: dict[str, int] = {kind: int(np.count_nonzero(x)) for kind, x in self.flags().items()}
        return counts | {"silent": counts["silent"] + self._silence.feed.firing}

    def firing_for(self, row: int) -> list[Kind]:
        return [kind for kind, flags in self.flags().items() if row < len(flags) and flags[row]]

    def anomaly_cause(self, row: int) -> Literal["sleeping", "high", "low"] | None:
        return anomaly.CAUSES.get(self._anomalies.cells["anomaly"]["cause"][row].item())

    @property
    def feed_is_silent(self) -> bool:
        return self._silence.feed.firing

    @property
    def live_hour(self) -> int:
        """The time by which cells' silence is judged."""
        return self._silence.feed.watermark

    def attendance(self, fleet: Fleet) -> tuple[int, int]:
        """Cells expected in the fleet's last complete hour, having reported within a day, and cells heard."""
        rows = self._silence.cells["attendance"]
        return silence.roll_call(rows[~fleet.is_group()[: len(rows)]], fleet.watermark - HOUR)

    def reconfigured(self, settings: AlertSettings) -> Self:
        """Edited settings apply from each cell's next reading. What is firing goes on."""
        edited = self.from_state(self.state() | {"settings": msgspec.to_builtins(settings)})
        edited.set_capacities(*self._congestion.capacities.listed)
        return edited

    def state(self) -> State:
        return {
            "settings": msgspec.to_builtins(self.settings),
            "feed": msgspec.to_builtins(self._silence.feed),
            "cells": {name: column for table in self._tables for name, column in table.state().items()},
            "calls": self.calls.state(),
            "habits_fingerprint": habits.habits_fingerprint(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        alerts = cls(msgspec.convert(state["settings"], AlertSettings))
        alerts._silence.feed = msgspec.convert(state["feed"], silence.Feed)
        alerts.calls.restore(state["calls"])
        cells = state["cells"]
        if state["habits_fingerprint"] != habits.habits_fingerprint():
            cells = cells | {"habits": np.zeros(len(cells["anomaly"]), habits.HABITS)}
        for table in alerts._tables:
            table.restore(cells)
        return alerts

    def flags(self) -> dict[Kind, NDArray[np.bool_]]:
        return {
            "anomaly": self._anomalies.cells["anomaly"]["firing"],
            "congestion": self._congestion.cells["congested"],
            "silent": self._silence.cells["silent"],
        }

    def _grow(self, fleet: Fleet) -> None:
        for table in self._tables if len(self._silence.cells) < len(fleet.names) else ():
            table.grow(len(fleet.names))


@kernel
def _pick(
    outcome: Array, ts: Array, arrival: Array, capacity: Array, new: Array
) -> tuple[int, bool, float, bool]:
    """List the `new` hours.

    Returns their count, whether they are in order, the last arrival, and whether any reading has a capacity.
    """
    count, in_order, now, has_capacity = 0, True, -np.inf, False
    for i in range(len(ts)):
        now = max(now, arrival[i])
        has_capacity |= capacity[i] > 0
        if outcome[i] == Outcome.ACCEPTED.value or outcome[i] == Outcome.HELD.value:
            in_order &= count == 0 or ts[new[count - 1]] <= ts[i]
            new[count], count = i, count + 1
    return count, in_order, now, has_capacity
