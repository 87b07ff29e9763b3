"""What a choice of leaves costs in distortion and in bits, cell by cell, and how flipping a cell might change that."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from tmnf.arrays import Bools, Floats
from tmnf.fitting.device import floats
from tmnf.fitting.distortion import Source
from tmnf.fitting.twin import FloatEvaluation, FloatNetwork, gather, neighbours_in
from tmnf.model.dense import DenseModel
from tmnf.model.grid import Grid
from tmnf.model.network import CONTEXT_LOGIT_UNIT, FIELD_LOGIT_UNIT, Network, Tensor, chunks, field_condition
from tmnf.parallel import Workers

_SHARPNESS = 1.3
"""Logits are scaled up a little, towards the decoder's hard threshold."""


class Costs(NamedTuple):
    cells: Floats
    slopes: Floats
    """The total's first-order change for switching each cell on; off has the opposite. Empty unless asked for."""


@dataclass(frozen=True, eq=False)
class DistortionCosts:
    """Of a field without latents. `source` and `grid` cover every cell that may be a leaf."""

    field: FloatNetwork
    grid: Grid
    source: Source
    device: torch.device

    def __call__(self, chosen: Bools, with_slopes: bool = False) -> Costs:
        rows, device = np.flatnonzero(chosen), self.device
        switches = floats(chosen[:, None], device).requires_grad_(with_slopes)
        occupancy = {
            tap: gather(switches, torch.from_numpy(self.grid.neighbours(rows, tap.window)).to(device))
            for stage in self.field.values()
            for tap in stage.taps
            if tap.tensor == Tensor.OCCUPANCY
        }
        given: dict[int, torch.Tensor] = {
            Tensor.CONDITION: floats(field_condition(None), device).expand(len(rows), -1),
            Tensor.LATENTS: switches.new_zeros(len(rows), len(self.field[Tensor.SCALES].layers[-1].bias)),
        }
        run = FloatEvaluation(self.field, occupancy, given, neighbours_in(Grid(self.grid.keys[rows]), device))
        kept = (run.tensor(Tensor.LOGITS) * (_SHARPNESS / FIELD_LOGIT_UNIT)).sigmoid()
        everywhere = np.zeros(self.source.voxels.shape, np.float32)
        everywhere[rows] = kept.detach().cpu().numpy()
        costs, gradient = self.source.distortion(everywhere)
        if not with_slopes:
            return Costs(costs, np.empty(0))
        (through_windows,) = torch.autograd.grad(kept, switches, floats(gradient[rows], device))
        return Costs(costs, through_windows[:, 0].cpu().numpy() + np.einsum("lv,lv->l", gradient, everywhere))


@dataclass(frozen=True, eq=False)
class RateCosts:
    """Of one dense level. `cells` has all eight children of each of its parents."""

    context: Network
    twin: FloatNetwork
    cells: Grid
    height: int
    device: torch.device

    def __call__(self, chosen: Bools, with_slopes: bool = False) -> Costs:
        candidates = np.flatnonzero(chosen.reshape(-1, 8).any(axis=1).repeat(8))
        model = DenseModel(self.context, self.cells.keys[candidates[::8]] >> 3, self.height, Workers())
        decisions = np.append(chosen[candidates], False)
        costs, slopes = np.zeros(len(chosen), np.float32), np.zeros(len(decisions))
        for rows in chunks(len(candidates), 4096):
            earlier, inherited = model.earlier(rows), model.inherited(rows)
            window = floats(decisions.take(earlier), self.device).requires_grad_(with_slopes)
            taps = dict(zip(self.twin[Tensor.CHILD].taps, (window, floats(inherited, self.device)), strict=True))
            logits = FloatEvaluation(self.twin, taps, {}).tensor(Tensor.CHILD)[:, 0] / CONTEXT_LOGIT_UNIT
            nats = torch.nn.functional.softplus(logits * floats(1 - 2 * decisions[rows], self.device))
            costs[candidates[rows]] = nats.detach().cpu().numpy()
            if with_slopes:
                (later,) = torch.autograd.grad(nats.sum(), window)
                slopes += np.bincount(earlier.ravel(), later.cpu().numpy().ravel(), len(slopes))
                slopes[rows] -= logits.detach().cpu().numpy()
        cell_slopes = np.full(len(chosen), np.inf)  # a cell whose parent is gone stays off
        cell_slopes[candidates] = slopes[:-1]
        return Costs(costs / np.log(2), cell_slopes / np.log(2) if with_slopes else np.empty(0))
