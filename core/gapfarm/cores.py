"""Works on a long record's columns side by side, in a thread for each core.

NumPy lets other threads run while it computes, and threads share the record, which processes would
each have to copy. The results are the same with any number of them.
"""

import ctypes
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Semaphore
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")

LONG_ROWS = 100_000
"""A shorter record keeps to one thread, and so to the memory that a sweep measured for it."""
MOST_THREADS = 4
"""Each holds one column's working arrays, and more would mostly wait for the interpreter."""

_threads: ContextVar[int] = ContextVar("threads", default=1)


@contextmanager
def for_record(rows: int, most: int = MOST_THREADS) -> Iterator[None]:
    """Within it, `side_by_side` may use the cores. Elsewhere, as in a benchmark, it uses one."""
    if is_long := rows >= LONG_ROWS:
        _give_back_memory()
    token = _threads.set(min(_allowed(), most) if is_long else 1)
    try:
        # The matrices are small: BLAS's threads gain little, and on a busy machine cost tenfold.
        with threadpool_limits(1, user_api="blas"):
            yield
    finally:
        _threads.reset(token)


def side_by_side(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`work` on each item, with the results in the items' order."""
    if _threads.get() == 1:
        return list(map(work, items))
    free, results = Semaphore(_threads.get()), []
    _give_back_memory()
    with ThreadPoolExecutor(_threads.get()) as pool:
        for item in items:
            free.acquire()  # Items may be large, so they are taken only as threads come free.
            results.append(pool.submit(work, item))
            results[-1].add_done_callback(lambda _: free.release())
    _give_back_memory()
    return [each.result() for each in results]


def _give_back_memory() -> None:
    """GNU's C library keeps what a thread has freed for that thread alone."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _allowed() -> int:
    """OMP_NUM_THREADS is how a worker, and a network's fill, give each process its share."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    stated = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(int(stated), cores or 1) if stated.isdecimal() else cores or 1, 1)
