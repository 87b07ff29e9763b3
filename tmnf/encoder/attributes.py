"""Coding the attributes of a frame whose geometry has been coded, slice by slice."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tmnf.arrays import Floats
from tmnf.attributes.decoding import attribute_digest, attribute_hash
from tmnf.attributes.encoding import AttributeCoder, EncodedAttributes
from tmnf.attributes.kinds import Attribute
from tmnf.attributes.samples import Ramp
from tmnf.bitstream.attribute_syntax import AttributeHash
from tmnf.bitstream.stream import CodedFrame
from tmnf.encoder.slicing import Members
from tmnf.parallel import Workers
from tmnf.profiles.shared.output import slice_output
from tmnf.profiles.shared.slices import EncodedSlice


def with_attributes(
    frame: CodedFrame,
    slices: Sequence[tuple[EncodedSlice, Members]],
    coder: AttributeCoder,
    ramps: Mapping[Attribute, Ramp],
    workers: Workers,
) -> CodedFrame:
    results = list(workers.side_by_side(functools.partial(_of_a_slice, coder, ramps, workers), slices))
    return replace(
        frame,
        slices=tuple(replace(coded, attributes=each.units) for coded, each in zip(frame.slices, results, strict=True)),
        attribute_hash=AttributeHash(attribute_hash=attribute_hash(each.digest for each in results)),
    )


def _of_a_slice(
    coder: AttributeCoder, ramps: Mapping[Attribute, Ramp], workers: Workers, job: tuple[EncodedSlice, Members]
) -> EncodedAttributes:
    encoded, members = job
    output = slice_output(encoded.coded, encoded.voxels)
    if not len(output.points):
        return EncodedAttributes((), attribute_digest({}))
    part, rows = members.part, members.rows

    def in_voxels() -> tuple[Floats, Floats]:
        return part.grid.in_voxels(part.points[rows]), part.grid.in_voxels(output.points)

    columns = {name: values[rows] for name, values in part.attributes.items()}
    return coder.encode(columns, ramps, output.nodes, None if members.are_the_points else in_voxels, workers)
