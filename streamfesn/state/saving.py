"""`save` and `load` for the models of the Python interface."""

from abc import ABC, abstractmethod
from os import PathLike
from pathlib import Path
from typing import Any, Self

from streamfesn.errors import StoreError
from streamfesn.state import archive
from streamfesn.state.archive import State


class Saveable(ABC):
    """A model that can be written to one file, without pickle, and go on exactly where it was."""

    @abstractmethod
    def state(self) -> State: ...

    @classmethod
    @abstractmethod
    def from_state(cls, state: State) -> Self: ...

    def save(self, path: str | PathLike[str]) -> None:
        archive.save(Path(path), {"model": type(self).__name__, "state": self.state()})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        saved = archive.load(Path(path))
        if saved.get("model") != cls.__name__:
            raise StoreError(f"{path} holds {saved.get('model', 'no model')}, not {cls.__name__}")
        return cls.from_state(saved["state"])

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies, such as those that river makes, go through the state too."""
        return type(self).from_state, (self.state(),)
