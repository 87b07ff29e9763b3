"""Loops that numba compiles on first use, and keeps for later runs."""

import functools
import logging
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event

_FAST_BUT_FINITE_SAFE = {"nsz", "arcp", "contract", "afn", "reassoc"}
"""These are the flags of `fastmath`, without those that assume that there is no infinity and no NaN."""
_kernels: set[object] = set()


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that threads may run at once. Division by zero is as in numpy."""
    options: dict[str, Any] = {"nogil": True, "fastmath": _FAST_BUT_FINITE_SAFE, "error_model": "numpy"}
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        compiled = numba.njit(**options)(function)
    _kernels.add(compiled)
    return cast(Callable[P, R], compiled)


@functools.cache
def _announce() -> None:
    logging.getLogger("tmnf").warning("Compiling for this machine, which takes a few seconds on the first run.")


class _Announcer(event.Listener):
    """This listener explains the pause when numba first compiles one of the kernels."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] in _kernels:
            _announce()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())  # type: ignore[no-untyped-call]
