"""The training loop of one recipe's networks."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from tmnf.fitting.checkpoints import State
from tmnf.fitting.device import floats
from tmnf.fitting.soap import Soap
from tmnf.networks.floating import FloatLayer, FloatNetwork, FloatStage
from tmnf.networks.network import FIRST_HIDDEN, Tensor
from tmnf.networks.units import along_taps
from tmnf.profiles.main.encoding.costs import Models
from tmnf.training.batches import Batch
from tmnf.training.losses import Figures, SearchedBatch
from tmnf.training.recipes import Recipe, Stages
from tmnf.training.symmetry import Tie, ties_of

_ROUND_STEPS = 200
_MOST_IN_USE = 48
"""This many batches are in use at once, at different stages of their search."""
_BASIS_PERIOD = 240
_ENDING = 0.92
_UNTIED_RATE = 0.4
"""Untied weights have noisier gradients, and take this share of the learning rate."""
_ADAPTING_RATE = 5.4e-4
"""Searched leaves are too few to learn a context network from, so beside a field its learning rate is at most this."""


class _Learner:
    """A learner holds one layer's matrix, whose last row is the bias, and the optimiser of its free weights."""

    def __init__(self, matrix: torch.Tensor, relu: bool, tie: Tie | None, weight_decay: float) -> None:
        self.layer = FloatLayer(matrix[:-1].detach().requires_grad_(), matrix[-1].detach().requires_grad_(), relu)
        self._matrix = matrix
        self._tie = tie
        self.free = self._free_part(matrix)
        self.optimiser = Soap([self.free], weight_decay, _BASIS_PERIOD, narrow=tie is not None)
        self.assign(self.free)

    def _free_part(self, matrix: torch.Tensor) -> torch.Tensor:
        return self._tie.free(matrix) if self._tie else matrix

    def assign(self, free: torch.Tensor) -> None:
        self.free.copy_(free)
        if self._tie:
            self._matrix.copy_(self._tie.whole(free))

    def start_from(self, layer: FloatLayer) -> None:
        """Take the weights of a layer that has the same inputs, or only the first of them."""
        unknown = self._matrix.new_zeros(len(self._matrix) - 1 - len(layer.weights), len(layer.bias))
        self.assign(self._free_part(torch.vstack([layer.weights, unknown, layer.bias]).detach()))

    def descend(self, learning_rate: float) -> None:
        weights, bias = self.layer.weights, self.layer.bias
        if weights.grad is not None and bias.grad is not None:
            self.free.grad = self._free_part(torch.vstack([weights.grad, bias.grad]))
            weights.grad = bias.grad = None
            self.optimiser.step(learning_rate * (1 if self._tie else _UNTIED_RATE))
            self.assign(self.free)


class Trainer:
    """A trainer holds the networks of a recipe, their optimisers and the step that their training has reached."""

    def __init__(self, recipe: Recipe, seed: int, device: torch.device) -> None:
        self.recipe = recipe
        self.step = 0
        self._device = device
        self._noise = torch.Generator(device).manual_seed(seed)
        self._field_is_new = True
        self._slots = min(_MOST_IN_USE, recipe.steps // (8 * recipe.visits) + 1)
        self._learners: dict[FloatLayer, _Learner] = {}
        rng = np.random.default_rng([seed, recipe.leaf_size_log2])
        self.models = Models(self._new_network(recipe.context, rng), self._new_network(recipe.field, rng))

    def _new_network(self, stages: Stages, rng: np.random.Generator) -> FloatNetwork:
        """Return a network with random weights."""
        network = {}
        ties = ties_of(stages, self._device)
        for name, shape in stages.items():
            layers = []
            inputs = sum(tap.width for tap in shape.taps)
            for index, outputs in enumerate(shape.widths):
                tie = ties.get((name, index))
                size = tie.free_shape if tie else (inputs + 1, outputs)
                matrix = floats(rng.normal(0, 1 / math.sqrt(inputs), size), self._device)
                matrix = tie.whole(matrix) if tie else matrix
                relu = name >= FIRST_HIDDEN or index < len(shape.widths) - 1
                if relu and outputs <= inputs and (index or shape.taps[0].tensor >= FIRST_HIDDEN):
                    # Starting near the identity trains as a residual layer does, and costs the decoder nothing.
                    matrix = matrix / 2 + torch.eye(*matrix.shape, device=self._device)
                if not index:  # a condition that one recipe never sets must not disturb the next
                    matrix[np.flatnonzero(along_taps(shape.taps, {Tensor.CONDITION: np.zeros(1)}) == 0)] = 0
                matrix[-1] = -2 if name == Tensor.LOGITS and not relu else 0
                learner = _Learner(matrix, relu, tie, self.recipe.weight_decay)
                self._learners[learner.layer] = learner
                layers.append(learner.layer)
                inputs = outputs
            network[name] = FloatStage(shape.taps, tuple(layers))
        return network

    def start_from(self, earlier: Models) -> None:
        """Take the weights of each stage that has the same layers, and the same taps or only the first of them."""

        def take(network: FloatNetwork, old_network: FloatNetwork) -> bool:
            taken = 0
            for name, stage in network.items():
                old = old_network.get(name)
                if old and old.taps == stage.taps[: len(old.taps)] and _widths(old) == _widths(stage):
                    taken += 1
                    for layer, old_layer in zip(stage.layers, old.layers, strict=True):
                        self._learners[layer].start_from(old_layer)
            return taken == len(network)

        take(self.models.context, earlier.context)
        if take(self.models.field, earlier.field):
            self._field_is_new = False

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
            progress = share if self._field_is_new else 1
            slot = self.step % self._slots
            if self.step in begins:
                in_use[slot] = SearchedBatch(recipe, next(batches), self.models, self._device)
            figures.append(in_use[slot].learn(progress, share > _ENDING, self._noise))
            self.step += 1
            self._descend(min(self.step / min(100, recipe.steps / 10), 1, (1 - share) / 0.7))
            if not self.step % _ROUND_STEPS or self.step == recipe.steps:
                yield Figures(*torch.stack(figures).mean(dim=0).cpu())
                figures.clear()

    def _descend(self, schedule: float) -> None:
        learning_rate = self.recipe.learning_rate
        context_rate = min(learning_rate, _ADAPTING_RATE) if self.recipe.field else learning_rate
        for network, rate in ((self.models.context, context_rate), (self.models.field, learning_rate)):
            for stage in network.values():
                for layer in stage.layers:
                    self._learners[layer].descend(schedule * rate)

    def state(self) -> State:
        return {
            "step": self.step,
            "field_is_new": self._field_is_new,
            "layers": [(learner.free, learner.optimiser.state) for learner in self._learners.values()],
        }

    def restore(self, saved: State) -> None:
        self.step = saved["step"]
        self._field_is_new = saved["field_is_new"]
        for learner, (free, state) in zip(self._learners.values(), saved["layers"], strict=True):
            learner.assign(free)
            learner.optimiser.state = state


def _widths(stage: FloatStage) -> list[int]:
    return [len(layer.bias) for layer in stage.layers]
