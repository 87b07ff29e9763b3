"""Valid streams of the paper profile."""

from dataclasses import replace
from typing import Any

import numpy as np

import tmnf
from suite.frames import one_point
from suite.groups import walk
from suite.states import Recipes, State
from tmnf.arrays import Ints
from tmnf.bitstream import syntax
from tmnf.bitstream.container import parse_stream
from tmnf.cloud.sample import sample_cloud
from tmnf.parallel import Workers
from tmnf.profiles.paper.architecture import Architecture
from tmnf.profiles.paper.encoding.writer import FittedGroup, write_group

RECIPES = Recipes()
_BRIEF_FIT: dict[str, Any] = {"leaf_size_log2": 4, "latent_size_log2": 1, "channels": [4, 6, 4], "distortion_weight": 4}


@RECIPES.add
def paper() -> bytes:
    """The paper profile with its published layers and N = 5."""
    return tmnf.encode(sample_cloud(6), "paper/r02", distortion_weight=4, preset="fast")


@RECIPES.add
def paper_groups() -> bytes:
    """N = 4, with one network for two frames and another for the third."""
    return tmnf.encode_frames(walk(5, 3), "paper/r02", gop=2, preset="fast", **_BRIEF_FIT)


def _paper_state(shape: Architecture, y: Ints, z_limit: int, q: tuple[float, ...], **generator: int) -> State:
    """Two cubes of random latents, with a threshold that keeps about two fifths of their voxels."""
    described = syntax.Generator(
        latent_size_log2=shape.latent_size_log2,
        upsampling_count=len(shape.widths),
        latent_channels=shape.latent_channels,
        channels=shape.widths,
        **{"init_separation_flag": 1} | generator,
    )
    header = replace(
        parse_stream(one_point()).header,
        profile_idc=syntax.PAPER_PROFILE,
        prior_id=None,
        generator=described,
        leaf_size_log2=shape.cube_size_log2,
        depth=shape.cube_size_log2 + 2,
        latents_flag=1,
    )
    z = np.random.default_rng(0).integers(-z_limit, z_limit + 1, (2, *shape.latent_shape))
    fitted = FittedGroup([np.array([5, 40])], y, z, q)
    ((frame, _),) = write_group(
        header, fitted, lambda _, logits: (np.floor(np.quantile(logits, 0.6)) - 0.5) / 256, Workers()
    )
    assert frame.threshold
    return State(header, group=fitted, thresholds=(float(frame.threshold.threshold),))


def _with_edge_detector(shape: Architecture, y: Ints, size: int) -> Ints:
    """A head that takes the difference of two voxels, so that large features still give logits of both signs."""
    head = shape.split(y)["head"]
    head[...] = 0
    head[0, 1, 1], head[1, 2, 0] = size, -size
    return y


@RECIPES.add
def paper_shapes() -> State:
    """N = 3 from one latent a channel, with no separated initialisation, means of both signs and nonempty leaves."""
    shape = Architecture(0, 5, (3, 2, 4))
    y = np.random.default_rng(0).integers(-4, 6, shape.parameter_count)
    return _paper_state(shape, y, 3, (0.5, 3.0, -0.3, 2.0), init_separation_flag=0).with_header(nonempty_leaves_flag=1)


@RECIPES.add
def paper_largest_cube() -> State:
    """N = 6 from the largest grid of latents."""
    shape = Architecture(3, 1, (2, 1, 2))
    return _paper_state(shape, np.random.default_rng(1).integers(-3, 5, shape.parameter_count), 2, (0.0, 2.0, 0.0, 1.0))


@RECIPES.add
def paper_saturated() -> State:
    """y and z of 255 and -255: features saturate, sums pass 2^31, and the inverse GDN takes roots of 50-bit numbers."""
    shape = Architecture(0, 4, (4, 4, 4))
    y = _with_edge_detector(shape, np.random.default_rng(2).choice([-255, 255], shape.parameter_count), 1)
    return _paper_state(shape, y, 255, (-65536.0, 65536.0, 65536.0, 2**-16), init_separation_flag=0)


@RECIPES.add
def paper_ties() -> State:
    """Equal logits below the threshold, so the cube keeps its first voxel; the depth equals N; offset and stretch."""
    shape = Architecture(2, 1, (1, 1, 1))
    state = _paper_state(
        shape, np.zeros(shape.parameter_count, np.int64), 1, (0.0, 0.5, 0.0, 1.0), init_separation_flag=0
    )
    assert state.group
    one_cube = state.group._replace(cubes=[np.zeros(1, np.int64)], z=state.group.z[:1])
    state = state.with_header(
        depth=5, nonempty_leaves_flag=1, offset_flag=1, offset=(1, -2, 3), stretch_flag=1, stretch=9
    )
    return replace(state, group=one_cube, thresholds=(0.0,))


@RECIPES.add
def paper_six_stages() -> State:
    """The most stages, and a head whose logits reach both of their limits."""
    shape = Architecture(0, 2, (2, 2, 2, 2, 2, 2))
    y = _with_edge_detector(shape, np.random.default_rng(4).integers(-4, 6, shape.parameter_count), 255)
    return _paper_state(shape, y, 9, (0.0, 4.0, 0.0, 4.0))
