"""This module runs a command with a log, a thread limit and a time limit."""

import math
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from threading import Event

import msgspec

from tmnf.errors import TmnfError
from tmnf.process import launcher

_THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")
_POLL_S = 0.2


class Usage(msgspec.Struct, frozen=True):
    """The usage is the time and memory that a command took."""

    cpu_s: float  # user and system
    wall_s: float
    peak_mb: float


class Stopped(Exception):
    """The run was interrupted, so the command has neither succeeded nor failed."""


class TimedOut(TmnfError):
    """The command was killed at its time limit."""


class Failed(TmnfError):
    """`status` is the command's exit status, or minus the signal that ended it."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        return (
            f"exited with {self.status}" if self.status > 0 else f"died of a signal ({signal.strsignal(-self.status)})"
        )


def run_command(
    command: Sequence[str], log: Path, cwd: Path, threads: int, timeout: float | None = None, stop: Event | None = None
) -> Usage:
    """Run `command`, with its standard output in `log`.log and its standard error in `log`.err."""
    environment = os.environ | {f"{library}_NUM_THREADS": str(threads) for library in _THREAD_LIMITS}
    deadline = time.monotonic() + (timeout or math.inf)
    read_end, write_end = os.pipe()
    with (
        os.fdopen(read_end) as report,
        os.fdopen(write_end, "w") as own_copy,
        log.with_suffix(".log").open("wb") as output,
        log.with_suffix(".err").open("wb") as errors,
        selectors.DefaultSelector() as selector,
        subprocess.Popen(
            [sys.executable, "-I", "-S", launcher.__file__, str(write_end), *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors,
            cwd=cwd,
            env=environment,
            pass_fds=[write_end],
            start_new_session=True,
        ),
    ):
        own_copy.close()
        selector.register(report, selectors.EVENT_READ)
        # Leaving this block early closes the launcher's standard input, and that ends the command.
        while not selector.select(_POLL_S):
            if stop and stop.is_set():
                raise Stopped
            if time.monotonic() > deadline:
                raise TimedOut(f"ran for more than {timeout:g} s")
        figures = report.read().split()
    if not figures:
        raise TmnfError("could not be run")
    if status := int(figures[0]):
        raise Failed(status)
    cpu_s, wall_s, peak_bytes = map(float, figures[1:])
    return Usage(round(cpu_s, 4), round(wall_s, 4), round(peak_bytes / 1e6, 1))
