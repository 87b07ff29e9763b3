"""The networks of the shipped prior, and how long and how hard each is trained."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tmnf.networks.network import FIRST_HIDDEN, Tap, Tensor
from tmnf.networks.reference import CHANNELS
from tmnf.training.clouds import Mix

LATENT_CHANNELS = 3
TRUNK, MIXED, SEEN = range(FIRST_HIDDEN, FIRST_HIDDEN + 3)


@dataclass(frozen=True)
class Shape:
    """A stage before training: its taps, and the width of each layer."""

    taps: tuple[Tap, ...]
    widths: tuple[int, ...]


@dataclass(frozen=True)
class ExampleSet:
    leaf_size_log2: int
    share: float
    """How many examples, relative to the number of clouds that was asked for."""
    mix: Mix
    with_previous: bool = True
    largest_area: float | None = None
    """Relative to a cloud's usual area. Search is slow, and parts of many clouds teach more than a few whole ones."""
    searched_share: float = 0
    lagrangians: tuple[float, float] = (0, 0)
    """The range of the search's."""


@dataclass(frozen=True)
class Recipe:
    """One network of a prior. `leaf_size_log2` 0 is the context network."""

    name: str
    leaf_size_log2: int
    stages: Mapping[int, Shape]
    examples: tuple[ExampleSet, ...]
    steps: int
    start: "Recipe | None" = None
    """The network whose weights this one begins with."""
    start_share: float = field(default=0.0, repr=False)
    """How much of those weights is mixed back in after the training, which this does not affect."""
    predicted: bool = False
    batch_nodes: int = 2048
    learning_rate: float = 1.2e-3
    weight_decay: float = 0.02
    lagrangians: tuple[float, float] = (0, 0)
    """Squared voxels a bit of latents, at the lowest and the highest latent_quality."""
    cross_entropy: float = 0.1
    """The weight of a bit of cross-entropy beside expected D1, once the field has found the surface."""
    point_cost: float = 0.0
    """The price of a voxel. Below 0, a new coarse field learns a whole surface; above, a trained one thins it."""


def context_stages(trunk: tuple[int, ...], inherited: int, child: tuple[int, ...], conditions: int) -> dict[int, Shape]:
    return {
        Tensor.PARENT: Shape((Tap(Tensor.OCCUPANCY, 1, 9), Tap(Tensor.CONDITION, conditions)), (*trunk, 8 * inherited)),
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


def _retrained(first: Recipe, steps: int, examples: tuple[ExampleSet, ...]) -> Recipe:
    name, rate = first.name.removeprefix("first-"), 0.6 * first.learning_rate
    return replace(first, name=name, examples=examples, steps=steps, start=first, learning_rate=rate)


def _predicted(intra: Recipe, steps: int) -> Recipe:
    """The same network, with taps of the reference."""
    around, parts = Tap(Tensor.REFERENCE, CHANNELS, 3), Tap(Tensor.REFERENCE_PARTS, 8 * CHANNELS)
    added = {Tensor.PARENT: (around,), Tensor.CHILD: (around,), TRUNK: (around, parts), Tensor.LOGITS: (parts,)}
    stages = {name: replace(shape, taps=shape.taps + added.get(name, ())) for name, shape in intra.stages.items()}
    examples, name = tuple(kind for kind in intra.examples if kind.with_previous), f"predicted-{intra.name}"
    rate = 1.5 * intra.learning_rate
    return replace(
        intra,
        name=name,
        stages=stages,
        examples=examples,
        steps=steps,
        start=intra,
        predicted=True,
        learning_rate=rate,
    )


_MIX = Mix(noisy=0.06, sparse=0.05, thick=0.04, cad=0.1)
_PLAIN = tuple(ExampleSet(size_log2, 1, Mix(noisy=0.06, sparse=0.04), with_previous=False) for size_log2 in range(4))
_CODED = (
    ExampleSet(0, 0.5, _MIX, largest_area=0.5),
    ExampleSet(1, 0.375, _MIX, largest_area=0.22, searched_share=0.7, lagrangians=(0.7, 3.5)),
    ExampleSet(2, 0.5, _MIX, largest_area=0.45, searched_share=0.8, lagrangians=(7, 35)),
    ExampleSet(3, 0.5, _MIX, largest_area=1, searched_share=0.8, lagrangians=(60, 350)),
)
_CONTEXT_WIDTHS = (128, 128), 48, (128, 64, 32)

FIRST = (
    Recipe(
        "first-context",
        0,
        context_stages(*_CONTEXT_WIDTHS, 4),
        _PLAIN[:1],
        22_000,
        batch_nodes=1024,
        learning_rate=2e-3,
    ),
    Recipe(
        "first-field1", 1, field_stages(1, 9, 96, 4), _PLAIN[1:2], 22_000, lagrangians=(1.6, 0.3), cross_entropy=0.05
    ),
    Recipe("first-field2", 2, field_stages(2, 11, 128, 4), _PLAIN[2:3], 24_000, lagrangians=(12, 2)),
    Recipe(
        "first-field3",
        3,
        field_stages(3, 11, 160, 6),
        _PLAIN[3:],
        16_000,
        batch_nodes=1024,
        lagrangians=(90, 15),
        point_cost=-0.3,
    ),
)
"""Trained from nothing on the clouds' own octrees. They are not shipped."""
INTRA = (
    replace(
        _retrained(FIRST[0], 10_000, (_PLAIN[0], *_CODED, *_CODED[1:])), stages=context_stages(*_CONTEXT_WIDTHS, 6)
    ),
    _retrained(FIRST[1], 14_000, _CODED[1:2]),
    _retrained(FIRST[2], 16_000, _CODED[2:3]),
    replace(_retrained(FIRST[3], 4_500, _CODED[3:]), point_cost=0.25),
)
"""Trained on, with octrees that the first networks have searched."""
PREDICTED = tuple(_predicted(recipe, steps) for recipe, steps in zip(INTRA, (9_000, 7_000, 9_000, 6_000), strict=True))
LOSSLESS = replace(_retrained(FIRST[0], 8_000, (_PLAIN[0], _CODED[0])), name="lossless", start_share=0.5)
"""Sharing the context network with the lossy rate points would cost lossless coding 1 %.

Halfway between the first network and the retrained one, it keeps the skill on clean scans and most of the new.
"""
SHIPPED = {
    (recipe.predicted, idc): recipe
    for recipes in ((LOSSLESS, *INTRA[1:], INTRA[0]), (*PREDICTED, PREDICTED[0]))
    for idc, recipe in enumerate(recipes)
}
"""By network_predicted_flag and network_idc."""
