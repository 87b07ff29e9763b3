"""Valid streams with attributes (clause 13)."""

from typing import Any

import numpy as np

import tmnf
from suite.coders import (
    PALETTE,
    RAW,
    compressed,
    exact,
    lossy,
    planes,
    ramp,
    random_blocks,
    random_bytes,
    shades,
    table,
)
from suite.columns import Coder, with_elements
from suite.paper import cubes, paper_group
from suite.parts import SURFACES, block, duplicates, noise, one_frame, predicted, removal, scaling, slice_of, sphere
from suite.raw import raw_groups
from suite.recipes import Recipes
from suite.states import MainState, stream_of
from tmnf.arrays import Array, Keys
from tmnf.bitstream.attribute_syntax import MAX_ATTRIBUTES, SAMPLE_TYPES
from tmnf.bitstream.syntax import Bounds, Crop
from tmnf.cloud.cloud import COLOURS
from tmnf.geometry import morton

RECIPES = Recipes()
ENCODES = Recipes()
"""These use the lossy encoder or the LZMA library, so another machine may make other bytes."""
_BALL = slice_of(sphere(5))
_DENSE = slice_of(block(12, 12, 2))
_DOTS = slice_of(block(3, 2, 2))
_NO_FILTER = {"filter_gain": (0, 0, 0), "smoothing_gain": (8, 8, 8)}
_FILTER = {"filter_gain": (8, 15, 3), "smoothing_gain": (11, 0, 15)}


def _extremes(kind: str) -> Array:
    if kind[0] == "f":
        limits = np.finfo(kind)
        return np.array([limits.max, -np.inf, limits.smallest_subnormal, np.nan, -0.0, np.inf, limits.min], kind)
    return np.array([np.iinfo(kind).max, np.iinfo(kind).min, np.iinfo(kind).max], kind)


def _every_type(delta: bool) -> bytes:
    def coder(kind: str) -> Coder:
        def values_for(nodes: Keys) -> Array:
            if kind == "b1":
                return shades(nodes, 1, 1).astype(kind)
            values = shades(nodes, 1, 4).astype(kind)
            values[: len(_extremes(kind)), 0] = _extremes(kind)
            return values

        return planes(f"type_{kind}".encode(), kind, delta, compressed, values_for)

    colour = planes(None, "u2", delta, compressed)
    return one_frame(slice_of(sphere(3)).with_attributes(*map(coder, SAMPLE_TYPES), colour))


@ENCODES.add
def planes_every_type() -> bytes:
    """Byte planes of colour and of every sample type, with each type's extremes, infinities and NaN."""
    return _every_type(delta=False)


@ENCODES.add
def planes_delta() -> bytes:
    """The same with delta_flag. The sums wrap around, and run on from one column of colour to the next."""
    return _every_type(delta=True)


@RECIPES.add
def attribute_names() -> bytes:
    """A name with a space and letters beyond ASCII; and elements that are set, but ignored."""
    return one_frame(
        _DOTS.with_attributes(
            with_elements(planes("Höhe über NN".encode()), bit_depth_minus1=15),
            with_elements(exact(b"xy", method=RAW), delta_flag=1),
        )
    )


@RECIPES.add
def most_attributes() -> bytes:
    """One point with 255 attributes."""
    coders = (planes(b"a%d" % index) for index in range(MAX_ATTRIBUTES))
    return one_frame(slice_of(block(1, 1, 1)).with_attributes(*coders))


@RECIPES.add
def attribute_mappings() -> bytes:
    """Convert rounds down, rounds to even, clips to the type and to 2^53, overflows, and keeps a zero's sign."""
    cases: dict[bytes, tuple[str, dict[str, Any]]] = {
        b"clipped": ("i1", {}),
        b"half": ("f2", {}),
        b"rounded_down": ("i2", ramp(-40000.5, 1.3)),
        b"unsigned": ("u8", ramp(-1e15, 3e11)),
        b"signed": ("i8", ramp(-2e16, 7e11)),
        b"truth": ("b1", ramp(-0.5, 5e-5)),
        b"ties": ("f4", ramp(2.0**24, 1.0)),
        b"overflow": ("f4", ramp(-4e38, 1.3e34)),
        b"not_fused": ("f8", ramp(-1000.1, 0.1)),
        b"widest": ("f8", ramp(-1e101, 1e101)),
        b"minus_zero": ("f4", ramp(-0.0, -0.0)),
    }
    coders = (exact(name, 16, kind, method=RAW, **mapping) for name, (kind, mapping) in cases.items())
    return one_frame(slice_of(sphere(2) * 3).with_attributes(*coders))


