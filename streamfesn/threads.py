"""Shares a loop among the cores. NUMBA_NUM_THREADS limits how many."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from numba import config

THREADS: int = min(config.NUMBA_NUM_THREADS, 8)  # more would only wait for memory


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS - 1, "streamfesn")


os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads


def in_parts(work: Callable[[int, slice], object], count: int, parts: int) -> None:
    """Call `work(part, its share of range(count))` for up to so many parts at once, and wait for them all."""
    parts = max(min(parts, THREADS), 1)
    shares = [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
    others = [_pool().submit(work, part, shares[part]) for part in range(1, parts)]
    try:
        work(0, shares[0])
        for part, other in enumerate(others, 1):
            if other.cancel():  # it has not begun, since the other cores are busy
                work(part, shares[part])
    finally:
        errors = [other.exception() for other in others if not other.cancel()]
    for error in filter(None, errors):
        raise error
