"""What a choice of leaves costs in distortion and in bits, cell by cell, and how flipping a cell might change that."""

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
    cells: Floats
    slopes: Floats
    """The total's first-order change for switching each cell on; off has the opposite. Empty unless asked for."""


class DistortionCosts:
    """Of a field without latents. `source` and `grid` cover every cell that may be a leaf."""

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

    def __call__(self, chosen: Bools, with_slopes: bool = False) -> Costs:
        rows, device, switches = np.flatnonzero(chosen), self.device, np.append(chosen, False)
        seen = {tap: window.take(rows, axis=0).astype(np.intp) for tap, window in self._windows.items()}
        occupancy = {
            tap: floats(switches.take(cells), device).requires_grad_(with_slopes) for tap, cells in seen.items()
        }
        fixed = {tap: floats(values.take(rows, axis=0), device) for tap, values in self._fixed.items()}
        given: dict[int, torch.Tensor] = {
            Tensor.CONDITION: floats(field_condition(None), device).expand(len(rows), -1),
            Tensor.LATENTS: torch.zeros(len(rows), len(self.field[Tensor.SCALES].layers[-1].bias), device=device),
        }
        run = FloatEvaluation(
            self.field, occupancy | fixed, given, places_on(Gatherer(Grid(self.grid.keys[rows])), device)
        )
        kept = (run.tensor(Tensor.LOGITS) * (_SHARPNESS / FIELD_LOGIT_UNIT)).sigmoid()
        everywhere = np.zeros(self.source.voxels.shape, np.float32)
        everywhere[rows] = kept.detach().cpu().numpy()
        costs, gradient = self.source.distortion(everywhere)
        if not with_slopes:
            return Costs(costs, np.empty(0))
        slopes = np.einsum("lv,lv->l", gradient, everywhere)
        through_windows = torch.autograd.grad(kept, list(occupancy.values()), floats(gradient[rows], device))
        for cells, window_slopes in zip(seen.values(), through_windows, strict=True):
            slopes += np.bincount(cells.ravel(), window_slopes.cpu().numpy().ravel(), len(switches))[:-1]
        return Costs(costs, slopes)


@dataclass(frozen=True, eq=False)
class RateCosts:
    """Of one dense LoD. `cells` has all eight children of each of its parents."""

    context: Context
    float_model: FloatNetwork
    cells: Grid
    height: int
    device: torch.device

    def __call__(self, chosen: Bools, with_slopes: bool = False) -> Costs:
        candidates = np.flatnonzero(chosen.reshape(-1, 8).any(axis=1).repeat(8))
        model = DenseModel(self.context, self.cells.keys[candidates[::8]] >> 3, self.height, Workers())
        decisions = np.append(chosen[candidates], False)
        costs, slopes = np.zeros(len(chosen), np.float32), np.zeros(len(decisions))
        for rows in chunks(len(candidates), 4096):
            earlier, known = model.earlier(rows), floats(model.known(rows), self.device)
            window = floats(decisions.take(earlier), self.device).requires_grad_(with_slopes)
            logits = self.float_model[Tensor.CHILD]([window, known])[:, 0] / CONTEXT_LOGIT_UNIT
            nats = torch.nn.functional.softplus(logits * floats(1 - 2 * decisions[rows], self.device))
            costs[candidates[rows]] = nats.detach().cpu().numpy()
            if with_slopes:
                (later,) = torch.autograd.grad(nats.sum(), window)
                slopes += np.bincount(earlier.ravel(), later.cpu().numpy().ravel(), len(slopes))
                slopes[rows] -= logits.detach().cpu().numpy()
        cell_slopes = np.full(len(chosen), np.inf)  # a cell whose parent is gone stays off
        cell_slopes[candidates] = slopes[:-1]
        return Costs(costs / np.log(2), cell_slopes / np.log(2) if with_slopes else np.empty(0))
