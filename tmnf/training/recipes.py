"""The networks of the shipped prior, with the data and the schedule of each one's training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tmnf.networks.network import FIRST_HIDDEN, Tap, Tensor
from tmnf.networks.reference import CHANNELS
from tmnf.training.clouds import Mix

LATENT_CHANNELS = 3
TRUNK, MIXED, SOURCE_FEATURES = range(FIRST_HIDDEN, FIRST_HIDDEN + 3)
"""These hidden tensors of a field encode the leaves' occupancy, that and the latents, and the source's voxels."""


@dataclass(frozen=True)
class Shape:
    """A shape describes a stage before training: its taps, and the width of each layer."""

    taps: tuple[Tap, ...]
    widths: tuple[int, ...]


@dataclass(frozen=True)
class ExampleSet:
    """An example set says how the training examples of one kind are made."""

    leaf_size_log2: int
    share: float
    """This is the number of examples, relative to the number of clouds that was asked for."""
    mix: Mix
    with_previous: bool = True
    largest_area: float | None = None
    """Clouds are cut to this share of the usual area. Search is slow, and many parts beat a few whole clouds."""
    searched_share: float = 0
    lagrangians: tuple[float, float] = (0, 0)
    """The octree search's lambda is drawn from this range."""


@dataclass(frozen=True)
class Recipe:
    """A recipe describes one network of a prior and its training. `leaf_size_log2` is 0 for a context network."""

    name: str
    leaf_size_log2: int
    stages: Mapping[int, Shape]
    examples: tuple[ExampleSet, ...]
    steps: int
    start: "Recipe | None" = None
    """The training begins with this network's weights."""
    start_share: float = field(default=0.0, repr=False)
    """This share of those weights is averaged back in after the training, so it is no part of a checkpoint's name."""
    predicted: bool = False
    batch_nodes: int = 2048
    learning_rate: float = 1.2e-3
    weight_decay: float = 0.02
    lagrangians: tuple[float, float] = (0, 0)
    """These are lambda, in square voxels for each bit of latents, at the lowest and the highest latent_quality."""
    cross_entropy: float = 0.1
    """This is the weight of a bit of cross-entropy beside expected D1, once the field has found the surface."""
    point_cost: float = 0.0
    """Each kept voxel adds this loss. Below 0 it helps a new field to close its surface, and above 0 it thins it."""


def context_stages(trunk: tuple[int, ...], inherited: int, child: tuple[int, ...], conditions: int) -> dict[int, Shape]:
    """Return the stages of a context network, in which a parent hands `inherited` features to each child."""
    return {
        Tensor.PARENT: Shape((Tap(Tensor.OCCUPANCY, 1, 9), Tap(Tensor.CONDITION, conditions)), (*trunk, 8 * inherited)),
        Tensor.CHILD: Shape((Tap(Tensor.DECIDED, 1, 14), Tap(Tensor.INHERITED, inherited)), (*child, 1)),
    }


def field_stages(size_log2: int, radius_squared: int, width: int, message: int) -> dict[int, Shape]:
    """Return the stages of a field. They tap all of a leaf's features, and the first `message` of its neighbours'."""
    condition = Tap(Tensor.CONDITION, 2)
    volume = 8**size_log2
    half = width // 2

    def around(tensor: int, channels: int) -> tuple[Tap, Tap]:
        return Tap(tensor, channels), Tap(tensor, message, 3)

    return {
        TRUNK: Shape((Tap(Tensor.OCCUPANCY, 1, radius_squared),), (width, width)),
        Tensor.SCALES: Shape((Tap(TRUNK, width), condition), (32, LATENT_CHANNELS)),
        MIXED: Shape((*around(TRUNK, width), Tap(Tensor.LATENTS, LATENT_CHANNELS, 3), condition), (width, width)),
        Tensor.LOGITS: Shape(around(MIXED, width), (width, width, volume)),
        SOURCE_FEATURES: Shape((Tap(Tensor.VOXELS, volume), Tap(TRUNK, width)), (width, half)),
        Tensor.ANALYSIS: Shape((*around(SOURCE_FEATURES, half), condition), (half, half, LATENT_CHANNELS)),
    }


def _retrained(first: Recipe, steps: int, examples: tuple[ExampleSet, ...]) -> Recipe:
    """Return the recipe that fine-tunes a first network on other examples."""
    name = first.name.removeprefix("first-")
    rate = 0.6 * first.learning_rate
    return replace(first, name=name, examples=examples, steps=steps, start=first, learning_rate=rate)


def _predicted(intra: Recipe, steps: int) -> Recipe:
    """Return the recipe that adds taps of the reference to an intra network, and fine-tunes it."""
    around = Tap(Tensor.REFERENCE, CHANNELS, 3)
    parts = Tap(Tensor.REFERENCE_PARTS, 8 * CHANNELS)
    added = {Tensor.PARENT: (around,), Tensor.CHILD: (around,), TRUNK: (around, parts), Tensor.LOGITS: (parts,)}
    stages = {name: replace(shape, taps=shape.taps + added.get(name, ())) for name, shape in intra.stages.items()}
    examples = tuple(kind for kind in intra.examples if kind.with_previous)
    name = f"predicted-{intra.name}"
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
"""These are trained from scratch on the clouds' own octrees, and are not shipped."""
INTRA = (
    replace(
        _retrained(FIRST[0], 10_000, (_PLAIN[0], *_CODED, *_CODED[1:])), stages=context_stages(*_CONTEXT_WIDTHS, 6)
    ),
    _retrained(FIRST[1], 14_000, _CODED[1:2]),
    _retrained(FIRST[2], 16_000, _CODED[2:3]),
    replace(_retrained(FIRST[3], 4_500, _CODED[3:]), point_cost=0.25),
)
"""These are the first networks, fine-tuned on octrees that the first networks have searched."""
PREDICTED = tuple(_predicted(recipe, steps) for recipe, steps in zip(INTRA, (9_000, 7_000, 9_000, 6_000), strict=True))
LOSSLESS = replace(_retrained(FIRST[0], 8_000, (_PLAIN[0], _CODED[0])), name="lossless", start_share=0.5)
"""Lossless coding has its own context network, since sharing that of the lossy rate points would cost it 1 %.

Averaging the first and the fine-tuned weights keeps the rate on clean scans, and most of the gain on other clouds.
"""
SHIPPED = {
    (recipe.predicted, idc): recipe
    for recipes in ((LOSSLESS, *INTRA[1:], INTRA[0]), (*PREDICTED, PREDICTED[0]))
    for idc, recipe in enumerate(recipes)
}
"""These are the recipes of a prior's networks, by network_predicted_flag and network_idc."""
