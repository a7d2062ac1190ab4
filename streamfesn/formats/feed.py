"""The settings that say how one stream's messages are read."""

from typing import Literal

from msgspec import Struct

from streamfesn.errors import InputError

ON_ARRIVAL = "arrival"  # as `time`: readings carry none, and take that of their message
PERIODS = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60)  # the minutes that divide an hour


class FeedSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where a stream's readings come from. What is left unset is found from each message."""

    topics: tuple[str, ...] = ()  # MQTT filters, besides the stream's own topics
    cell: str | int | None = None  # a tag or field; or a topic level, from 0 (from the end if negative)
    value: str | None = None  # a field; `a.b` reaches into nested JSON
    time: str | None = None  # a field, or "arrival"
    stamp: Literal["start", "end"] = "start"  # which end of its period a reading's time marks
    period_minutes: int | None = None  # None: found from the data, cell by cell
    rollup: Literal["sum", "mean", "max"] = "sum"

    def __post_init__(self) -> None:
        for topic in self.topics:
            _check_filter(topic)
        for key in ("cell", "value", "time"):
            if getattr(self, key) == "":
                raise InputError(f"{key} must name a field, or be left out")
        if self.period_minutes is not None and self.period_minutes not in PERIODS:
            raise InputError(f"period_minutes must be one of {PERIODS}, not {self.period_minutes}")
        if self.stamp not in ("start", "end"):
            raise InputError(f"stamp must be start or end, not {self.stamp!r}")
        if self.rollup not in ("sum", "mean", "max"):
            raise InputError(f"rollup must be sum, mean or max, not {self.rollup!r}")


def _check_filter(topic: str) -> None:
    levels = topic.split("/")
    if not topic or not topic.isprintable() or len(topic) > 1024 or len(levels) > 64:
        raise InputError(f"topics: {topic[:80]!r} must be 1 to 1,024 printable characters in up to 64 levels")
    if "#" in levels[:-1] or any(len(level) > 1 and ("+" in level or "#" in level) for level in levels):
        raise InputError(f"topics: in {topic!r}, + and # must each fill a level, and # must come last")
    if levels[0] == "$share":
        raise InputError(f"topics: {topic!r} is a shared subscription, which would split a cell's readings")
