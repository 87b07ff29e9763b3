"""The lossy attribute coder, its prior and its training."""

import dataclasses
import hashlib
import itertools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from codec_bench import write_manifest
from PIL import Image

import syntax_tables
import train_colour_prior
from tmnf.attributes.lossy import gradients, prediction, symbols, syntax, tree, windows
from tmnf.attributes.lossy.butterflies import Butterflies
from tmnf.attributes.lossy.decoder import decode
from tmnf.attributes.lossy.encoder import MAX_QP, MIN_QP, encode, step_index_of
from tmnf.attributes.lossy.prior import DEFAULT_PRIOR, load_prior, parse_prior
from tmnf.attributes.lossy.quantiser import PRICE
from tmnf.bitstream.elements import Reader, elements_of, write
from tmnf.errors import TmnfError, Violation
from tmnf.geometry import morton
from tmnf.parallel import Workers, start_workers
from tmnf.training.colour.model import FloatPrior

ROOT = Path(__file__).parent.parent
PRIOR = load_prior()
ONE = Workers()


def sphere(radius):
    points = np.indices((2 * radius + 3,) * 3).reshape(3, -1).T
    squared = ((points - radius - 1) ** 2).sum(axis=1)
    return morton.nodes_of(points[np.abs(squared - radius**2) <= 1.4 * radius] + (5, 0, 9))


def painted(voxels, channels=3, bit_depth=8):
    """Waves with a sharp edge, and a little noise."""
    points, rng = morton.to_points(voxels), np.random.default_rng(1)
    waves = np.sin(points @ [[0.31], [0.17], [0.05]] + 2 * np.sin(points[:, 2:] / 4) + np.arange(channels) / 2)
    shares = 0.4 + 0.2 * waves + 0.25 * (points[:, :1] % 23 > 11) + rng.normal(0, 0.004, waves.shape)
    return np.rint(shares * (2**bit_depth - 1)).astype(np.int64)


def round_trip(voxels, values, qp, bit_depth=8, effort="fast"):
    """The payload, and the mean squared error in 8-bit samples."""
    payload, expected = encode(voxels, values, bit_depth, qp, PRIOR, effort, ONE)
    decoded = decode(voxels, payload, values.shape[1], bit_depth, PRIOR, ONE)
    assert decoded.dtype == expected.dtype and decoded.shape == values.shape and np.array_equal(decoded, expected)
    return payload, np.square((decoded.astype(float) - values) * 2.0 ** (8 - bit_depth)).mean()


def step_at(qp):
    return 2 ** ((qp - 4) / 6)


def scan_lines():
    angles, radii = np.meshgrid(np.arange(250) / 40, 3000 * 1.3 ** np.arange(8))
    points = np.stack([radii * np.cos(angles), radii * np.sin(angles), 20 * np.sin(9 * angles)], axis=2)
    return morton.nodes_of(np.rint(points.reshape(-1, 3) + 30000).astype(np.int64))


