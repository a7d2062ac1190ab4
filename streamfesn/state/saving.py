"""`save` and `load` for the models of the Python interface."""

from abc import ABC, abstractmethod
from os import PathLike
from pathlib import Path
from typing import Any, Self

from streamfesn.errors import StoreError
from streamfesn.state import FORMAT, archive
from streamfesn.state.archive import State


class Saveable(ABC):
    """A model that can be written to one file, without pickle, and go on exactly where it was."""

    @abstractmethod
    def state(self) -> State: ...

    @classmethod
    @abstractmethod
    def from_state(cls, state: State) -> Self: ...

    @classmethod
    def from_format_1(cls, state: State) -> State:
        """A state that release 0.1 saved, in today's layout."""
        return state

    def save(self, path: str | PathLike[str]) -> None:
        archive.save(Path(path), {"model": type(self).__name__, "format": FORMAT, "state": self.state()})

    @classmethod
    def load(cls, path: str | PathLike[str] | bytes) -> Self:
        source = path if isinstance(path, bytes) else Path(path)
        saved, path = archive.load(source), archive.name_of(source)
        if saved.get("model") != cls.__name__:
            raise StoreError(f"{path} holds {saved.get('model', 'no model')}, not {cls.__name__}")
        if (version := saved.get("format", 1)) > FORMAT:
            raise StoreError(f"{path} has format {version}, of a later release; this one reads {FORMAT}")
        return cls.from_state(cls.from_format_1(saved["state"]) if version == 1 else saved["state"])

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies, such as those that river makes, go through the state too."""
        return type(self).from_state, (self.state(),)
