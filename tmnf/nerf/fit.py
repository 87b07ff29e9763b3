"""This module fits a field to photographs, from coarse grids to fine ones."""

import bisect
import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace

from tmnf.arrays import Floats, Ints
from tmnf.fitting.checkpoints import State, resume, run_with_checkpoints
from tmnf.nerf.config import NerfConfig
from tmnf.nerf.contraction import SHELL
from tmnf.nerf.field import Field
from tmnf.nerf.network import Pass
from tmnf.nerf.quadrature import composite, spread_gradients, to_numpy
from tmnf.nerf.space import Occupancy, find_cube, pixel_size, shape_of
from tmnf.nerf.views import Views
from tmnf.parallel import Workers
from tmnf.progress import Progress
from tmnf.render.camera import vector

_WARM_UP_STEPS = 100
"""Until empty space is known, only the coarse network learns."""
_STAGE_STARTS = (0.05, 0.12, 0.22)
"""Stage 0 is the warm-up, and stage 1 follows it. Later stages start at these fractions of the fit."""
_STAGE_RESOLUTIONS = (0.3, 0.45, 0.6, 0.8, 1.0)
"""Each stage has finer grids over a tighter box. These are fractions of the final resolution."""
_GRID_LEARNING_RATE = 0.05
_FINAL_RATE_FACTOR = 0.01
"""The learning rates fall linearly to this fraction of their values."""
_VISIBLE_WEIGHT = 0.01
"""A cell stays occupied for a window of steps after a sample in it had this weight."""
_MAX_WINDOW_STEPS = 1000
_PRUNING_STEPS = 25
_BACKGROUND_LOSS_WEIGHT = 0.005
"""This penalises opacity where a photograph shows the background. Floaters of that colour would otherwise be free."""
_SPREAD_LOSS_WEIGHT = 0.01
"""With surroundings, this draws each ray's weight to one surface. Haze could otherwise explain any single view.

It grows from 0 over the fit, since at the start it would fix surfaces in the wrong places.
"""
_NEARNESS_LOSS_WEIGHT = 0.1
_NEAR_START = 0.5
"""Weight costs something from this far before the centre on, or each camera would get a screen with its picture.

The cost fades over the fit, so that a true foreground can form.
"""
_CAUCHY_C = 0.5
_NODES_PER_PIXEL = 1.5
_MAX_NODES = 512
_MAX_SHARDS = 8


