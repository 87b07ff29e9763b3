"""How many cores a job may use, and the threads that use them."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

DEVICE_PATTERN = r"^(auto|cpu|cuda(:\d{1,2})?)$"

T = TypeVar("T")
R = TypeVar("R")


def available_cores() -> int:
    """The cores this process may run on, which under a batch scheduler are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """Threads for numpy work, which releases the interpreter lock. Results keep the order of their inputs."""

    def __init__(self, threads: int = 1, pool: ThreadPoolExecutor | None = None) -> None:
        self.threads, self._pool = threads, pool

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return list(self._pool.map(function, items) if self._pool else map(function, items))

    def ahead(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """A lazy `map` in which the other threads work a little ahead of the caller."""
        if self._pool is None:
            yield from map(function, items)
            return
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(self._pool.submit(function, item))
            if len(pending) >= min(self.threads, 4):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def start_workers(threads: int | None = None) -> Iterator[Workers]:
    """`threads` workers, by default one for each core. BLAS gets one thread in each: its own would only spin."""
    threads = threads or available_cores()
    pool = ThreadPoolExecutor(threads) if threads > 1 else None
    try:
        with threadpool_limits(1, user_api="blas"):
            yield Workers(threads, pool)
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
