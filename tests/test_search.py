"""These tests hold the float costs, which the search and the training minimise, to what the decoder really gives."""

import numpy as np
import pytest
import torch
from codec_bench import sample

from tmnf.bitstream.entropy import ideal_bits
from tmnf.fitting.distortion import TERMS, Source, source_distances
from tmnf.geometry import morton
from tmnf.geometry.neighbours import ADJACENT, Grid
from tmnf.metrics.distortion import d1
from tmnf.networks.network import CONTEXT, FIELD_LOGIT_UNIT, Tensor
from tmnf.networks.prior import load_prior, prior_path
from tmnf.networks.reference import reference_of
from tmnf.parallel import Workers
from tmnf.profiles.main.dense import Context
from tmnf.profiles.main.encoding.costs import Costs, Models
from tmnf.profiles.main.encoding.flips import Search
from tmnf.profiles.main.encoding.octree import split_lods
from tmnf.profiles.main.encoding.scene import make_scene
from tmnf.profiles.main.field import evaluate_field, with_latents

CPU = torch.device("cpu")


def source_of(keys, size_log2):
    grid = Grid(morton.ancestors(keys, size_log2))
    voxels = morton.occupancy(grid.keys, keys, size_log2)
    adjacent = grid.neighbours(np.arange(len(grid)), ADJACENT)
    return grid, voxels, Source(torch.tensor(source_distances(voxels, adjacent)), torch.tensor(adjacent))


@pytest.mark.parametrize("size_log2", TERMS)
def test_expected_d1_is_d1_for_certain_voxels(size_log2):
    keys = morton.nodes_of(sample(5))
    grid, voxels, source = source_of(keys, size_log2)
    kept = voxels ^ ((np.random.default_rng(0).random(voxels.shape) < 0.1) & (source.distances.numpy() <= 3))
    exact = d1(morton.to_points(keys), morton.to_points(morton.descendants(grid.keys, kept)), 1)
    total = exact.mse_ab * len(keys) + exact.mse_ba * source.terms.stray_weight * kept.sum()
    assert source(torch.tensor(kept).float()).errors.sum() == pytest.approx(total, rel=1e-3)


def test_a_hole_is_priced_and_a_moved_voxel_or_a_missing_edge_is_not():
    plate = np.argwhere(np.ones((16, 16, 1))) + np.array([2, 2, 4])
    grid, _, source = source_of(morton.nodes_of(plate), 3)
    decoded = plate[~(plate[:, None, :2] == [(8, 8), (12, 5), (2, 9)]).all(axis=2).any(axis=1)]
    decoded[(decoded[:, :2] == (5, 5)).all(axis=1), 2] += 2
    kept = morton.occupancy(grid.keys, morton.nodes_of(decoded), 3)
    assert source(torch.tensor(kept).float()).holes.sum() == pytest.approx(2, abs=0.01)


def costs_of(prior, predicted, size_log2, quality):
    keys = morton.nodes_of(sample(6))
    networks = load_prior(prior_path(prior)).of_a_slice(predicted, size_log2)
    reference = reference_of(sample(6), np.full(3, 3), 6, size_log2) if predicted else {}
    parents = morton.ancestors(keys, size_log2 + 1)
    taps = [{name: stage.taps for name, stage in network.items()} for network in networks.values()]
    scene = make_scene(parents, morton.occupancy(parents, keys, size_log2 + 1), size_log2, *taps, reference, 2)
    return parents, networks, reference, Costs(scene, Models.of(networks, size_log2, CPU), quality, CPU)


@pytest.mark.parametrize(
    ("prior", "predicted", "size_log2", "quality"),
    [("surfaces2", False, 1, 200), ("surfaces2", True, 2, None), ("surfaces2", True, 3, 9), ("surfaces", True, 2, 40)],
)
def test_the_float_costs_are_those_of_the_integer_networks(prior, predicted, size_log2, quality):
    parents, networks, reference, costs = costs_of(prior, predicted, size_log2, quality)
    flags = costs.own_flags.clone()
    flags[5] = False  # an absent parent must be hidden from its neighbours
    flags[9] = True
    leaves = morton.descendants(parents, flags.numpy())
    context = Context(networks[CONTEXT], size_log2, reference, quality)
    bits = sum(
        ideal_bits(lod.decisions[:-1], lod.frequencies(context.child_layers)(np.arange(8 * len(lod.parents))))
        for lod in split_lods(leaves, 6, context, Workers(), 0)[-2:]
    )
    assert costs.octree_bits(flags.float())[1] == pytest.approx(bits, rel=0.02)

    field = evaluate_field(networks[size_log2], size_log2, leaves, quality, reference, Workers())
    model = costs.field(flags.float())
    latents = torch.zeros(len(leaves), networks[size_log2][Tensor.SCALES].channels)
    latents[::3] = quality is not None
    model.tensors[Tensor.LATENTS] = latents
    exact = with_latents(field, latents.short().numpy()).tensor(Tensor.LOGITS) / FIELD_LOGIT_UNIT
    assert np.abs(model.tensor(Tensor.LOGITS).numpy().clip(-8, 8) - exact.clip(-8, 8)).mean() < 0.05


def test_a_window_sends_its_gradient_back_to_the_nodes_that_it_read():
    *_, costs = costs_of("surfaces", False, 2, None)
    lod = costs._context_lod
    values = torch.rand(len(lod), 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda each: lod.around(each, 3), values, fast_mode=True)


def test_the_search_lowers_the_cost_and_moves_only_what_it_may():
    *_, costs = costs_of("surfaces", False, 1, None)
    start = costs.own_flags.float()
    search = Search(start, costs.adjacent, 4, 1, slice(50, None))

    def measure(flags):
        return costs(flags, costs.field(flags), 2)

    for _ in range(4):
        flags = search.flags.detach().requires_grad_()
        before = measure(flags)
        search.run_round(before, torch.autograd.grad(before.sum(), flags)[0], measure, 2)
    assert measure(search.flags).sum() < 0.97 * measure(start).sum()
    assert torch.equal(search.flags[:50], start[:50])
