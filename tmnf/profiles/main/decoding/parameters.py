"""A slice's networks and latent factors: the prior's with its q and y, or inherited (specification, clause 8.1)."""

from typing import NamedTuple

from tmnf.bitstream.stream import CodedSlice
from tmnf.bitstream.syntax import Octree, WeightUpdate
from tmnf.errors import Violation
from tmnf.networks.network import Networks, Tensor
from tmnf.networks.prior import Prior
from tmnf.profiles.interface import DecodedSlice
from tmnf.profiles.main.decoding.weights import apply_update
from tmnf.profiles.main.upsampling import before_upsampling


class Parameters(NamedTuple):
    networks: Networks
    latent_q: tuple[float, ...] = ()


def inheritable(reference: DecodedSlice | None, leaf_size_log2: int) -> Parameters | None:
    """Return what a slice with this reference inherits if it sends neither q nor y."""
    if reference and reference.coded.motion and reference.coded.header.leaf_size_log2 == leaf_size_log2:
        parameters: Parameters = reference.parameters
        return parameters
    return None


def starting_parameters(prior: Prior, reference: DecodedSlice | None, leaf_size_log2: int, sends: bool) -> Parameters:
    """Return the parameters before a slice's own q and y. `sends` says that it has one of them."""
    inherited = None if sends else inheritable(reference, leaf_size_log2)
    networks = prior.of_a_slice(reference is not None, leaf_size_log2)
    if not networks:
        kind = "predicted" if reference else "intra"
        raise Violation("leaf_size_log2", "4.2", f"the prior has no networks for {leaf_size_log2} in {kind} slices")
    return inherited or Parameters(networks)


def own_parameters(start: Parameters, coded: CodedSlice) -> Parameters:
    """Apply the slice's q and y."""
    size_log2 = before_upsampling(coded.header).leaf_size_log2
    q = coded.q.q if coded.q else start.latent_q if coded.z else ()
    updates = coded.y.updated_layer_count if isinstance(coded.y, WeightUpdate) else 0
    factors = [start.networks[size_log2][Tensor.SCALES].channels if coded.z else 0]
    if coded.z and isinstance(coded.octree, Octree) and coded.octree.format_version > 1:
        factors.append(1)
    if len(q) - updates not in factors:
        element = "q_count" if coded.q else "unit_type"
        expected = " or ".join(str(updates + count) for count in factors)
        raise Violation(element, "4.3", f"the slice has {len(q)} q floats, but y and z need {expected}")
    networks = (
        apply_update(start.networks, size_log2, coded.y, q) if isinstance(coded.y, WeightUpdate) else start.networks
    )
    return Parameters(networks, q[updates:] or start.latent_q)
