"""Valid streams that the encoder makes. Another processor may round differently, and then makes other bytes."""

from typing import Any

import numpy as np

import tmnf
from suite.groups import walk
from suite.recipes import Recipes
from tmnf.cloud.sample import sample_cloud

RECIPES = Recipes()
_PRIOR: dict[str, Any] = {"prior": "surfaces2"}


def _at_rate_point(name: str, bits: int, **settings: Any) -> bytes:
    """On a cloud this small, the mode decision might prefer another mode to the rate point's own."""
    return tmnf.encode(sample_cloud(bits), name, mode_decision=False, **_PRIOR, **settings)


@RECIPES.add
def r01() -> bytes:
    """N = 3 without latents."""
    return _at_rate_point("r01", 8)


@RECIPES.add
def r02() -> bytes:
    """N = 3 with latents."""
    return _at_rate_point("r02", 8)


@RECIPES.add
def r03() -> bytes:
    """N = 2 without latents, on a searched octree."""
    return _at_rate_point("r03", 8)


@RECIPES.add
def r04() -> bytes:
    """N = 2 with refined latents."""
    return _at_rate_point("r04", 8)


@RECIPES.add
def r05() -> bytes:
    """N = 1 with few latents."""
    return _at_rate_point("r05", 6)


@RECIPES.add
def r06() -> bytes:
    """N = 1 with latents."""
    return _at_rate_point("r06", 6)


@RECIPES.add
def simplified() -> bytes:
    """N = 0, with voxels that the octree search has moved."""
    return tmnf.encode(sample_cloud(5), leaf_size_log2=0, simplify=True, lagrangian=1, mode_decision=False, **_PRIOR)


@RECIPES.add
def lossless() -> bytes:
    """N = 0: no field and no threshold."""
    return tmnf.encode(sample_cloud(6), "lossless", **_PRIOR)


@RECIPES.add
def sliced() -> bytes:
    """A surface that the encoder has cut into slices, each with a margin that its crop drops."""
    return _at_rate_point("r03", 7, preset="fast", slice_points=5000)


@RECIPES.add
def sliced_sequence() -> bytes:
    """Three frames in two groups, numbered from 536, with the encoder's own slices and motion."""
    settings: dict[str, Any] = {"slice_points": 2000, "gop": 2, "first_frame": 536, "mode_decision": False}
    return tmnf.encode_frames(walk(6, 3), "r05", preset="fast", **settings, **_PRIOR)


@RECIPES.add
def exact_floats() -> bytes:
    """Single-precision points that lie on no grid, some of them twice, as the encoder codes them without loss."""
    points = np.random.default_rng(0).normal(0, 3, (60, 3)).astype(np.float32)
    return tmnf.encode(np.concatenate([points, points[:5]]), "lossless", **_PRIOR)
