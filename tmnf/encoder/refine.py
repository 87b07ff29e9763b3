"""Refining the latents by gradient descent on D + lambda R, for the cloud in hand."""

import functools
import threading
from collections.abc import Callable, Mapping

import numpy as np
import torch

from tmnf.arrays import Array, Floats, Ints
from tmnf.bitstream.syntax import MAX_SYMBOL
from tmnf.encoder.config import Config
from tmnf.fitting.device import torch_device
from tmnf.fitting.distortion import Source, expected_d1
from tmnf.fitting.rate import gaussian_bits
from tmnf.fitting.twin import FloatEvaluation, FloatNetwork, twin_of
from tmnf.model.grid import ADJACENT, Grid, Window
from tmnf.model.network import FIELD_LOGIT_UNIT, Evaluation, Tap, Tensor, chunks, depends_on
from tmnf.parallel import Workers
from tmnf.progress import Progress

_TILE_LEAVES, _HALO_RINGS = 8192, 2
"""Tiles are refined apart, each with a margin, so memory is bounded and the thread count changes nothing."""
_LEARNING_RATE = 0.1
_FIRST_TEMPERATURE, _LAST_TEMPERATURE = 0.5, 0.08


def refine_latents(run: Evaluation, values: Floats, config: Config, workers: Workers, progress: Progress) -> Floats:
    """Better latents than the analysis network's `values`, still to be rounded. `run` has the source's voxels."""
    tiles, steps = chunks(len(run.grid), _TILE_LEAVES), config.effort.refinement_steps
    # What does not depend on the latents comes from the integer network, once.
    run.tensor(Tensor.SCALES)
    fixed_taps = {
        tap: run.tap(tap)
        for name, stage in run.network.items()
        if depends_on(run.network, name, Tensor.LATENTS)
        for tap in stage.taps
        if not depends_on(run.network, tap.tensor, Tensor.LATENTS)
    }
    done, lock, stop = 0, threading.Lock(), threading.Event()

    def on_step() -> None:
        nonlocal done
        if stop.is_set():
            raise KeyboardInterrupt
        with lock:
            done += 1
            progress("refining latents", done / (steps * len(tiles)))

    with torch_device(config.device, threads=1) as device:
        refine = functools.partial(_refine_tile, run, twin_of(run.network, device), fixed_taps, values, config, device)
        try:
            refined = workers.map(lambda core: refine(core, on_step), tiles)
        finally:
            stop.set()
    return np.concatenate(refined)


def _with_halo(grid: Grid, rows: Ints) -> Ints:
    for _ in range(_HALO_RINGS):
        rows = np.unique(grid.neighbours(rows, ADJACENT))
        rows = rows[rows < len(grid)]
    return rows


def _refine_tile(
    run: Evaluation,
    twin: FloatNetwork,
    fixed_taps: Mapping[Tap, Callable[[Ints], Array]],
    values: Floats,
    config: Config,
    device: torch.device,
    core: Ints,
    on_step: Callable[[], None],
) -> Floats:
    rows = _with_halo(run.grid, core)
    grid, everything = Grid(run.grid.keys[rows]), np.arange(len(rows))
    source = Source.of(config.leaf_size_log2, run.tensor(Tensor.VOXELS)[rows], grid.neighbours(everything, ADJACENT))

    def floats(array: Array) -> torch.Tensor:
        return torch.from_numpy(array.astype(np.float32)).to(device)

    @functools.cache
    def neighbours(window: Window) -> torch.Tensor:
        return torch.from_numpy(grid.neighbours(everything, window)).to(device, torch.int64)

    fixed = {tap: floats(gather(rows)) for tap, gather in fixed_taps.items()}
    scales, latents = floats(run.tensor(Tensor.SCALES)[rows]), floats(values[rows]).requires_grad_()
    optimiser = torch.optim.Adam([latents], _LEARNING_RATE, betas=(0.8, 0.95))
    rng = np.random.default_rng(int(core[0]))
    for temperature in np.geomspace(_FIRST_TEMPERATURE, _LAST_TEMPERATURE, config.effort.refinement_steps):
        below = latents.detach().floor()
        up = _rounds_up(latents - below, floats(rng.logistic(size=latents.shape)), temperature)
        bits = gaussian_bits(below, scales).lerp(gaussian_bits(below + 1, scales), up).sum()
        logits = FloatEvaluation(twin, fixed, {Tensor.LATENTS: below + up}, neighbours).tensor(Tensor.LOGITS)
        loss = expected_d1((logits / FIELD_LOGIT_UNIT).sigmoid(), source) + config.lagrangian * bits
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        on_step()
    return latents.detach().clamp(-MAX_SYMBOL, MAX_SYMBOL).cpu().numpy()[np.searchsorted(rows, core)]


def _rounds_up(fraction: torch.Tensor, noise: torch.Tensor, temperature: float) -> torch.Tensor:
    """A relaxed random choice of the integer above, which hardens into rounding (Yang, Bamler and Mandt, 2020)."""
    inside = fraction.clamp(1e-4, 1 - 1e-4)
    return (((inside.atanh() - (1 - inside).atanh()) / temperature + noise) / temperature).sigmoid()
