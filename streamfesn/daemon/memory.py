"""Gives freed memory back to the system. glibc keeps what a large batch or the compiler once needed."""

import ctypes

_libc = ctypes.CDLL(None)
_trim = getattr(_libc, "malloc_trim", None)
_M_ARENA_MAX = -8


def use_one_heap() -> None:
    """Call before any thread starts. Each would get a heap of its own, whose end `release` cannot free."""
    if _trim:
        _libc.mallopt(_M_ARENA_MAX, 1)


def release() -> None:
    if _trim:
        _trim(0)
