"""The bounded store of labelled examples. They are a circuit's facts: all else is learned from them."""

from collections.abc import Collection, Sequence
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamfesn.circuits.model.features import Floats
from streamfesn.reservoir.temporal import Singles
from streamfesn.state.archive import State

_DETAIL_SAMPLES = 1024  # kept at the full rate, for each example that the store has room for: 2 KB
_FEWEST_DETAILED = 12  # examples of the good class that keep their detail, however long the captures are


class Example(Struct, gc=False):
    vector: Floats  # the response on the time grid
    detail: NDArray[np.uint16] | None = None  # (probes, samples): what averaging into bins left out, `packed`
    order: int = 0  # of arrival; the same for examples whose order is not known
    simulated: bool = False
    shift: float = 0.0  # samples by which its trigger was late
    part: str | None = None  # of a fault that is trained over a range...
    size: float | None = None  # ...and the part's value over nominal


_PLAIN = ("order", "simulated", "shift", "part", "size")


def packed(detail: Singles) -> NDArray[np.uint16]:
    """The upper half of each number (bfloat16). Eight bits of precision suffice for what is mostly noise."""
    return (detail.view(np.uint32) >> 16).astype(np.uint16)


def vectors_of(examples: Sequence[Example]) -> Floats:
    return np.array([example.vector for example in examples], float)


def details_of(examples: Sequence[Example]) -> Singles:
    """(examples, probes, samples), for examples that all have theirs."""
    return (np.array([example.detail for example in examples], np.uint32) << 16).view(np.float32)


class Examples:
    """By class and key, oldest first. When it is full, the commonest class loses its oldest.

    Details have a bound of their own, past which the class with the most loses its oldest.
    """

    def __init__(self, capacity: int, good: str | None = None) -> None:
        self.capacity, self.good = capacity, good
        self.by_class: dict[str, dict[str, Example]] = {}
        self.labels: dict[str, str] = {}  # by key
        self.pinned: Collection[str] = ()  # keys that go last
        self._detailed: dict[str, dict[str, None]] = {}  # by class, the keys of those with a detail

    def __len__(self) -> int:
        return len(self.labels)

    def count(self, label: str) -> int:
        return len(self.by_class.get(label, ()))

    def get(self, key: str) -> Example:
        return self.by_class[self.labels[key]][key]

    def of(self, *labels: str) -> Floats:
        """The vectors of these classes."""
        return vectors_of([example for label in labels for example in self.by_class[label].values()])

    def add(self, key: str, example: Example, label: str) -> int:
        """Store an example under a key that is not in use. Returns the size of its class."""
        members = self.by_class.get(label) or self.by_class.setdefault(label, {})
        members[key] = example
        self.labels[key] = label
        if example.detail is not None:
            self._detailed.setdefault(label, {})[key] = None
            self._trim_details(self.capacity * _DETAIL_SAMPLES // example.detail.size)
        if len(self.labels) > self.capacity:
            self.trim()
        return len(members)

    def trim(self) -> None:
        while len(self.labels) > self.capacity:
            commonest = max(self.by_class.values(), key=len)
            self.remove(next((key for key in commonest if key not in self.pinned), next(iter(commonest))))

    def _trim_details(self, room: int) -> None:
        def spare(label: str) -> int:
            return len(self._detailed[label]) - _FEWEST_DETAILED * (label == self.good)

        while sum(map(len, self._detailed.values())) > max(room, _FEWEST_DETAILED):
            label = max(self._detailed, key=spare)
            key = next(iter(self._detailed[label]))
            self.get(key).detail = None
            del self._detailed[label][key]

    def remove(self, key: str) -> None:
        label = self.labels.pop(key)
        if self.by_class[label].pop(key).detail is not None:
            del self._detailed[label][key]
        if not self.by_class[label]:
            del self.by_class[label]
            self._detailed.pop(label, None)

    def state(self) -> State:
        return {
            label: {
                "keys": list(members),
                "vectors": np.array([example.vector for example in members.values()]),
                "detailed": list(detailed := self._detailed.get(label, ())),
                "details": np.array([members[key].detail for key in detailed], np.uint16),
                **{name: [getattr(example, name) for example in members.values()] for name in _PLAIN},
            }
            for label, members in self.by_class.items()
        }

    @classmethod
    def from_state(cls, state: State, capacity: int, good: str) -> Self:
        examples = cls(capacity, good)
        for label, stored in state.items():
            details = dict(zip(stored["detailed"], stored["details"], strict=True))
            for key, vector, *plain in zip(
                *(stored[name] for name in ("keys", "vectors", *_PLAIN)), strict=True
            ):
                # Copies, or the last example of a class would keep the memory of all.
                detail = details[key].copy() if key in details else None
                examples.add(key, Example(vector.copy(), detail, *plain), label)
        return examples