BALL = sphere(12)
GEOMETRIES = {
    "one voxel": np.array([12345]),
    "two far corners": np.array([0, 2**63 - 1]),
    "a line": morton.nodes_of(np.arange(300)[:, None] * (0, 0, 1)),
    "a solid": np.arange(8**3) + 3,
    "a surface": BALL,
    "dust in 21 bits": morton.nodes_of(np.random.default_rng(0).integers(1 << 21, size=(500, 3))),
    "scan lines": scan_lines(),
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_any_geometry_decodes_to_the_reconstruction_within_the_step(geometry, channels):
    voxels = GEOMETRIES[geometry]
    _, error = round_trip(voxels, painted(voxels, channels), 22, effort="medium")
    assert error < step_at(22) ** 2


def test_rate_and_error_follow_qp():
    payloads, errors = zip(*(round_trip(BALL, painted(BALL), qp) for qp in (10, 22, 23.5, 34, 46, MAX_QP)), strict=True)
    assert (np.diff([len(payload) for payload in payloads]) < 0).all() and (np.diff(errors) > 0).all()
    assert 8 * len(payloads[3]) < 1.2 * len(BALL)


def test_every_qp_has_its_step():
    for qp in np.linspace(MIN_QP + 24, MAX_QP, 300):
        assert syntax.step_of(step_index_of(qp)) / 4096 == pytest.approx(step_at(qp), rel=0.012)
    assert step_index_of(MIN_QP) == 0


@pytest.mark.parametrize("bit_depth", [10, 16])
def test_a_qp_means_the_same_at_every_bit_depth(bit_depth):
    payload, error = round_trip(BALL, painted(BALL), 28)
    deep_payload, deep_error = round_trip(BALL, painted(BALL, 3, bit_depth), 28, bit_depth)
    assert len(deep_payload) == pytest.approx(len(payload), rel=0.1) and deep_error == pytest.approx(error, rel=0.15)


@pytest.mark.parametrize(("bit_depth", "qp", "largest_error"), [(1, 22, 0), (8, -14, 0), (16, MIN_QP, 4)])
def test_noise_at_the_ends_of_the_range_comes_back_at_a_fine_step(bit_depth, qp, largest_error):
    values = np.random.default_rng(2).integers(2, size=(len(BALL), 3)) * (2**bit_depth - 1)
    _, decoded = encode(BALL, values, bit_depth, qp, PRIOR, "fast", ONE)
    assert np.abs(decoded - values).max() <= largest_error


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (200, 30, 90), (77,)])
def test_a_flat_colour_is_nearly_exact_and_nearly_free(colour):
    payload, error = round_trip(BALL, np.tile(colour, (len(BALL), 1)), 22, effort="medium")
    assert len(payload) <= 24 and error < 0.1


def test_more_effort_costs_less():
    voxels = sphere(20)

    def cost(effort):
        payload, error = round_trip(voxels, painted(voxels, 1), 36, effort=effort)
        return error * len(voxels) / step_at(36) ** 2 + PRICE * 8 * len(payload)

    assert cost("slow") < 0.99 * cost("fast")


def test_threads_and_batches_change_nothing(monkeypatch):
    payload, expected = encode(BALL, painted(BALL), 8, 28, PRIOR, "fast", ONE)
    monkeypatch.setattr(tree, "_BATCH_BLOCKS", 7)
    with start_workers(3) as workers:
        assert np.array_equal(decode(BALL, payload, 3, 8, PRIOR, workers), expected)
        assert encode(BALL, painted(BALL), 8, 28, PRIOR, "fast", workers)[0] == payload


GOLDEN = (
    "636d95b6a3170200fff895b298ffc42dfe736c6c279949e997bb2c4b0b5c50f768f9a5f8853c71e468fcb90c22041f83a2241f80c7d93065"
    "ba3f6ab3c5f0d8c85dc66e69"
)


def test_a_fixed_payload_decodes_to_fixed_samples():
    """The digest is that of a second decoder, which follows the specification in plain integers."""
    decoded = decode(sphere(5), bytes.fromhex(GOLDEN), 3, 8, PRIOR, ONE)
    assert hashlib.sha256(decoded.tobytes()).hexdigest()[:16] == "3c5220d541af2783"


def test_damaged_payloads_decode_or_are_refused():
    voxels, rng, refused = sphere(4), np.random.default_rng(3), 0
    payload, _ = round_trip(voxels, painted(voxels), 22)
    damaged = [payload[:length] for length in range(14)] + [payload[:5] + bytes(3) + b"\xff" * 64]
    damaged += [bytes([first]) + rng.bytes(4) + bytes(3) + rng.bytes(4000) for first in range(0, 256, 16)]
    damaged += [payload[:place] + rng.bytes(1) + payload[place + 1 :] for place in rng.integers(len(payload), size=20)]
    for data in damaged:
        try:
            assert decode(voxels, data, 3, 8, PRIOR, ONE).shape == (len(voxels), 3)
        except Violation as violation:
            assert violation.offset is not None
            refused += 1
    assert 10 < refused < len(damaged)


