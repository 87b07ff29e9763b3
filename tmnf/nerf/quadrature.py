"""Volume rendering is a sum over samples, each with the weight transmittance x (1 - exp(-optical depth))."""

import math
from typing import Any

import numpy as np
import torch

from tmnf.arrays import Array, Floats, Ints
from tmnf.compiled import kernel


@kernel
def _forward(ends: Array, depths: Array, values: Array) -> tuple[Array, Array]:
    sums = np.zeros((len(ends), 1 + values.shape[1]), np.float32)
    weights = np.empty_like(depths)
    first = 0
    for ray, end in enumerate(ends):
        transmittance = np.float64(1)
        for i in range(first, end):
            weight = weights[i] = np.float32(-transmittance * math.expm1(-depths[i]) if transmittance > 1e-9 else 0)
            transmittance -= weight
            sums[ray, 0] += weight
            for channel in range(values.shape[1]):
                sums[ray, 1 + channel] += weight * values[i, channel]
        first = end
    return sums, weights


@kernel
def _backward(ends: Array, weights: Array, values: Array, sums: Array, upstream: Array) -> tuple[Array, Array]:
    depth_gradients = np.empty_like(weights)
    value_gradients = np.empty_like(values)
    first = 0
    for ray, end in enumerate(ends):
        transmittance = 1.0 - sums[ray, 0]
        behind = 0.0
        for i in range(end - 1, first - 1, -1):
            weight_gradient = upstream[ray, 0]
            for channel in range(values.shape[1]):
                weight_gradient += upstream[ray, 1 + channel] * values[i, channel]
                value_gradients[i, channel] = upstream[ray, 1 + channel] * weights[i]
            depth_gradients[i] = transmittance * weight_gradient - behind
            transmittance += weights[i]
            behind += weights[i] * weight_gradient
        first = end
    return depth_gradients, value_gradients


@kernel
def spread_gradients(ends: Array, weights: Array, distances: Array, lengths: Array) -> Array:
    """Give the gradient, by each weight, of the sum of w_i w_j |s_i - s_j| over a ray's pairs of samples.

    This is the distortion loss of Barron et al. (2022), which is least when a ray's weight lies at one surface.
    """
    gradients = np.empty_like(weights)
    first = 0
    for end in ends:
        mass = 0.0
        moment = 0.0
        for i in range(first, end):
            mass -= weights[i]
            moment -= weights[i] * distances[i]
        # Both are now those of the samples before i, less those of the samples after it.
        for i in range(first, end):
            mass += 2 * weights[i]
            moment += 2 * weights[i] * distances[i]
            gradients[i] = 2 * (distances[i] * mass - moment + weights[i] * lengths[i] / 3)
        first = end
    return gradients


def to_numpy(tensor: torch.Tensor) -> Floats:
    return tensor.detach().contiguous().cpu().numpy()


class _Composite(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, ends: Ints, depths: torch.Tensor, values: torch.Tensor) -> tuple[torch.Tensor, Floats]:
        channels = to_numpy(values)
        sums, weights = _forward(ends, to_numpy(depths), channels)
        context.saved = ends, weights, channels, sums
        return torch.from_numpy(sums).to(values.device), weights

    @staticmethod
    def backward(context: Any, *upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        ends, weights, channels, sums = context.saved
        gradients = _backward(ends, weights, channels, sums, to_numpy(upstream[0]))
        return None, *(torch.from_numpy(gradient).to(upstream[0].device) for gradient in gradients)


def composite(ends: Ints, depths: torch.Tensor, values: torch.Tensor) -> tuple[torch.Tensor, Floats]:
    """Give each ray's opacity followed by its weighted sums of the values, and each sample's weight."""
    result: tuple[torch.Tensor, Floats] = _Composite.apply(ends, depths, values)
    return result
