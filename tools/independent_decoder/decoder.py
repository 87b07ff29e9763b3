"""The order of the decoding processes of the main profile (clause 8) and the paper profile (clause 10)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from independent_decoder import paper
from independent_decoder.attributes import Column, frame_columns
from independent_decoder.conventions import Integers, distinct, require
from independent_decoder.levels import check_leaves, check_limit
from independent_decoder.lossy.prior import AttributePrior
from independent_decoder.motion import Reference, moved_to_grid
from independent_decoder.networks import field_logits, updated, z_condition
from independent_decoder.octree import decode_leaves
from independent_decoder.points import Points, frame_digest, repeats, slice_digest, slice_points
from independent_decoder.prior import SCALES, VOXELS, Network, Prior, dependencies
from independent_decoder.sweep.decoder import decode_sweep
from independent_decoder.syntax import Frame, GaussianValues, Generator, Group, Latents, Octree, Slice, WeightUpdate
from independent_decoder.voxels import kept_voxels, output_voxels


@dataclass(frozen=True)
class DecodedSlice:
    """What a slice of the main profile hands on to those that are predicted from it."""

    syntax: Slice
    networks: list[Network]
    factors: list[float]
    coded_voxels: Integers


@dataclass(frozen=True)
class DecodedFrame:
    """A frame's points, and the columns of their attributes."""

    points: Points
    columns: list[Column]


def decode_group(
    group: Group, find_prior: Callable[[int], Prior], find_attribute_prior: Callable[[int], AttributePrior]
) -> list[DecodedFrame]:
    """The group's frames. The two functions give the prior that has a prior_id or an attribute_prior_id."""
    header = group.header
    check_limit(header.level, "frames", header.frame_count)
    for frame in group.frames:
        check_limit(header.level, "slices", len(frame.slices))
        check_limit(header.level, "depth", max(slice_.header.depth for slice_ in frame.slices))
    if header.generator is not None:
        coded_voxels = _paper_profile(group, header.generator)
    else:
        assert header.prior_id is not None
        coded_voxels = _main_profile(group, find_prior(header.prior_id))
    return [_frame(header.level, frame, coded_voxels, find_attribute_prior) for frame in group.frames]


def _frame(
    level: int, frame: Frame, coded_voxels: Iterator[Integers], find_attribute_prior: Callable[[int], AttributePrior]
) -> DecodedFrame:
    """Clauses 8.10 to 8.13 and 13 for one frame, which takes the coded voxels of its slices from the group's."""
    points = []
    nodes = []
    digests = []
    counted = 0
    for slice_ in frame.slices:
        coded = next(coded_voxels)
        voxels, sources = output_voxels(slice_, coded)
        times = repeats(level, slice_, len(voxels))
        points.append(slice_points(slice_, np.repeat(voxels, times, axis=0)))
        nodes.append(np.repeat(sources, times, axis=0))
        digests.append(slice_digest(slice_, voxels, points[-1]))
        counted += max(len(coded), len(points[-1]))
        check_limit(level, "points", counted)
        check_limit(level, "attribute values", len(points[-1]) * len(slice_.attributes))
    require(any(map(len, points)), "8.13", "a frame has no point")
    matches = int.from_bytes(frame_digest(digests)[:4], "big") == frame.reconstruction_hash
    require(matches, "4.9", "reconstruction_hash does not match the frame's digest")
    return DecodedFrame(np.concatenate(points), frame_columns(frame, nodes, find_attribute_prior))


def _main_profile(group: Group, prior: Prior) -> Iterator[Integers]:
    """The coded voxels of each slice of the group in turn (clauses 8.1 to 8.9)."""
    previous_frame: list[DecodedSlice] = []
    for frame in group.frames:
        decoded = []
        for slice_ in frame.slices:
            reference_slice = None
            if slice_.motion is not None:
                reference_index = slice_.reference or 0
                require(reference_index < len(previous_frame), "4.5", "a predicted slice has no reference slice")
                reference_slice = previous_frame[reference_index]
            decoded.append(_main_slice(group.header.level, prior, slice_, reference_slice))
            yield decoded[-1].coded_voxels
        previous_frame = decoded


