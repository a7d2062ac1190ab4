"""The tally of what a reader left out or changed, by reason, so that nothing goes silently."""

import logging

from msgspec import Struct, field

log = logging.getLogger("streamfesn.files")


class Skip(Struct):
    reason: str
    count: int
    first: str  # where to look


class Skips(Struct):
    by_reason: dict[str, Skip] = field(default_factory=dict)

    def add(self, reason: str, count: int, first: str) -> None:
        if count:
            self.by_reason.setdefault(reason, Skip(reason, 0, first)).count += int(count)

    def merge(self, other: "Skips", file: str) -> None:
        for skip in other.by_reason.values():
            self.add(skip.reason, skip.count, f"{file}, {skip.first}")

    def report(self) -> None:
        for skip in self.by_reason.values():
            log.warning("%s: %s%s", skip.reason, f"{skip.count:,}", skip.first and f" (first: {skip.first})")
