"""The distortion and the rate of a choice of leaves, cell by cell, and their gradients for the octree search."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from tmnf.arrays import Bools, Floats, chunks
from tmnf.fitting.device import floats
from tmnf.fitting.distortion import Source
from tmnf.geometry.neighbours import Grid
from tmnf.networks.floating import FloatEvaluation, FloatNetwork, places_on
from tmnf.networks.network import (
    CONTEXT_LOGIT_UNIT,
    FIELD_LOGIT_UNIT,
    Tensor,
    field_condition,
)
from tmnf.networks.reference import ReferenceLod
from tmnf.networks.taps import Gatherer
from tmnf.parallel import Workers
from tmnf.profiles.main.dense import Context, DenseModel

_SHARPNESS = 1.3
"""Logits are scaled up a little, towards the decoder's hard threshold."""


class Costs(NamedTuple):
    """These are the costs of one choice of leaves, with an entry for each cell."""

    cells: Floats
    gradients: Floats
    """This is the total's first-order change when each cell is switched on. It is empty unless it was asked for."""


class DistortionCosts:
    """This measures the expected D1 error of a field without latents, in square voxels.

    `source` and `grid` cover every cell that may be a leaf.
    """

    def __init__(
        self, field: FloatNetwork, grid: Grid, source: Source, reference: ReferenceLod | None, device: torch.device
    ) -> None:
        self.field = field
        self.grid = grid
        self.source = source
        self.device = device
        gatherer = Gatherer(grid, reference=reference)
        cells = np.arange(len(grid))
        taps = [(name, tap) for name, stage in field.items() for tap in stage.taps]
        # The occupancy changes with each trial, so only its places are gathered.
        self._windows = {
            (name, tap): gatherer.places(tap, cells) for name, tap in taps if tap.tensor == Tensor.OCCUPANCY
        }
        self._fixed = gatherer.gather_known([key for key in taps if key not in self._windows], cells)

    def __call__(self, chosen: Bools, with_gradients: bool = False) -> Costs:
        rows = np.flatnonzero(chosen)
        device = self.device
        flags = np.append(chosen, False)
        seen = {tap: window.take(rows, axis=0).astype(np.intp) for tap, window in self._windows.items()}
        occupancy = {
            tap: floats(flags.take(cells), device).requires_grad_(with_gradients) for tap, cells in seen.items()
        }
        fixed = {tap: floats(values.take(rows, axis=0), device) for tap, values in self._fixed.items()}
        given: dict[int, torch.Tensor] = {
            Tensor.CONDITION: floats(field_condition(None), device).expand(len(rows), -1),
            Tensor.LATENTS: torch.zeros(len(rows), len(self.field[Tensor.SCALES].layers[-1].bias), device=device),
        }
        evaluation = FloatEvaluation(
            self.field, occupancy | fixed, given, places_on(Gatherer(Grid(self.grid.keys[rows])), device)
        )
        kept = (evaluation.tensor(Tensor.LOGITS) * (_SHARPNESS / FIELD_LOGIT_UNIT)).sigmoid()
        probabilities = np.zeros(self.source.voxels.shape, np.float32)
        probabilities[rows] = kept.detach().cpu().numpy()
        costs, voxel_gradients = self.source.distortion(probabilities)
        if not with_gradients:
            return Costs(costs, np.empty(0))
        gradients = np.einsum("lv,lv->l", voxel_gradients, probabilities)
        through_windows = torch.autograd.grad(kept, list(occupancy.values()), floats(voxel_gradients[rows], device))
        for cells, window_gradients in zip(seen.values(), through_windows, strict=True):
            gradients += np.bincount(cells.ravel(), window_gradients.cpu().numpy().ravel(), len(flags))[:-1]
        return Costs(costs, gradients)


@dataclass(frozen=True, eq=False)
class RateCosts:
    """This measures the bits of one dense LoD. `cells` has all eight children of each of its parents."""

    context: Context
    float_model: FloatNetwork
    cells: Grid
    height: int
    device: torch.device

    def __call__(self, chosen: Bools, with_gradients: bool = False) -> Costs:
        candidates = np.flatnonzero(chosen.reshape(-1, 8).any(axis=1).repeat(8))
        model = DenseModel(self.context, self.cells.keys[candidates[::8]] >> 3, self.height, Workers())
        decisions = np.append(chosen[candidates], False)
        costs = np.zeros(len(chosen), np.float32)
        gradients = np.zeros(len(decisions))
        for rows in chunks(len(candidates), 4096):
            earlier = model.earlier(rows)
            known = floats(model.known(rows), self.device)
            window = floats(decisions.take(earlier), self.device).requires_grad_(with_gradients)
            logits = self.float_model[Tensor.CHILD]([window, known])[:, 0] / CONTEXT_LOGIT_UNIT
            nats = torch.nn.functional.softplus(logits * floats(1 - 2 * decisions[rows], self.device))
            costs[candidates[rows]] = nats.detach().cpu().numpy()
            if with_gradients:
                (through_window,) = torch.autograd.grad(nats.sum(), window)
                gradients += np.bincount(earlier.ravel(), through_window.cpu().numpy().ravel(), len(gradients))
                gradients[rows] -= logits.detach().cpu().numpy()
        cell_gradients = np.full(len(chosen), np.inf)  # a cell whose parent is gone stays off
        cell_gradients[candidates] = gradients[:-1]
        return Costs(costs / np.log(2), cell_gradients / np.log(2) if with_gradients else np.empty(0))
