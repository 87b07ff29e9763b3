"""A network of a radiance field gives density from position alone, and colour from position and direction."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tmnf.arrays import Floats
from tmnf.nerf.config import NerfConfig
from tmnf.nerf.features import FeatureGrid
from tmnf.nerf.quadrature import composite
from tmnf.nerf.sampling import Samples
from tmnf.render.march import CHANNELS
from tmnf.render.shading import WIDTHS, deferred_colour, encode

_INITIAL_LOG_DENSITY = -1.5
_MAX_LOG_DENSITY = 9.0


class Pass(NamedTuple):
    """A pass is the result of running one network along a batch of rays."""

    samples: Samples
    log_densities: Tensor
    weights: Floats
    opacities: Tensor
    colours: Tensor
    """These are the rays' colours, composited over the background."""


class Network(nn.Module):
    def __init__(self, config: NerfConfig, layers: int, width: int, grid: FeatureGrid | None) -> None:
        super().__init__()
        self.config = config
        self.grid = grid
        inputs = 3 + 6 * config.position_frequencies + (3 * grid.table.shape[1] if grid else 0)
        self.trunk = nn.ModuleList(
            nn.Linear(width + inputs * (index == config.skip_layer) if index else inputs, width)
            for index in range(layers)
        )
        self.head = nn.Linear(width, CHANNELS if config.deferred else 1 + width)
        if config.deferred:
            sizes = itertools.pairwise(WIDTHS)
            self.per_pixel = nn.ParameterList(torch.randn(size + 1, out) * size**-0.5 for size, out in sizes)
            nn.init.zeros_(self.per_pixel[-1])
        else:
            colour_inputs = width + 3 + 6 * config.direction_frequencies
            self.per_sample = nn.Sequential(nn.Linear(colour_inputs, width // 2), nn.ReLU(), nn.Linear(width // 2, 3))

    def tensor(self, values: Floats) -> Tensor:
        return torch.from_numpy(values).to(self.head.bias.device)

    def at(self, points: Floats) -> tuple[Tensor, Tensor]:
        """Give each point's log density, and its diffuse colour and features or, if not deferred, its hidden vector."""
        encoded = encode(self.tensor(points), self.config.position_frequencies, torch)
        x = inputs = torch.cat([*encoded, self.grid(points)] if self.grid else encoded, dim=1)
        for index, layer in enumerate(self.trunk):
            x = layer(torch.cat([x, inputs], dim=1) if index == self.config.skip_layer else x).relu_()
        density, rest = self.head(x).split([1, self.head.out_features - 1], dim=1)
        below_max = nn.functional.softplus(_MAX_LOG_DENSITY - _INITIAL_LOG_DENSITY - density[:, 0])
        return _MAX_LOG_DENSITY - below_max, rest.contiguous().sigmoid() if self.config.deferred else rest

    def forward(self, samples: Samples, origins: Floats, directions: Floats) -> Pass:
        log_densities, values = self.at(samples.points(origins, directions))
        if not self.config.deferred:
            view_directions = self.tensor(directions.take(samples.rays, axis=0))
            encoded = encode(view_directions, self.config.direction_frequencies, torch)
            values = self.per_sample(torch.cat([values, *encoded], dim=1)).sigmoid()
        sums, weights = composite(samples.ends, log_densities.exp() * self.tensor(samples.lengths), values)
        if self.config.deferred:
            colours = deferred_colour(list(self.per_pixel), sums, self.tensor(directions), torch)
        else:
            colours = sums[:, 1:]
        return Pass(
            samples,
            log_densities,
            weights,
            sums[:, 0],
            colours + (1 - sums[:, :1]) * sums.new_tensor(self.config.background_colour),
        )
