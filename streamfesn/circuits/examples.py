"""The bounded store of labelled examples, which keeps rare classes."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamfesn.state.archive import State


class Examples:
    """Vectors by class and key, oldest first. When it is full, the commonest class loses its oldest."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.by_class: dict[str, dict[str, NDArray[np.float64]]] = {}
        self.labels: dict[str, str] = {}  # by key

    def __len__(self) -> int:
        return len(self.labels)

    def count(self, label: str) -> int:
        return len(self.by_class.get(label, ()))

    def add(self, key: str, vector: NDArray[np.float64], label: str) -> int:
        """Store a vector under a key that is not in use. Returns the size of its class."""
        members = self.by_class.get(label) or self.by_class.setdefault(label, {})
        members[key] = vector
        self.labels[key] = label
        if len(self.labels) > self.capacity:
            self.trim()
        return len(members)

    def trim(self) -> None:
        while len(self.labels) > self.capacity:
            commonest = max(self.by_class.values(), key=len)
            self.remove(next(iter(commonest)))

    def remove(self, key: str) -> None:
        label = self.labels.pop(key)
        del self.by_class[label][key]
        if not self.by_class[label]:
            del self.by_class[label]

    def of(self, *labels: str) -> NDArray[np.float64]:
        return np.array([vector for label in labels for vector in self.by_class[label].values()])

    def state(self) -> State:
        classes = [[label, list(members), self.of(label)] for label, members in self.by_class.items()]
        return {"capacity": self.capacity, "classes": classes}

    @classmethod
    def from_state(cls, state: State) -> Self:
        examples = cls(state["capacity"])
        for label, keys, vectors in state["classes"]:
            for key, vector in zip(keys, vectors, strict=True):
                examples.add(key, vector, label)
        return examples
