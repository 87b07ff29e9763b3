"""The training loop of one recipe's networks."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from tmnf.fitting.checkpoints import State
from tmnf.fitting.soap import Soap
from tmnf.networks.floating import FloatLayer, FloatNetwork, FloatStage
from tmnf.networks.network import FIRST_HIDDEN, Tensor
from tmnf.profiles.main.encoding.costs import Models
from tmnf.training.batches import Batch
from tmnf.training.losses import Figures, SearchedBatch
from tmnf.training.recipes import Recipe, Stages

_ROUND_STEPS = 200
_MOST_IN_USE = 48
"""This many batches are in use at once, at different stages of their search."""
_BASIS_PERIOD = 240
_ENDING = 0.92


class Trainer:
    """A trainer holds the networks of a recipe, their optimiser and the step that their training has reached."""

    def __init__(self, recipe: Recipe, seed: int, device: torch.device) -> None:
        self.recipe = recipe
        self.step = 0
        self._device = device
        self._noise = torch.Generator(device).manual_seed(seed)
        self._from_scratch = True
        self._slots = min(_MOST_IN_USE, recipe.steps // (8 * recipe.visits) + 1)
        self._matrices: dict[FloatLayer, torch.Tensor] = {}
        rng = np.random.default_rng([seed, recipe.leaf_size_log2])
        self.models = Models(self._new_network(recipe.context, rng), self._new_network(recipe.field, rng))
        self._optimiser = Soap(list(self._matrices.values()), recipe.weight_decay, _BASIS_PERIOD)

    def _new_network(self, stages: Stages, rng: np.random.Generator) -> FloatNetwork:
        """Return a network with random weights. A layer's bias is the last row of the matrix that is optimised."""
        network = {}
        for name, shape in stages.items():
            layers = []
            width = sum(tap.width for tap in shape.taps)
            for index, outputs in enumerate(shape.widths):
                repeats = 8 if index in shape.by_child else 1
                inputs = width // repeats
                weights = rng.normal(0, 1 / math.sqrt(inputs), (inputs, outputs))
                relu = name >= FIRST_HIDDEN or index < len(shape.widths) - 1
                if relu and outputs <= inputs and (index or shape.taps[0].tensor >= FIRST_HIDDEN):
                    # Starting near the identity trains as a residual layer does, and costs the decoder nothing.
                    weights = weights / 2 + np.eye(inputs, outputs)
                bias = np.full(outputs, -2.0 if name == Tensor.LOGITS and not relu else 0)
                matrix = torch.tensor(np.vstack([weights, bias]), dtype=torch.float32, device=self._device)
                layers.append(
                    FloatLayer(matrix[:-1].detach().requires_grad_(), matrix[-1].detach().requires_grad_(), relu)
                )
                self._matrices[layers[-1]] = matrix
                width = repeats * outputs
            network[name] = FloatStage(shape.taps, tuple(layers))
        return network

    @torch.no_grad()
    def start_from(self, earlier: Models) -> None:
        """Take the weights of each stage that has the same layers, and the same taps or only the first of them."""
        self._from_scratch = False
        for network, old_network in zip(self.models[:2], earlier[:2], strict=True):
            for name, stage in network.items():
                old = old_network.get(name)
                if old and old.taps == stage.taps[: len(old.taps)] and _widths(old) == _widths(stage):
                    for layer, old_layer in zip(stage.layers, old.layers, strict=True):
                        layer.weights.zero_()[: len(old_layer.weights)] = old_layer.weights
                        layer.bias[:] = old_layer.bias
                else:
                    self._from_scratch = True

    def batch_steps(self) -> list[int]:
        """Return the steps from here on that begin a new batch. Their ages are staggered."""
        count = self._slots
        steps = range(self.step, self.recipe.steps)
        return [
            step
            for step in steps
            if step < self.step + count or not (step // count + step % count) % self.recipe.visits
        ]

    def train(self, batches: Iterator[Batch]) -> Iterator[Figures]:
        """Train to the end, with a batch for each of `batch_steps`, and yield the mean figures now and then."""
        recipe = self.recipe
        begins = set(self.batch_steps())
        in_use: dict[int, SearchedBatch] = {}
        figures = []
        while self.step < recipe.steps:
            share = self.step / recipe.steps
            progress = share if self._from_scratch else 1
            slot = self.step % self._slots
            if self.step in begins:
                in_use[slot] = SearchedBatch(recipe, next(batches), self.models, progress, self._device)
            figures.append(in_use[slot].learn(progress, share > _ENDING, self._noise))
            self.step += 1
            self._descend(recipe.learning_rate * min(self.step / min(100, recipe.steps / 10), 1, (1 - share) / 0.7))
            if not self.step % _ROUND_STEPS or self.step == recipe.steps:
                yield Figures(*torch.stack(figures).mean(dim=0).cpu())
                figures.clear()

    def _descend(self, learning_rate: float) -> None:
        for layer, matrix in self._matrices.items():
            if layer.weights.grad is not None and layer.bias.grad is not None:
                matrix.grad = torch.vstack([layer.weights.grad, layer.bias.grad])
                layer.weights.grad = layer.bias.grad = None
        self._optimiser.step(learning_rate)

    def state(self) -> State:
        return {
            "step": self.step,
            "from_scratch": self._from_scratch,
            "matrices": list(self._matrices.values()),
            "optimiser": self._optimiser.state,
        }

    def restore(self, saved: State) -> None:
        self.step = saved["step"]
        self._from_scratch = saved["from_scratch"]
        self._optimiser.state = saved["optimiser"]
        for matrix, values in zip(self._matrices.values(), saved["matrices"], strict=True):
            matrix.copy_(values)


def _widths(stage: FloatStage) -> list[int]:
    return [len(layer.bias) for layer in stage.layers]
