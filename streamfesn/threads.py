"""Shares a loop among the cores. NUMBA_NUM_THREADS limits how many."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

from numba import config

THREADS: int = min(config.NUMBA_NUM_THREADS, 8)  # more would only wait for memory


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS - 1, "streamfesn")


os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads


def _offer(work: Callable[[int, slice], object], part: int, share: slice) -> Future[object]:
    """Have a thread do this part, if one can be had. A `submit` that fails may yet have queued it."""
    future: Future[object] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work(part, share))
            except BaseException as error:
                future.set_exception(error)

    try:
        _pool().submit(run)
    except RuntimeError:  # the system allows no more threads, or the main one has ended
        _pool.cache_clear()
    return future


def in_parts(work: Callable[[int, slice], object], count: int, parts: int) -> None:
    """Call `work(part, its share of range(count))` for up to so many parts at once, and wait for them all."""
    parts = max(min(parts, THREADS), 1)
    shares = [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
    others = [_offer(work, part, shares[part]) for part in range(1, parts)]
    try:
        work(0, shares[0])
        for part, other in enumerate(others, 1):
            if other.cancel():  # no thread has begun it
                work(part, shares[part])
    finally:
        errors = [other.exception() for other in others if not other.cancel()]
    for error in filter(None, errors):
        raise error
