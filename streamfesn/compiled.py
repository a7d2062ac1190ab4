"""How inner loops are compiled, and cached. Only a `routine` allocates, so the others count no references."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar, cast

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import Compiler
from numpy.typing import NDArray

from streamfesn.state.fingerprint import fingerprint

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # one element of a structured array, whose fields numba reads as attributes

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sums may be reordered, so that they use vector instructions, but NaN still means a missing hour.
_FAST = {"reassoc", "contract", "arcp", "nsz"}
_LEAN = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_STEP = {"fastmath": _FAST, "no_cpython_wrapper": True, "forceinline": True, **_LEAN}


class _Cache(FunctionCache):  # type: ignore[misc]
    """Keyed by the whole package. numba's own key is the function's file, and misses what that imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, fingerprint())
        # Only the version is compared before the index is unpickled, and that may name classes that are gone.
        self._cache_file._version += fingerprint()

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # on a full disk, the next start compiles again
            super().save_overload(signature, compiled)


class _Disjoint(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


class _Announcer(event.Listener):  # type: ignore[misc]
    """Says once that the wait is for compiling."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("streamfesn."):
            self.said = True
            logging.getLogger(__name__).warning("streamfesn: compiling for this machine, which takes a while")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def _compile(function: _Function, **options: Any) -> _Function:
    dispatcher = njit(**options)(function)
    with suppress(RuntimeError):  # no folder is writable, so every start compiles
        dispatcher._cache = _Cache(function)
    return cast(_Function, dispatcher)


def kernel(function: _Function) -> _Function:
    """A loop that is called from Python. Other threads run meanwhile."""
    return _compile(function, fastmath=_FAST, nogil=True, **_LEAN)


def step(function: _Function) -> _Function:
    """A part of a kernel."""
    return _compile(function, **_STEP)


def disjoint_step(function: _Function) -> _Function:
    """A step that writes to no argument that overlaps another, which lets more of its loops use vectors."""
    return _compile(function, pipeline_class=_Disjoint, **_STEP)


def exact_kernel(function: _Function) -> _Function:
    """A kernel whose arithmetic stays as it is written."""
    return _compile(function, **_LEAN)


def exact_step(function: _Function) -> _Function:
    return _compile(function, no_cpython_wrapper=True, **_LEAN)


def inlined(function: _Function) -> _Function:
    """Arithmetic on finite numbers, copied into each caller. Python may call it too."""
    return _compile(function, fastmath=True, error_model="numpy", inline="always")


def routine(function: _Function) -> _Function:
    """A function that makes arrays of its own."""
    return _compile(function)
