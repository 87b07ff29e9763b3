"""Generated meshes like those of CAD models: flat faces, sharp edges, tubes and plates."""

import numpy as np
from scipy.spatial.transform import Rotation

from tmnf.arrays import Floats
from tmnf.cloud.sample import grid_triangles


def draw_assembly(rng: np.random.Generator) -> Floats:
    """Return the triangles of some random solids side by side, most of them aligned with the axes."""
    parts = []
    for _ in range(rng.integers(4, 16)):
        solid = _solid_of_revolution(rng)[..., rng.permutation(3)]
        if rng.uniform() < 0.25:
            solid = solid @ Rotation.random(rng=rng).as_matrix()
        parts.append(solid + rng.uniform(-2, 2, 3))
    return np.concatenate(parts)


def _solid_of_revolution(rng: np.random.Generator) -> Floats:
    """Return a stepped or rounded outline, swept around an axis. Four sides give a box, and many give a shaft."""
    if rng.uniform() < 0.25:
        angles = np.linspace(0, np.pi, 24)
        radii = np.sin(angles)
        heights = np.cos(angles)
    else:
        steps = rng.integers(1, 4)
        radii = np.pad(rng.uniform(0.3, 1, steps).repeat(2) * rng.choice([1, 1, 1, 0.7], 2 * steps), 1)
        heights = np.sort(rng.uniform(-1, 1, steps + 1)).repeat(2)
    sides = rng.choice([4, 4, 4, 6, 64, 64])
    azimuths = 2 * np.pi * (np.arange(sides + 1) + 0.5) / sides
    mesh = np.stack(
        np.broadcast_arrays(np.outer(radii, np.cos(azimuths)), np.outer(radii, np.sin(azimuths)), heights[:, None])
    )
    width, length = 2 ** rng.uniform(-2.5, 0.5, 2)
    triangles = grid_triangles(mesh.transpose(1, 2, 0) * (width, width * rng.choice([1, 1, 0.5]), length))
    for _ in range(0 if sides > 6 else 2):  # the sampler spaces its points by a triangle's longest edge
        middles = (triangles + np.roll(triangles, 1, axis=1)) / 2
        triangles = np.concatenate(
            [middles, *np.stack([triangles, middles, np.roll(middles, -1, axis=1)], 2).swapaxes(0, 1)]
        )
    return triangles
