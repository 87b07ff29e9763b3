"""This module fine-tunes baked voxels and their network on the photographs, which recovers what the grid loses."""

import numpy as np
import torch
from scipy.sparse import csr_array

from tmnf.arrays import Array, Floats, Ints
from tmnf.nerf.quadrature import composite
from tmnf.nerf.views import Views
from tmnf.parallel import Workers
from tmnf.progress import Progress
from tmnf.render.blocks import BLOCK, BLOCK_LOG2, CORNERS, BlockGrid, index_grid
from tmnf.render.march import LOG_DEPTH_STEP, LOWEST_LOG_DEPTH, accumulate
from tmnf.render.scene import BakedScene, SceneParameters
from tmnf.render.shading import deferred_colour

_RAYS = 16384
_SHARDS = 2
_MAX_SAMPLES = 48
_REFILL_STEPS = 16
_VOXEL_RATE = 0.008
_NETWORK_RATE = 1e-3
_EPSILON = 1e-3
_CODE_STEPS = np.array([4, 4, 4, 4, 8, 8, 8, 8])
"""Codes are multiples of these. Finer ones take more bytes and show nothing more."""


def _codes(values: Floats) -> Array:
    codes: Array = np.minimum(np.rint(values * np.float32(255 / _CODE_STEPS)) * np.float32(_CODE_STEPS), 255)
    return codes.astype(np.uint8)


def _interpolation(rows: BlockGrid, points: Floats, voxel_count: int) -> csr_array:
    """Give the matrix that interpolates the voxels' values, with a row of zeros after them, at the points."""
    cells = np.minimum(points.astype(np.int32), BLOCK * np.array(rows.indirection.shape, np.int32) - 1)
    strides = np.array(rows.atlas.strides) // rows.atlas.itemsize
    blocks = rows.indirection[*(cells >> BLOCK_LOG2).T]
    columns = rows.atlas.take(
        (blocks * strides[0] + (cells & BLOCK - 1) @ strides[1:])[:, None] + CORNERS @ strides[1:], mode="clip"
    )
    fractions = (points - cells).astype(np.float32).T
    x, y, z = np.stack([1 - fractions, fractions], axis=1)
    weights = (x[:, None, None] * y[:, None] * z * (blocks >= 0)).reshape(8, -1).T
    return csr_array(
        (weights.ravel(), columns.ravel(), np.arange(0, weights.size + 1, 8)), (len(points), voxel_count + 1)
    )


def tune(
    parameters: SceneParameters,
    voxels: Ints,
    initial_values: Floats,
    initial_layers: list[Floats],
    views: Views,
    steps: int,
    workers: Workers,
    progress: Progress,
) -> BakedScene:
    """Fine-tune values that run from 0 to 1, at the samples that the renderer itself takes, and quantise them."""
    rows = index_grid(voxels, np.array(parameters.origin), parameters.voxel_size, True)
    table = np.pad(initial_values.astype(np.float32), ((0, 1), (0, 0)))
    values = torch.from_numpy(table)
    layers = [torch.tensor(layer, requires_grad=True) for layer in initial_layers]
    optimiser = torch.optim.Adam(layers, betas=(0.9, 0.99), fused=True)
    optimiser.add_param_group({"params": [values], "eps": _EPSILON})

    def gradients(job: tuple[int, int, BlockGrid]) -> list[torch.Tensor]:
        *seed, grid = job
        origins, directions, colours = views.rays(_RAYS // _SHARDS, np.random.default_rng(seed))
        origins = rows.to_grid(origins)
        distances = np.zeros((len(origins), _MAX_SAMPLES), np.float32)
        accumulate(grid.indirection, grid.atlas, origins, directions, distances)
        hit = np.flatnonzero((distances[:, 0] > 0) & (distances[:, -1] == 0))
        origins, directions, colours, distances = (array[hit] for array in (origins, directions, colours, distances))
        rays, columns = np.nonzero(distances)
        matrix = _interpolation(rows, origins[rays] + distances[rays, columns, None] * directions[rays], len(voxels))
        sampled = torch.from_numpy(matrix @ table).requires_grad_()
        depths = (LOWEST_LOG_DEPTH + sampled[:, 0] * (255 * LOG_DEPTH_STEP)).exp()
        sums, _ = composite(np.cumsum(np.count_nonzero(distances, axis=1)), depths, sampled[:, 1:])
        shown = deferred_colour(layers, sums, torch.from_numpy(directions), torch)
        errors = shown + (1 - sums[:, :1]) * torch.tensor(parameters.background) - torch.from_numpy(colours)
        sample_gradients, *layer_gradients = torch.autograd.grad(errors.square().sum(), [sampled, *layers])
        return [torch.from_numpy(matrix.T @ sample_gradients.numpy()), *layer_gradients]

    for step in range(steps):
        progress("tuning the voxels", step / steps)
        if step % _REFILL_STEPS == 0:
            grid = rows.filled(_codes(table[:-1]))
        found = workers.map(gradients, [(step, shard, grid) for shard in range(_SHARDS)])
        for parameter, (first, second) in zip([values, *layers], zip(*found, strict=True), strict=True):
            parameter.grad = first.add_(second)
        for group, rate in zip(optimiser.param_groups, (_NETWORK_RATE, _VOXEL_RATE), strict=True):
            group["lr"] = rate * (1 - step / steps)
        optimiser.step()
        values.clamp_(0, 1)[-1] = 0
    return BakedScene(parameters, voxels, _codes(table[:-1]), [layer.detach().numpy() for layer in layers])
