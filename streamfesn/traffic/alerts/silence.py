"""Who has stopped reporting: a cell, by the other cells' time, or the whole feed, by the server's."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from streamfesn.compiled import Array, kernel
from streamfesn.state.table import Column, Table
from streamfesn.traffic.alerts.alert import Alert, moment
from streamfesn.traffic.fleet import Fleet

IsOff: TypeAlias = Callable[[Array, int], Array]  # of these rows, by a window, in the hour from that time

HOUR = 3600
DAY = 24 * HOUR  # a reading older than this on arrival is history

ATTENDANCE = np.dtype(
    [
        ("newest", "i8"),  # the cell's newest hour, in hours since 1970
        ("seen", "i8"),  # the feed's watermark when it last reported live; 0 if it never has
        ("hours", "u4"),  # bit k: it reported the hour k before its newest
    ]
)

_BURST = 600  # seconds that a fleet's hour, or a broker's queue after a restart, is given to come in
_QUORUM = 0.1  # of the cells heard in the last week: with fewer, it is the feed that has stopped
_DOWNTIME = 2 * HOUR  # without a tick or a reading, the daemon was not running


def is_live(ts: Any, arrival: Any) -> Any:
    return arrival - ts <= DAY


class Feed(Struct):
    """The times by which a stream's silence is judged. All but `watermark` are the server's."""

    watermark: int = -1  # the newest hour that a quorum of cells has reported live
    quorum: int = 1
    heard: dict[int, int] = {}  # live reports of each hour beyond the watermark
    advanced: float = 0.0  # when live readings last moved the watermark
    running: float = 0.0  # the last sign that the daemon was running
    started: float = 0.0  # the first such sign after it was not
    resumed: float = 0.0  # when readings, or the daemon, came back after a break
    firing: bool = False

    def run(self, now: float, cells: Any) -> None:
        if self.running and abs(now - self.running) > _DOWNTIME:  # or the server's clock was set
            self.started = self.resumed = now
            self.advanced = min(self.advanced, now)
            before = int(now) // HOUR - 2  # the hour before the one whose readings are due
            if self.watermark > now:
                self.watermark, self.heard = before * HOUR, {}
            ahead = cells["newest"] > before + 4  # further than a fast collector may be
            cells["newest"][ahead], cells["seen"][cells["seen"] > now] = before, before * HOUR
        self.running = now

    def hear(self, reports: list[list[int]], now: float, patience: int) -> bool:
        """Take live reports of cells' newest hours, as each hour and its count. Says whether time moved."""
        if not reports:
            return False
        for hour, count in reports:
            self.heard[hour] = self.heard.get(hour, 0) + count
        reached = [hour for hour, count in self.heard.items() if count >= self.quorum]
        self.watermark = max(reached, default=self.watermark)
        self.heard = {hour: n for hour, n in self.heard.items() if hour > max(self.watermark, now - DAY)}
        if reached:
            self._advance(now, patience)
        return bool(reached)

    def recount(self, seen: Any, now: float) -> None:
        self.quorum = max(math.ceil(_QUORUM * np.count_nonzero(seen > now - 7 * DAY)), 1)

    def _advance(self, now: float, patience: int) -> None:
        if self.advanced and now - self.advanced > max(patience, 2 * HOUR) - HOUR / 2:
            self.resumed = now
        self.advanced, self.firing = max(self.advanced, now), False

    def has_stopped(self, now: float, patience: int) -> bool:
        """A few cells that go on alone do not move the watermark, so they hide no stop."""
        return self.advanced > 0 and now - self.advanced > patience + _BURST and now - self.started > _BURST

    def deadline(self, now: float, patience: int) -> int:
        """Cells last seen by this fleet time are silent. After a break, each gets its patience anew."""
        if self.firing or now - self.resumed < patience or now - self.watermark > DAY:
            return 0
        return self.watermark - patience - (HOUR if now - self.advanced < _BURST else 0)


