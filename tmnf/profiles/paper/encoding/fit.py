"""Minimising equation 1 for a group of frames, with checkpoints."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from tmnf.arrays import Array, Ints
from tmnf.fitting.checkpoints import State, resume, run_with_checkpoints
from tmnf.fitting.device import floats
from tmnf.fitting.soap import Soap
from tmnf.profiles.paper.architecture import Architecture
from tmnf.profiles.paper.encoding.generator import generate
from tmnf.profiles.paper.encoding.loss import distortion_loss
from tmnf.profiles.paper.encoding.model import Model
from tmnf.profiles.paper.settings import PaperSettings
from tmnf.progress import Progress


class _Phase(NamedTuple):
    batch_cubes: int
    loss_gain: float
    """This stands in for the terms of equation 6 that are still missing, so that the rate has its usual weight."""
    rate_factor: float
    """The learning rates are multiplied by this."""
    last_rate_factor: float
    """This share of it is left when the phase ends."""


_PHASES = (_Phase(64, 40, 1, 0.1), _Phase(16, 8, 0.6, 0.1), _Phase(8, 1, 0.5, 0))
"""The generator runs up to the head two stages before the last, then up to the next, then whole. A cube costs several
times more at each stage, and most of what y and z have to learn shows at the cheap ones."""
_Y_RATE = 0.15
_V_RATE = 0.5
_OTHER_RATE = 0.01
_LEAK = 0.1
_LEAK_UNTIL = 0.5
"""The ReLUs' leak is gone at this share of the last phase."""
_ROUND_FROM = 0.8
"""Rounding replaces the noise from this share of the last phase on."""
_LEAST_CUBES = 128
"""Fewer cubes are fitted as if there were this many. They could not pay for y, and it would learn no surface."""


class Fit:
    def __init__(self, shape: Architecture, distances: Array, settings: PaperSettings, device: torch.device) -> None:
        self._distances = distances
        self._settings = settings
        self._device = device
        self._served_cubes = max(len(distances), _LEAST_CUBES)
        self.model = Model(shape, len(distances), settings.init_separation, device)
        self.step = 0
        scale = settings.step_factor * math.sqrt(self._served_cubes / 1000)
        self._phase_steps = [math.ceil(steps * scale) for steps in settings.steps]
        self._y_optimiser = Soap(list(self.model.y.values()), weight_decay=0)
        self._optimisers = (
            torch.optim.SparseAdam([self.model.v], betas=(0.5, 0.95)),
            torch.optim.Adam(self.model.others.values(), betas=(0.9, 0.99)),
        )

    def run(self, checkpoint: Path | None, progress: Progress) -> None:
        resume(self, checkpoint, self._device, progress)
        run_with_checkpoints(self, checkpoint, self._remaining_steps(progress))

    def _remaining_steps(self, progress: Progress) -> Iterator[None]:
        for phase, share, rows in itertools.islice(self.schedule(), self.step, None):
            self.train(phase, share, rows)
            self.step += 1
            progress(f"fitting, phase {phase + 1} of 3", share)
            yield

    def schedule(self) -> Iterator[tuple[int, float, Ints]]:
        """Yield each step's phase, the share of that phase that is done, and its cubes."""
        cubes = len(self._distances)
        rng = np.random.default_rng(0)
        for phase, steps in enumerate(self._phase_steps):
            per_epoch = -(-cubes // _PHASES[phase].batch_cubes)
            batches = (rows for _ in itertools.count() for rows in np.array_split(rng.permutation(cubes), per_epoch))
            yield from ((phase, step / steps, next(batches)) for step in range(steps))

    def train(self, phase: int, share: float, rows: Ints) -> None:
        model = self.model
        settings = self._settings
        rng = np.random.default_rng([1, self.step])
        last = len(model.shape.widths) - 1
        heads = {stage: "head" if stage == last else f"head{stage}" for stage in range(last - 2, last - 1 + phase)}
        leak = _LEAK * (max(0, 1 - share / _LEAK_UNTIL) if phase == 2 else 1)
        rounding = phase == 2 and share > _ROUND_FROM

        def quantised(values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            """Return what the generator gets, and what the rate is taken on (section II-C)."""
            noisy = values + floats(rng.uniform(-0.5, 0.5, values.shape), self._device)
            return values + (values.round() - values).detach() if rounding else noisy, noisy

        y = {p.name: quantised(model.y[p.name]) for p in model.shape.parameters if p.stage <= max(heads)}
        v = torch.nn.functional.embedding(torch.from_numpy(rows).to(self._device), model.v, sparse=True)
        z, noisy_z = quantised(model.latents(v))
        logits = generate(model.shape, model.weights({name: pair[0] for name, pair in y.items()}), z, heads, leak)
        distances = torch.from_numpy(self._distances[rows]).to(self._device)
        loss = distortion_loss(logits, last, distances, settings.distance_weighting)
        loss = loss * (settings.distortion_weight * _PHASES[phase].loss_gain)
        if settings.rate_loss:
            y_bits = model.bits(torch.cat([pair[1].flatten() for pair in y.values()]), "q_y")
            bits = model.bits(noisy_z, "q_z") + y_bits * (len(rows) / self._served_cubes)
            # y = 0 and z = 0 is a local minimum, which the fit must have left before bits have their price.
            loss = loss + bits * (1 if phase else min(1, 2 * share) ** 2)
        (loss / len(rows)).backward()

        rate_factor = _PHASES[phase].rate_factor * min(
            1, share / 0.03 + 0.01, (1 - share) / 0.6 + _PHASES[phase].last_rate_factor
        )
        self._y_optimiser.step(_Y_RATE * rate_factor)
        for optimiser, rate in zip(self._optimisers, (_V_RATE, _OTHER_RATE), strict=True):
            optimiser.param_groups[0]["lr"] = rate * rate_factor
            optimiser.step()
            optimiser.zero_grad()

    def state(self) -> State:
        optimisers = [self._y_optimiser.state, *(optimiser.state_dict() for optimiser in self._optimisers)]
        return {"step": self.step, "model": self.model.tensors(), "optimisers": optimisers}

    def restore(self, saved: State) -> None:
        self.step, self._y_optimiser.state = saved["step"], saved["optimisers"][0]
        for optimiser, state in zip(self._optimisers, saved["optimisers"][1:], strict=True):
            optimiser.load_state_dict(state)
        for name, tensor in self.model.tensors().items():
            tensor.data = saved["model"][name].data
