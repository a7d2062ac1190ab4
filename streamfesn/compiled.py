"""How inner loops are compiled. None allocates, so none need count references."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

from numba import njit
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # one element of a structured array, whose fields numba reads as attributes

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sums may be reordered, so that they use vector instructions, but NaN still means a missing hour.
_FAST = {"reassoc", "contract", "arcp", "nsz"}


def _compile(function: _Function, **options: Any) -> _Function:
    compiler = njit(cache=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **options)
    return cast(_Function, compiler(function))


def kernel(function: _Function) -> _Function:
    """A loop that is called from Python. Other threads run meanwhile."""
    return _compile(function, fastmath=_FAST, nogil=True)


def step(function: _Function) -> _Function:
    """A part of a kernel."""
    return _compile(function, fastmath=_FAST, no_cpython_wrapper=True, forceinline=True)


def exact_kernel(function: _Function) -> _Function:
    """A kernel whose arithmetic stays as it is written."""
    return _compile(function)


def exact_step(function: _Function) -> _Function:
    return _compile(function, no_cpython_wrapper=True)
