"""From leaves and their latents to voxels (specification, clauses 8.5 and 8.6)."""

import math
import threading
from collections.abc import Sequence

import numpy as np

from tmnf.arrays import Array, Bools, Ints, Keys
from tmnf.bitstream.container import Stream
from tmnf.bitstream.entropy import RangeDecoder, scale_offset
from tmnf.bitstream.syntax import MAX_POINTS
from tmnf.errors import BitstreamError
from tmnf.model import morton
from tmnf.model.grid import Grid
from tmnf.model.network import FIELD_LOGIT_UNIT, Evaluation, Network, Tensor, chunks, field_condition
from tmnf.parallel import Workers


def latent_scales(run: Evaluation, q: Sequence[float]) -> Ints:
    """The scale index of each latent. `q` has a factor for each channel."""
    return run.tensor(Tensor.SCALES) + np.array([scale_offset(factor) for factor in q], np.int32)


def no_latents(run: Evaluation) -> Ints:
    return np.zeros((len(run.grid), run.network[Tensor.SCALES].channels), np.int16)


def kept_voxels(logits: Array, threshold: float, nonempty_leaves: bool) -> Bools:
    """The voxels above the threshold and, if asked, the first of each leaf's most probable ones."""
    kept: Bools = logits > math.floor(threshold * FIELD_LOGIT_UNIT)
    if nonempty_leaves:
        kept[np.arange(len(logits)), logits.argmax(axis=1)] = True
    return kept


def decode_voxels(stream: Stream, field: Network, leaves: Keys, q: Sequence[float], workers: Workers) -> Keys:
    assert stream.threshold is not None, "a stream with a field has a threshold"
    threshold, z = stream.threshold.threshold, stream.z
    run = Evaluation(field, Grid(leaves), field_condition(z.latent_quality if z else None), workers)
    if z:
        latents = RangeDecoder(z.latent_data, "latent_data").gaussians(latent_scales(run, q), z.latent_limit)
    logits = run.given(Tensor.LATENTS, latents if z else no_latents(run)).stage(Tensor.LOGITS)
    total, lock = 0, threading.Lock()

    def voxels_of(rows: Ints) -> Keys:
        nonlocal total
        kept = kept_voxels(logits(rows), threshold, bool(stream.header.nonempty_leaves_flag))
        with lock:
            total += int(np.count_nonzero(kept))
            if total > MAX_POINTS:
                raise BitstreamError(f"threshold: it keeps more than {MAX_POINTS:,} voxels")
        return morton.descendants(leaves[rows], kept)

    voxels = np.concatenate(workers.map(voxels_of, chunks(len(leaves))))
    if not len(voxels):
        raise BitstreamError("threshold: it keeps no voxel")
    return voxels
