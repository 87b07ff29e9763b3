"""Encoding one cloud in the main profile."""

from pathlib import Path

from msgspec import structs

from tmnf.bitstream import syntax
from tmnf.bitstream.container import CodedFrame, Stream, write_stream
from tmnf.decoder.weights import apply_update
from tmnf.encoder.config import Config
from tmnf.encoder.field import encode_field
from tmnf.encoder.octree import encode_octree, is_surface, split_levels
from tmnf.encoder.units import depth_of, hash_of, header_of
from tmnf.encoder.voxelise import Voxels
from tmnf.encoder.weights import fit_update
from tmnf.errors import TmnfError
from tmnf.model import morton
from tmnf.model.network import CONTEXT, Tensor
from tmnf.model.prior import DEFAULT_PRIOR, Prior, load_prior
from tmnf.model.transform import shrunk
from tmnf.parallel import Workers
from tmnf.progress import Progress

_TRY_LOSSLESS_BELOW = 1000
"""For so few voxels the exact stream may be no larger than the lossy one."""


def encode_main(source: Voxels, config: Config, workers: Workers, progress: Progress) -> Stream:
    prior = load_prior(Path(config.prior or DEFAULT_PRIOR))
    if config.leaf_size_log2 not in prior.networks:
        raise TmnfError(f"leaf_size_log2: the prior has no field for {config.leaf_size_log2}")
    stream = _stream(source, prior, config, workers, progress)
    if config.leaf_size_log2 and len(source.keys) < _TRY_LOSSLESS_BELOW:
        exact = _stream(source, prior, structs.replace(config, leaf_size_log2=0), workers, progress)
        return min(exact, stream, key=lambda each: len(write_stream(each)))
    return stream


def _stream(source: Voxels, prior: Prior, config: Config, workers: Workers, progress: Progress) -> Stream:
    size_log2, networks = config.leaf_size_log2, prior.networks
    stretch = config.stretch if size_log2 else 0
    voxels = morton.level_of(shrunk(morton.to_points(source.keys), stretch)) if stretch else source.keys
    leaves = morton.ancestors(voxels, size_log2)
    if size_log2 and config.octree_search and config.effort.search_rounds and is_surface(leaves):
        from tmnf.encoder.search import search_leaves  # torch takes seconds to import

        leaves = search_leaves(voxels, networks, config, workers, progress)

    progress("octree")
    levels = split_levels(leaves, depth_of([voxels], size_log2), size_log2, networks[CONTEXT], workers)
    update_rows = config.effort.weight_update_rows if config.weight_update else 0
    update = fit_update(levels, networks[CONTEXT][Tensor.CHILD].layers, update_rows, workers)
    if update:
        networks = apply_update(networks, size_log2, update.unit, [update.q])
    octree = encode_octree(levels, len(leaves), networks[CONTEXT][Tensor.CHILD].layers, workers)
    del levels

    field = None
    if size_log2:
        field = encode_field(source.keys, voxels, leaves, networks[size_log2], config, workers, progress)
    q = ((update.q,) if update else ()) + (field.q if field else ())
    header = header_of(
        [voxels],
        source.transform,
        config,
        stretch,
        profile_idc=syntax.MAIN_PROFILE,
        prior_id=prior.prior_id,
        weight_update_flag=update is not None,
        latents_flag=bool(field and field.z),
        nonempty_leaves_flag=field is not None,
    )
    frame = CodedFrame(
        q=syntax.QFloats(q_count=len(q), q=q) if q else None,
        threshold=field.threshold if field else None,
        octree=octree,
        y=update.unit if update else None,
        z=field.z if field else None,
        hash=hash_of(field.voxels if field else leaves, header),
    )
    return Stream(header, (frame,))
