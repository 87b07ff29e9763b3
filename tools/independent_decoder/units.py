"""The units of clause 4.1, and the requirements of clauses 4 and 13 that tie those of one slice together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from independent_decoder import payloads
from independent_decoder.conventions import require
from independent_decoder.descriptors import Reader
from independent_decoder.syntax import MAIN, PAPER, GroupHeader, Octree, Slice, WeightUpdate


@dataclass(frozen=True)
class Unit:
    """A row of the table of units. paper_payload is given where the paper profile has another structure."""

    name: str
    clause: str
    payload: Callable[[Reader], Any]
    paper_payload: Callable[[Reader], Any] | None = None

    def read(self, payload: bytes, profile_idc: int) -> Any:
        """The structure in a unit of this type."""
        structure = self.paper_payload if profile_idc == PAPER and self.paper_payload else self.payload
        return read_payload(payload, self.name, self.clause, structure)


UNITS = {
    1: Unit("header", "4.2", payloads.read_slice_header),
    2: Unit("q", "4.3", payloads.read_q_floats),
    3: Unit("threshold", "4.4", payloads.read_threshold),
    4: Unit("octree", "4.6", payloads.read_octree, payloads.read_raw_octree),
    5: Unit("y", "4.7", payloads.read_weight_update, payloads.read_gaussian_values),
    6: Unit("z", "4.8", payloads.read_latents, payloads.read_gaussian_values),
    7: Unit("hash", "4.9", payloads.read_reconstruction_hash),
    8: Unit("reference", "4.5", payloads.read_reference_slice),
    9: Unit("motion", "4.5", payloads.read_motion),
    10: Unit("crop", "4.10", payloads.read_crop),
    11: Unit("bounds", "4.10", payloads.read_bounds),
    12: Unit("removal", "4.10", payloads.read_removal),
    13: Unit("duplicates", "4.11", payloads.read_duplicates),
    14: Unit("low_bits", "4.11", payloads.read_low_bits),
    15: Unit("pitch", "4.11", payloads.read_pitch),
    16: Unit("scaling", "4.12", payloads.read_scaling),
    17: Unit("scaling", "4.12", payloads.read_earlier_scaling),
    18: Unit("remainders", "4.12", payloads.read_remainders),
    19: Unit("stagger", "4.11", payloads.read_stagger),
    20: Unit("sweep", "4.14", payloads.read_sweep),
    21: Unit("centroids", "4.10", payloads.read_centroids),
    128: Unit("las_header", "4.13", payloads.read_las_header),
    129: Unit("attributes", "13.1", payloads.read_attribute),
    130: Unit("attribute_hash", "13.4", payloads.read_attribute_hash),
}


def read_unit(r: Reader) -> tuple[int, bytes]:
    """Read a unit_header( ) and its payload, and give unit_type and the payload's bytes."""
    unit_type = r.u("unit_type", 8)
    return unit_type, r.b(f"the payload of unit {unit_type}", r.uv("payload_size"))


def read_payload[Structure](
    payload: bytes, name: str, clause: str, structure: Callable[[Reader], Structure]
) -> Structure:
    """Read the structure of the named unit, which shall fill its payload."""
    r = Reader(payload, f"the {name} unit", clause, "3")
    value = structure(r)
    require(not r.bytes_left(), "4.1", f"the payload_size of the {name} unit exceeds the size of its structure")
    return value


def checked_slice(group_header: GroupHeader, units: dict[str, Any]) -> Slice:
    """The slice that has these units, by name, if they suit each other and the group."""
    slice_ = Slice(**units)
    header = slice_.header
    n = header.leaf_size_log2
    main = group_header.profile_idc == MAIN

    require(n <= header.depth, "4.2", "leaf_size_log2 exceeds depth")
    require(n <= 5 or not main, "4.2", "leaf_size_log2 exceeds 5 in the main profile")
    require(n or not header.nonempty_leaves_flag, "4.2", "nonempty_leaves_flag is 1 with N = 0")
    if n and (generator := group_header.generator):
        require(len(generator.channels) == n - generator.latent_size_log2, "4.2", "upsampling_count is not N - L")

    require(("octree" in units) != ("sweep" in units), "4.1", "a slice shall have either an octree or a sweep unit")
    if "sweep" in units:
        require(main and not n, "4.1", "a slice with a field, or of the paper profile, has a sweep unit")
        require(not units.keys() & {"q", "y", "motion"}, "4.1", "a slice with a sweep unit has q, y or motion")
    require("centroids" not in units or header.stretch, "4.1", "a slice has a centroids unit but no stretch")
    require(("threshold" in units) == (n > 0), "4.1", "a slice shall have a threshold unit if and only if N > 0")
    require("z" in units or main or not n, "4.1", "a slice of the paper profile has no z unit")
    require("z" not in units or n, "4.1", "a slice has a z unit with N = 0")
    require("motion" not in units or main, "4.1", "a slice of the paper profile has a motion unit")
    require("reference" not in units or "motion" in units, "4.1", "a slice has a reference unit but no motion unit")
    require("remainders" not in units or "scaling" in units, "4.1", "a slice has a remainders unit but no scaling")

    if isinstance(slice_.octree, Octree):
        require(slice_.octree.sparse_lods < 2 ** (header.depth - n), "4.6", "sparse_lods reaches 2^(depth - N)")
    if isinstance(slice_.y, WeightUpdate):
        names_field = any(layer.updated_field_flag for layer in slice_.y.layers)
        require(n or not names_field, "4.7", "updated_field_flag is 1 with N = 0")

    require(len(slice_.attributes) <= 255, "13.1", "a slice has more than 255 attributes units")
    names = [name for attribute in slice_.attributes for name in attribute.names]
    require(len(set(names)) == len(names), "13.1", "a name occurs twice among a slice's columns")
    return slice_
