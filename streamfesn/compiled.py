"""How inner loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

from numba import njit
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # one element of a structured array, whose fields numba reads as attributes

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sums may be reordered, so that they use vector instructions, but NaN still means a missing hour.
_OPTIONS = {"cache": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}


def kernel(function: _Function) -> _Function:
    """A loop that is called from Python. It allocates nothing, so it need not count references."""
    return cast(_Function, njit(**_OPTIONS, _nrt=False, no_cfunc_wrapper=True)(function))


def step(function: _Function) -> _Function:
    """A part of a kernel."""
    return cast(
        _Function,
        njit(**_OPTIONS, _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)(
            function
        ),
    )
