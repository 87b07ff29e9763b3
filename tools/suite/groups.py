"""Valid streams of several frames."""

import numpy as np

from suite.paper import cubes, paper_group
from suite.parts import (
    SURFACES,
    SURFACES2,
    block,
    noise,
    predicted,
    removal,
    scaling,
    slice_of,
    sphere,
    with_latents,
    with_update,
)
from suite.recipes import Recipes
from suite.states import Frames, MainState, stream_of
from tmnf.arrays import Ints
from tmnf.bitstream.syntax import MAX_FRAME_NUMBER, Crop, Pitch
from tmnf.cloud.sample import sample_cloud

RECIPES = Recipes()


def walk(bits: int, count: int) -> list[Ints]:
    """Return frames of the sample cloud, which shears and moves further in each."""
    fine = sample_cloud(bits + 2) / 4
    moved = (fine + step * (np.array([1.3, 0.4, 0.7]) + fine[:, [1]] * (0.02, 0, -0.01)) for step in range(count))
    return [np.unique(np.rint(points).astype(int), axis=0) for points in moved]


def _one_group(frames: Frames) -> bytes:
    return stream_of(MainState(SURFACES, frames), first_frame=0)


@RECIPES.add
def reference_slices() -> bytes:
    """Slices are predicted from the second, the first and again the second slice of the previous frame."""
    small = slice_of(sphere(4))
    large = slice_of(sphere(7), 2, (40, 0, 0))
    return _one_group(
        [[small, large], [predicted(large, 1), predicted(small), predicted(slice_of(sphere(7), 1, (41, 0, 0)), 1)]]
    )


@RECIPES.add
def moved_offsets() -> bytes:
    """The reference moves by a quotient that is rounded down, under a pitch and a stretch. Part of it is left out."""
    steps = Pitch(pitch=(3, 1, 2))
    return _one_group(
        [
            [slice_of(sphere(7), 0, (0, 0, 0), 23, pitch=steps)],
            [predicted(slice_of(sphere(7), 0, (7, -5, 1), 23, pitch=steps))],
            [predicted(slice_of(sphere(3), 0, (7, -5, 1)))],
            [predicted(slice_of(sphere(9), 2))],
        ]
    )


@RECIPES.add
def second_prior() -> bytes:
    """A group for each N with the networks of surfaces2.tmnp: intra and predicted, with one factor and without z."""

    def group(size_log2: int) -> MainState:
        ball = slice_of(sphere(3 + 2 * size_log2), size_log2).with_fitted(sparse_lods=0)
        if not size_log2:
            return MainState(SURFACES2, [[ball], [predicted(ball)]])
        latents = noise((len(ball.fitted.leaves), 6 if size_log2 > 2 else 3), -1, 1)
        with_z = ball.with_fitted(latent_quality=90, latents=latents, latent_q=(1.5,))
        inheriting = predicted(with_z).with_fitted(latent_q=())
        return MainState(SURFACES2, [[with_z], [predicted(ball)], [predicted(with_z)], [inheriting]])

    return stream_of(*map(group, range(5)), first_frame=0)


@RECIPES.add
def upsampled() -> bytes:
    """Leaves of 16 and 32 voxels, intra and predicted. The third slice inherits, and the fourth has another N."""
    ball = slice_of(sphere(10), 4)
    return _one_group(
        [
            [ball],
            [with_update(with_latents(predicted(ball), (0.5, 1.0, 2.0)), 1)],
            [with_latents(predicted(slice_of(sphere(9), 4, (3, 0, 0))))],
            [predicted(slice_of(block(20, 20, 1), 5))],
        ]
    )


@RECIPES.add
def reference_before_output() -> bytes:
    """The reference is the coded voxels, though a crop and a removal have left none of them in the output."""
    corner = Crop(crop_low=(0, 0, 0), crop_high=(1, 0, 0))
    hidden = slice_of(block(6, 6, 1), crop=corner, removal=removal([0, 0]))
    return _one_group([[hidden, slice_of(block(1, 1, 1))], [predicted(slice_of(block(6, 7, 1)))]])


@RECIPES.add
def inheritance() -> bytes:
    """Each slice inherits q and y from its own reference slice, also through one without z, but not across two N."""
    left = slice_of(sphere(6), 2)
    right = slice_of(sphere(5), 2, (30, 0, 0))
    return _one_group(
        [
            [left, right],
            [
                with_update(with_latents(predicted(left), (0.5, 1.0, 2.0)), 1),
                with_update(with_latents(predicted(right, 1), (3.0, 0.25, 1.0)), 3),
            ],
            [with_latents(predicted(right, 1)), predicted(left)],
            [with_latents(predicted(left, 1)), predicted(slice_of(sphere(5), 1, (30, 0, 0)))],
        ]
    )


@RECIPES.add
def intra_inside_group() -> bytes:
    """An intra slice stands beside a predicted one, and then alone. Its q and y are not inherited."""
    ball = slice_of(sphere(6), 2)
    updated = with_update(with_latents(slice_of(sphere(5), 2, (30, 0, 0)), (1.0, 1.0, 1.0)), 2)
    follower = predicted(slice_of(sphere(5), 2, (30, 0, 0)), 1)
    return _one_group([[ball], [with_update(predicted(ball), 2), updated], [follower], [ball], [predicted(ball)]])


@RECIPES.add
def earlier_scalings() -> bytes:
    """Slices name scalings from their own frame and from an earlier one. The second group counts from 0 again."""
    fine, coarse, shifted = (
        slice_of(block(2, 1, 2), scaling=unit)
        for unit in (scaling(0.001), scaling(0.3, binary32=True), scaling(2.0, origin=(0.5, 0.0, -1e9)))
    )
    first = MainState(SURFACES, [[fine, fine, coarse], [coarse, shifted, fine]])
    return stream_of(first, MainState(SURFACES, [[shifted, shifted]]), first_frame=7)


@RECIPES.add
def three_groups() -> bytes:
    """Three groups of two frames, numbered from 10."""
    patches = ([slice_of(block(size, 3, 1)), predicted(slice_of(block(size, 4, 1)))] for size in (2, 3, 4))
    return stream_of(*(MainState(SURFACES, [[first], [second]]) for first, second in patches), first_frame=10)


@RECIPES.add
def mixed_groups() -> bytes:
    """Groups of the main profile at level 1, the paper profile, and the main at level 3; the highest first_frame."""
    deep = slice_of(block(2, 2, 1) << 17)
    groups = MainState(SURFACES, [[slice_of(sphere(5), 2)]]), paper_group([[cubes(2)]]), MainState(SURFACES, [[deep]])
    return stream_of(*groups, first_frame=MAX_FRAME_NUMBER)