@RECIPES.add
def exact_fast() -> bytes:
    """The smallest exact model on a dense cloud: colour of 8 bits, and one channel of 16 bits with copies."""
    return one_frame(_DENSE.with_attributes(exact(None), exact(b"reflectance", 16, "u2", copies=True)))


@RECIPES.add
def exact_medium() -> bytes:
    """The middle exact model on a dense cloud: colour of 16 bits with copies, and one channel of 8 bits with cells."""
    colour = exact(None, 16, "u2", effort="medium", copies=True)
    return one_frame(_DENSE.with_attributes(colour, exact(b"reflectance", effort="medium", cells=True)))


@RECIPES.add
def exact_slow() -> bytes:
    """The largest exact model on a dense cloud with a few duplicates: colour with cells and copies."""
    repeated = _DENSE.with_units(duplicates=duplicates(noise((288,), 0, 15) // 15))
    return one_frame(repeated.with_attributes(exact(None, 6, effort="slow", copies=True, cells=True)))


@RECIPES.add
def exact_sparse() -> bytes:
    """The exact model on sparse points of 21 bits, whose offsets are clipped, with a dense cluster among them."""
    scattered = slice_of(np.concatenate([noise((150, 3), 0, 2**21 - 1), sphere(2)])).with_fitted(sparse_lods=2**21 - 1)
    return one_frame(scattered.with_attributes(exact(None), exact(b"reflectance", 10, "u2", copies=True)))


@RECIPES.add
def exact_duplicates() -> bytes:
    """Equal points have different values. There are so many that the smallest model stops learning from each batch."""
    repeated = slice_of(sphere(2)).with_units(duplicates=duplicates(noise((len(sphere(2)),), 150, 250)))
    return one_frame(repeated.with_attributes(exact(b"reflectance", 2)))


@RECIPES.add
def exact_alphabets() -> bytes:
    """One slice each of raw values, a palette, grey, a constant channel, levels with gaps, and one colour twice."""
    coders = [
        exact(None, method=RAW),
        exact(None, method=PALETTE, edit=lambda samples: samples & 192),
        exact(None, edit=lambda samples: samples[:, [0, 0, 0]]),
        exact(None, edit=lambda samples: samples * (1, 0, 1) + (0, 77, 0)),
        exact(None, edit=lambda samples: (samples >> 5) ** 2 * 5 + 3),
        exact(None, edit=lambda samples: samples * 0 + (1, 2, 255)),
        exact(None, method=PALETTE, edit=lambda samples: samples * 0 + 9),
    ]
    return one_frame(*(slice_of(sphere(2), 0, (9 * at, 0, 0)).with_attributes(each) for at, each in enumerate(coders)))


@RECIPES.add
def exact_tables() -> bytes:
    """Samples name the entries of tables: of floats for colour, of signed integers, and of truth values."""
    colour = exact(None, 4, "f4", **table((np.arange(16) / 15).astype("f4")))
    label = exact(b"label", 2, "i4", **table(np.array([7, -(2**31), 2**31 - 1, -1, 0], "i4")))
    truth = exact(b"truth", 1, "b1", **table(np.array([True, False])))
    return one_frame(slice_of(sphere(3)).with_attributes(colour, label, truth))


@ENCODES.add
def lossy_filtered() -> bytes:
    """The lossy model with its post-filter, for colour and for one channel."""
    return one_frame(_BALL.with_attributes(lossy(None, header=_FILTER), lossy(b"reflectance", 34, header=_FILTER)))


@ENCODES.add
def lossy_unfiltered() -> bytes:
    """The lossy model without its post-filter, at a coarse step and at the finest, which needs the longest suffixes."""
    finest = lossy(b"reflectance", -44, 16, "u2", header=_NO_FILTER)
    return one_frame(_BALL.with_attributes(lossy(None, 46, header=_NO_FILTER), finest))


@ENCODES.add
def lossy_ramps() -> bytes:
    """The lossy model on sparse points, with ramps to floats and to signed integers, and with a table."""
    coders = (
        lossy(None, 22, 8, "f4", **ramp(0.0, 1 / 255)),
        lossy(b"intensity", 16, 16, "i2", **ramp(-2047.5, 0.0625)),
        lossy(b"steps", 34, 2, "f8", **table(np.array([0.1, -3.0, 1e300, 4.0]))),
    )
    return one_frame(slice_of(noise((100, 3), 0, 255)).with_attributes(*coders))


@ENCODES.add
def lossy_nodes() -> bytes:
    """Attributes lie on the coded voxels that a stretch, a crop, bounds and a removal leave, and duplicates repeat."""
    units = {
        "crop": Crop(crop_low=(2, 0, 3), crop_high=(15, 13, 16)),
        "bounds": Bounds(low_inset=(1, 2, 0), high_inset=(2, 0, 1)),
        "removal": removal(noise((20,), 0, 6).tolist()),
    }
    stretched = slice_of(sphere(5), 2, (-9, 3, 0), 37).with_units(**units)
    repeated = slice_of(
        sphere(2), offset=(30, 0, 0), duplicates=duplicates(noise((len(sphere(2)),), 0, 2)), scaling=scaling(0.25)
    )
    return one_frame(*(each.with_attributes(lossy(None), exact(b"reflectance")) for each in (stretched, repeated)))


@ENCODES.add
def attributes_one_point() -> bytes:
    """Both models on one point, and on one voxel that stands for three points."""
    coders = lossy(None), exact(b"reflectance"), lossy(b"intensity", 10, 12, "u2")
    once = slice_of(block(1, 1, 1)).with_attributes(*coders)
    return one_frame(once, slice_of(block(1, 1, 1) + 5, duplicates=duplicates([2])).with_attributes(*coders))


@RECIPES.add
def lossy_extremes() -> bytes:
    """Random block_data under the extreme steps, gains and means, so that values and samples are clipped."""
    largest = {"step_index": 1151, "chroma_gain": 1, "root_mean": (2**20, -(2**20), 1), **_FILTER}
    smallest = {"step_index": 0, "chroma_gain": 31, "root_mean": (-90000, 70000, 0), "block_data": random_bytes(9)}
    coarse = {"step_index": 1050, "filter_gain": (15, 15, 15), "smoothing_gain": (0, 0, 0)}
    headers: list[dict[str, Any]] = [largest, smallest, coarse]
    return one_frame(
        *(
            slice_of(sphere(2), offset=(9 * at, 0, 0)).with_attributes(random_blocks(None, 16, "u2", **header))
            for at, header in enumerate(headers)
        )
    )


@RECIPES.add
def attribute_slices() -> bytes:
    """Slices code the same columns in four ways, the last as three attributes. The first slice has no point."""
    codings = [[planes(None)], [exact(None)], [random_blocks(None)], [planes(name.encode()) for name in COLOURS]]
    empty = slice_of(block(2, 1, 1), removal=removal([0, 0]))
    slices = (slice_of(sphere(2), offset=(3 * at, 0, 0)).with_attributes(*each) for at, each in enumerate(codings))
    return one_frame(empty, *slices)


@RECIPES.add
def attribute_units_first() -> bytes:
    """The attribute hash and the attribute stand before the slice's octree."""
    (group,) = raw_groups(one_frame(_DOTS.with_attributes(planes(None))))
    header, octree, attribute, attribute_hash, last = group.units
    return group._replace(units=[header, attribute_hash, attribute, octree, last]).sealed()


@RECIPES.add
def attribute_sequence() -> bytes:
    """Two groups with predicted frames. The columns change from frame to frame, and one frame has none."""
    ball = slice_of(sphere(3))
    moved = predicted(ball)
    first = [[ball.with_attributes(exact(None))], [moved], [moved.with_attributes(random_blocks(None))]]
    second = [[_DOTS.with_attributes(planes(b"label", "i2"))]]
    return stream_of(MainState(SURFACES, first), MainState(SURFACES, second), first_frame=3)


@RECIPES.add
def paper_attributes() -> bytes:
    """Both models in the paper profile, on a slice with a field and on one without."""
    slices = cubes(1), slice_of(sphere(2), offset=(-9, 0, 0))
    coders = random_blocks(None), exact(b"reflectance")
    return stream_of(paper_group([[each.with_attributes(*coders) for each in slices]]))


@ENCODES.add
def coloured() -> bytes:
    """The encoder's own stream of lossy geometry with lossy colour."""
    nodes = morton.nodes_of(sphere(7))
    colours = dict(zip(COLOURS, shades(nodes, 3, 8).astype(np.uint8).T, strict=True))
    return tmnf.encode(morton.to_points(nodes), ["r05", "colour/r03"], attributes=colours, prior="surfaces")
