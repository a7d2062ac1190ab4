"""One stream's alerts: anomaly, congestion and silent. Each fires once and resolves once."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal, Self, TypeAlias

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.compiled import Array
from streamfesn.state.archive import State
from streamfesn.state.table import Column, Table
from streamfesn.traffic.alerts import anomaly, congestion, habits, silence
from streamfesn.traffic.alerts.settings import AlertSettings
from streamfesn.traffic.alerts.silence import DAY, HOUR
from streamfesn.traffic.fleet import Fleet, Learned, Outcome
from streamfesn.traffic.plan import Plan

Kind: TypeAlias = Literal["anomaly", "congestion", "silent"]
Rows: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.floating[Any]]
IsOff: TypeAlias = Callable[[Rows, int], NDArray[np.bool_]]  # by a window, in the hour from that time


class Alert(Struct, omit_defaults=True):
    cell: str | None  # None for the whole feed
    kind: Kind
    state: Literal["firing", "resolved"]
    ts: int  # the hour that showed it; the server's time where no reading did
    cause: Literal["sleeping", "high", "low", "reset", "renamed", "replaced", "expired"] | None = None
    value: float | None = None  # anomaly: the reading, and what was forecast for it
    expected: float | None = None
    when: datetime | None = None  # congestion: the first hour forecast over capacity, else the likeliest
    probability: float | None = None  # that any hour is over it
    peak: float | None = None
    capacity: float | None = None
    last_heard: datetime | None = None  # silent: the newest hour of the cell, or of the fleet


class Alerts:
    def __init__(self, settings: AlertSettings | None = None) -> None:
        self.settings = settings or AlertSettings()
        self._feed = silence.Feed()
        self._cells = Table(
            anomaly=Column(anomaly.ANOMALY),
            habits=Column(habits.HABITS),
            attendance=Column(silence.ATTENDANCE),
            capacity=Column(np.float64, fill=np.nan),  # as its readings last gave it
            congested=Column(np.bool_),
            silent=Column(np.bool_),
        )
        self.calls = congestion.CallRecord()
        self.set_capacities({})

    def set_capacities(self, by_name: dict[str, float], plan: Plan | None = None) -> None:
        """The per-cell capacities, which are no part of the state. They serve later cells too."""
        self._by_name, self._plan = by_name, plan or Plan()
        self._listed = Table(
            capacity=Column(np.float64),
            looked_up=Column(np.bool_),
            urgency=Column(np.float64, fill=np.nan),  # NaN until it is worked out
        )

    def observe(
        self,
        fleet: Fleet,
        rows: Rows,
        ts: NDArray[np.int64],
        values: Floats,
        arrival: Floats,
        capacity: Floats,
        learned: Learned,
    ) -> list[Alert]:
        """Call after each `Fleet.learn`, with the same arrays."""
        self._cells.grow(len(fleet.names))
        if not len(rows):
            return []
        now, live = float(arrival.max()), arrival - ts <= DAY
        new = np.flatnonzero((learned.outcome == Outcome.ACCEPTED) | (learned.outcome == Outcome.HELD))
        new = new[np.argsort(ts[new], kind="stable")]
        alerts = self._attend(fleet, rows[new], ts[new], live[new], now)
        self._drop_outdated_habits(fleet, rows, ts, learned)
        expected, surprise = learned.expected[new], learned.surprise[new]
        alerts += self._watch(fleet, (rows[new], ts[new], values[new], expected, surprise, live[new]))
        changed = learned.changed
        if len(given := np.flatnonzero(capacity > 0)):
            changed = np.union1d(changed, self._note_capacities(fleet, rows, ts, capacity, learned, given))
        return alerts + self.look_ahead(fleet, changed, now)

    def hear(self, fleet: Fleet, rows: Rows, ts: Rows, arrival: Floats) -> list[Alert]:
        """Note that cells have reported in the hours from `ts`, though that gave no value to learn."""
        if not len(rows):
            return []
        self._cells.grow(len(fleet.names))
        order = np.argsort(ts, kind="stable")
        return self._attend(fleet, rows[order], ts[order], (arrival - ts <= DAY)[order], float(arrival.max()))

    def tick(self, fleet: Fleet, now: float, is_off: IsOff | None = None) -> list[Alert]:
        """Call about once a minute: what the lack of readings means is judged here."""
        if is_off:
            self._excuse(now, is_off)
        return self._judge_silence(fleet, now) + self._expire_congestion(fleet, now)

    def reset(self, fleet: Fleet, rows: Rows, now: float) -> list[Alert]:
        """Call before cells are reset or forgotten. Resolves what is firing for them."""
        alerts = self._resolve(fleet, rows, now, "reset")
        self._cells.reset(rows)
        self.calls.reset(rows)
        return alerts

    def rename(self, fleet: Fleet, rows: Rows, now: float) -> list[Alert]:
        """Call before cells are renamed. Resolves what is firing for them, and keeps their habits."""
        return self._resolve(fleet, rows, now, "renamed")

    def _resolve(
        self, fleet: Fleet, rows: Rows, now: float, cause: Literal["reset", "renamed"]
    ) -> list[Alert]:
        alerts = [
            Alert(fleet.names[row], kind, "resolved", int(now), cause)
            for row in np.unique(rows).tolist()
            for kind in self.firing_for(row)
        ]
        for flags in self.flags().values():
            flags[rows[rows < len(flags)]] = False
        self._listed.reset(rows)
        return alerts

    def capacities(self, fleet: Fleet, rows: Rows | None = None) -> NDArray[np.float64]:
        """Each cell's capacity: from its readings, else the per-cell list, else the default, else NaN."""
        self._listed.grow(len(fleet.names))
        rows = np.arange(len(fleet.names)) if rows is None else rows
        listed, looked_up = self._listed["capacity"], self._listed["looked_up"]
        if len(unknown := rows[~looked_up[rows]]):
            names = [fleet.names[row] for row in unknown.tolist()]
            listed[unknown] = congestion.listed_capacities(
                names, self._plan, self._by_name, self.settings.capacity
            )
            looked_up[unknown] = [name != "" for name in names]  # a free row may get another name
        own = self._column("capacity", rows)
        return np.where(np.isnan(own), listed[rows], own)

    def outlooks(self, fleet: Fleet, rows: Rows) -> Array:
        """The OUTLOOK of each of these cells, which must have a forecast."""
        return fleet.outlooks(rows, self.capacities(fleet, rows), self.settings.quiet)

    def urgencies(self, fleet: Fleet, rows: Rows) -> Floats:
        """Ranks cells with a forecast by their chance of congestion, then by load. NaN if no capacity."""
        limited = rows[~np.isnan(self.capacities(fleet, rows))]
        if len(unknown := limited[np.isnan(self._listed["urgency"][limited])]):
            self._rank(unknown, self.outlooks(fleet, unknown))
        return self._listed["urgency"][rows]

    def _rank(self, rows: Rows, outlooks: Array) -> None:
        load = np.arctan(outlooks["peak"] / outlooks["capacity"]) / np.pi
        self._listed["urgency"][rows] = 1000 * outlooks["congestion"] + load

    def firing(self) -> dict[str, int]:
        """How many cells each kind is firing for. A silent feed counts as one."""
        counts: dict[str, int] = {kind: int(np.count_nonzero(x)) for kind, x in self.flags().items()}
        return counts | {"silent": counts["silent"] + self._feed.firing}

    def firing_for(self, row: int) -> list[Kind]:
        return [kind for kind, flags in self.flags().items() if row < len(flags) and flags[row]]

    def anomaly_cause(self, row: int) -> Literal["sleeping", "high", "low"] | None:
        return anomaly.CAUSES.get(self._cells["anomaly"]["cause"][row].item())

    @property
    def feed_is_silent(self) -> bool:
        return self._feed.firing

    @property
    def live_hour(self) -> int:
        """The time by which cells' silence is judged."""
        return self._feed.watermark

    def attendance(self, fleet: Fleet) -> tuple[int, int]:
        """Cells expected in the fleet's last complete hour, having reported within a day, and cells heard."""
        return silence.roll_call(self._cells["attendance"], fleet.watermark - HOUR)

    def reconfigured(self, settings: AlertSettings) -> Self:
        """Edited settings apply from each cell's next reading. What is firing goes on."""
        edited = self.from_state(self.state() | {"settings": msgspec.to_builtins(settings)})
        edited.set_capacities(self._by_name, self._plan)
        return edited

    def state(self) -> State:
        return {
            "settings": msgspec.to_builtins(self.settings),
            "feed": msgspec.to_builtins(self._feed),
            "cells": self._cells.state(),
            "calls": self.calls.state(),
            "habits_fingerprint": habits.habits_fingerprint(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        alerts = cls(msgspec.convert(state["settings"], AlertSettings))
        alerts._feed = msgspec.convert(state["feed"], silence.Feed)
        alerts.calls.restore(state["calls"])
        cells = state["cells"]
        if state["habits_fingerprint"] != habits.habits_fingerprint():
            cells = cells | {"habits": np.zeros(len(cells["anomaly"]), habits.HABITS)}
        alerts._cells.restore(cells)
        return alerts

    def flags(self) -> dict[Kind, NDArray[np.bool_]]:
        cells = self._cells
        return {
            "anomaly": cells["anomaly"]["firing"],
            "congestion": cells["congested"],
            "silent": cells["silent"],
        }

    def _column(self, name: str, rows: Rows) -> Floats:
        """NaN for cells too new to have been observed."""
        if not len(self._cells):
            return np.full(len(rows), np.nan)
        return np.where(rows < len(self._cells), self._cells[name].take(rows, mode="clip"), np.nan)

    def _excuse(self, now: float, is_off: IsOff) -> None:
        """A cell that is announced as off need not report, and nor need a feed whose cells all are."""
        feed, seen = self._feed, self._cells["attendance"]["seen"]
        for hour in range(feed.watermark - self.settings.silent_hours * HOUR, feed.watermark + 1, HOUR):
            behind = np.flatnonzero((seen > 0) & (seen < hour))
            seen[behind[is_off(behind, hour)]] = hour
        if now - feed.advanced > HOUR and seen.any() and is_off(np.flatnonzero(seen), int(now) - HOUR).all():
            feed.advanced = feed.resumed = now

    def _judge_silence(self, fleet: Fleet, now: float) -> list[Alert]:
        feed, patience = self._feed, self.settings.silent_hours * HOUR
        seen, silent = self._cells["attendance"]["seen"], self._cells["silent"]
        feed.run(now, self._cells["attendance"])
        feed.recount(seen, now)
        if not feed.firing and feed.has_stopped(now, patience):
            feed.firing = True
            return [Alert(None, "silent", "firing", int(now), last_heard=moment(feed.watermark))]
        rows = np.flatnonzero((seen > 0) & (seen <= feed.deadline(now, patience)) & ~silent)
        silent[rows] = True
        return [
            Alert(fleet.names[row], "silent", "firing", feed.watermark, last_heard=moment(origin))
            for row, origin in zip(rows.tolist(), self.last_heard(fleet, rows).tolist(), strict=True)
        ]

    def last_heard(self, fleet: Fleet, rows: Rows) -> Rows:
        """The newest hour in which each cell reported, whether or not that made a whole hour."""
        origins, hours = fleet.origins[rows], self._cells["attendance"]["newest"][rows]
        return np.where(hours > origins // HOUR, HOUR * hours + np.maximum(origins, 0) % HOUR, origins)

    def _expire_congestion(self, fleet: Fleet, now: float) -> list[Alert]:
        rows = np.flatnonzero(self._cells["congested"])
        rows = rows[now - fleet.origins[rows] > DAY + fleet.settings.horizon * HOUR]
        self._cells["congested"][rows] = False
        return [
            Alert(fleet.names[row], "congestion", "resolved", int(now), "expired") for row in rows.tolist()
        ]

    def _attend(self, fleet: Fleet, rows: Rows, ts: Rows, live: NDArray[np.bool_], now: float) -> list[Alert]:
        feed, alerts = self._feed, []
        feed.run(now, self._cells["attendance"])
        reported = np.zeros(len(rows), np.bool_)
        silence.attend(self._cells["attendance"], rows, ts, live, feed.watermark, reported)
        was_firing = feed.firing
        if feed.hear(ts[reported], now, self.settings.silent_hours * HOUR) and was_firing:
            alerts.append(Alert(None, "silent", "resolved", int(now)))
        silent = self._cells["silent"]
        for i in np.flatnonzero(reported & silent[rows]).tolist():
            if silent[rows[i]]:
                silent[rows[i]] = False
                alerts.append(Alert(fleet.names[rows[i]], "silent", "resolved", int(ts[i])))
        return alerts

    def _drop_outdated_habits(self, fleet: Fleet, rows: Rows, ts: Rows, learned: Learned) -> None:
        """Where a cell's past has changed, its habits are learned again, as its model is."""
        old = np.flatnonzero(np.isnan(learned.expected) & (ts < fleet.origins[rows] - DAY))
        outcome = learned.outcome[old]
        changed = old[(outcome == Outcome.ACCEPTED) | (outcome == Outcome.CORRECTED)]
        self._cells["habits"]["hour"][rows[changed]] = 0

    def _watch(self, fleet: Fleet, readings: tuple[Any, ...]) -> list[Alert]:
        rows, ts, values, expected, *_ = readings
        anomalies, learned = self._cells["anomaly"], self._cells["habits"]
        idles = anomalies["firing"][rows].any() and anomaly.fleet_idles(learned, fleet.watermark // HOUR)
        cells, changes = (anomalies, learned, fleet.rings, fleet.origins), np.zeros(len(rows), anomaly.CHANGE)
        anomaly.judge(cells, readings, float(self.settings.anomaly_threshold), bool(idles), changes)
        alerts = []
        for i in np.flatnonzero(changes["resolves"] | changes["fires"]).tolist():
            name, hour, (resolves, fires) = fleet.names[rows[i]], int(ts[i]), changes[i].tolist()
            figures = float(values[i]), figure(expected[i])
            if resolves:
                alerts.append(
                    Alert(name, "anomaly", "resolved", hour, "replaced" if fires else None, *figures)
                )
            if fires:
                alerts.append(Alert(name, "anomaly", "firing", hour, anomaly.CAUSES[fires], *figures))
        return alerts

    def _note_capacities(
        self, fleet: Fleet, rows: Rows, ts: Rows, capacity: Floats, learned: Learned, given: Rows
    ) -> Rows:
        """Keep the capacity of each cell's newest reading; an older one's serves only where there is none."""
        given = given[np.argsort(ts[given], kind="stable")]
        own, newest = self._cells["capacity"], ts[given] == fleet.origins[rows[given]]
        used = np.isin(learned.outcome[given], (Outcome.ACCEPTED, Outcome.CORRECTED, Outcome.DUPLICATE))
        given = given[used & (newest | np.isnan(own[rows[given]]))]
        own[rows[given]] = capacity[given]
        noted: Rows = rows[given]
        return noted

    def look_ahead(self, fleet: Fleet, rows: Rows, now: float) -> list[Alert]:
        """Judge the congestion of cells that have a new forecast."""
        self._cells.grow(len(fleet.names))
        capacity, was = self.capacities(fleet, rows), self._cells["congested"][rows]
        judged = (was | ~np.isnan(capacity)) & (fleet.forecast_origins[rows] >= 0)
        if not judged.any():
            return []
        rows, was = rows[judged], was[judged]
        outlooks = fleet.outlooks(rows, capacity[judged], self.settings.quiet)
        self._rank(rows, outlooks)
        self.calls.follow(fleet, rows, outlooks, self.settings)
        likely = self.settings.congestion_probability
        bar = np.where(was, likely / 2, likely)  # hysteresis
        turns = np.flatnonzero(((outlooks["congestion"] >= bar) != was) & (now - outlooks["origin"] <= DAY))
        turns = turns[was[turns] | ~outlooks["young"][turns]]
        self._cells["congested"][rows[turns]] = ~was[turns]
        alerts = []
        figures = outlooks[["origin", "peak", "capacity", "congestion", "when"]][turns].tolist()
        for i, (origin, peak, limit, chance, when) in zip(turns.tolist(), figures, strict=True):
            alert = Alert(fleet.names[rows[i]], "congestion", "resolved", origin)
            if limit > 0:
                alert.probability, alert.peak, alert.capacity = chance, figure(peak), limit
            if not was[i]:
                alert.state, alert.when = "firing", moment(when)
            alerts.append(alert)
        return alerts


def moment(ts: float) -> datetime:
    return datetime.fromtimestamp(int(ts), UTC)


def figure(value: Any) -> float:
    """A model's number without the digits that mean nothing."""
    return float(f"{value:.5g}")
