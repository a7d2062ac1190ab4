"""The settings that say how one stream's messages are read."""

from typing import Literal

from msgspec import Struct

from streamfesn.errors import InputError
from streamfesn.traffic.rollup.measures import named_rollup
from streamfesn.traffic.rollup.settings import How, check_rollup

ON_ARRIVAL = "arrival"  # as `time`: readings carry none, and take that of their message


class FeedSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where a stream's readings come from. What is left unset is found from each message."""

    topics: tuple[str, ...] = ()  # MQTT filters, besides the stream's own topics
    cell: str | int | None = None  # a tag or field; or a topic level, from 0 (from the end if negative)
    value: str | None = None  # a field; `a.b` reaches into nested JSON
    time: str | None = None  # a field, or "arrival"
    stamp: Literal["start", "end"] = "start"  # which end of its period a reading's time marks
    period_minutes: int | None = None  # None: found from the data, cell by cell
    rollup: How = "auto"

    @property
    def how(self) -> str:
        """`rollup`, or where that is "auto", what the name of the value's field says."""
        named = named_rollup(self.value or "") if self.rollup == "auto" else None
        return self.rollup if named in (None, "sum") else str(named)

    def __post_init__(self) -> None:
        for topic in self.topics:
            _check_filter(topic)
        for key in ("cell", "value", "time"):
            if getattr(self, key) == "":
                raise InputError(f"{key} must name a field, or be left out")
        check_rollup(self.period_minutes, self.rollup, self.stamp)


def _check_filter(topic: str) -> None:
    levels = topic.split("/")
    if not topic or not topic.isprintable() or len(topic) > 1024 or len(levels) > 64:
        raise InputError(f"topics: {topic[:80]!r} must be 1 to 1,024 printable characters in up to 64 levels")
    if "#" in levels[:-1] or any(len(level) > 1 and ("+" in level or "#" in level) for level in levels):
        raise InputError(f"topics: in {topic!r}, + and # must each fill a level, and # must come last")
    if levels[0] == "$share":
        raise InputError(f"topics: {topic!r} is a shared subscription, which would split a cell's readings")
