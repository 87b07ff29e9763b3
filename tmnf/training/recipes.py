"""The networks that a new prior gets, and the schedule of each one's training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tmnf.networks.network import CONTEXT, FIRST_HIDDEN, Network, Tap, Tensor
from tmnf.networks.prior import Prior
from tmnf.networks.reference import CHANNELS

LATENT_CHANNELS = 6
TRUNK, MIXED, SOURCE, OUTLOOK, RESIDUAL = range(FIRST_HIDDEN, FIRST_HIDDEN + 5)
"""These hidden tensors encode the leaves; those and the latents; the source's voxels; those of the parents around;
and the source's voxels beside the leaves."""


@dataclass(frozen=True)
class Shape:
    """A shape describes a stage before training: its taps, and the width of each layer."""

    taps: tuple[Tap, ...]
    widths: tuple[int, ...]
    by_child: tuple[int, ...] = ()
    """The layers with these indices work on each of a node's children in turn."""


Stages = Mapping[int, Shape]


@dataclass(frozen=True)
class Recipe:
    """A recipe describes the context network and the field of one leaf size, which are trained together."""

    name: str
    leaf_size_log2: int
    context: Stages
    field: Stages
    """Leaves of one voxel have none."""
    steps: int
    batch_parents: int
    lagrangians: tuple[float, float] = (1, 1)
    """These are lambda, in square voxels for each bit, at the lowest and the highest latent_quality."""
    visits: int = 16
    """A batch serves this many steps, each with one round of the octree search."""
    learning_rate: float = 2.2e-3
    weight_decay: float = 0.02
    cross_entropy: float = 0.04
    """This is the weight of a bit of cross-entropy beside the distortion, once the field has found the surface."""
    intra: "Recipe | None" = None
    """The networks of predicted slices begin with the weights of these."""

    @property
    def predicted(self) -> bool:
        return self.intra is not None

    @property
    def on_parents(self) -> bool:
        return Tensor.PROPOSAL in self.field

    def with_shapes_of(self, prior: Prior) -> "Recipe":
        """Return the recipe for that prior's networks of this kind, if it has them."""
        networks = prior.of_a_slice(self.predicted, self.leaf_size_log2)
        if not networks:
            return self
        field = _shapes(networks[self.leaf_size_log2]) if self.leaf_size_log2 else {}
        return replace(self, context=_shapes(networks[CONTEXT]), field=field)


def _shapes(network: Network) -> Stages:
    return {
        name: Shape(
            stage.taps,
            tuple(len(layer.bias) for layer in stage.layers),
            tuple(index for index, repeats in enumerate(stage.repeats) if repeats > 1),
        )
        for name, stage in network.items()
    }


def taps_of(stages: Stages) -> dict[int, tuple[Tap, ...]]:
    return {name: shape.taps for name, shape in stages.items()}


def _around(tensor: int, channels: int, message: int) -> tuple[Tap, Tap]:
    """Return the taps of all of a node's features, and of the first few of its neighbours'."""
    return Tap(tensor, channels), Tap(tensor, message, 3)


def context_stages(width: int, inherited: int, window: int, child: tuple[int, ...], message: int = 0) -> Stages:
    """Return the stages of a context network, in which a parent hands `inherited` features to each child."""
    inputs = (Tap(Tensor.OCCUPANCY, 1, 9), Tap(Tensor.CONDITION, 8))
    parent: dict[int, Shape] = {Tensor.PARENT: Shape(inputs, (width, width, 8 * inherited))}
    if message:
        parent = {
            TRUNK: Shape(inputs, (width, width)),
            Tensor.PARENT: Shape(_around(TRUNK, width, message), (width, 8 * inherited)),
        }
    return parent | {
        Tensor.CHILD: Shape((Tap(Tensor.DECIDED, 1, window), Tap(Tensor.INHERITED, inherited)), (*child, 1))
    }


def field_stages(size_log2: int, width: int, message: int, cell: tuple[int, ...], analysis: int) -> Stages:
    """Return the stages of a field on parents. `cell` has the widths of the layers that each child has to itself."""
    condition = Tap(Tensor.CONDITION, 2)
    volume = 8**size_log2
    latents = Tap(Tensor.LATENTS, LATENT_CHANNELS, 1 if size_log2 == 1 else 3)
    head = (8 * cell[0], *cell[1:], volume) if cell else (8 * volume,)
    narrow = analysis * 3 // 4
    return {
        TRUNK: Shape((Tap(Tensor.OCCUPANCY, 9, 3), condition), (width, width)),
        Tensor.SCALES: Shape((Tap(TRUNK, width), condition), (48, LATENT_CHANNELS)),
        MIXED: Shape((*_around(TRUNK, width, message), latents), (width, width)),
        Tensor.LOGITS: Shape(_around(MIXED, width, message), (width, width, *head), tuple(range(3, 2 + len(head)))),
        SOURCE: Shape((Tap(Tensor.VOXELS, 8 * volume),), (16 * size_log2, analysis), (0,)),
        OUTLOOK: Shape((*_around(SOURCE, analysis, 8), condition), (analysis, analysis)),
        Tensor.PROPOSAL: Shape(_around(OUTLOOK, analysis, 8), (narrow, narrow, 8)),
        RESIDUAL: Shape((Tap(SOURCE, analysis), Tap(TRUNK, width)), (narrow, narrow)),
        Tensor.ANALYSIS: Shape((*_around(RESIDUAL, narrow, 6), condition), (64, 64, LATENT_CHANNELS)),
    }


def predicted_from(intra: Recipe, steps: int) -> Recipe:
    """Return the recipe that adds taps of the reference to the intra networks, and fine-tunes them."""
    around = Tap(Tensor.REFERENCE, CHANNELS, 3)
    parts = Tap(Tensor.REFERENCE_PARTS, 64 * CHANNELS)

    def with_taps(stages: Stages, added: Mapping[int, tuple[Tap, ...]]) -> Stages:
        return {name: replace(shape, taps=shape.taps + added.get(name, ())) for name, shape in stages.items()}

    return replace(
        intra,
        name=f"predicted-{intra.name}",
        context=with_taps(intra.context, {Tensor.PARENT: (around,), Tensor.CHILD: (around,)}),
        field=with_taps(intra.field, {TRUNK: (around, parts), Tensor.LOGITS: (parts,), OUTLOOK: (parts,)}),
        steps=steps,
        intra=intra,
    )


_LOSSY_CONTEXT = context_stages(128, 48, 14, (128, 64, 32))
_INTRA = (
    Recipe("n0", 0, context_stages(128, 32, 11, (96, 48, 24)), {}, 9_000, 40_000, visits=4),
    Recipe(
        "n1", 1, context_stages(96, 32, 11, (64, 48, 16)), field_stages(1, 160, 6, (), 96), 12_500, 24_000, (3.5, 0.25)
    ),
    Recipe("n2", 2, _LOSSY_CONTEXT, field_stages(2, 192, 8, (48, 64), 128), 12_500, 14_000, (40, 1.8)),
    Recipe("n3", 3, _LOSSY_CONTEXT, field_stages(3, 192, 8, (64, 96), 128), 12_500, 4_500, (600, 20)),
)
RECIPES = {recipe.name: recipe for recipe in (*_INTRA, *(predicted_from(intra, 3_500) for intra in _INTRA))}