class SilenceWatch:
    def __init__(self, silent_hours: int) -> None:
        self._patience = silent_hours * HOUR
        self.feed = Feed()
        self.cells = Table(attendance=Column(ATTENDANCE), silent=Column(np.bool_))

    def hear(self, fleet: Fleet, rows: Array, ts: Array, live: Array, new: Array, now: float) -> list[Alert]:
        """Note that cells have reported. `new` lists the readings that count, in order of time."""
        feed, cells, alerts = self.feed, self.cells["attendance"], []
        feed.run(now, cells)
        back, reports = np.empty(len(new), np.int64), np.empty((len(new), 2), np.int64)
        backs, hours = _attend(
            cells, self.cells["silent"], rows, ts, live, new, feed.watermark, now, back, reports
        )
        was_firing = feed.firing
        if feed.hear(reports[:hours].tolist(), now, self._patience) and was_firing:
            alerts.append(Alert(None, "silent", "resolved", int(now)))
        return alerts + [
            Alert(fleet.names[rows[i]], "silent", "resolved", int(ts[i])) for i in back[:backs].tolist()
        ]

    def excuse(self, fleet: Fleet, now: float, is_off: IsOff) -> list[Alert]:
        """A cell that is announced as off need not report, and nor need a feed whose cells all are.

        An alert resolves if it would not have fired, had the window been announced in time.
        """
        feed, seen, silent = self.feed, self.cells["attendance"]["seen"], self.cells["silent"]
        for hour in range(feed.watermark - self._patience, feed.watermark + 1, HOUR):
            behind = np.flatnonzero((seen > 0) & (seen < hour))
            seen[behind[is_off(behind, hour)]] = hour
        rows = np.flatnonzero(silent & (seen >= feed.watermark))
        missed_from = HOUR * self.cells["attendance"]["newest"][rows] + self._patience
        rows = rows[_off_throughout(is_off, rows, missed_from, feed.watermark)]
        silent[rows] = False
        names: list[str | None] = [fleet.names[row] for row in rows.tolist()]

        rows, last = np.flatnonzero(seen), int(now) - HOUR
        if now - feed.advanced > HOUR and len(rows) and is_off(rows, last).all():
            feed.advanced = feed.resumed = now
            missed_from = np.full(len(rows), feed.watermark + self._patience)
            if feed.firing and _off_throughout(is_off, rows, missed_from, last).all():
                feed.firing, names = False, [*names, None]
        return [Alert(name, "silent", "resolved", int(now), "announced") for name in names]

    def judge(self, fleet: Fleet, now: float) -> list[Alert]:
        feed, patience = self.feed, self._patience
        seen, silent = self.cells["attendance"]["seen"], self.cells["silent"]
        feed.run(now, self.cells["attendance"])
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

    def last_heard(self, fleet: Fleet, rows: Array) -> Array:
        """The newest hour in which each cell reported, whether or not that made a whole hour."""
        origins, hours = fleet.origins[rows], self.cells["attendance"]["newest"][rows]
        return np.where(hours > origins // HOUR, HOUR * hours + np.maximum(origins, 0) % HOUR, origins)


def _off_throughout(is_off: IsOff, rows: Array, firsts: Array, last: int) -> Array:
    """Whether each cell is off in every hour from its time among `firsts` to the time `last`."""
    off, hour = np.ones(len(rows), np.bool_), 0
    while off.any() and (hour := max(hour + HOUR, int(firsts[off].min()))) <= last:
        asked = off & (firsts <= hour)
        off[asked] = is_off(rows[asked], hour)
    return off & (firsts <= last)


@kernel
def _attend(
    cells: Array,
    silent: Array,
    rows: Array,
    ts: Array,
    live: Array,
    new: Array,
    watermark: int,
    now: float,
    back: Array,
    reports: Array,
) -> tuple[int, int]:
    """List and count the readings that bring a silent cell `back`, and the `reports` of new hours."""
    backs = hours = 0
    for i in new:
        cell, hour = cells[rows[i]], ts[i] // HOUR
        is_new = hour > cell.newest
        if is_new:
            cell.hours = cell.hours << min(hour - cell.newest, 32) & 0xFFFFFFFF
            cell.newest = hour
        if cell.newest - hour < 32:
            cell.hours |= 1 << (cell.newest - hour)
        if live[i] and hour == cell.newest and (is_new or not cell.seen):
            cell.seen = max(cell.seen, hour * HOUR, watermark)  # a cell that only lags is not silent
            if silent[rows[i]]:
                silent[rows[i]], back[backs], backs = False, i, backs + 1
            if watermark + HOUR <= ts[i] <= now + _BURST:  # and not from a fast clock
                if not hours or reports[hours - 1, 0] != hour * HOUR:
                    reports[hours, 0], reports[hours, 1], hours = hour * HOUR, 0, hours + 1
                reports[hours - 1, 1] += 1
    return backs, hours


def roll_call(cells: Any, ts: int) -> tuple[int, int]:
    """How many cells reported in the day up to the hour `ts`, and how many in that hour itself."""
    ahead = cells["newest"] - ts // HOUR
    hours = cells["hours"].astype(np.int64) >> ahead.clip(0, 32) << (-ahead).clip(0, 24)
    return int(np.count_nonzero(hours & 0xFFFFFF)), int(np.count_nonzero(hours & 1))
