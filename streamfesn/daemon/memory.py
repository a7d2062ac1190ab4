"""Gives freed memory back to the system. glibc keeps what a large batch or the compiler once needed."""

import ctypes

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def release() -> None:
    if _trim:
        _trim(0)
