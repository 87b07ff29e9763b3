"""The paper's cube generator in floating point, laid out for the CPU. Features are channels-last throughout."""

import functools
import math
from collections.abc import Mapping

import numpy as np
import torch
from torch.nn import functional

from tmnf.profiles.paper.architecture import Architecture, blocked_kernel

Weights = Mapping[str, torch.Tensor]

_FULL_VECTOR = 8
"""This many channels fill a vector register. Narrower features stay in blocks of 2^3, with eight times as many."""


def gdn_norm(x: torch.Tensor, gamma: torch.Tensor, beta: torch.Tensor) -> torch.Tensor:
    """Return the norm that GDN divides by, and inverse GDN multiplies by. Squaring keeps the parameters positive."""
    return (x.square() @ gamma.square() + beta.square() + 2**-24).sqrt()


def generate(
    shape: Architecture, w: Weights, z: torch.Tensor, heads: Mapping[int, str], leak: float = 0
) -> dict[int, torch.Tensor]:
    """Return the cubes' logits after some stages, from their latents. `heads` names each such stage's head in `w`.

    `leak` is the ReLU's slope below zero, and is 0 in the decoder. Early in a fit it keeps the few channels from dying.
    """
    x = z
    logits = {}
    relu = functools.partial(functional.leaky_relu, negative_slope=leak)
    for stage in range(max(heads) + 1):
        up = f"up{stage}"
        blocks = None
        if not shape.is_fine(stage):
            x = _unblock(_convolve(x, _blocked(w[up], True), w[f"{up}_bias"].repeat(8), padding=1))
            x = relu(x) if stage else x * gdn_norm(x, w["gamma"], w["beta"])
        elif shape.widths[stage] >= _FULL_VECTOR:
            kernel = w[up].permute(3, 4, 0, 1, 2)
            x = relu(functional.conv_transpose3d(x.movedim(4, 1), kernel, w[f"{up}_bias"], stride=2)).movedim(1, 4)
            x = relu(_convolve(x, w[f"trim{stage}"], w[f"trim{stage}_bias"]))
        else:
            blocks = relu(_convolve(x, _blocked(w[up], True), w[f"{up}_bias"].repeat(8), padding=2))
            blocks = relu(_convolve(blocks, _blocked(w[f"trim{stage}"], False), w[f"trim{stage}_bias"].repeat(8)))
            x = _unblock(blocks) if stage < max(heads) else blocks
        if stage in heads:
            # The head's blocks of outputs straddle those of its inputs, so it reads 2^3 of them and not 3^3.
            kernel = _blocked(w[heads[stage]], False)
            bias = w[f"{heads[stage]}_bias"].repeat(8)
            straddling = _convolve(_block(x) if blocks is None else blocks, kernel, bias, padding=1)
            logits[stage] = _unblock(straddling)[:, 1:-1, 1:-1, 1:-1, 0]
    return logits


def _convolve(x: torch.Tensor, kernel: torch.Tensor, bias: torch.Tensor, padding: int = 0) -> torch.Tensor:
    return functional.conv3d(x.movedim(4, 1), kernel.permute(4, 3, 0, 1, 2), bias, padding=padding).movedim(1, 4)


def _block(x: torch.Tensor) -> torch.Tensor:
    """Turn plain features into blocks of 2^3 (space to depth)."""
    half = x.shape[1] // 2
    return x.reshape(len(x), half, 2, half, 2, half, -1).permute(0, 1, 3, 5, 2, 4, 6).flatten(4)


def _unblock(x: torch.Tensor) -> torch.Tensor:
    """Turn blocks back into plain features (depth to space)."""
    half = x.shape[1]
    return (
        x.reshape(*x.shape[:4], 2, 2, -1).permute(0, 1, 4, 2, 5, 3, 6).reshape(len(x), 2 * half, 2 * half, 2 * half, -1)
    )


def _blocked(kernel: torch.Tensor, transposed: bool) -> torch.Tensor:
    """Return the kernel that gives blocks. It reads plain features if `transposed`, and otherwise blocks."""
    index = _kernel_index(tuple(kernel.shape), transposed, kernel.device)
    return functional.pad(kernel.flatten(), (0, 1)).index_select(0, index.flatten()).view(index.shape)


@functools.cache
def _kernel_index(shape: tuple[int, ...], transposed: bool, device: torch.device) -> torch.Tensor:
    index = blocked_kernel(shape, transposed)
    if not transposed:
        index = np.pad(index, [(0, len(index) % 2)] * 3 + [(0, 0)] * 2, constant_values=math.prod(shape))
        half = len(index) // 2
        index = index.reshape(half, 2, half, 2, half, 2, -1).transpose(0, 2, 4, 1, 3, 5, 6)
        index = index.reshape(half, half, half, 8 * shape[3], -1)
    return torch.from_numpy(index.copy()).to(device)
