"""The order of the decoding processes of the main profile (clause 8) and the paper profile (clause 10)."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from independent_decoder import paper
from independent_decoder.conventions import require, zeros
from independent_decoder.levels import check_leaves, check_limit
from independent_decoder.motion import Reference
from independent_decoder.networks import field_logits, updated
from independent_decoder.octree import decode_leaves
from independent_decoder.output import kept_voxels, points
from independent_decoder.prior import SCALES, VOXELS, Network, Prior, dependencies
from independent_decoder.syntax import Generator, Header, MainFrame, PaperFrame, Stream

Points = NDArray[np.float64]


def decode(stream: Stream, find_prior: Callable[[int], Prior]) -> list[Points]:
    """The points of each frame. `find_prior` gives the prior that has a prior_id."""
    header = stream.header
    check_limit(header, "depth", header.depth)
    check_limit(header, "frames", header.frame_count)
    if header.generator is not None:
        return list(_paper_profile(header, header.generator, stream.paper_frames))
    assert header.prior_id is not None
    return list(_main_profile(header, find_prior(header.prior_id), stream.main_frames))


def _main_profile(header: Header, prior: Prior, frames: list[MainFrame]) -> Iterator[Points]:
    n = header.leaf_size_log2
    networks: list[Network] = []
    factors: list[float] = []
    voxels = zeros(0, 3)
    follows_predicted = False
    for frame in frames:
        predicted = frame.motion is not None
        inherits = predicted and follows_predicted and not frame.q and frame.y is None
        follows_predicted = predicted
        if not inherits:
            networks, factors = _own_networks(header, prior, frame)

        check_leaves(header, frame.octree.leaf_count)
        if n == 0:
            check_limit(header, "points", frame.octree.leaf_count)
        reference = None if frame.motion is None else Reference(frame.motion, voxels, header.depth)
        leaves = decode_leaves(header, frame.octree, networks[0], reference)
        if n == 0:
            voxels = leaves
        else:
            logits = field_logits(networks[1], leaves, n, frame.z, factors, reference)
            voxels = kept_voxels(header, frame.threshold, leaves, logits)
        yield points(header, voxels, frame.reconstruction_hash)


def _own_networks(header: Header, prior: Prior, frame: MainFrame) -> tuple[list[Network], list[float]]:
    """The context network, the field if any, and the factors of a frame that does not inherit (clause 8.1)."""
    predicted = int(frame.motion is not None)
    networks = []
    require(header.leaf_size_log2 <= 3, "4.2", "leaf_size_log2 exceeds 3 in the main profile")
    for n in (4, header.leaf_size_log2) if header.leaf_size_log2 else (0,):
        kind = "predicted" if predicted else "intra"
        require((predicted, n) in prior, "4.2", f"the prior has no {kind} network with network_idc {n}")
        networks.append(prior[predicted, n])
    check_limit(header, "weights", sum(_size(network) for network in networks))

    deviations = 0 if frame.y is None else len(frame.y.layers)
    needed = deviations + (networks[1][SCALES].channels if header.latents_flag else 0)
    require(frame.q or not needed, "4.3", "a frame that needs q floats has no q unit, and does not inherit")
    require(len(frame.q) == needed, "4.3", f"q_count is {len(frame.q)}, not {needed}")
    if frame.y is not None:
        networks = updated(networks, frame.y, frame.q)
    return networks, frame.q[deviations:]


def _size(network: Network) -> int:
    """A network's share of the weights that clause 11 limits."""
    counted = [network[tensor] for tensor, others in dependencies(network).items() if VOXELS not in others]
    return sum(layer.weight.size for stage in counted for layer in stage.layers)


def _paper_profile(header: Header, generator: Generator, frames: list[PaperFrame]) -> Iterator[Points]:
    weight_count = sum(array.size for array in paper.weight_arrays(generator))
    check_limit(header, "weights", weight_count)
    side = 2**generator.latent_size_log2
    weights: paper.Weights = {}
    q: list[float] = []
    for frame in frames:
        require(bool(frame.q) == (frame.y is not None), "10", "a frame has only one of the q unit and the y unit")
        if frame.y is not None:
            q = frame.q
            require(len(q) == 4, "4.3", f"q_count is {len(q)}, not 4")
            weights = paper.weights_from(generator, paper.decode_values(frame.y, weight_count, q[0], q[1]))

        leaves = paper.raw_leaves(header, frame.occupancy_bytes)
        z = paper.decode_values(frame.z, len(leaves) * side**3 * generator.latent_channels, q[2], q[3])
        cubes = z.reshape(len(leaves), side, side, side, generator.latent_channels)
        logits = (paper.cube_logits(generator, weights, latents) for latents in cubes)
        yield points(header, kept_voxels(header, frame.threshold, leaves, logits), frame.reconstruction_hash)
