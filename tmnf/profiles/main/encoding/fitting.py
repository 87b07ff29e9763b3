"""Fitting one frame of the main profile: its leaves, y, z and threshold."""

import numpy as np

from tmnf.arrays import Floats, Ints, Keys
from tmnf.bitstream.syntax import MAX_SYMBOL
from tmnf.encoder.config import Config
from tmnf.geometry import morton
from tmnf.networks.network import ANALYSIS_UNIT, CONTEXT, Evaluation, Tensor
from tmnf.parallel import Workers
from tmnf.profiles.main.encoding.octree import is_surface
from tmnf.profiles.main.encoding.weights import fit_update
from tmnf.profiles.main.encoding.writer import FrameWriter
from tmnf.profiles.shared.gaussians import best_q, symbol_limit
from tmnf.profiles.shared.threshold import balance_threshold
from tmnf.progress import Progress


def fit_frame(writer: FrameWriter, source: Keys, voxels: Keys, uses: int, config: Config, progress: Progress) -> None:
    """Fill in the writer's fitted state, which has the motion and the source's own leaves.

    `voxels` is the source on the coded grid. The frame's q and y will serve `uses` frames; at 0 it sends none.
    """
    fitted, networks, workers, size_log2 = (
        writer.fitted,
        writer.inherited.networks,
        writer.workers,
        config.leaf_size_log2,
    )
    if size_log2 and config.octree_search and config.effort.search_rounds and is_surface(fitted.leaves):
        from tmnf.profiles.main.encoding.search import search_leaves  # torch takes seconds to import

        fitted.leaves = search_leaves(voxels, networks, writer.reference, config, workers, progress)
    progress("octree")
    if uses and config.weight_update:
        layers = networks[CONTEXT][Tensor.CHILD].layers
        fitted.updates = fit_update(writer.levels, layers, config.effort.weight_update_rows, uses, workers)
    fitted.sparse_levels = writer.octree.sparse_levels
    if config.latents:
        fitted.latent_quality = config.latent_quality
        fitted.latents = fit_latents(writer.field, voxels, config, workers, progress)
        channels, limit = (
            zip(fitted.latents.T, writer.field.tensor(Tensor.SCALES).T, strict=True),
            symbol_limit(fitted.latents),
        )
        fitted.latent_q = tuple(best_q(*channel, limit) for channel in channels) if uses else ()
    if size_log2:
        progress("threshold")
        trials = config.effort.threshold_trials
        fitted.threshold = balance_threshold(
            source, fitted.leaves, writer.logits, True, config.max_point_ratio, trials, workers.threads, config.stretch
        )


def fit_latents(run: Evaluation, voxels: Keys, config: Config, workers: Workers, progress: Progress) -> Ints:
    progress("latents")
    run.tensor(Tensor.SCALES)  # so that `run` keeps what does not depend on the voxels
    run = run.given(Tensor.VOXELS, morton.occupancy(run.grid.keys, voxels, config.leaf_size_log2))
    values: Floats = run.tensor(Tensor.ANALYSIS) / np.float32(ANALYSIS_UNIT)
    if config.latent_refinement and config.effort.refinement_steps:
        from tmnf.profiles.main.encoding.refine import refine_latents  # torch takes seconds to import

        values = refine_latents(run, values, config, workers, progress)
    return np.rint(values).clip(-MAX_SYMBOL, MAX_SYMBOL).astype(np.int16)
