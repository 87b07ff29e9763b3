"""The networks of the shipped prior, and how long and how hard each is trained."""

from collections.abc import Mapping
from dataclasses import dataclass

from tmnf.model.network import FIRST_HIDDEN, Tap, Tensor

LATENT_CHANNELS = 3
TRUNK, MIXED, SEEN = range(FIRST_HIDDEN, FIRST_HIDDEN + 3)


@dataclass(frozen=True)
class Shape:
    """A stage before training: its taps, and the width of each layer."""

    taps: tuple[Tap, ...]
    widths: tuple[int, ...]


@dataclass(frozen=True)
class Recipe:
    """One network of a prior. `leaf_size_log2` 0 is the context network."""

    leaf_size_log2: int
    stages: Mapping[int, Shape]
    steps: int
    batch_nodes: int = 2048
    learning_rate: float = 1.2e-3
    weight_decay: float = 0.02
    lagrangians: tuple[float, float] = (0, 0)
    """Squared voxels a bit of latents, at the lowest and the highest latent_quality."""
    cross_entropy: float = 0.1
    """The weight of a bit of cross-entropy beside expected D1, once the field has found the surface."""
    point_cost: float = 0.0
    """The price of a voxel. D1 takes means where the loss takes sums, so at 0 a coarse field thins the surface."""

    @property
    def name(self) -> str:
        return f"field{self.leaf_size_log2}" if self.leaf_size_log2 else "context"


def context_stages(trunk: tuple[int, ...], inherited: int, child: tuple[int, ...]) -> dict[int, Shape]:
    return {
        Tensor.PARENT: Shape((Tap(Tensor.OCCUPANCY, 1, 9), Tap(Tensor.CONDITION, 4)), (*trunk, 8 * inherited)),
        Tensor.CHILD: Shape((Tap(Tensor.DECIDED, 1, 14), Tap(Tensor.INHERITED, inherited)), (*child, 1)),
    }


def field_stages(size_log2: int, radius_squared: int, width: int, message: int) -> dict[int, Shape]:
    """Each stage sees all of its own leaf's features, and the first `message` of each adjacent leaf's."""
    condition, volume, half = Tap(Tensor.CONDITION, 2), 8**size_log2, width // 2

    def around(tensor: int, channels: int) -> tuple[Tap, Tap]:
        return Tap(tensor, channels), Tap(tensor, message, 3)

    return {
        TRUNK: Shape((Tap(Tensor.OCCUPANCY, 1, radius_squared),), (width, width)),
        Tensor.SCALES: Shape((Tap(TRUNK, width), condition), (32, LATENT_CHANNELS)),
        MIXED: Shape((*around(TRUNK, width), Tap(Tensor.LATENTS, LATENT_CHANNELS, 3), condition), (width, width)),
        Tensor.LOGITS: Shape(around(MIXED, width), (width, width, volume)),
        SEEN: Shape((Tap(Tensor.VOXELS, volume), Tap(TRUNK, width)), (width, half)),
        Tensor.ANALYSIS: Shape((*around(SEEN, half), condition), (half, half, LATENT_CHANNELS)),
    }


RECIPES = (
    Recipe(0, context_stages((128, 128), 48, (128, 64, 32)), steps=22_000, batch_nodes=1024, learning_rate=2e-3),
    Recipe(1, field_stages(1, 9, 96, 4), steps=22_000, lagrangians=(1.6, 0.3), cross_entropy=0.05),
    Recipe(2, field_stages(2, 11, 128, 4), steps=24_000, lagrangians=(12, 2)),
    Recipe(3, field_stages(3, 11, 160, 6), steps=16_000, batch_nodes=1024, lagrangians=(90, 15), point_cost=-0.3),
)
