"""The training loop of one network, with checkpoints."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from tmnf.fitting.checkpoints import State
from tmnf.fitting.soap import Soap
from tmnf.networks.floating import FloatLayer, FloatNetwork, FloatStage
from tmnf.networks.network import FIRST_HIDDEN
from tmnf.training.batches import ContextBatch, FieldBatch, context_batches, field_batches
from tmnf.training.examples import Example
from tmnf.training.losses import Objective
from tmnf.training.recipes import Recipe

ROUND_STEPS = 400
"""A checkpoint can follow any round. A round's data and noise depend only on its number, so resuming is exact."""


def draw_batches(
    recipe: Recipe, examples: Sequence[Example], count: int, rng: np.random.Generator
) -> Iterator[ContextBatch | FieldBatch]:
    """Return `count` random batches of the kind that the recipe's network takes."""
    return (field_batches if recipe.leaf_size_log2 else context_batches)(recipe, examples, count, rng)


def initial_network(recipe: Recipe, rng: np.random.Generator, device: torch.device) -> FloatNetwork:
    """Return the recipe's network with random weights."""

    def parameter(values: object) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=device, requires_grad=True)

    network = {}
    for name, shape in recipe.stages.items():
        layers = []
        inputs = sum(tap.width for tap in shape.taps)
        for index, width in enumerate(shape.widths):
            weights = rng.normal(0, 1 / math.sqrt(inputs), (inputs, width))
            relu = name >= FIRST_HIDDEN or index < len(shape.widths) - 1
            if relu and (index or shape.taps[0].tensor >= FIRST_HIDDEN):
                # Starting near the identity trains as a residual layer does, and costs the decoder nothing.
                weights = weights / 2 + np.eye(inputs, width)
            layers.append(FloatLayer(parameter(weights), parameter(np.zeros(width)), relu))
            inputs = width
        network[name] = FloatStage(shape.taps, tuple(layers))
    return network


class Trainer:
    """A trainer holds one network, its optimiser and the step that its training has reached."""

    def __init__(self, recipe: Recipe, seed: int, device: torch.device) -> None:
        self.recipe = recipe
        self.step = 0
        self._seed = seed
        self._device = device
        self.network = initial_network(recipe, np.random.default_rng([seed, recipe.leaf_size_log2]), device)
        layers = [layer for stage in self.network.values() for layer in stage.layers]
        self._parameters = [tensor for layer in layers for tensor in (layer.weights, layer.bias)]
        self._optimiser = Soap(self._parameters, recipe.weight_decay)

    @property
    def finished(self) -> bool:
        return self.step >= self.recipe.steps

    @torch.no_grad()
    def start_from(self, earlier: FloatNetwork) -> None:
        """Take the weights of a network that lacks only the last inputs of some stages. Those begin at 0."""
        for name, stage in self.network.items():
            for layer, old in zip(stage.layers, earlier[name].layers, strict=True):
                layer.weights.zero_()[: len(old.weights)] = old.weights
                layer.bias[:] = old.bias

    def move_towards(self, other: "Trainer", share: float) -> None:
        """Interpolate each weight towards that of another trainer's network."""
        for parameter, target in zip(self._parameters, other._parameters, strict=True):
            parameter.data.lerp_(target.data, share)

    def train_round(self, examples: Sequence[Example], on_step: Callable[[], object]) -> float:
        """Train up to the next checkpoint, and give the mean loss."""
        recipe = self.recipe
        losses = []
        rng = np.random.default_rng([self._seed, recipe.leaf_size_log2, self.step, 1, *recipe.name.encode()])
        objective = Objective(recipe, self.network, self._device)
        for batch in draw_batches(recipe, examples, min(ROUND_STEPS, recipe.steps - self.step), rng):
            progress = self.step / recipe.steps
            loss = objective(batch, 1 if recipe.start else progress, rng)
            loss.backward()
            self.step += 1
            self._optimiser.step(recipe.learning_rate * min(self.step / 100, 1, (1 - progress) / 0.7))
            losses.append(loss.item())
            on_step()
        return float(np.mean(losses))

    def state(self) -> State:
        return {"step": self.step, "parameters": self._parameters, "optimiser": self._optimiser.state}

    def restore(self, saved: State) -> None:
        self.step = saved["step"]
        self._optimiser.state = saved["optimiser"]
        for parameter, values in zip(self._parameters, saved["parameters"], strict=True):
            parameter.data = values.data
