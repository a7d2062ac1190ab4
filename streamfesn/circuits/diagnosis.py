"""What is concluded from one capture."""

from typing import Literal, TypeAlias

from msgspec import Struct, structs

from streamfesn.circuits.capture.frame import Framed
from streamfesn.circuits.classifier import NO_JUDGEMENT, Judgement
from streamfesn.circuits.model.features import Floats

VerdictName: TypeAlias = Literal["known", "unknown", "bad_capture", "untrained"]


class Diagnosis(Struct, frozen=True, gc=False):
    verdict: VerdictName
    judgement: Judgement = NO_JUDGEMENT
    reason: str | None = None  # of any verdict but known
    response: Framed | None = None  # None if nothing may be learned from the capture
    shift: float | None = None  # samples by which the response is late, at the capture's own rate
    nearest_is_good: bool = False

    def but(self, verdict: VerdictName, reason: str) -> "Diagnosis":
        return structs.replace(self, verdict=verdict, reason=reason)

    def unusable(self, reason: str) -> "Diagnosis":
        """A bad capture that can teach nothing, whatever its label."""
        return structs.replace(self, verdict="bad_capture", reason=reason, response=None)

    @property
    def passed(self) -> bool:
        return self.nearest_is_good and self.verdict == "known"

    @property
    def nearest(self) -> str | None:
        return self.judgement.label

    @property
    def label(self) -> str | None:
        """The nearest class, but never the good one unless the board passed."""
        return None if self.nearest_is_good and self.verdict != "known" else self.judgement.label

    @property
    def candidates(self) -> list[str]:
        return self.judgement.candidates

    @property
    def confidence(self) -> float:
        """The probability that the label is right. Under a half for an unknown, falling with its distance."""
        if self.verdict == "known":
            return self.judgement.probability
        if self.verdict == "unknown":
            return self.judgement.probability / 2 / max(self.judgement.novelty, 1)
        return 0.0

    @property
    def distance(self) -> float | None:
        """From the good boards, where 1 is the limit."""
        return self.judgement.distance

    @property
    def part(self) -> str | None:
        return self.judgement.part if self.verdict == "known" else None

    @property
    def size(self) -> float | None:
        return self.judgement.size if self.verdict == "known" else None

    @property
    def vector(self) -> Floats | None:
        return self.response and self.response.vector
