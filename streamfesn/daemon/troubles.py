"""Since when each trouble has lasted. A loss is over in a moment, so it stays named for a day."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from streamfesn.daemon.health import Health, Trouble
from streamfesn.engine.engine import Engine
from streamfesn.engine.events import Event
from streamfesn.wire.decode import Rejection

_NAMED_FOR = 24 * 3600.0  # after the last loss of its kind: whoever looks once a day sees it


class Loss(NamedTuple):
    text: str
    total: int  # ever
    reason: str | None = None


class Streak(Struct):
    """Losses of one kind, each within a day of the one before."""

    total: int = 0
    count: int = 0
    since: float = 0.0
    last: float = 0.0


class Troubles(Struct):
    """It is kept in the ledger, so that a restart hides nothing."""

    lasting: dict[str, float] = {}  # since when, by text
    streaks: dict[str, Streak] = {}  # likewise by text
    reasons: dict[str, str] = {}  # of the last rejection of each kind

    def note(self, events: Iterable[Event]) -> None:
        self.reasons |= {event.kind: event.reason for event in events if isinstance(event, Rejection)}

    def start(self, health: Health, engine: Engine) -> None:
        """Losses from before any were timed, as in an upgraded state, are of no known time."""
        if not self.streaks:
            self.streaks = {loss.text: Streak(loss.total) for loss in self._losses(health, engine)}

    def review(self, health: Health, warnings: list[str], engine: Engine, now: float) -> list[Trouble]:
        """Its problems, then silent feeds and the other `warnings`, then losses."""
        self.lasting = {text: self.lasting.get(text, now) for text in (*health.problems, *warnings)}
        found = [Trouble(text, self.lasting[text], fails=True) for text in health.problems]
        found += [
            Trouble(f"the feed of the stream {name!r} is silent", stream.alerts.live_hour + 3600)
            for name, stream in engine.streams.items()
            if stream.alerts.feed_is_silent
        ]
        found += [Trouble(text, self.lasting[text]) for text in warnings]
        for text, total, reason in self._losses(health, engine):
            streak = self.streaks.setdefault(text, Streak())
            if total > streak.total:
                if now - streak.last > _NAMED_FOR:
                    streak.count, streak.since = 0, now
                streak.count, streak.last = streak.count + total - streak.total, now
            streak.total = total
            if now - streak.last <= _NAMED_FOR:
                found.append(Trouble(text, streak.since, count=streak.count, last=streak.last, reason=reason))
        return found

    def _losses(self, health: Health, engine: Engine) -> Iterator[Loss]:
        yield Loss("messages dropped by the broker, for any of its clients", health.broker_drops or 0)
        yield Loss("sessions lost by the broker, with all that it held for us", health.sessions_lost)
        yield Loss("takeovers of our session by another client, which got input", health.takeovers)
        yield Loss("events dropped, since the broker kept denying them", health.dropped_events)
        yield Loss("faults in streamfesn, which the log describes", health.engine_failures)
        for name, stream in engine.streams.items():
            yield Loss(f"hours of the stream {name!r} dropped for want of a part", stream.incomplete_hours)
        for kind, total in engine.rejections.items():
            yield Loss(f"rejections of the kind {kind!r}", total, self.reasons.get(kind))
        yield Loss("messages sent at QoS 0, which a broker may drop unseen", health.qos_0_messages)
