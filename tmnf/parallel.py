"""How many cores a job may use, and the threads that use them."""

import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

DEVICE_PATTERN = r"^(auto|cpu|cuda(:\d{1,2})?)$"

_MOST_PENDING = 4
"""No more items than this are in work at once, which bounds their memory."""


def available_cores() -> int:
    """Return the cores this process may run on, which under a batch scheduler are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """Workers are threads for numpy, which releases the interpreter lock. Results keep the order of their inputs."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self._pool = ThreadPoolExecutor(threads) if threads > 1 else None
        self._slice_pool = ThreadPoolExecutor(_MOST_PENDING) if threads > 1 else None
        self._stopped = threading.Event()

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return list(self._pool.map(function, items) if self._pool else map(function, items))

    def ahead[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Map lazily, with the other threads a little ahead of the caller."""
        return self._in_order(self._pool, function, items)

    def side_by_side[T, R](self, function: Callable[[T], R], slices: Iterable[T]) -> Iterator[R]:
        """Map lazily over slices. Each has a thread of its own, so that `function` may use these workers too."""
        rest = iter(slices)
        first_two = deque(itertools.islice(rest, 2))
        pool = self._slice_pool if len(first_two) > 1 else None
        return self._in_order(
            pool, function, itertools.chain((first_two.popleft() for _ in range(len(first_two))), rest)
        )

    def check(self) -> None:
        """End a long task in another thread once the job has failed or been interrupted."""
        if self._stopped.is_set():
            raise KeyboardInterrupt

    def stop(self) -> None:
        self._stopped.set()
        for pool in filter(None, (self._pool, self._slice_pool)):
            pool.shutdown(cancel_futures=True)

    def _in_order[T, R](self, pool: Executor | None, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return in_order(pool, function, items, min(self.threads, _MOST_PENDING))


def in_order[T, R](
    pool: Executor | None, function: Callable[[T], R], items: Iterable[T], most_pending: int
) -> Iterator[R]:
    """Map lazily, with this many items in work at once. Without a pool, the caller does the work."""
    if pool is None:
        yield from map(function, items)
        return
    pending: deque[Future[R]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) >= most_pending:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


@contextmanager
def start_workers(threads: int | None = None) -> Iterator[Workers]:
    """Start `threads` workers, by default one for each core. BLAS gets one thread in each: its own would only spin."""
    workers = Workers(threads or available_cores())
    with threadpool_limits(1, user_api="blas"):
        try:
            yield workers
        finally:
            workers.stop()
