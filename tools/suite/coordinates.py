"""Valid streams of one frame, for the units that turn voxels into coordinates (clauses 8.11 and 8.12)."""

import numpy as np

from suite.parts import (
    SURFACES,
    block,
    duplicates,
    integer_lists,
    low_bits,
    noise,
    one_frame,
    scaling,
    slice_of,
    sphere,
)
from suite.recipes import Recipes
from suite.states import MainState, SliceState
from tmnf.arrays import Floats
from tmnf.bitstream.syntax import Pitch, Remainders, Stagger
from tmnf.profiles.shared.output import slice_output
from tmnf.profiles.shared.remainders import remainders_unit

RECIPES = Recipes()


@RECIPES.add
def duplicate_points() -> bytes:
    """Voxels that stand for 1 to 300 points."""
    return one_frame(slice_of(block(3, 3, 3), duplicates=duplicates([299, *noise((26,), 0, 2)])))


@RECIPES.add
def more_bits() -> bytes:
    """Low bits: 34 for each of a voxel's duplicates, and one under a pitch and a stagger, whose z it makes odd."""
    long_values = noise((12, 3), 0, 2**31 - 1) << 3 >> noise((3, 12), 0, 34).T
    long_values[0] = 2**34 - 1
    lattice = {"pitch": Pitch(pitch=(4, 6, 3)), "stagger": Stagger(stagger=(2, 3))}
    return one_frame(
        slice_of(block(2, 2, 2), duplicates=duplicates([0, 3, 0, 0, 1, 0, 0, 0]), low_bits=low_bits(34, long_values)),
        slice_of(block(2, 2, 2), 0, (-7, 1, 1), 0, low_bits=low_bits(1, noise((8, 3), 0, 1)), **lattice),
    )


@RECIPES.add
def pitch() -> bytes:
    """A pitch for each axis on a stretched grid; then the largest pitch, and a coordinate of 2^53."""
    return one_frame(
        slice_of(sphere(5), 2, (-100, 3, 0), stretch=30, pitch=Pitch(pitch=(3, 1, 1000))),
        slice_of(block(2, 1, 1), offset=(-5, 0, 0), pitch=Pitch(pitch=(2**53 + 5, 2**54, 1))),
    )


@RECIPES.add
def stagger() -> bytes:
    """The body-centred cubic lattice at an odd offset; then a stagger without a pitch, which reaches 2^53."""
    return one_frame(
        slice_of(block(3, 3, 4), offset=(0, -9, 1), pitch=Pitch(pitch=(4, 4, 2)), stagger=Stagger(stagger=(2, 2))),
        slice_of(block(2, 1, 2), stagger=Stagger(stagger=(0, 2**53))),
    )


@RECIPES.add
def scalings() -> bytes:
    """A scaling without a flag, one with each flag, and one with all. Each step is rounded on its own."""
    origin = (4_500_000.1234, -0.5, 1e-4)
    sizes = (0.0021, 1e-7, 3.0)
    units = (
        scaling(0.0021),
        scaling(0.0021, origin=origin),
        scaling(sizes),
        scaling(7.0, decimals=(3, 0, 22)),
        scaling(0.1, binary32=True),
        scaling(sizes, origin=origin, decimals=(1, 2, 3), binary32=True),
    )
    return one_frame(*(slice_of(sphere(2), offset=(-2, 123_456_789, 3), scaling=unit) for unit in units))


@RECIPES.add
def binary32_limits() -> bytes:
    """Rounding to binary32: ties to even, subnormal numbers, a negative zero and the largest number."""
    largest = float(np.finfo(np.float32).max)
    unit = scaling((1.0, 2.0**-151, largest / 7), binary32=True)
    return one_frame(slice_of(np.arange(8)[:, None] * np.ones(3, int), offset=(2**24, -3, 0), scaling=unit))


def _nodes(state: SliceState) -> Floats:
    ((finished,),) = MainState(SURFACES, [[state]]).encode()
    return slice_output(finished.encoded.coded, finished.encoded.voxels).points


def _with_remainders(binary32: bool) -> bytes:
    """The grid lies around zero, so that the nodes have both signs and several exponents."""
    unit = scaling(0.25, binary32=binary32)
    state = slice_of(block(5, 3, 2), offset=(-2, -1, 0), scaling=unit, duplicates=duplicates([2] + [0] * 29))
    nodes = _nodes(state)
    by_value = nodes[:, 0] - 0.3
    by_point = nodes[:, 1] + noise((len(nodes),), -300, 300) / 1001
    exact = np.column_stack([by_value, by_point, nodes[:, 2]])
    return one_frame(
        *(
            state.with_units(remainders=remainders_unit(nodes, points, binary32))
            for points in (exact, np.column_stack([nodes[:, 0], -nodes[:, 1], by_point]))
        )
    )


@RECIPES.add
def remainders_binary64() -> bytes:
    """Remainders of all three modes between binary64 numbers. Some cross zero, and duplicates get their own."""
    return _with_remainders(binary32=False)


@RECIPES.add
def remainders_binary32() -> bytes:
    """Remainders of all three modes between binary32 numbers. Some cross zero, and duplicates get their own."""
    return _with_remainders(binary32=True)


@RECIPES.add
def remainders_at_zero() -> bytes:
    """Both zeros are one value in mode 1, and neighbours in mode 2. A remainder above 2^32 wraps around."""
    unit = Remainders(remainder_mode=(1, 2, 1), remainder_data=integer_lists([5], [2, 1], [2**40 + 6]))
    grid = scaling((1e-60, 1e-60, 1.0), binary32=True)
    return one_frame(slice_of(np.array([[0, 0, 0], [1, 1, 0]]), offset=(-1, -1, 1), scaling=grid, remainders=unit))
