"""The field's part of a stream: the latents and the threshold."""

from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Floats, Ints, Keys
from tmnf.bitstream.entropy import RangeEncoder
from tmnf.bitstream.syntax import MAX_SYMBOL, Latents, Threshold
from tmnf.decoder.main_profile import latent_scales, no_latents
from tmnf.decoder.voxels import kept_voxels
from tmnf.encoder.config import Config
from tmnf.encoder.gaussians import best_q, symbol_limit
from tmnf.encoder.threshold import balance_threshold
from tmnf.model import morton
from tmnf.model.grid import Grid
from tmnf.model.network import ANALYSIS_UNIT, Evaluation, Network, Tensor, field_condition
from tmnf.parallel import Workers
from tmnf.progress import Progress


@dataclass(frozen=True, eq=False)
class CodedField:
    threshold: Threshold
    z: Latents | None
    q: tuple[float, ...]
    voxels: Keys
    """What the decoder will make of it."""


def encode_field(
    source: Keys, target: Keys, leaves: Keys, field: Network, config: Config, workers: Workers, progress: Progress
) -> CodedField:
    """`target` is the source on the coded grid, which a stretch makes coarser."""
    condition = field_condition(config.latent_quality if config.latents else None)
    run = Evaluation(field, Grid(leaves), condition, workers)
    z, latents = None, no_latents(run)
    q: tuple[float, ...] = ()
    if config.latents:
        progress("latents")
        voxels = morton.occupancy(leaves, target, config.leaf_size_log2)
        run = run.given(Tensor.VOXELS, voxels)
        values: Floats = run.tensor(Tensor.ANALYSIS) / np.float32(ANALYSIS_UNIT)
        if config.effort.refinement_steps:
            from tmnf.encoder.refine import refine_latents  # torch takes seconds to import

            values = refine_latents(run, values, config, workers, progress)
        latents = np.rint(values).clip(-MAX_SYMBOL, MAX_SYMBOL).astype(np.int16)
        z, q = _code_latents(latents, run, config.latent_quality)
    progress("threshold")
    logits = run.given(Tensor.LATENTS, latents).tensor(Tensor.LOGITS)
    threshold = balance_threshold(
        source, leaves, logits, True, config.effort.threshold_trials, workers.threads, config.stretch
    )
    return CodedField(
        Threshold(threshold=threshold), z, q, morton.descendants(leaves, kept_voxels(logits, threshold, True))
    )


def _code_latents(latents: Ints, run: Evaluation, quality: int) -> tuple[Latents, tuple[float, ...]]:
    limit, coder = symbol_limit(latents), RangeEncoder()
    q = tuple(best_q(*channel, limit) for channel in zip(latents.T, run.tensor(Tensor.SCALES).T, strict=True))
    coder.gaussians(latents, latent_scales(run, q), limit)
    return Latents(latent_quality=quality, latent_limit=limit, latent_data=coder.finish()), q
