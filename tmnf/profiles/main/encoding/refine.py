"""Refining the latents by gradient descent on D + lambda R, for the cloud in hand."""

import functools
from collections.abc import Callable

import numpy as np
import torch

from tmnf.arrays import Floats
from tmnf.fitting.device import floats, torch_device
from tmnf.fitting.distortion import Source, expected_d1
from tmnf.fitting.rate import gaussian_bits
from tmnf.geometry.neighbours import ADJACENT, Grid
from tmnf.networks.floating import FloatEvaluation, float_model, places_on
from tmnf.networks.integer import Evaluation
from tmnf.networks.network import FIELD_LOGIT_UNIT, Tensor, depends_on
from tmnf.networks.taps import Gatherer
from tmnf.parallel import Workers
from tmnf.profiles.main.encoding.tiles import Tile, fit_tiles
from tmnf.profiles.main.settings import MainSettings
from tmnf.progress import Progress

_TILE_LEAVES, _HALO = 8192, 2
_LEARNING_RATE = 0.1
_FIRST_TEMPERATURE, _LAST_TEMPERATURE = 0.5, 0.08


def refine_latents(
    run: Evaluation, values: Floats, settings: MainSettings, workers: Workers, progress: Progress
) -> Floats:
    """Better latents than the analysis network's `values`, still to be rounded. `run` has the source's voxels."""
    steps, all_scales = settings.effort.refinement_steps, run.tensor(Tensor.SCALES)
    # What does not depend on the latents comes from the integer network, once.
    fixed_taps = {
        (name, tap): run.tap(tap)
        for name, stage in run.network.items()
        if depends_on(run.network, name, Tensor.LATENTS)
        for tap in stage.taps
        if not depends_on(run.network, tap.tensor, Tensor.LATENTS)
    }

    def refine(tile: Tile, on_step: Callable[[], None]) -> Floats:
        grid = Grid(run.grid.keys[tile.rows])
        adjacent = grid.neighbours(np.arange(len(grid)), ADJACENT)
        source = Source.of(settings.leaf_size_log2, run.tensor(Tensor.VOXELS)[tile.rows], adjacent)
        fixed = {tap: floats(gather(tile.rows), device) for tap, gather in fixed_taps.items()}
        scales, latents = floats(all_scales[tile.rows], device), floats(values[tile.rows], device).requires_grad_()
        places, rng = places_on(Gatherer(grid), device), np.random.default_rng(int(tile.rows[0]))
        optimiser = torch.optim.Adam([latents], _LEARNING_RATE, betas=(0.8, 0.95))
        for temperature in np.geomspace(_FIRST_TEMPERATURE, _LAST_TEMPERATURE, steps):
            below = latents.detach().floor()
            up = _rounds_up(latents - below, floats(rng.logistic(size=latents.shape), device), temperature)
            bits = gaussian_bits(below, scales).lerp(gaussian_bits(below + 1, scales), up).sum()
            logits = FloatEvaluation(model, fixed, {Tensor.LATENTS: below + up}, places).tensor(Tensor.LOGITS)
            loss = expected_d1((logits / FIELD_LOGIT_UNIT).sigmoid(), source) + settings.lagrangian * bits
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            on_step()
        return latents.detach().cpu().numpy()[tile.core]

    with torch_device(settings.device, threads=1) as device:
        model, report = float_model(run.network, device), functools.partial(progress, "refining latents")
        return np.concatenate(fit_tiles(run.grid, _TILE_LEAVES, _HALO, refine, steps, report, workers))


def _rounds_up(fraction: torch.Tensor, noise: torch.Tensor, temperature: float) -> torch.Tensor:
    """A relaxed random choice of the integer above, which hardens into rounding (Yang, Bamler and Mandt, 2020)."""
    inside = fraction.clamp(1e-4, 1 - 1e-4)
    return (((inside.atanh() - (1 - inside).atanh()) / temperature + noise) / temperature).sigmoid()