def _main_slice(level: int, prior: Prior, slice_: Slice, reference_slice: DecodedSlice | None) -> DecodedSlice:
    if slice_.sweep is not None:
        return DecodedSlice(slice_, [], [], decode_sweep(level, slice_.header.depth, slice_.sweep))
    assert isinstance(slice_.octree, Octree) and isinstance(slice_.z, Latents | None)
    header = slice_.header
    e = max(header.leaf_size_log2 - 3, 0)
    n = header.leaf_size_log2 - e
    check_leaves(level, slice_.octree.leaf_count, n)
    if n == 0:
        check_limit(level, "points", slice_.octree.leaf_count)

    if reference_slice is not None and _inherits(slice_, reference_slice.syntax):
        networks = reference_slice.networks
        factors = reference_slice.factors
        require(factors or slice_.z is None, "8.1", "a slice with a z unit inherits no factors")
    else:
        networks, factors = _own_networks(level, prior, slice_)

    reference = None
    if reference_slice is not None and slice_.motion is not None:
        previous_voxels = moved_to_grid(slice_, reference_slice.syntax, reference_slice.coded_voxels)
        coarse_voxels = distinct(previous_voxels >> e)[0] if e else previous_voxels
        reference = Reference(slice_.motion, coarse_voxels, header.depth - e)

    leaves = decode_leaves(header.depth - e, n, slice_.octree, networks[0], z_condition(slice_.z), reference)
    if n == 0:
        return DecodedSlice(slice_, networks, factors, leaves)
    assert slice_.threshold is not None
    logits = field_logits(level, networks[1], leaves, n, slice_.z, factors, reference)
    if e:
        leaves = kept_voxels(level, 1, -2, leaves, logits)
        logits = field_logits(level, networks[2], leaves, e, None, [], None)
    voxels = kept_voxels(level, header.nonempty_leaves_flag, slice_.threshold, leaves, logits)
    return DecodedSlice(slice_, networks, factors, voxels)


def _inherits(slice_: Slice, reference_slice: Slice) -> bool:
    """Whether a predicted slice inherits (clause 8.1)."""
    same_n = slice_.header.leaf_size_log2 == reference_slice.header.leaf_size_log2
    return slice_.q is None and slice_.y is None and reference_slice.motion is not None and same_n


def _own_networks(level: int, prior: Prior, slice_: Slice) -> tuple[list[Network], list[float]]:
    """The context network, the fields if any, and the factors of a slice that does not inherit (clause 8.1)."""
    assert isinstance(slice_.y, WeightUpdate | None)
    e = max(slice_.header.leaf_size_log2 - 3, 0)
    n = slice_.header.leaf_size_log2 - e
    predicted = int(slice_.motion is not None)
    kind = "predicted" if predicted else "intra"
    networks = []
    for idc in (4 + n if (predicted, 4 + n) in prior else 4, n) if n else (0,):
        require((predicted, idc) in prior, "4.2", f"the prior has no {kind} network with network_idc {idc}")
        networks.append(prior[predicted, idc])
    if e:
        require((0, e) in prior, "4.2", f"the prior has no intra field for {e}")
        networks.append(prior[0, e])
    check_limit(level, "weights", sum(_size(network) for network in networks))

    q = slice_.q or []
    deviations = 0 if slice_.y is None else len(slice_.y.layers)
    allowed = [deviations + (0 if slice_.z is None else networks[1][SCALES].channels)]
    if slice_.z is not None and isinstance(slice_.octree, Octree) and slice_.octree.format_version == 2:
        allowed.append(deviations + 1)
    require(q or allowed == [0], "4.3", "a slice that needs q floats has no q unit, and does not inherit")
    require(len(q) in allowed, "4.3", f"q_count is {len(q)}, not one of {allowed}")
    if slice_.y is not None:
        networks = updated(networks, slice_.y, q)
    return networks, q[deviations:]


def _size(network: Network) -> int:
    """A network's share of the weights that clause 11 limits."""
    counted = [network[tensor] for tensor, others in dependencies(network).items() if VOXELS not in others]
    return sum(layer.weight.size for stage in counted for layer in stage.layers)


def _paper_profile(group: Group, generator: Generator) -> Iterator[Integers]:
    """The coded voxels of each slice of the group in turn (clause 10)."""
    level = group.header.level
    side = 2**generator.latent_size_log2
    weights: paper.Weights = {}
    q: list[float] = []
    for slice_ in (slice_ for frame in group.frames for slice_ in frame.slices):
        n = slice_.header.leaf_size_log2
        if n and not weights:
            require(slice_.q and slice_.y, "10", "the group's first slice with N > 0 lacks the q unit or the y unit")
            assert slice_.q is not None and isinstance(slice_.y, GaussianValues)
            q = slice_.q
            require(len(q) == 4, "4.3", f"q_count is {len(q)}, not 4")
            weight_count = sum(array.size for array in paper.weight_arrays(generator))
            check_limit(level, "weights", weight_count)
            weights = paper.weights_from(generator, paper.decode_values(slice_.y, weight_count, q[0], q[1]))
        else:
            require(not slice_.q and not slice_.y, "10", "a slice other than the first with N > 0 has a q or y unit")

        assert isinstance(slice_.octree, bytes)
        leaves = paper.raw_leaves(slice_.header, slice_.octree)
        check_leaves(level, len(leaves), n)
        if n == 0:
            yield leaves
            continue
        assert isinstance(slice_.z, GaussianValues) and slice_.threshold is not None
        z = paper.decode_values(slice_.z, len(leaves) * side**3 * generator.latent_channels, q[2], q[3])
        cubes = z.reshape(len(leaves), side, side, side, generator.latent_channels)
        logits = (paper.cube_logits(generator, weights, latents) for latents in cubes)
        yield kept_voxels(level, slice_.header.nonempty_leaves_flag, slice_.threshold, leaves, logits)
