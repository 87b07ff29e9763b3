"""Encoding one cloud, and measuring what the decoder makes of the bytes."""

from dataclasses import dataclass
from pathlib import Path

from msgspec import structs
from numpy.typing import ArrayLike

from tmnf.bitstream import syntax
from tmnf.bitstream.container import Stream, write_stream
from tmnf.decoder.frame import Frame, decode_frame
from tmnf.decoder.weights import apply_update
from tmnf.encoder.config import Config
from tmnf.encoder.field import encode_field
from tmnf.encoder.octree import encode_octree, is_surface, split_levels
from tmnf.encoder.voxelise import Voxels, voxelise
from tmnf.encoder.weights import fit_update
from tmnf.errors import TmnfError
from tmnf.model import morton
from tmnf.model.network import CONTEXT, Tensor
from tmnf.model.prior import DEFAULT_PRIOR, Prior, load_prior
from tmnf.parallel import Workers, start_workers
from tmnf.progress import Progress, silent

_TRY_LOSSLESS_BELOW = 1000
"""For so few voxels the exact stream may be no larger than the lossy one."""


@dataclass(frozen=True, eq=False)
class Encoded:
    data: bytes
    source: Voxels
    decoded: Frame
    """From the decoder, given `data` alone."""


def encode_frame(points: ArrayLike, config: Config, progress: Progress = silent) -> Encoded:
    own_prior = Path(config.prior) if config.prior else None
    prior = load_prior(own_prior or DEFAULT_PRIOR)
    if config.leaf_size_log2 not in prior.networks:
        raise TmnfError(f"{own_prior}: this prior has no field for leaf_size_log2 {config.leaf_size_log2}")
    if config.device.startswith("cuda"):
        from tmnf.fitting.device import find_device  # torch takes seconds to import

        find_device(config.device)
    source = voxelise(points, config)
    with start_workers(config.threads) as workers:
        configs = [config]
        if config.leaf_size_log2 and len(source.keys) < _TRY_LOSSLESS_BELOW:
            configs.insert(0, structs.replace(config, leaf_size_log2=0))
        data = min((write_stream(_stream(source, prior, each, workers, progress)) for each in configs), key=len)
    progress("decoding")
    return Encoded(data, source, decode_frame(data, own_prior, config.threads))


def _stream(source: Voxels, prior: Prior, config: Config, workers: Workers, progress: Progress) -> Stream:
    size_log2, transform = config.leaf_size_log2, source.transform
    depth = max(-(-int(source.keys[-1]).bit_length() // 3), size_log2, 1)
    leaves = morton.ancestors(source.keys, size_log2)

    networks = prior.networks
    if size_log2 and config.octree_search and config.effort.search_rounds and is_surface(leaves):
        from tmnf.encoder.search import search_leaves  # torch takes seconds to import

        leaves = search_leaves(source.keys, networks, config, workers, progress)

    progress("octree")
    levels = split_levels(leaves, depth, size_log2, networks[CONTEXT], workers)
    update_rows = config.effort.weight_update_rows if config.weight_update else 0
    update = fit_update(levels, networks[CONTEXT][Tensor.CHILD].layers, update_rows, workers)
    if update:
        networks = apply_update(networks, size_log2, update.unit, [update.q])
    octree = encode_octree(levels, len(leaves), networks[CONTEXT][Tensor.CHILD].layers, workers)
    del levels

    field = encode_field(source.keys, leaves, networks[size_log2], config, workers, progress) if size_log2 else None
    q = ((update.q,) if update else ()) + (field.q if field else ())
    reconstruction = Frame.of(morton.to_points(field.voxels if field else leaves), transform)
    return Stream(
        header=syntax.Header(
            profile_idc=syntax.MAIN_PROFILE,
            prior_id=prior.prior_id,
            depth=depth,
            leaf_size_log2=size_log2,
            offset_flag=transform.offset is not None,
            scale_flag=transform.voxel_size is not None,
            weight_update_flag=update is not None,
            latents_flag=bool(field and field.z),
            nonempty_leaves_flag=field is not None,
            reserved_zero_3bits=0,
            offset=transform.offset,
            origin=transform.origin,
            voxel_size=transform.voxel_size,
        ),
        q=syntax.QFloats(q_count=len(q), q=q) if q else None,
        threshold=field.threshold if field else None,
        octree=octree,
        y=update.unit if update else None,
        z=field.z if field else None,
        hash=syntax.ReconstructionHash(reconstruction_hash=reconstruction.reconstruction_hash),
    )
