"""Receipts: a sender asks what became of its batches and responses, naming each by its payload's digest."""

import zlib
from typing import Annotated

from msgspec import Meta, Struct

MOST_ASKED = 1000  # messages in one question


class Question(Struct):
    id: Annotated[str, Meta(pattern=r"^[0-9a-f]{1,32}\Z")]  # the last level of the answer's topic
    digests: Annotated[list[int], Meta(max_length=MOST_ASKED)]


class Receipt(Struct):
    missing: int = 0  # messages that the daemon has not seen since its start
    refused: dict[str, int] = {}  # readings or responses, by the kind of cause
    reasons: dict[str, str] = {}  # the first of each kind

    def add(self, other: "Receipt") -> None:
        self.missing += other.missing
        for kind, count in other.refused.items():
            self.refused[kind] = self.refused.get(kind, 0) + count
        self.reasons = other.reasons | self.reasons


def digest(payload: bytes) -> int:
    return len(payload) << 32 | zlib.crc32(payload)
