"""Fitting an LoD tile by tile, so that memory is bounded and the number of threads changes nothing."""

import threading
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from tmnf.arrays import Ints
from tmnf.geometry.neighbours import ADJACENT, Grid
from tmnf.parallel import Workers

T = TypeVar("T")


class Tile(NamedTuple):
    """A tile is a part of an LoD that is fitted by itself."""

    rows: Ints
    """These are a run of nodes in Morton order, and a halo of nodes around it that gives it its context."""
    core: slice
    """This is where the run lies in `rows`. Only the run's results are kept."""


def fit_tiles(
    grid: Grid,
    tile_nodes: int,
    halo: int,
    fit: Callable[[Tile, Callable[[], None]], T],
    steps: int,
    report: Callable[[float], None],
    workers: Workers,
) -> list[T]:
    """Return the result of `fit` for each tile.

    `fit` is given a function to call after each of its `steps`, which reports progress and ends it on Ctrl-C.
    """
    count = -(-len(grid) // tile_nodes)
    if len(grid) > tile_nodes // 4:
        count += count % 2  # an even number lets two cores finish together
    done = 0
    lock = threading.Lock()

    def on_step() -> None:
        nonlocal done
        workers.check()
        with lock:
            done += 1
            report(done / (steps * count))

    def fit_run(run: Ints) -> T:
        rows = run
        for _ in range(halo):
            rows = np.unique(grid.neighbours(rows, ADJACENT))
            rows = rows[rows < len(grid)]
        first = int(np.searchsorted(rows, run[0]))
        return fit(Tile(rows, slice(first, first + len(run))), on_step)

    return workers.map(fit_run, np.array_split(np.arange(len(grid)), count))
