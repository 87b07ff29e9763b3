"""A network with tied weights must turn its outputs as its inputs are turned, before and after it has learned."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from codec_bench import sample
from small_recipes import small_recipe

from tmnf.geometry import morton
from tmnf.networks.network import Tap, Tensor
from tmnf.networks.reference import reference_of
from tmnf.profiles.main.encoding.costs import Costs
from tmnf.profiles.main.encoding.scene import make_scene
from tmnf.training import recipes
from tmnf.training.batches import Batch
from tmnf.training.symmetry import ties_of
from tmnf.training.trainer import Trainer

CPU = torch.device("cpu")
TURN = np.array([[0, -1, 0], [0, 0, 1], [1, 0, 0]])


def scene_of(recipe, voxels, shift):
    size_log2 = recipe.leaf_size_log2
    keys = morton.nodes_of(voxels)
    parents = morton.ancestors(keys, size_log2 + 1)
    taps = recipes.taps_of(recipe.context), recipes.taps_of(recipe.field)
    reference = reference_of(voxels, shift, 5, size_log2)
    return parents, make_scene(parents, morton.occupancy(parents, keys, size_log2 + 1), size_log2, *taps, reference, 2)


def field_of(models, recipe, voxels, shift):
    """Return each voxel that the leaves hold, its logit, and the latents' bits."""
    parents, scene = scene_of(recipe, voxels, shift)
    costs = Costs(scene, models, 100, CPU)
    field = costs.with_source(costs.field(costs.own_flags.float()))
    latents = field.tensors[Tensor.LATENTS] = 8 * field.tensor(Tensor.ANALYSIS)
    leaves = morton.descendants(parents, costs.own_flags.numpy())
    inside = morton.descendants(leaves, np.ones((len(leaves), 8**recipe.leaf_size_log2), bool))
    return inside, field.tensor(Tensor.LOGITS).detach().numpy().ravel(), costs.latent_bits(field, latents).sum().item()


@pytest.mark.parametrize(("size_log2", "tied"), [(1, True), (3, True), (1, False)])
def test_only_a_tied_field_turns_with_the_cloud(size_log2, tied):
    recipe = recipes.predicted_from(small_recipe(size_log2), 3)
    recipe = replace(recipe, field={name: replace(shape, tied=tied) for name, shape in recipe.field.items()})
    voxels = sample(5).clip(1, 30)
    shift = np.array([3, -1, 2])
    trainer = Trainer(recipe, 1, CPU)
    list(trainer.train(iter([Batch(scene_of(recipe, voxels, shift)[1], 5, 100, True)])))

    def turned(points):
        return (2 * points - 31) @ TURN + 31 >> 1

    inside, logits, bits = field_of(trainer.models, recipe, voxels, shift)
    _, turned_logits, turned_bits = field_of(trainer.models, recipe, turned(voxels), shift @ TURN)
    order = np.argsort(morton.to_keys(turned(morton.to_points(inside))))
    # The reference's moments are rounded down, which no reflection keeps.
    assert (np.abs(logits[order] - turned_logits).mean() < 0.05 * logits.std()) == tied
    assert not tied or turned_bits == pytest.approx(bits, rel=0.02)


def test_a_tap_that_splits_a_feature_is_refused():
    stages = dict(small_recipe(1).field)
    stages[recipes.MIXED] = replace(stages[recipes.MIXED], taps=(Tap(recipes.TRUNK, 4, 3),))
    with pytest.raises(ValueError, match="first 4 channels"):
        ties_of(stages, CPU)
