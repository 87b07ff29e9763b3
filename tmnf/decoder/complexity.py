"""The size of a main-profile stream's geometry decoder: its weights and its multiply-accumulates (MACs)."""

from dataclasses import dataclass
from pathlib import Path

from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.syntax import MAIN_PROFILE, Octree
from tmnf.errors import BitstreamError
from tmnf.geometry import morton
from tmnf.networks.network import CONTEXT, Tensor, decoder_stages, decoder_weights
from tmnf.parallel import start_workers
from tmnf.profiles.interface import DecodedSlice
from tmnf.profiles.main.decoding.slices import MainDecoder
from tmnf.profiles.main.sparse import START
from tmnf.profiles.main.upsampling import upsampling_log2


@dataclass(frozen=True)
class Complexity:
    weights: int
    """This is the most that any slice uses."""
    macs: int
    """This is the total over the frames."""
    frames: int
    voxels: int


def complexity(data: bytes, prior: Path | None = None, threads: int | None = None) -> Complexity:
    """Decode a stream's geometry, and count what that took."""
    stream = parse_stream(data)
    counts = []
    with start_workers(threads) as workers:
        for group in stream.groups:
            if group.header.profile_idc != MAIN_PROFILE:
                raise BitstreamError("only the main profile's networks are counted")
            decoder = MainDecoder(group, prior)
            slices: list[DecodedSlice] = []
            for frame in group.frames:
                slices = [decoder(coded, slices, workers) for coded in frame.slices]
                counts += [(*_weights_and_macs(each), len(each.voxels)) for each in slices]
    weights, macs, voxels = zip(*counts, strict=True)
    return Complexity(max(weights), sum(macs), len(stream.frames), sum(voxels))


def _weights_and_macs(decoded: DecodedSlice) -> tuple[int, int]:
    """This is the only place here that knows the structure of the networks."""
    coded = decoded.coded
    size_log2 = coded.header.leaf_size_log2
    if not isinstance(coded.octree, Octree) or (size_log2 and not coded.header.nonempty_leaves_flag):
        raise BitstreamError("a slice has no octree, or points that do not show all its leaves")
    networks = decoded.parameters.networks
    steps = upsampling_log2(size_log2)
    macs = 0
    for which, network in networks.items():
        if which != CONTEXT:
            is_second = which == steps
            nodes = morton.ancestors(decoded.voxels, which + (0 if is_second else steps))
            skipped = None if coded.z and not is_second else Tensor.SCALES
            stages = [stage for name, stage in decoder_stages(network).items() if name != skipped]
            macs += len(nodes) * sum(stage.size for stage in stages)
    context = networks[CONTEXT].items()
    dense = sum(stage.size * (8 if name == Tensor.CHILD else 1) for name, stage in context)
    nodes = morton.ancestors(decoded.voxels, size_log2)
    for lod in reversed(range(coded.header.depth - size_log2)):
        nodes = morton.ancestors(nodes)
        macs += len(nodes) * (START.shapes[0].size if coded.octree.sparse_lods >> lod & 1 else dense)
    return decoder_weights(networks), macs