class Fit:
    def __init__(self, views: Views, scene: Path, config: NerfConfig, device: torch.device, workers: Workers) -> None:
        self._views = views
        self._config = config
        self._device = device
        self._workers = workers
        cube = find_cube(views.cameras, config.centre, config.radius, bool(config.surroundings))
        placed = replace(config, centre=vector(cube.centre), radius=cube.radius, fine_samples=config.fine_sample_count)
        self._pixel = pixel_size(views.cameras, cube)
        self.step = 0
        self.seconds = 0.0
        self._stage = 0 if config.skip_empty else len(_STAGE_RESOLUTIONS) - 1
        reach = 1 + SHELL if config.surroundings else 1
        occupancy = Occupancy.whole(np.array([[-reach] * 3, [reach] * 3], np.float32), self._cells())
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.field = Field(placed, scene, views.cameras, occupancy, self._shapes(occupancy)).to(device)
        self._begin_stage()

    @property
    def fraction_done(self) -> float:
        """This is the fraction of the fit that is done. It ends with its steps or its minutes, whichever come first."""
        return max(self.step / self._config.steps, self.seconds / 60 / (self._config.minutes or math.inf))

    def run(self, checkpoint: Path, progress: Progress) -> None:
        resume(self, checkpoint, self._device, progress)
        run_with_checkpoints(self, checkpoint, self._remaining_steps(progress))

    def _remaining_steps(self, progress: Progress) -> Iterator[None]:
        while self.fraction_done < 1:
            started = time.monotonic()
            self._train()
            self.step += 1
            self._update_occupancy()
            self.seconds += time.monotonic() - started
            progress("fitting", min(self.fraction_done, 1))
            yield

    def _cells(self) -> int:
        return max(round(self._config.coarse_samples * _STAGE_RESOLUTIONS[self._stage]), 4)

    def _shapes(self, occupancy: Occupancy) -> list[tuple[int, ...]]:
        pixels = float(np.ptp(occupancy.box, axis=0).max()) / self._pixel
        nodes = self._config.resolution or min(_NODES_PER_PIXEL * pixels, _MAX_NODES)
        return [occupancy.cells.shape, shape_of(occupancy.box, round(nodes * _STAGE_RESOLUTIONS[self._stage]))]

    def _begin_stage(self) -> None:
        named = list(self.field.named_parameters())
        groups = [{"params": [p for name, p in named if name.endswith("table") == grid]} for grid in (True, False)]
        self._optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-12, fused=True)
        self._last_visible = np.full(self.field.occupancy.cells.size, -np.inf, np.float32)
        self._stage_step = self.step

    def _train(self) -> None:
        config = self._config
        field = self.field
        shards = 1 if self._device.type == "cuda" else min(self._workers.threads, _MAX_SHARDS)
        parameters = list((field if self._stage else field.coarse).parameters())

        def gradients(shard: int) -> tuple[tuple[torch.Tensor, ...], Ints]:
            rng = np.random.default_rng([self.step, shard])
            loss, seen = self._loss(*self._views.rays(config.rays // shards, rng), rng)
            return torch.autograd.grad(loss / config.rays, parameters), seen

        found, seen = zip(*self._workers.map(gradients, range(shards)), strict=True)
        for parameter, (total, *others) in zip(parameters, zip(*found, strict=True), strict=True):
            parameter.grad = total
            for other in others:
                total.add_(other)
        decay = _FINAL_RATE_FACTOR + (1 - _FINAL_RATE_FACTOR) * (1 - self.fraction_done)
        warm_up = min((self.step - self._stage_step + 1) / 10, 1)
        for group, rate in zip(self._optimiser.param_groups, (_GRID_LEARNING_RATE, config.learning_rate), strict=True):
            group["lr"] = rate * (decay * warm_up)
        self._optimiser.step()
        self._last_visible[np.concatenate(seen)] = self.step

    def _loss(
        self, origins: Floats, directions: Floats, colours: Floats, rng: np.random.Generator
    ) -> tuple[torch.Tensor, Ints]:
        """Give the loss, summed over the rays and both networks, and the cells in which a sample was visible."""
        field = self.field
        origins = self.field.cube.normalise(origins)
        rays, passes = field.trace(origins, directions, rng, fine=self._stage > 0)
        target = field.fine.tensor(colours[rays])
        terms = []
        seen = []
        is_background = (target - target.new_tensor(self._config.background_colour)).abs().amax(dim=1) < 0.003
        opacity_weights = _BACKGROUND_LOSS_WEIGHT * is_background
        for each in passes:
            # log(1 + density^2 / c), on the stratified samples alone, since the others crowd at the surfaces.
            cauchy = torch.nn.functional.softplus(2 * each.log_densities - math.log(_CAUCHY_C))
            sparsity = self._config.sparsity * (cauchy @ field.fine.tensor(each.samples.stratified.astype(np.float32)))
            if self._config.surroundings:
                terms.append(self._loss_with_surroundings(each, target, rng) + sparsity)
            else:
                terms.append((each.colours - target).square().sum() / 3 + sparsity + opacity_weights @ each.opacities)
            seen.append(each.samples.points(origins[rays], directions[rays], each.weights > _VISIBLE_WEIGHT))
        return torch.stack(terms).sum(), field.occupancy.cell_of(np.concatenate(seen))

    def _loss_with_surroundings(self, traced: Pass, target: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        """Give the squared errors, and the terms that keep surfaces opaque, thin and away from the cameras."""
        tensor = self.field.fine.tensor
        samples = traced.samples
        done = self.fraction_done
        # Every ray ends on something. Growing noise is put behind it, which only an opaque ray hides.
        noise = tensor(min(2 * done, 1) * (rng.random(target.shape, np.float32) - 0.5))
        errors = traced.colours + (1 - traced.opacities[:, None]) * noise - target
        spread = spread_gradients(samples.ends, traced.weights, samples.distances, samples.lengths)
        nearness = np.square(np.maximum(-samples.distances - _NEAR_START, 0))
        costs = _SPREAD_LOSS_WEIGHT * done * spread + _NEARNESS_LOSS_WEIGHT * (1 - done) ** 4 * nearness
        sums, _ = composite(samples.ends, traced.log_densities.exp() * tensor(samples.lengths), tensor(costs[:, None]))
        return errors.square().sum() / 3 + sums[:, 1].sum()

    def _update_occupancy(self) -> None:
        """Prune the cells that have not been visible lately, and go on to the next stage when it is due."""
        field = self.field
        age = self.step - self._stage_step
        warm = self.step >= _WARM_UP_STEPS or self.fraction_done > 0.3
        due = 1 + bisect.bisect(_STAGE_STARTS, self.fraction_done) if warm else 0
        window = min(max(self.step // 4, 2 * _PRUNING_STEPS), _MAX_WINDOW_STEPS)
        if self._config.skip_empty and age >= window and age % _PRUNING_STEPS == 0:
            field.occupancy = field.occupancy.pruned_to(self._last_visible >= self.step - window)
        if due > self._stage and (age >= window or not self._stage):
            self._stage += 1
            occupancy = field.occupancy.tightened(self._cells())
            field.resample(occupancy, self._shapes(occupancy))
            self._begin_stage()

    def state(self) -> State:
        counts = [self.step, self.seconds, self._stage, self._stage_step]
        own = {
            "counts": counts,
            "seen": torch.from_numpy(self._last_visible),
            "optimiser": self._optimiser.state_dict(),
        }
        return self.field.state() | own

    def restore(self, saved: State) -> None:
        self.field = Field.of_state(saved | {"scene": self.field.scene}, self._device)
        self._begin_stage()
        self.step, self.seconds, self._stage, self._stage_step = saved["counts"]
        self._last_visible = to_numpy(saved["seen"])
        self._optimiser.load_state_dict(saved["optimiser"])
