"""Valid streams with predicted frames."""

import numpy as np

import tmnf
from suite.states import Recipes, State, fitted_state
from suite.updates import slight_updates
from tmnf.arrays import Ints
from tmnf.bitstream import syntax
from tmnf.cloud.sample import sample_cloud
from tmnf.geometry import morton
from tmnf.profiles.main.encoding.units import Vectors
from tmnf.profiles.main.motion import CELL_LOG2, Lattice

RECIPES = Recipes()


def walk(bits: int, count: int) -> list[Ints]:
    """The sample, leaning further and moving on in each frame."""
    fine = sample_cloud(bits + 2) / 4
    moved = (fine + step * (np.array([1.3, 0.4, 0.7]) + fine[:, [1]] * (0.02, 0, -0.01)) for step in range(count))
    return [np.unique(np.rint(points).astype(int), axis=0) for points in moved]


@RECIPES.add
def group() -> bytes:
    """An intra frame and three predicted ones at N = 2, numbered from 1000."""
    return tmnf.encode_frames(walk(7, 4), "r03", first_frame=1000)


@RECIPES.add
def group_stretched() -> bytes:
    """Predicted frames at N = 3, whose reference is on the coded grid, before the stretch."""
    return tmnf.encode_frames(walk(7, 3), "r01")


@RECIPES.add
def group_lossless() -> bytes:
    """Predicted frames at N = 0, with the highest frame numbers."""
    cloud = sample_cloud(6)
    return tmnf.encode_frames([cloud, cloud[5:] + np.array([2, 0, 1])], "lossless", first_frame=syntax.MAX_FRAME_NUMBER)


@RECIPES.add
def group_latents() -> State:
    """The third frame inherits the second one's q, and the fourth has its own."""
    state = fitted_state(walk(6, 4), "r04")
    return state.with_frame(3, latent_q=(0.5, 1.0, 2.0))


@RECIPES.add
def group_updates() -> State:
    """N = 3: two frames in turn inherit the second one's y and q. The fifth has q alone, which drops the update."""
    state = fitted_state(walk(6, 5), "r02", preset="fast")
    return state.with_frame(1, updates=slight_updates(3, True)[:2]).with_frame(4, latent_q=(1.0, 1.0, 1.0))


@RECIPES.add
def group_second_update() -> State:
    """N = 1 with latents: the third frame's y replaces the second one's, and its levels are all sparse."""
    state, updates = fitted_state(walk(5, 3), "r06", preset="fast"), slight_updates(1, True)
    state = state.with_frame(1, updates=updates[1:])
    return state.with_frame(
        2, updates=updates[2:3], latent_q=(1.5,) * 3, sparse_levels=2 ** (state.header.depth - 1) - 1
    )


@RECIPES.add
def group_far_apart() -> State:
    """Two objects at opposite ends of an 18-bit grid, with dense levels throughout: the reference at great heights."""
    frames = [np.concatenate([points, 2**18 - 1 - points]) for points in walk(6, 2)]
    return fitted_state(frames, "r03", preset="fast").with_frame(1, sparse_levels=0)


@RECIPES.add
def two_groups() -> State:
    """An intra frame begins a second group, whose predicted frame does not inherit the first group's y."""
    state = fitted_state(walk(6, 4), "r03", gop=2, preset="fast")
    return state.with_frame(1, updates=slight_updates(2, True)[1:2]).with_frame(
        2, updates=slight_updates(2, False)[2:3]
    )


@RECIPES.add
def no_motion() -> State:
    """A predicted frame without a lattice."""
    return fitted_state([sample_cloud(5)] * 2, "lossless", preset="fast").with_frame(1, motion=())


@RECIPES.add
def extreme_motion() -> State:
    """The finest and the coarsest lattice and the largest vectors: places pile up at the grid's edge."""
    state, rng = fitted_state(walk(6, 2), "r03", preset="fast"), np.random.default_rng(0)
    cells, motion = morton.ancestors(next(state.writers()).voxels, CELL_LOG2), []
    for spacing_log2, step_log2, share, scale_index, sizes in [
        (16, 0, 255, 95, 40),
        (4, 0, 128, 0, 9),
        (5, 7, 1, 50, 0),
    ]:
        values = rng.integers(-sizes, sizes + 1, (len(Lattice.of(cells, spacing_log2).corners), 3))
        values[-1] = 255, -255, 1
        lattice = syntax.MotionLattice(
            spacing_log2=spacing_log2, vector_step_log2=step_log2, moving_share=share, vector_scale=scale_index
        )
        motion.append(Vectors(lattice, values))
    return state.with_frame(1, motion=tuple(motion))
