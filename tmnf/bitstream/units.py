"""The kinds of unit (specification, clause 4.1). A coding tool is a unit, and sending the unit switches it on."""

from typing import Any, NamedTuple

from tmnf.bitstream import attribute_syntax, sweep_syntax, syntax
from tmnf.bitstream.elements import Reader, Trace, write

FIRST_SKIPPABLE = 128
"""A decoder skips an unknown unit whose unit_type is at least this, and refuses any other."""


class Unit(NamedTuple):
    unit_type: int
    name: str
    """The name is that of the field in `CodedSlice` or `CodedFrame` that holds the payload."""
    part: str
    """The unit's bytes count towards this part of the stream in the encoder's summary."""
    payloads: tuple[type, ...]
    """The first structure is the main profile's, and the last is the paper profile's."""


SLICE_HEADER = Unit(1, "header", "header", (syntax.SliceHeader,))
SCALING = Unit(16, "scaling", "header", (syntax.Scaling,))
EARLIER_SCALING = Unit(17, "scaling", "header", (syntax.EarlierScaling,))
ATTRIBUTE = Unit(129, "attributes", "attributes", (attribute_syntax.Attribute,))
"""This is the one unit that a slice may have several of."""
SLICE_UNITS = (
    Unit(2, "q", "q", (syntax.QFloats,)),
    Unit(3, "threshold", "threshold", (syntax.Threshold,)),
    Unit(9, "motion", "motion", (syntax.Motion,)),
    Unit(8, "reference", "motion", (syntax.ReferenceSlice,)),
    Unit(4, "octree", "octree", (syntax.Octree, syntax.RawOctree)),
    Unit(20, "sweep", "sweep", (sweep_syntax.Sweep,)),
    Unit(5, "y", "y", (syntax.WeightUpdate, syntax.GaussianValues)),
    Unit(6, "z", "z", (syntax.Latents, syntax.GaussianValues)),
    Unit(21, "centroids", "header", (syntax.Centroids,)),
    Unit(10, "crop", "header", (syntax.Crop,)),
    Unit(11, "bounds", "header", (syntax.Bounds,)),
    Unit(12, "removal", "removal", (syntax.Removal,)),
    Unit(13, "duplicates", "duplicates", (syntax.Duplicates,)),
    Unit(14, "low_bits", "remainders", (syntax.LowBits,)),
    Unit(15, "pitch", "header", (syntax.Pitch,)),
    Unit(19, "stagger", "header", (syntax.Stagger,)),
    SCALING,
    Unit(18, "remainders", "remainders", (syntax.Remainders,)),
    ATTRIBUTE,
)
HASH = Unit(7, "hash", "checks", (syntax.ReconstructionHash,))
FRAME_UNITS = (
    Unit(128, "las_header", "header", (syntax.LasHeader,)),
    Unit(130, "attribute_hash", "attributes", (attribute_syntax.AttributeHash,)),
    HASH,
)
UNITS = {unit.unit_type: unit for unit in (SLICE_HEADER, *SLICE_UNITS, EARLIER_SCALING, *FRAME_UNITS)}


def unit_bytes(unit_type: int, payload: bytes) -> bytes:
    """Return the payload with its unit header."""
    return write(syntax.UnitHeader(unit_type=unit_type, payload_size=len(payload))) + payload


def skip_payload(reader: Reader, size: int) -> int:
    """Move the reader past the payload whose unit header it has just read, and return the payload's first byte."""
    start = reader.position // 8
    if start + size > len(reader.data):
        reader.fail(f"the unit has {size} bytes, and only {len(reader.data) - start} follow")
    reader.position += 8 * size
    return start


def read_payload(reader: Reader, size: int, kind: type, trace: Trace | None) -> Any:
    """Read the payload whose unit header the reader has just read. It must fill its unit exactly."""
    start = skip_payload(reader, size)
    inside = Reader(reader.data[: start + size], start, trace)
    payload: Any = inside.structure(kind)
    if inside.position != reader.position:
        reader.fail("the unit is longer than its content")
    reader.offsets |= inside.offsets
    return payload
