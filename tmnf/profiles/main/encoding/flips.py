"""One round of the octree search, which the encoder and the training share.

The gradient of D + lambda R proposes flips that are some cells apart. The cost is measured with all of them made,
each cell's change is attributed to the nearest flip, and the flips that lowered the cost are kept.
"""

import functools
from collections.abc import Callable

import numpy as np
import torch

from tmnf.geometry import morton
from tmnf.geometry.neighbours import ADJACENT

_SPACING = 10
"""The flips of one round are further apart than this squared distance, in cells."""
_PASSES = 3
_MIN_NEIGHBOURS = 5
"""A parent with fewer neighbours keeps a leaf. The distortion caps distances, so it would let lone points go."""
_OPTIMISM = 1.0
"""A flip is tried if it is expected to lose less than this many bits."""
_MEMORY = 0.8
"""The error of a flip's estimate corrects its later ones, and fades by this factor each round."""
_WARM_SHARE = 0.75
_NO_FLIP = 8
_FAR = 255


@functools.cache
def _cell_distances(device: torch.device) -> torch.Tensor:
    """Return the squared distances to a parent's eight cells, by 9 x the adjacent parent's place + its flipped cell."""
    cells = morton.to_points(np.arange(8))
    squared = np.full((27, 9, 8), _FAR, np.uint8)
    squared[:, :8] = np.square(2 * ADJACENT.offsets[:, None, None] + cells[:, None] - cells).sum(axis=3)
    return torch.from_numpy(squared.reshape(-1, 8)).to(device)


class Search:
    """A search holds the chosen leaves of a scene, and improves them round by round."""

    def __init__(
        self, flags: torch.Tensor, adjacent: torch.Tensor, rounds: int, tolerance: float, movable: slice = slice(None)
    ) -> None:
        """At first a flip may lose `tolerance` bits, which leads out of local minima. The last rounds allow no loss."""
        self.flags = flags
        self._adjacent = adjacent
        self._tolerances = iter(tolerance * (1 - np.arange(rounds) / (_WARM_SHARE * rounds)).clip(0))
        self._distances = _cell_distances(flags.device)
        self._places = 9 * torch.arange(27, device=flags.device)
        self._corrections = torch.full_like(flags, torch.inf)
        self._corrections[movable] = 0
        self._just_tried = torch.zeros_like(flags, dtype=torch.bool)

    @torch.no_grad()
    def run_round(
        self,
        costs: torch.Tensor,
        gradient: torch.Tensor,
        measure: Callable[[torch.Tensor], torch.Tensor],
        lagrangian: float,
    ) -> None:
        """Try flips and keep the good ones. `costs` is what `measure` gives for the present flags, cell by cell."""
        flags = self.flags
        counts = flags.sum(dim=1, keepdim=True)
        is_alone = self._around(counts[:, 0].clamp(max=1), 0).sum(dim=1, keepdim=True) <= _MIN_NEIGHBOURS
        estimates = gradient * (1 - 2 * flags) / lagrangian
        barred = self._just_tried | (is_alone & (counts == flags))
        scores, cells = (estimates + self._corrections - _OPTIMISM).masked_fill(barred, torch.inf).min(dim=1)
        cells = cells.masked_fill(~self._spaced(scores, cells), _NO_FLIP)
        flips = self._just_tried = cells[:, None] == torch.arange(8, device=cells.device)
        changes = (measure(torch.where(flips, 1 - flags, flags)) - costs) / lagrangian
        distances, places = self._distances[self._places + self._around(cells, _NO_FLIP)].min(dim=1)
        nearest = self._adjacent.gather(1, places).masked_fill(distances == _FAR, len(flags))
        losses = changes.new_zeros(len(flags) + 1).index_add_(0, nearest.view(-1), changes.view(-1))[:-1, None]
        self.flags = torch.where(flips & (losses < float(next(self._tolerances, 0))), 1 - flags, flags)
        self._corrections = torch.where(flips, losses - estimates, _MEMORY * self._corrections)

    def _spaced(self, scores: torch.Tensor, cells: torch.Tensor) -> torch.Tensor:
        """Mark the parents whose cell is flipped: greedily, from the lowest negative score, and keeping the spacing."""
        near = self._distances.view(-1)[8 * (self._places + self._around(cells, _NO_FLIP)) + cells[:, None]] <= _SPACING
        ranks = scores.argsort(stable=True).argsort().int()
        precedes = near & (self._around(ranks, len(ranks)) < ranks[:, None])
        waiting = scores < 0
        picked = torch.zeros_like(waiting)
        for _ in range(_PASSES):
            picked |= waiting & ~(precedes & self._around(waiting, False)).any(dim=1)
            waiting &= ~(near & self._around(picked, False)).any(dim=1)
        return picked

    def _around(self, values: torch.Tensor, absent: float) -> torch.Tensor:
        padded = torch.nn.functional.pad(values, (0, 1), value=absent)
        return padded.index_select(0, self._adjacent.view(-1)).view(-1, 27)