@pytest.mark.parametrize(
    ("payload", "element"),
    [
        ("ff f0 00 08 88 00 00 00", "step_index"),
        ("40 00 00 08 88 00 00 00", "chroma_gain"),
        ("40 10 00 08 88 ff ff ff 7f 00 00", "root_mean[0]"),
        ("40 10 00 08 88 00 00 00 ff ff ff ff ff ff ff ff", "block_data"),
    ],
)
def test_a_violation_names_its_element(payload, element):
    with pytest.raises(Violation) as caught:
        decode(BALL, bytes.fromhex(payload), 3, 8, PRIOR, ONE)
    assert caught.value.element == element


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"voxels": BALL[:0], "values": np.zeros((0, 3), int)}, "needs 1 to"),
        ({"voxels": BALL[::-1]}, "Morton order"),
        ({"values": painted(BALL)[1:]}, "for each voxel"),
        ({"values": painted(BALL) / 1}, "integers"),
        ({"values": painted(BALL, 2)}, "1 or 3 channels"),
        ({"values": -painted(BALL)}, "do not fit"),
        ({"bit_depth": 7}, "do not fit"),
        ({"bit_depth": 17}, "1 to 16 bits"),
        ({"qp": float("nan")}, "qp"),
        ({"effort": "best"}, "effort"),
    ],
)
def test_bad_input_is_named(change, cause):
    arguments = {"voxels": BALL, "values": painted(BALL), "bit_depth": 8, "qp": 30, "effort": "fast"} | change
    with pytest.raises(TmnfError, match=cause):
        encode(**arguments, prior=PRIOR, workers=ONE)


def test_bad_priors_are_refused(tmp_path):
    data = DEFAULT_PRIOR.read_bytes()
    coded = Reader(data).structure(syntax.AttributePrior)
    swapped = write(dataclasses.replace(coded, predictor=coded.post_filter))
    cases = {"magic": b"X" + data[1:], "end inside": data[:-1], "bytes follow": data + b"\0", "needs 169": swapped}
    for cause, bad in cases.items():
        (tmp_path / "bad.tmna").write_bytes(bad)
        with pytest.raises(TmnfError, match=f"bad.tmna.*{cause}"):
            load_prior(tmp_path / "bad.tmna")


def test_butterflies_keep_the_mean_and_have_unit_norm():
    rng, step = np.random.default_rng(4), 1 << 16
    weights = rng.integers(1, 50, size=(8, 200)) * rng.integers(2, size=(8, 200))
    butterflies = Butterflies.of(weights, step)
    residuals = rng.integers(-300, 300, size=(1, 7, 200)) * (butterflies.steps > 0)
    children = butterflies.synthesise(residuals)
    assert (np.abs((children * weights).sum(axis=1)) <= 2 * weights.sum(axis=0)).all()
    energies = (np.square(children / step) * weights).sum(axis=1)
    assert energies == pytest.approx(np.square(residuals / 64).sum(axis=1), rel=0.01)
    assert butterflies.analyse(children) == pytest.approx(residuals / 64, abs=0.01)


def test_a_tilted_plane_has_one_pose_under_all_symmetries():
    cells = np.indices((4, 4, 4)) - 1.5
    plane, seen = np.abs(cells[2] - 0.2 * cells[0] - 0.6 * cells[1] - 0.45) < 0.8, set()
    for axes, flips in itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)):
        occupied = plane.transpose(axes)[tuple(slice(None, None, flip) for flip in flips)].reshape(-1, 1)
        seen.add(occupied[windows.posed_places(occupied)[: windows.CELLS, 0]].tobytes())
    assert len(seen) == 1


@pytest.fixture
def last_level():
    """A canvas that holds the source, and one of its batches."""
    *_, level = tree.levels(BALL, 1 << 15, ONE)
    values = (painted(BALL).T - 128) << 12
    means = np.add.reduceat(values, level.child_counts.cumsum() - level.child_counts, axis=1) // level.child_counts
    canvas = prediction.Canvas(level, 3, means.astype(np.int32), np.zeros((2, 1), np.uint8))
    canvas.children[:] = values
    return canvas, level.batches[0]


