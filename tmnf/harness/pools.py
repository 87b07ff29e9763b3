"""Where jobs run: on this machine, or on a Dask cluster. Both give each job's result or error as it ends."""

import importlib
import logging
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from threading import Event

from tmnf.errors import TmnfError
from tmnf.harness.execute import execute
from tmnf.harness.jobs import Job
from tmnf.harness.records import JobResult

Finished = Generator[tuple[int, JobResult | BaseException]]  # with the job's index

_CONNECT_TIMEOUT_S = 10


def run_locally(jobs: Sequence[Job], at_once: int) -> Finished:
    """The threads only wait: all work is done in processes that they start."""
    stop = Event()
    pool = ThreadPoolExecutor(at_once)
    try:
        futures = {pool.submit(execute, job, stop): index for index, job in enumerate(jobs)}
        for future in as_completed(futures):
            yield futures[future], future.exception() or future.result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def run_on_cluster(jobs: Sequence[Job], address: str, tell: Callable[[str], None]) -> Finished:
    """The scheduler hands the jobs of a lost worker to another."""
    try:
        # By name, since Dask is optional and has no type annotations.
        distributed = importlib.import_module("distributed")
    except ImportError as error:
        raise TmnfError("--scheduler needs Dask: in TMNF's folder, run pip install '.[cluster]'") from error
    # The client logs a traceback for each failed reconnection; the error below says it in a line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TmnfError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        if not client.nthreads():
            tell("the scheduler has no workers yet; waiting for them")
        futures = {future: index for index, future in enumerate(client.map(execute, jobs, pure=False))}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                result = future.result()
            except CancelledError as error:
                raise TmnfError(f"lost the scheduler at {address}; the same command resumes the run") from error
            except Exception as error:
                result = error
            yield futures[future], result
