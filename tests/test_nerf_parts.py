import numpy as np
import pytest
import torch

from tmnf.nerf.config import load_config
from tmnf.nerf.contraction import SHELL
from tmnf.nerf.features import FeatureGrid
from tmnf.nerf.network import Network
from tmnf.nerf.quadrature import composite, spread_gradients
from tmnf.nerf.sampling import resampled, stratified
from tmnf.nerf.space import Occupancy
from tmnf.render.shading import encode

BOX = np.array([[-1, -1, -1], [1, 1, 1]], np.float32)
ALONG_X = np.array([[-3, 0.1, 0.1]], np.float32), np.array([[1, 0, 0]], np.float32)


def test_the_encoding_is_the_papers():
    points = np.array([[0.1, 0.25, -0.5]], np.float32)
    waves = [wave(2**k * np.pi * points) for k in range(3) for wave in (np.sin, np.cos)]
    assert np.hstack(encode(points, 3, np)) == pytest.approx(np.hstack([points, *waves]), abs=1e-5)


def test_the_quadrature_and_its_gradients_are_those_of_the_formula():
    torch.manual_seed(0)
    depths, values = (2 * torch.rand(7)).requires_grad_(), torch.rand(7, 3, requires_grad=True)
    sums, weights = composite(np.array([4, 4, 7]), depths, values)
    rays = [slice(0, 4), slice(4, 4), slice(4, 7)]
    expected = [(depths[ray] - depths[ray].cumsum(0)).exp() * (1 - (-depths[ray]).exp()) for ray in rays]
    expected_sums = torch.stack(
        [torch.cat([w.sum()[None], w @ values[r]]) for w, r in zip(expected, rays, strict=True)]
    )
    assert weights == pytest.approx(torch.cat(expected).detach().numpy(), abs=1e-6)
    torch.testing.assert_close(sums, expected_sums)
    slopes = torch.randn(3, 4)
    found, wanted = (torch.autograd.grad(each, [depths, values], slopes) for each in (sums, expected_sums))
    torch.testing.assert_close(found, wanted)


def test_features_are_lines_times_planes_and_survive_a_finer_grid():
    torch.manual_seed(0)
    shape, points = (3, 4, 5), np.random.default_rng(0).uniform(0, 1, (50, 3)).astype(np.float32)
    grid, expected = FeatureGrid(BOX, shape, 2), []
    hats = [
        torch.tensor(np.maximum(1 - abs((points[:, [a]] + 1) / 2 * (n - 1) - np.arange(n)), 0), dtype=torch.float32)
        for a, n in enumerate(shape)
    ]
    parts = grid.table.split([3, 20, 4, 15, 5, 12])
    for axis in range(3):
        plane = (hats[(axis + 1) % 3][:, :, None] * hats[(axis + 2) % 3][:, None]).flatten(1) @ parts[2 * axis + 1]
        expected.append(hats[axis] @ parts[2 * axis] * plane)
    found, expected, slopes = grid(points), torch.cat(expected, dim=1), torch.randn(50, 6)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, grid.table, slopes) for each in (found, expected)))
    grid.resample(np.maximum(BOX, 0), (5, 7, 9))  # the old nodes are among the new ones
    torch.testing.assert_close(grid(points), expected)


def test_each_occupied_stratum_has_one_sample():
    occupancy = Occupancy.whole(BOX, 4)
    samples, _ = stratified(*ALONG_X, occupancy, 8, np.random.default_rng(0))
    places = (samples.distances - 2) / 0.25
    assert np.floor(places).tolist() == list(range(8)) and np.ptp(places % 1) > 0.3
    occupancy.cells[1:3] = False
    assert stratified(*ALONG_X, occupancy, 8, None)[0].distances == pytest.approx([2.125, 2.375, 3.625, 3.875])
    assert not len(stratified(ALONG_X[0], -ALONG_X[1], occupancy, 8, None)[0].distances)


def test_fine_samples_follow_the_coarse_weights_and_join_the_coarse_samples():
    coarse, starts = stratified(*ALONG_X, Occupancy.whole(BOX, 4), 8, None)
    weights = np.array([0, 0.6, 0, 0, 0, 0, 0.2, 0], np.float32)
    fine = resampled(coarse, starts, weights, 160, False, np.random.default_rng(0))
    assert (np.diff(fine.distances) >= 0).all() and fine.distances[fine.stratified] == pytest.approx(coarse.distances)
    counts = np.histogram(fine.distances[~fine.stratified], 8, (2, 4))[0]
    assert counts == pytest.approx([30, 60, 30, 0, 0, 10, 20, 10], abs=1) and counts.sum() == 160
    assert resampled(coarse, starts, weights, 160, True, None).stratified.sum() == 6


def test_the_published_network_has_its_shape_and_only_its_colour_depends_on_the_direction():
    config = load_config(["published"])
    network = Network(config, config.layers, config.width, None)
    assert [layer.in_features for layer in network.trunk] == [63, 256, 256, 256, 256, 319, 256, 256]
    assert sum(weights.numel() for weights in network.parameters()) == 595_844
    samples, _ = stratified(*ALONG_X, Occupancy.whole(BOX, 4), 1, None)
    one, other = network(samples, *ALONG_X), network(samples, ALONG_X[0] * np.float32([-1, 1, 1]), -ALONG_X[1])
    assert one.log_densities == other.log_densities and not torch.equal(one.colours, other.colours)


def test_contracted_rays_are_straight_in_the_cube_and_end_at_the_edge_of_the_shell():
    origins = np.array([[0.2, -3, 0.1], [0.1, 0.2, 0.3], [4, 4, 0]], np.float32)
    directions = np.array([[0, 1, 0], [0.6, 0, 0.8], [0, 0, 1]], np.float32)
    occupancy = Occupancy.whole(np.array([[-1 - SHELL] * 3, [1 + SHELL] * 3], np.float32), 64)
    samples, _ = stratified(origins, directions, occupancy, 64, None, True)
    points = samples.points(origins, directions)
    norms = np.abs(points).max(axis=1)
    assert norms.max() < 1 + SHELL and norms[samples.ends - 1].min() > 0.95 + SHELL
    inside = (samples.rays == 0) & (norms < 1)
    assert inside.sum() > 30 and points[inside] == pytest.approx(
        np.outer(samples.distances[inside], (0, 1, 0)) + np.array([0.2, 0, 0.1]), abs=1e-5
    )
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)[np.diff(samples.rays) == 0]
    assert steps.max() < 2 * 3 / 64


def test_the_spread_has_the_gradient_of_its_double_sum():
    rng = np.random.default_rng(0)
    weights, distances, lengths = rng.random((3, 9), np.float32)
    distances.sort()
    same_ray = np.equal.outer(np.arange(9) < 4, np.arange(9) < 4)
    expected = 2 * (np.abs(distances - distances[:, None]) * same_ray) @ weights + 2 / 3 * weights * lengths
    assert spread_gradients(np.array([4, 4, 9]), weights, distances, lengths) == pytest.approx(expected, abs=1e-5)
