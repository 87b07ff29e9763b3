"""Fitting a field to photographs, with checkpoints."""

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
from tmnf.nerf.field import Field
from tmnf.nerf.quadrature import to_numpy
from tmnf.nerf.space import Occupancy, find_cube, pixel_size, shape_of
from tmnf.nerf.views import Views
from tmnf.parallel import Workers
from tmnf.progress import Progress
from tmnf.render.camera import vector

_WARM_UP_STEPS = 100
"""Until empty space is known, only the coarse network learns."""
_STAGE_STARTS, _DETAIL = (0.05, 0.12, 0.22), (0.3, 0.45, 0.6, 0.8, 1.0)
"""Stage 0 is the warm-up. Later ones start at these shares of the fit, on finer grids over a tighter box."""
_GRID_RATE, _LAST_PACE = 0.05, 0.01
_SEEN_WEIGHT, _SURVEY_STEPS, _LONGEST_MEMORY = 0.01, 25, 1000
"""A cell stays occupied for a while after a sample in it had this weight."""
_HAZE_PRICE = 0.005
"""Of opacity where a photograph shows the background. Haze of that colour would cost nothing otherwise."""
_CAUCHY_C = 0.5
_NODES_PER_PIXEL, _MOST_NODES, _MOST_SHARDS = 1.5, 512, 8


class Fit:
    def __init__(self, views: Views, scene: Path, config: NerfConfig, device: torch.device, workers: Workers) -> None:
        self._views, self._config, self._device, self._workers = views, config, device, workers
        cube = find_cube(views.cameras, config.centre, config.radius)
        placed = replace(config, centre=vector(cube.centre), radius=cube.radius)
        self._pixel = pixel_size(views.cameras, cube)
        self.step, self.seconds, self._stage = 0, 0.0, 0 if config.skip_empty else len(_DETAIL) - 1
        occupancy = Occupancy.whole(np.array([[-1] * 3, [1] * 3], np.float32), self._cells())
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.field = Field(placed, scene, views.cameras, occupancy, self._shapes(occupancy)).to(device)
        self._begin_stage()

    @property
    def share(self) -> float:
        """The fit ends with its steps or its minutes, whichever run out first."""
        return max(self.step / self._config.steps, self.seconds / 60 / (self._config.minutes or math.inf))

    def run(self, checkpoint: Path, progress: Progress) -> None:
        resume(self, checkpoint, self._device, progress)
        run_with_checkpoints(self, checkpoint, self._remaining_steps(progress))

    def _remaining_steps(self, progress: Progress) -> Iterator[None]:
        while self.share < 1:
            started = time.monotonic()
            self._train()
            self.step += 1
            self._survey()
            self.seconds += time.monotonic() - started
            progress("fitting", min(self.share, 1))
            yield

    def _cells(self) -> int:
        return max(round(self._config.coarse_samples * _DETAIL[self._stage]), 4)

    def _shapes(self, occupancy: Occupancy) -> list[tuple[int, ...]]:
        pixels = float(np.ptp(occupancy.box, axis=0).max()) / self._pixel
        nodes = self._config.resolution or min(_NODES_PER_PIXEL * pixels, _MOST_NODES)
        return [occupancy.cells.shape, shape_of(occupancy.box, round(nodes * _DETAIL[self._stage]))]

    def _begin_stage(self) -> None:
        named = list(self.field.named_parameters())
        groups = [{"params": [p for name, p in named if name.endswith("table") == grid]} for grid in (True, False)]
        self._optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-12, fused=True)
        self._last_seen, self._stage_step = np.full(self.field.occupancy.cells.size, -np.inf, np.float32), self.step

    def _train(self) -> None:
        config, field = self._config, self.field
        shards = 1 if self._device.type == "cuda" else min(self._workers.threads, _MOST_SHARDS)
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
        pace = (_LAST_PACE + (1 - _LAST_PACE) * (1 - self.share)) * min((self.step - self._stage_step + 1) / 10, 1)
        for group, rate in zip(self._optimiser.param_groups, (_GRID_RATE, config.learning_rate), strict=True):
            group["lr"] = rate * pace
        self._optimiser.step()
        self._last_seen[np.concatenate(seen)] = self.step

    def _loss(
        self, origins: Floats, directions: Floats, colours: Floats, rng: np.random.Generator
    ) -> tuple[torch.Tensor, Ints]:
        """Summed over the rays and both networks; and the cells in which a sample mattered."""
        field, origins = self.field, self.field.cube.inside(origins)
        rays, passes = field.trace(origins, directions, rng, fine=self._stage > 0)
        target, terms, seen = field.fine.tensor(colours[rays]), [], []
        haze_prices = _HAZE_PRICE * ((target - target.new_tensor(self._config.backdrop)).abs().amax(dim=1) < 0.003)
        for each in passes:
            # log(1 + density^2 / c), on the stratified samples alone, since the others crowd at the surfaces.
            cauchy = torch.nn.functional.softplus(2 * each.log_densities - math.log(_CAUCHY_C))
            sparsity = self._config.sparsity * (cauchy @ field.fine.tensor(each.samples.stratified.astype(np.float32)))
            terms.append((each.colours - target).square().sum() / 3 + sparsity + haze_prices @ each.opacities)
            seen.append(each.samples.points(origins[rays], directions[rays], each.weights > _SEEN_WEIGHT))
        return torch.stack(terms).sum(), field.occupancy.cell_of(np.concatenate(seen))

    def _survey(self) -> None:
        """Skip the cells that have not mattered lately, and go on to the next stage when it is due."""
        field, age = self.field, self.step - self._stage_step
        warm = self.step >= _WARM_UP_STEPS or self.share > 0.3
        due = 1 + bisect.bisect(_STAGE_STARTS, self.share) if warm else 0
        memory = min(max(self.step // 4, 2 * _SURVEY_STEPS), _LONGEST_MEMORY)
        if self._config.skip_empty and age >= memory and age % _SURVEY_STEPS == 0:
            field.occupancy = field.occupancy.around(self._last_seen >= self.step - memory)
        if due > self._stage and (age >= memory or not self._stage):
            self._stage += 1
            occupancy = field.occupancy.tightened(self._cells())
            field.move(occupancy, self._shapes(occupancy))
            self._begin_stage()

    def state(self) -> State:
        counts = [self.step, self.seconds, self._stage, self._stage_step]
        own = {"counts": counts, "seen": torch.from_numpy(self._last_seen), "optimiser": self._optimiser.state_dict()}
        return self.field.state() | own

    def restore(self, saved: State) -> None:
        self.field = Field.of_state(saved | {"scene": self.field.scene}, self._device)
        self._begin_stage()
        self.step, self.seconds, self._stage, self._stage_step = saved["counts"]
        self._last_seen = to_numpy(saved["seen"])
        self._optimiser.load_state_dict(saved["optimiser"])
