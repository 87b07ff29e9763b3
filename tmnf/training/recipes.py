"""The networks that a new prior gets, and the schedule of each one's training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tmnf.networks.network import CONTEXT, FIRST_HIDDEN, Network, Tap, Tensor
from tmnf.networks.prior import Prior
from tmnf.networks.reference import CHANNELS

TRUNK, MIXED, RESIDUAL = range(FIRST_HIDDEN, FIRST_HIDDEN + 3)
"""These hidden tensors encode the nodes around; those and the latents; and the source's voxels beside the leaves."""
MESSAGE = 8
"""A node taps this many of its neighbours' features."""


@dataclass(frozen=True)
class Shape:
    """A shape describes a stage before training: its taps, and the width of each layer."""

    taps: tuple[Tap, ...]
    widths: tuple[int, ...]
    tied: bool = True
    """The cube's symmetries tie the weights. A tap of a hidden tensor then takes `MESSAGE` of its channels, or all."""


Stages = Mapping[int, Shape]


@dataclass(frozen=True)
class Recipe:
    """A recipe describes a training of a context network, alone or together with the field of its leaf size."""

    name: str
    leaf_size_log2: int
    context: Stages
    field: Stages
    steps: int
    batch_parents: int
    lod_shares: tuple[float, ...] = (1,)
    """Without a field, these shares of the batches begin at the leaves' LoD and at each one above it."""
    lagrangians: tuple[float, float] = (1, 1)
    """These are lambda, in square voxels for each bit, at the lowest and the highest latent_quality."""
    learning_rate: float = 9e-3
    weight_decay: float = 0.02
    cross_entropy: float = 0.04
    """This is the weight of a bit of cross-entropy beside the distortion, once the field has found the surface."""
    predicted: bool = False
    earlier: tuple[Recipe, ...] = ()
    """The networks begin with the weights that these end with, the later ones replacing the former."""

    @property
    def visits(self) -> int:
        """A batch serves this many steps. With a field, each has one round of the octree search."""
        return 12 if self.field else 2

    def with_shapes_of(self, prior: Prior) -> Recipe:
        """Return the recipe for that prior's networks of this kind, if it has them."""
        networks = prior.of_a_slice(self.predicted, self.leaf_size_log2)
        if not networks:
            return self
        field = _shapes(networks[self.leaf_size_log2], self.field) if self.leaf_size_log2 else {}
        return replace(self, context=_shapes(networks[CONTEXT], self.context), field=field)


def _shapes(network: Network, usual: Stages) -> Stages:
    """Return a network's shapes. Only one that has the `usual` shapes is taken to have tied weights."""
    shapes = {
        name: Shape(stage.taps, tuple(len(layer.bias) for layer in stage.layers), tied=False)
        for name, stage in network.items()
    }
    return usual if shapes == {name: replace(shape, tied=False) for name, shape in usual.items()} else shapes


def taps_of(stages: Stages) -> dict[int, tuple[Tap, ...]]:
    return {name: shape.taps for name, shape in stages.items()}


def _around(tensor: int, channels: int, radius_squared: int) -> tuple[Tap, Tap]:
    """Return the taps of all of a node's features, and of the first few of its neighbours'."""
    return Tap(tensor, channels), Tap(tensor, MESSAGE, radius_squared)


def context_stages(width: int, inherited: int, window: int, child: tuple[int, ...]) -> Stages:
    """Return the stages of a context network, in which a parent hands `inherited` features to each child."""
    return {
        TRUNK: Shape((Tap(Tensor.OCCUPANCY, 1, 9), Tap(Tensor.CONDITION, 8)), (width, width)),
        Tensor.PARENT: Shape(_around(TRUNK, width, 3), (width, 8 * inherited)),
        # A causal window has none of the cube's symmetries.
        Tensor.CHILD: Shape(
            (Tap(Tensor.DECIDED, 1, window), Tap(Tensor.INHERITED, inherited)), (*child, 1), tied=False
        ),
    }


def field_stages(size_log2: int, width: int, window: int, reach: int, analysis: int, latents: int) -> Stages:
    """Return the stages of a field. `window` and `reach` are the squared radii for leaves and for hidden features."""
    condition = Tap(Tensor.CONDITION, 2)
    volume = 8**size_log2
    return {
        TRUNK: Shape((Tap(Tensor.OCCUPANCY, 1, window),), (width, width)),
        Tensor.SCALES: Shape((Tap(TRUNK, width), condition), (32, latents)),
        MIXED: Shape((*_around(TRUNK, width, reach), Tap(Tensor.LATENTS, latents, reach), condition), (width, width)),
        Tensor.LOGITS: Shape(_around(MIXED, width, reach), (width, width, volume)),
        RESIDUAL: Shape((Tap(Tensor.VOXELS, volume), Tap(TRUNK, width)), (analysis, analysis)),
        Tensor.ANALYSIS: Shape((*_around(RESIDUAL, analysis, 1), condition), (analysis, analysis, latents)),
    }


def with_field(context: Recipe, size_log2: int, field: Stages, steps: int, parents: int, *lagrangians: float) -> Recipe:
    """Return the recipe that trains a field, and adapts a trained context network to the leaves that suit it."""
    highest, lowest = lagrangians
    name = f"n{size_log2}"
    return Recipe(name, size_log2, context.context, field, steps, parents, (1,), (highest, lowest), earlier=(context,))


def predicted_from(intra: Recipe, steps: int) -> Recipe:
    """Return the recipe that adds taps of the reference to the intra networks, and trains them on."""
    around = Tap(Tensor.REFERENCE, CHANNELS, 3)
    parts = Tap(Tensor.REFERENCE_PARTS, 8 * CHANNELS)

    def with_taps(stages: Stages, added: Mapping[int, tuple[Tap, ...]]) -> Stages:
        return {name: replace(shape, taps=shape.taps + added.get(name, ())) for name, shape in stages.items()}

    context = replace(
        intra,
        name=f"predicted-{intra.name}",
        context=with_taps(intra.context, {TRUNK: (around,), Tensor.CHILD: (around,)}),
        field={},
        steps=steps,
        predicted=True,
        earlier=(intra,),
    )
    if not intra.field:
        return context
    field = with_taps(intra.field, {TRUNK: (around, parts), Tensor.LOGITS: (parts,)})
    alone = replace(context, name=f"{context.name}-context")
    return replace(context, field=field, earlier=(intra, alone))


_FINE = Recipe("n0", 0, context_stages(74, 32, 11, (74, 48, 24)), {}, 13_000, 2_000, (0.5, 0.3, 0.13, 0.07))
_COARSE = Recipe("coarse", 2, context_stages(112, 38, 14, (112, 56, 32)), {}, 9_000, 1_200, (0.55, 0.35, 0.1))
"""The large LoDs of small leaves need a small context network, for the decoder's speed. Large leaves share this one."""
_INTRA = (
    _FINE,
    with_field(_FINE, 1, field_stages(1, 58, 9, 2, 50, 3), 8_000, 1_200, 3.5, 0.25),
    with_field(_COARSE, 2, field_stages(2, 112, 11, 2, 58, 3), 6_500, 700, 40, 2.5),
    with_field(_COARSE, 3, field_stages(3, 168, 11, 3, 74, 6), 7_000, 350, 700, 30),
)
RECIPES = {recipe.name: recipe for recipe in (*_INTRA, *(predicted_from(intra, 2_200) for intra in _INTRA))}