def test_the_gradient_is_that_of_the_prediction(last_level):
    canvas, batch = last_level
    rng, start = np.random.default_rng(5), canvas.values.copy()
    pulls = (rng.normal(size=(3, *batch.weights.shape)) * (batch.weights > 0)).astype(np.float32)
    no_pulls = np.zeros((symbols.SCALES.stop, len(batch.parents)), np.float32)
    gradient = gradients.Backward(PRIOR.predictor)(prediction.View(canvas, batch), pulls, no_pulls).values

    def along_pulls(values):
        canvas.values[:] = values
        children, _ = prediction.predict(prediction.View(canvas, batch), PRIOR.predictor)
        return (children * pulls).sum(axis=(0, 1))

    move = rng.integers(-15000, 15000, size=start.shape)
    measured = (along_pulls(start + move) - along_pulls(start - move)) / 2
    expected = (gradient * move[:, batch.window]).sum(axis=(0, 1))
    assert np.linalg.norm(measured - expected) < 0.3 * np.linalg.norm(measured)


def test_rounding_keeps_a_float_network(last_level):
    torch.manual_seed(0)
    model, view = FloatPrior(), prediction.View(*last_level)
    torch.nn.init.normal_(model.predictor.layers[-1].weight, std=0.05)
    offsets, outputs = parse_prior(model.rounded()).predictor(view, view.inputs())
    corrections, rest = (each.detach().numpy() for each in model.predictor(torch.tensor(view.inputs().T)))
    for integers, floats in ((offsets.transpose(2, 0, 1), 1024 * corrections), (outputs, rest)):
        assert np.linalg.norm(integers - floats) < 0.05 * np.linalg.norm(floats)


def test_training_makes_a_prior_that_codes_and_resumes(tmp_path, capsys):
    rng, grid = np.random.default_rng(6), np.indices((6, 6)).reshape(2, -1).T / 5
    first = np.flatnonzero((grid < 1).all(axis=1))[:, None]
    faces = np.concatenate([first + np.array([0, 1, 6]), first + np.array([7, 6, 1])])
    np.savez(tmp_path / "sheet.npz", vertices=np.column_stack([grid, rng.uniform(0, 0.1, 36)]), faces=faces, uv=grid)
    Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).resize((64, 64)).save(tmp_path / "sheet.png")
    output = tmp_path / "own.tmna"
    Image.new("RGB", (8, 8), "teal").save(tmp_path / "photo.png")
    manifest = write_manifest(tmp_path, "sheet.npz", "sheet.png", "photo.png")
    command = f"{tmp_path} --manifest {manifest} -o {output} --area 300 --threads 1 --rounds".split()
    priors = []
    for rounds in "112":
        assert train_colour_prior.main([*command, rounds]) == 0
        priors.append(load_prior(output))
    assert priors[0].prior_id == priors[1].prior_id != priors[2].prior_id
    payload, expected = encode(BALL, painted(BALL), 8, 28, priors[2], "fast", ONE)
    assert np.array_equal(decode(BALL, payload, 3, 8, priors[2], ONE), expected)
    assert np.square(expected - painted(BALL)).mean() < step_at(28) ** 2

    Image.new("RGB", (8, 8), "olive").save(tmp_path / "sheet.png")
    write_manifest(tmp_path, "sheet.npz", "sheet.png", "photo.png")
    assert train_colour_prior.main([*command, "2"]) == 0
    assert load_prior(output).prior_id != priors[2].prior_id

    write_manifest(tmp_path, "sheet.npz", "photo.png")
    assert train_colour_prior.main([*command, "1"]) != 0
    assert "a picture of the same name" in capsys.readouterr().err


def test_the_decoder_needs_only_numpy_and_constriction():
    code = "import sys, tmnf.attributes.lossy.decoder; sys.exit(bool({'torch', 'numba', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


@pytest.mark.parametrize(
    "structure", [syntax.LossyAttribute, syntax.AttributePrior, syntax.AttributeNetwork, syntax.AttributeLayer]
)
def test_the_specification_has_the_syntax(structure):
    page = (ROOT / "docs" / "attributes-lossy.md").read_text("utf-8")
    table = re.search(rf"\n{syntax_tables.name_of(structure)}\( \).*?\n(.*?)\n}}", page, re.S)[1]
    rows = [row for name, element in elements_of(structure).items() for row in syntax_tables._rows(name, element)]
    assert table.splitlines() == rows


def test_the_model_card_names_the_prior():
    assert f"`{PRIOR.prior_id:08x}`" in DEFAULT_PRIOR.with_suffix(".md").read_text("utf-8")
    assert DEFAULT_PRIOR.stat().st_size < 1_500_000
