"""Refining the latents by gradient descent on D + lambda R, for the cloud that is being coded."""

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

_TILE_LEAVES = 8192
_HALO = 2
_LEARNING_RATE = 0.1
_FIRST_TEMPERATURE = 0.5
_LAST_TEMPERATURE = 0.08


def refine_latents(
    field: Evaluation, values: Floats, settings: MainSettings, workers: Workers, progress: Progress
) -> Floats:
    """Return better latents than the analysis network's `values`, not yet rounded. `field` has the source's voxels."""
    steps = settings.effort.refinement_steps
    all_scales = field.tensor(Tensor.SCALES)
    # What does not depend on the latents comes from the integer network, once.
    fixed_taps = {
        (name, tap): field.tap(tap)
        for name, stage in field.network.items()
        if depends_on(field.network, name, Tensor.LATENTS)
        for tap in stage.taps
        if not depends_on(field.network, tap.tensor, Tensor.LATENTS)
    }

    def refine(tile: Tile, on_step: Callable[[], None]) -> Floats:
        grid = Grid(field.grid.keys[tile.rows])
        adjacent = grid.neighbours(np.arange(len(grid)), ADJACENT)
        source = Source.of(settings.leaf_size_log2, field.tensor(Tensor.VOXELS)[tile.rows], adjacent)
        fixed = {tap: floats(gather(tile.rows), device) for tap, gather in fixed_taps.items()}
        scales = floats(all_scales[tile.rows], device)
        latents = floats(values[tile.rows], device).requires_grad_()
        places = places_on(Gatherer(grid), device)
        rng = np.random.default_rng(int(tile.rows[0]))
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
        model = float_model(field.network, device)
        report = functools.partial(progress, "refining latents")
        return np.concatenate(fit_tiles(field.grid, _TILE_LEAVES, _HALO, refine, steps, report, workers))


def _rounds_up(fraction: torch.Tensor, noise: torch.Tensor, temperature: float) -> torch.Tensor:
    """Return a relaxed random choice of the integer above, which becomes rounding as the temperature falls.

    This is stochastic Gumbel annealing (Yang, Bamler and Mandt, 2020).
    """
    inside = fraction.clamp(1e-4, 1 - 1e-4)
    return (((inside.atanh() - (1 - inside).atanh()) / temperature + noise) / temperature).sigmoid()
