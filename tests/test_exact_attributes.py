"""The lossless coder of colour and reflectance (docs/attributes-exact.md)."""

import contextlib
import hashlib
import itertools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tmnf.adaptive import arithmetic, perceptron
from tmnf.attributes import exact
from tmnf.attributes.exact import neighbourhoods
from tmnf.attributes.exact.sizes import MODEL_SIZES
from tmnf.attributes.exact.symbols import Writer
from tmnf.bitstream.tables import hashes
from tmnf.errors import TmnfError, Violation
from tmnf.geometry import morton
from tmnf.parallel import Workers, start_workers

SPECIFICATION = (Path(__file__).parents[1] / "docs" / "attributes-exact.md").read_text(encoding="utf-8")


def noise(size, *shape, seed=0):
    """Integers below `size`, which unlike numpy's are the same in every release."""
    count = int(np.prod(shape))
    return (hashes(seed + count)[seed:] * size >> 32).reshape(shape)


def keys_of(points):
    return np.sort(morton.to_keys(points))


def surface(side=48):
    x, y = np.indices((side, side)).reshape(2, -1)
    return keys_of(np.stack([x, y, (x * x + y * y) // (8 * side)], axis=1))


def scattered(count=1500):
    return keys_of(noise(1 << 10, count, 3) * (1, 1, 0) + noise(4, count, 3, seed=5))


def texture(keys, bit_depth=8, channels=3):
    """Ramps across the cloud, with four levels of noise that the channels share and two of their own."""
    points = morton.to_points(keys).astype(np.int64)
    ramps = (points @ [[3, 2, 1], [1, 2, 3], [0, 1, 0]])[:, :channels]
    values = ramps * ((1 << bit_depth) - 1) * 3 // (4 * ramps.max() + 1)
    values += noise(4, len(keys), 1) + noise(2, len(keys), channels, seed=99_999)
    return np.minimum(values, (1 << bit_depth) - 1).astype(np.uint16)


def labels(keys):
    """Five colours, in patches."""
    return noise(256, 5, 3).astype(np.uint8)[(morton.to_points(keys) >> 4).sum(axis=1) % 5]


def combed(keys):
    """Values of which the even ones are seven times as common as the odd ones."""
    values = texture(keys, 7, 1)
    return np.where(noise(4, len(keys), 1, seed=77_777) > 0, values & 126, values)


def round_trip(keys, values, bit_depth=8, effort="fast"):
    with start_workers(1) as workers:
        payload = exact.encode(keys, values, bit_depth, effort, workers)
        decoded = exact.decode(keys, payload, values.shape[1], bit_depth, workers)
    assert decoded.dtype == (np.uint8 if bit_depth <= 8 else np.uint16)
    np.testing.assert_array_equal(decoded, values)
    return payload


GEOMETRIES = {
    "one point": lambda: np.array([12345]),
    "two points": lambda: np.array([0, (1 << 63) - 1]),
    "one voxel": lambda: np.full(300, 77),
    "a solid block": lambda: np.arange(512),
    "the far corner": lambda: (1 << 63) - 512 + np.arange(512),
    "a surface with some repeats": lambda: np.sort(np.concatenate([surface(24), surface(24)[::10]])),
    "a surface held three times": lambda: surface(16).repeat(3),
    "a line": lambda: keys_of(np.arange(500)[:, None] * (4001, 0, 0)),
    "the whole grid": lambda: keys_of(noise(1 << 21, 500, 3)),
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_any_geometry_comes_back(geometry, channels):
    keys = GEOMETRIES[geometry]()
    round_trip(keys, texture(keys, channels=channels))


@pytest.mark.parametrize("bit_depth", [1, 2, 7, 8, 9, 12, 16])
@pytest.mark.parametrize("channels", [1, 3])
def test_any_bit_depth_comes_back_with_its_extremes(bit_depth, channels):
    keys = surface(32)
    values = texture(keys, bit_depth, channels)
    values[::97] = (1 << bit_depth) - 1
    values[5::89, 0] = 0
    round_trip(keys, values, bit_depth)


@pytest.mark.parametrize("effort", MODEL_SIZES)
def test_a_texture_costs_little_more_than_its_noise(effort):
    keys = surface(96)
    assert 8 * len(round_trip(keys, texture(keys), effort=effort)) / len(keys) < 6.5  # the noise has 4.8 bits


def test_repeated_points_predict_each_other():
    keys = scattered(1000)
    values = noise(256, len(keys), 3)
    assert len(round_trip(keys.repeat(4), values.repeat(4, axis=0))) < 1.6 * values.size


@pytest.mark.parametrize("factor", [256, 257])
def test_eight_bits_scaled_to_sixteen_cost_no_more(factor):
    keys = surface()
    assert len(round_trip(keys, texture(keys) * factor, 16)) <= len(round_trip(keys, texture(keys))) + 6


def test_unevenly_spaced_levels_cost_only_their_list():
    keys = surface()
    levels = (200 + noise(100, 256)).cumsum()
    assert len(round_trip(keys, levels[texture(keys)], 16)) < len(round_trip(keys, texture(keys))) + 300


def test_grey_and_constant_channels_cost_nothing():
    keys = surface()
    grey = texture(keys, 10, 1)
    alone = len(round_trip(keys, grey, 10))
    assert len(round_trip(keys, grey.repeat(3, axis=1), 10)) <= alone + 4
    assert len(round_trip(keys, grey * (0, 0, 1) + (7, 900, 0), 10)) <= alone + 8
    assert len(round_trip(keys, np.tile((1, 2, 3), (len(keys), 1)))) <= 8


def test_two_coded_channels_come_back():
    keys = surface()
    round_trip(keys, texture(keys)[:, [0, 1, 0]])


def test_a_few_colours_in_patches_cost_under_a_bit():
    keys = surface(96)
    assert 8 * len(round_trip(keys, labels(keys))) < len(keys)


def test_cells_follow_a_combed_histogram(monkeypatch):
    keys = surface(96)
    with_cells = len(round_trip(keys, combed(keys), 7))
    monkeypatch.setattr(exact.payload, "fitted_width_codes", lambda indices, top: None)
    assert with_cells < 0.97 * len(round_trip(keys, combed(keys), 7))


@pytest.mark.parametrize("bit_depth", [1, 8, 16])
def test_noise_is_no_larger_than_raw(bit_depth):
    keys = scattered(800)
    values = noise(1 << bit_depth, len(keys), 3)
    assert len(round_trip(keys, values, bit_depth)) <= values.size * bit_depth // 8 + 8


def test_threads_change_nothing():
    keys = scattered()
    payload = round_trip(keys, texture(keys))
    with start_workers(3) as workers:
        assert exact.encode(keys, texture(keys), 8, "fast", workers) == payload
        np.testing.assert_array_equal(exact.decode(keys, payload, 3, 8, workers), texture(keys))


def test_batches_stay_large_where_planes_are_many_and_thin():
    rod = keys_of(np.indices((20_000, 2, 2)).reshape(3, -1).T)
    neighbourhood = neighbourhoods.neighbourhood_of(rod, MODEL_SIZES["fast"])
    assert isinstance(neighbourhood, neighbourhoods.Dense)
    batches = list(neighbourhood.batches(Workers()))
    assert len(batches) < 400
    assert all((batch.neighbours[batch.weights > 0] < batch.ranks.start).all() for batch in batches)


def test_no_batch_is_too_large_for_exact_sums():
    sizes = np.diff(neighbourhoods._batch_starts(np.array([5, 0, 1_000_000, 1025])))
    assert sizes.sum() == 1_001_030
    assert sizes.min() > 0
    assert 1000 < sizes.max() <= perceptron.MAX_BATCH
    assert perceptron.MAX_BATCH * perceptron.MAX_ACTIVATION**2 < 1 << 24


def test_whitening_inverts_the_root_of_a_covariance():
    samples = (noise(64, 20, 400) + noise(128, 1, 400, seed=9000) - 96).astype(float)
    covariance = samples @ samples.T
    root = perceptron.inverse_root(covariance) / 2**12
    np.testing.assert_allclose(root @ covariance @ root / np.trace(covariance), np.eye(20), atol=0.01)


def test_the_tables_are_those_of_the_logistic_and_of_the_specification():
    tables = arithmetic.tables()
    logits = np.arange(-arithmetic.MAX_LOGIT, arithmetic.MAX_LOGIT + 1) / 256
    np.testing.assert_allclose(tables.sigmoid / 2**24, 1 / (1 + np.exp(-logits)), atol=3e-4)
    assert np.diff(tables.sigmoid).min() >= 0
    named = {"Decay": tables.decay, "Softplus": tables.softplus, "WidthCost": tables.width_cost}
    named["WidthSlope"] = tables.width_slope
    checks = re.findall(r"(\w+)\[(\d+)\] = (\d+)", SPECIFICATION.split("Check values:")[1].split("###")[0])
    assert {name for name, _, _ in checks} == set(named)
    assert all(named[name][int(index)] == int(value) for name, index, value in checks)


def test_the_model_sizes_are_those_of_the_specification():
    for number, size in enumerate(MODEL_SIZES.values()):
        row = number, *size.hidden, size.turns_log2, size.max_turn_size, size.learning_period
        assert f"| {' | '.join(map(str, row))} |" in SPECIFICATION


PINNED = {
    "dense colour": (lambda: surface(280), texture, 8, "fast", "c4cf70caab49"),
    "dense, 16 bits": (surface, lambda keys: texture(keys, 16), 16, "medium", "5a2f30324e2f"),
    "sparse colour": (scattered, texture, 8, "slow", "969f72b59974"),
    "palette": (surface, labels, 8, "fast", "766c83b14677"),
    "cells": (lambda: scattered(9000), combed, 7, "medium", "a80b1978eb92"),
}


@pytest.mark.parametrize("case", PINNED)
def test_the_bytes_are_the_same_on_every_machine(case):
    geometry, paint, bit_depth, effort, digest = PINNED[case]
    keys = geometry()
    assert hashlib.sha256(round_trip(keys, paint(keys), bit_depth, effort)).hexdigest()[:12] == digest


@pytest.mark.parametrize("geometry", [lambda: surface(12), lambda: scattered(150)])
def test_damage_gives_a_violation_or_values_in_range(geometry):
    keys = geometry()
    payload = round_trip(keys, texture(keys, 10), 10)
    damaged = [b"", b"\xff" * 40, payload[: len(payload) // 2]]
    damaged += [noise(256, 60, seed=60 * seed).astype(np.uint8).tobytes() for seed in range(20)]
    for place, bit in itertools.product([0, 1, 2, 3, 4, 30], [1, 16]):
        damaged.append(payload[:place] + bytes([payload[place] ^ bit]) + payload[place + 1 :])
    survivors = 0
    with start_workers(1) as workers:
        for data in damaged:
            with contextlib.suppress(Violation):
                values = exact.decode(keys, data, 3, 10, workers)
                assert values.shape == (len(keys), 3)
                assert values.max() < 1 << 10
                survivors += 1
    assert 0 < survivors < len(damaged)


def one_channel_of_four_levels(unused):
    writer = Writer()
    for value, size in [(1, 3), (1, 2), (0, 4), (0, 4), (3, 4), (unused, 4)]:
        writer.uniform(value, size)
    return writer


def test_a_wrong_number_of_levels_is_refused():
    writer = one_channel_of_four_levels(unused=1)
    writer.flags(np.array([1, 0, 0, 1]), 3)
    with pytest.raises(Violation, match="level_flag: 2 levels are listed, but 3"):
        exact.decode(surface(4), writer.finish(), 1, 2, Workers())


def test_a_symbol_without_indices_is_refused():
    writer = one_channel_of_four_levels(unused=0)
    for size in (3, 2, 2, 1 << 16, 1 << 16):
        writer.uniform(0, size)
    with pytest.raises(Violation, match="index_bin"):
        exact.decode(surface(4), writer.finish(), 1, 2, Workers())


@pytest.mark.parametrize(
    ("keys", "values", "bit_depth", "effort", "cause"),
    [
        ([1, 2], [[0], [256]], 8, "fast", "do not fit 8"),
        ([1, 2], [[0], [-1]], 8, "fast", "do not fit 8"),
        ([1, 2], [[0], [1]], 17, "fast", "1 to 16 bits"),
        ([1, 2], [[0, 1], [1, 0]], 8, "fast", "1 or 3 channels"),
        ([1, 2], [[0.5], [1]], 8, "fast", "a row of integers"),
        ([1, 2], [[0]], 8, "fast", "a row of integers"),
        ([2, 1], [[0], [1]], 8, "fast", "Morton order"),
        ([], np.zeros((0, 3), int), 8, "fast", "from 1 to"),
        ([1, 2], [[0], [1]], 8, "best", "effort 'best'"),
    ],
)
def test_bad_input_is_named(keys, values, bit_depth, effort, cause):
    with pytest.raises(TmnfError, match=cause):
        exact.encode(np.array(keys, np.int64), np.array(values), bit_depth, effort, Workers())


def test_it_needs_no_heavy_library():
    program = "import sys, tmnf.attributes.exact; sys.exit(bool({'torch', 'numba', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
