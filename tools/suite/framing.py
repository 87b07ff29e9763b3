"""Valid streams whose groups and units are framed in ways that the encoder does not use (clause 4.1)."""

from suite.frames import one_point
from suite.groups import reference_before_output, three_groups
from suite.parts import (
    block,
    duplicates,
    low_bits,
    noise,
    one_frame,
    removal,
    scaling,
    slice_of,
    sphere,
    with_latents,
    with_update,
)
from suite.raw import RawUnit, raw_groups, resealed
from suite.recipes import Recipes
from tmnf.bitstream import syntax
from tmnf.bitstream.units import HASH, SLICE_HEADER
from tmnf.bitstream.writing import CHECKSUM_SIZE, SIGNATURE
from tmnf.cloud.las_header import Description, pack

RECIPES = Recipes()


@RECIPES.add
def units_reversed() -> bytes:
    """Each slice has its units in the opposite of the usual order, which does not change the order of their steps."""
    field = with_update(with_latents(slice_of(sphere(5), 2), (1.0, 2.0, 0.5)), 1)
    exact = slice_of(
        block(4, 2, 2),
        crop=syntax.Crop(crop_low=(1, 0, 0), crop_high=(3, 1, 1)),
        bounds=syntax.Bounds(low_inset=(1, 0, 0), high_inset=(0, 0, 0)),
        removal=removal([2]),
        duplicates=duplicates([0, 1, 0, 0, 0, 0, 0]),
        low_bits=low_bits(3, noise((8, 3), 0, 7)),
        pitch=syntax.Pitch(pitch=(2, 2, 1)),
        stagger=syntax.Stagger(stagger=(1, 1)),
        scaling=scaling(0.01),
        remainders=syntax.Remainders(remainder_mode=(0, 0, 0), remainder_data=b""),
    )
    (group,) = raw_groups(one_frame(field, exact))
    units: list[RawUnit] = []
    after_the_header = 0
    for unit in group.units:
        if unit.unit_type in (SLICE_HEADER.unit_type, HASH.unit_type):
            units.append(unit)
            after_the_header = len(units)
        else:
            units.insert(after_the_header, unit)
    return group._replace(units=units).sealed()


@RECIPES.add
def skipped_units() -> bytes:
    """Unknown units stand before, inside, between and after the frames. One is empty, and one holds a whole group."""
    unknown = [RawUnit(224, b""), RawUnit(255, one_point()), RawUnit(240, bytes(range(130)))]
    first, *others = raw_groups(three_groups())
    units = [each for index, unit in enumerate(first.units) for each in (unknown[index % 3], unit)]
    return b"".join(group.sealed() for group in (first._replace(units=[*units, unknown[0]]), *others))


@RECIPES.add
def las_header() -> bytes:
    """Each frame describes a LAS file, the first inside a slice and the second before its hash."""
    described = pack(Description("1.2", 0, (1.0, 1.0, 1.0), (0.0, 0.0, 0.0)))
    unit = RawUnit.of(syntax.LasHeader(las_header_bytes=described))
    (group,) = raw_groups(reference_before_output())
    header, *units, last_hash = group.units
    return group._replace(units=[header, unit, *units, unit, last_hash]).sealed()


@RECIPES.add
def padding() -> bytes:
    """A group_size with needless bytes, and a higher level than is needed."""
    (group,) = raw_groups(one_point())
    level_2 = bytes([group.header[0] | 1 << 1]) + group.header[1:]
    content = group._replace(header=level_2).content
    return resealed(SIGNATURE + bytes([len(content) | 128, 128, 0]) + content + bytes(CHECKSUM_SIZE))
