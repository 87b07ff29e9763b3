import dataclasses

import numpy as np
import pytest
from codec_bench import sample

import complexity
from suite.parts import SURFACES, one_frame, slice_of
from tmnf.errors import BitstreamError
from tmnf.geometry import morton
from tmnf.geometry.neighbours import Grid, Window
from tmnf.networks.integer import Evaluation, Perceptron
from tmnf.networks.network import CONTEXT, Layer, Tap, Tensor, field_condition
from tmnf.networks.prior import DEFAULT_PRIOR, SHIPPED, find_prior, load_prior, parse_prior, prior_bytes
from tmnf.networks.taps import Gatherer
from tmnf.parallel import Workers

TOP = 2**21 - 1


def test_morton_keys():
    assert morton.to_keys(np.array([[1, 0, 0], [0, 1, 0], [0, 0, 3], [TOP] * 3])).tolist() == [4, 2, 9, 2**63 - 1]
    points = np.random.default_rng(0).integers(0, TOP + 1, (1000, 3))
    assert np.array_equal(morton.to_points(morton.to_keys(points)), points)


@pytest.mark.parametrize("window", [Window(3), Window(24), Window(14, causal=True)])
def test_neighbours_are_those_of_a_plain_search(window):
    corner = np.random.default_rng(0).integers(0, 11, (150, 3))
    grid = Grid(morton.nodes_of(np.concatenate([corner, TOP - corner, corner * (1, 1, -1) + (0, 0, TOP)])))
    points, rows = morton.to_points(grid.keys), np.random.default_rng(1).permutation(len(grid))[:200]
    row_of = {tuple(point): row for row, point in enumerate(points.tolist())}
    expected = [[row_of.get(tuple(p), len(grid)) for p in (points[row] + window.offsets).tolist()] for row in rows]
    assert grid.neighbours(rows, window).tolist() == expected
    assert np.array_equal(grid.occupied(rows, window), np.array(expected) < len(grid))


def in_integers(layers, x):
    for layer in layers:
        x = ((x @ layer.weights.astype(np.int64) + layer.bias) >> layer.shift.astype(int)).clip(layer.low, layer.high)
    return x


@pytest.mark.parametrize("largest_weight", [31, 33, 32767])
def test_layers_are_exact_below_and_above_the_bound_of_float32(largest_weight):
    rng = np.random.default_rng(0)
    weights = largest_weight - rng.integers(0, 2, (512, 8))
    x = 1023 - rng.integers(0, 3, (200, 512))
    # The bias takes the bulk away, so that the lowest bits of the sums show in the outputs.
    bias = -(1022 * weights.sum(axis=0)) if largest_weight > 31 else np.zeros(8, int)
    shift = np.full(8, {31: 9, 33: 0, 32767: 6}[largest_weight])
    layers = (Layer(weights, bias, shift, -32767, 32767),)
    expected = in_integers(layers, x)
    assert len(np.unique(expected)) > 5
    assert np.array_equal(Perceptron(layers, np.full(512, 1023))(x.astype(np.float32)), expected)


def test_a_shipped_field_gives_what_clause_7_says():
    field = find_prior(SURFACES).networks[False, 2]
    grid = Grid(morton.ancestors(morton.nodes_of(sample(6)), 2))
    points = morton.to_points(grid.keys)
    rng = np.random.default_rng(0)
    tensors = {
        Tensor.OCCUPANCY: np.ones((len(grid), 1), int),
        Tensor.CONDITION: np.tile([1, 77], (len(grid), 1)),
        Tensor.LATENTS: rng.integers(-255, 256, (len(grid), 3)) * (rng.random((len(grid), 3)) < 0.02),
        Tensor.VOXELS: rng.integers(0, 2, (len(grid), 64)),
    }
    run = Evaluation(field, Gatherer(grid, field_condition(77)), Workers())
    run = run.given(Tensor.LATENTS, tensors[Tensor.LATENTS].astype(np.int16))
    run = run.given(Tensor.VOXELS, tensors[Tensor.VOXELS].astype(bool))

    def gathered(tap):
        volume = np.zeros((24, 24, 24, tap.channels), np.int64)
        volume[tuple((points + 4).T)] = tensors[tap.tensor][:, : tap.channels]
        return np.hstack([volume[tuple((points + 4 + offset).T)] for offset in tap.window.offsets])

    for name, stage in field.items():
        tensors[name] = in_integers(stage.layers, np.hstack([gathered(tap) for tap in stage.taps]))
        assert np.array_equal(run.tensor(name), tensors[name])


def test_shipped_priors_are_small_and_their_cards_name_them():
    paths = list(SHIPPED.glob("*.tmnp"))
    assert DEFAULT_PRIOR in paths
    for path in paths:
        assert path.stat().st_size < 5_000_000
        assert f"{load_prior(path).prior_id:08x}" in path.with_suffix(".md").read_text("utf-8")


def test_damaged_priors_are_refused():
    data = DEFAULT_PRIOR.read_bytes()
    for damaged, message in [
        (data[:-9], "the data end"),
        (data + b"?", "bytes follow"),
        (b"TMNF\1", "not a TMNF prior"),
        (b"TMNP\3" + data[5:], "the prior has version 3, and this TMNF reads up to 2"),
    ]:
        with pytest.raises(BitstreamError, match=message):
            parse_prior(damaged)


@pytest.mark.parametrize(
    ("taps", "message"),
    [
        ((Tap(Tensor.OCCUPANCY, 1, 3),), "does not fit its input"),
        ((Tap(Tensor.OCCUPANCY, 1, 9), Tap(99, 6)), "taps what is not there yet"),
        ((Tap(Tensor.OCCUPANCY, 1, 9), Tap(Tensor.INHERITED, 6)), "depends on the children"),
    ],
)
def test_invalid_networks_are_refused(taps, message):
    context = dict(find_prior(SURFACES).of_a_slice(False, 2)[CONTEXT])
    context[Tensor.PARENT] = dataclasses.replace(context[Tensor.PARENT], taps=taps)
    with pytest.raises(BitstreamError, match=message):
        parse_prior(prior_bytes({(False, 0): context}))


def test_the_complexity_of_one_dense_node_and_its_leaf(tmp_path, capsys):
    (tmp_path / "s.bin").write_bytes(one_frame(slice_of(np.array([[0, 2, 2]]), 1).with_fitted(sparse_lods=0)))
    assert complexity.main([str(tmp_path / "s.bin"), "--points", "1"]) == 0
    parent, child = 129 * 128 + 128 * 128 + 128 * 384, 169 * 128 + 128 * 64 + 64 * 32 + 32
    field, scales = (123 + 96) * 96 + (287 + 96) * 96 + (204 + 96 + 8) * 96, 98 * 32 + 32 * 3
    assert capsys.readouterr().out.split()[-2:] == [
        f"{parent + child + field + scales:,}",
        f"{parent + 8 * child + field:,}",
    ]
