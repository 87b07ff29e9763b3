"""Valid streams of one frame, for slices and for the units that change their voxels (clauses 8.4 and 8.10)."""

from suite.parts import block, duplicates, noise, one_frame, removal, scaling, slice_of, sphere, with_latents
from suite.recipes import Recipes
from tmnf.bitstream.syntax import Bounds, Crop
from tmnf.geometry.transform import MAX_OFFSET

RECIPES = Recipes()


@RECIPES.add
def one_point() -> bytes:
    """One point at the origin, at depth 1."""
    return one_frame(slice_of(block(1, 1, 1)))


@RECIPES.add
def slice_modes() -> bytes:
    """Four slices with a leaf size each. Two of them overlap, and the points that both give count twice."""
    return one_frame(
        with_latents(slice_of(sphere(7), 2), (1.0, 0.5, 2.0)),
        slice_of(sphere(7)[::3]),
        slice_of(sphere(9), 3, (40, 0, -5), stretch=20),
        slice_of(sphere(4), 1, (0, -30, 0)),
    )


@RECIPES.add
def slices_far_apart() -> bytes:
    """Slices at the largest offsets of both signs, and a scaled one among these integers."""
    return one_frame(
        slice_of(sphere(2), offset=(-MAX_OFFSET, MAX_OFFSET, 0)),
        slice_of(sphere(5), 2, (MAX_OFFSET, -MAX_OFFSET, 2**32)),
        slice_of(block(2, 1, 2), scaling=scaling(0.1)),
    )


def _dots(count: int) -> bytes:
    return one_frame(*(slice_of(block(1, 1, 1), offset=(index, 0, 0)) for index in range(count)))


@RECIPES.add
def eight_slices() -> bytes:
    """The most slices that level 1 allows."""
    return _dots(8)


@RECIPES.add
def nine_slices() -> bytes:
    """Level 2, for its slices alone."""
    return _dots(9)


@RECIPES.add
def sparse_far_neighbours() -> bytes:
    """1,000 random 21-bit points in sparse mode, whose gaps wrap around 16 bits and are clipped."""
    return one_frame(slice_of(noise((1000, 3), 0, 2**21 - 1)).with_fitted(sparse_lods=2**21 - 1))


@RECIPES.add
def crop() -> bytes:
    """A crop on all six faces of a stretched grid, and one whose corner needs 56 bits."""
    return one_frame(
        slice_of(sphere(7), 2, (-9, 3, 0), stretch=37, crop=Crop(crop_low=(2, 3, 5), crop_high=(19, 17, 16))),
        slice_of(sphere(2), crop=Crop(crop_low=(0, 0, 2), crop_high=(2**56 - 1, 2**32, 2))),
    )


@RECIPES.add
def bounds() -> bytes:
    """Insets on all faces make voxels coincide. The first of them stays, as the duplicates' counts show."""
    insets = Bounds(low_inset=(1, 2, 0), high_inset=(1, 0, 2))
    return one_frame(
        slice_of(sphere(7), 2, stretch=12, bounds=Bounds(low_inset=(1, 2, 3), high_inset=(3, 2, 1))),
        slice_of(block(5, 5, 5), offset=(30, 0, 0), bounds=insets, duplicates=duplicates(noise((27,), 0, 3))),
    )


@RECIPES.add
def bounds_flat() -> bytes:
    """Flat sources whose voxels lie on one side of their plane, so an inset passes the opposite face; and both do."""
    layers = block(6, 6, 2) + 4
    return one_frame(
        slice_of(layers, bounds=Bounds(low_inset=(0, 0, 3), high_inset=(0, 0, 0))),
        slice_of(layers, bounds=Bounds(low_inset=(0, 0, 0), high_inset=(0, 0, 5))),
        slice_of(layers, bounds=Bounds(low_inset=(65535, 0, 7), high_inset=(0, 0, 2))),
    )


@RECIPES.add
def removed_voxels() -> bytes:
    """The first, the last and some adjacent voxels are removed, after a crop and bounds. Another removal has none."""
    box = Crop(crop_low=(1, 0, 0), crop_high=(4, 4, 4))
    insets = Bounds(low_inset=(0, 1, 0), high_inset=(0, 0, 1))
    return one_frame(
        slice_of(block(6, 5, 5), crop=box, bounds=insets, removal=removal([0, 0, 5, 0, 17, 36])),
        slice_of(sphere(5), 2, (20, 0, 0), removal=removal(noise((40,), 0, 4).tolist())),
        slice_of(block(1, 2, 1), offset=(-4, 0, 0), removal=removal([])),
    )


@RECIPES.add
def removed_slice() -> bytes:
    """The first slice loses all its voxels, so its duplicates are not decoded. Its digest still counts."""
    return one_frame(
        slice_of(block(2, 2, 1), offset=(5, 6, 7), removal=removal([0] * 4), duplicates=duplicates([2**40] * 4)),
        slice_of(block(1, 1, 3)),
    )
