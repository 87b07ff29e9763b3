"""The three checks on hashes, and that each of them notices one changed weight or rounding."""

import dataclasses
import hashlib
import json
import os
import shutil

import numpy as np
import pytest
from codec_bench import ROOT, SUITE, run_python, sample

import tmnf
from suite.encodes import RECIPES as ENCODES
from suite.invalid import INVALID
from suite.invalid_attributes import FROM_A_LIBRARY, INVALID_ATTRIBUTES
from suite.invalid_scans import INVALID_SCANS
from suite.parts import SURFACES, slice_of, sphere
from suite.states import MainState, stream_of
from suite.stored import replayed
from suite.valid import FROM_STATES
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.syntax import Octree
from tmnf.bitstream.writing import write_stream
from tmnf.conformance.manifest import cloud_hash, read_manifest
from tmnf.metrics.distortion import d1
from tmnf.networks import integer, prior
from tmnf.networks.network import Tensor
from tmnf.profiles.main import motion
from tmnf.profiles.main.settings import PRESETS

MANIFEST = read_manifest(SUITE)
HASHES = {entry.file: list(entry.frames) for entry in MANIFEST.valid}
RECORDS = {entry.file: list(entry.records) for entry in MANIFEST.valid if entry.records}
VERSION_1 = [entry.file.removesuffix(".bin") for entry in MANIFEST.valid if entry.version == 1]
STORED_STATES = ["group_latents", "paper_shapes", "sparse_mode", "y_saturated"]
BYTES_TOLERANCE = 0.03
DB_TOLERANCE = 0.1

ELSEWHERE = """
import json, pathlib, sys, threadpoolctl, tmnf
from tmnf.conformance.manifest import cloud_hash, read_manifest, records_hash
threads, folder = int(sys.argv[1]), pathlib.Path(sys.argv[2])
streams = {entry.file: (folder / entry.file).read_bytes() for entry in read_manifest(folder).valid}
clouds = {name: tmnf.decode_clouds(data, threads=threads) for name, data in streams.items()}
hashes = {name: [cloud_hash(cloud.points) for cloud in frames] for name, frames in clouds.items()}
records = {
    name: [records_hash(cloud.points, cloud.attributes) for cloud in frames]
    for name, frames in clouds.items() if any(cloud.attributes for cloud in frames)
}
heavy = [name for name in sys.modules if name.startswith(("torch", "numba", "scipy", "tmnf.encoder", "tmnf.fitting"))]
from suite.stored import replayed
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.writing import write_stream
same = {
    path.stem: replayed(path) == write_stream(parse_stream(streams[f"{path.stem}.bin"]).groups)
    for path in folder.glob("states/*.json")
}
kernels = [library.get("architecture") for library in threadpoolctl.threadpool_info()]
print(json.dumps([hashes, records, heavy, same, kernels]))
"""


@pytest.mark.parametrize(("threads", "kernel"), [(3, "Nehalem")])
def test_streams_give_their_hashes_and_states_their_units_on_any_kernel(threads, kernel):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "tools")))}
    environment |= {"OPENBLAS_CORETYPE": kernel}
    output = run_python("-c", ELSEWHERE, threads, SUITE, env=environment, check=True).stdout
    hashes, records, heavy_modules, same_units, kernels = json.loads(output)
    assert hashes == HASHES and records == RECORDS and heavy_modules == []
    assert same_units == dict.fromkeys(STORED_STATES, True)
    if kernel not in kernels:
        pytest.skip("this BLAS has no other kernel to switch to")


def stream(name):
    return (SUITE / f"{name}.bin").read_bytes()


def hashes_of(data):
    return list(map(cloud_hash, tmnf.decode_frames(data, threads=1)))


def decodes_to_its_hashes(name):
    try:
        return hashes_of(stream(name)) == HASHES[f"{name}.bin"]
    except tmnf.BitstreamError:
        return False


def gives_its_units(name):
    return replayed(SUITE / "states" / f"{name}.json") == write_stream(parse_stream(stream(name)).groups)


def test_the_files_of_version_1_are_those_that_were_released():
    paths = [SUITE / entry.file for entry in (*MANIFEST.valid, *MANIFEST.invalid) if entry.version == 1]
    paths += [SUITE / "states" / f"{name}.json" for name in STORED_STATES]
    digest = hashlib.sha256()
    for path in sorted(paths, key=lambda path: path.name):
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    for name in sorted(VERSION_1):
        digest.update("".join(HASHES[f"{name}.bin"]).encode())
    assert (len(paths), digest.hexdigest()) == (107, "d8040940ad0b9ec08cbae7f5d4f1a556458da8ca0241750fc150b5f61e6c1a92")


@pytest.mark.parametrize("name", VERSION_1)
def test_a_version_1_stream_gives_the_same_points_as_version_2_but_for_its_sparse_mode(name, monkeypatch):
    monkeypatch.setattr(Octree, "format_version", 1)
    rewrapped = write_stream(parse_stream(stream(name)).groups)
    assert rewrapped[:5] == b"TMNF\2" and hashes_of(rewrapped) == HASHES[f"{name}.bin"]


def test_the_recipes_that_start_from_states_give_their_bytes():
    faults = INVALID | INVALID_SCANS | INVALID_ATTRIBUTES
    recipes = FROM_STATES | {f"invalid_{name}": faults[name].stream for name in faults.keys() - FROM_A_LIBRARY}
    assert [name for name, make in recipes.items() if make() != stream(f"v2_{name}")] == []


def encodes_as_recorded(rate, recorded_points):
    data = ENCODES[rate]()
    source = sample(6 if rate in ("r05", "r06") else 8)
    then, now = (d1(source, points, 255).psnr for points in (recorded_points, tmnf.decode(data)))
    return abs(len(data) / len(stream(f"v2_{rate}")) - 1) <= BYTES_TOLERANCE and abs(now - then) <= DB_TOLERANCE


@pytest.mark.parametrize("rate", ["r01", "r02", "r03", "r04", "r05", "r06"])
def test_a_full_encode_stays_near_its_recorded_bytes_and_d1(rate):
    assert encodes_as_recorded(rate, tmnf.decode(stream(f"v2_{rate}")))


def networks_with_one_weight(change):
    """Return the suite's networks, with the heaviest weight of one context network's last layer changed."""
    networks = dict(prior.find_prior(SURFACES).networks)
    context = networks[False, prior.LOSSY_CONTEXT]
    *layers, last = context[Tensor.CHILD].layers
    weights = last.weights.copy()
    heaviest = np.abs(weights).argmax()
    weights[heaviest] = change(weights[heaviest])
    child = dataclasses.replace(context[Tensor.CHILD], layers=(*layers, dataclasses.replace(last, weights=weights)))
    return networks | {(False, prior.LOSSY_CONTEXT): {**context, Tensor.CHILD: child}}


@pytest.fixture
def other_default(tmp_path, monkeypatch):
    """Ship a second prior beside the suite's, make it the default, and give its prior_id."""
    data = prior.prior_bytes(networks_with_one_weight(np.negative))
    (tmp_path / "another.tmnp").write_bytes(data)
    shutil.copy(prior.SHIPPED / "surfaces.tmnp", tmp_path)
    monkeypatch.setattr(prior, "SHIPPED", tmp_path)
    monkeypatch.setattr(prior, "DEFAULT_PRIOR", tmp_path / "another.tmnp")
    return prior.prior_id_of(data)


def test_the_states_and_streams_of_version_1_do_not_depend_on_the_default_prior(other_default):
    assert parse_stream(tmnf.encode(sample(4), "lossless")).groups[0].header.prior_id == other_default != SURFACES
    assert all(map(gives_its_units, STORED_STATES))
    assert all(map(decodes_to_its_hashes, VERSION_1))


def test_the_groups_of_one_stream_may_name_two_priors(other_default, tmp_path):
    ball = slice_of(sphere(15), 2).with_fitted(sparse_lods=0)
    data = stream_of(MainState(SURFACES, [[ball]]), MainState(other_default, [[ball]]), first_frame=0)
    first, second = (frame.slices[0].octree for frame in parse_stream(data).frames)
    assert first != second and len(set(hashes_of(data))) == 1

    own = (tmp_path / "another.tmnp").rename(tmp_path / "own.prior")
    with pytest.raises(tmnf.BitstreamError, match=f"needs the prior {other_default:08x}"):
        tmnf.decode_frames(data)
    assert len(tmnf.decode_frames(data, prior=own)) == 2


def with_one_weight(monkeypatch, change):
    changed = prior.Prior(SURFACES, networks_with_one_weight(change))
    monkeypatch.setattr(prior, "parse_prior", lambda _: changed)


def rounding_to_nearest(monkeypatch):
    start = integer.Perceptron.__init__

    def with_halves(self, layers, bounds):
        start(self, layers, bounds)
        self._layers[-1][1][:] += 0.5

    monkeypatch.setattr(integer.Perceptron, "__init__", with_halves)


def motion_rounded_down(monkeypatch):
    def interpolate(self, vectors):
        return np.einsum("nc,nca->na", self.weights, vectors[self.rows]) >> self.weight_bits

    monkeypatch.setattr(motion.Lattice, "interpolate", interpolate)


@pytest.mark.parametrize("check", [decodes_to_its_hashes, gives_its_units])
@pytest.mark.parametrize(
    "change",
    [lambda patch: with_one_weight(patch, lambda weight: weight + 1), rounding_to_nearest, motion_rounded_down],
)
def test_the_exact_checks_notice_the_smallest_change(check, change, monkeypatch):
    assert check("group_latents")
    change(monkeypatch)
    assert not check("group_latents")


def test_the_exact_checks_notice_sums_in_binary32(monkeypatch):
    monkeypatch.setattr(integer, "exact_type", lambda _: np.float32)
    assert not decodes_to_its_hashes("y_saturated") and not gives_its_units("y_saturated")


@pytest.mark.parametrize(
    ("constant", "value", "name"),
    [
        ("sparse._LEAST_LEARNING_PARENTS", 2048, "v2_sparse_learning"),
        ("sparse_inputs._FAR", 2047, "v2_sparse_far_neighbours"),
        ("sweep.coding._EAGER_BATCHES", 15, "v2_sweep_pulses"),
        ("sweep.rings.LAG", 2, "v2_sweep_reference"),
    ],
)
def test_the_suite_notices_another_constant_in_an_adaptive_mode(constant, value, name, monkeypatch):
    monkeypatch.setattr(f"tmnf.profiles.main.{constant}", value)
    assert not decodes_to_its_hashes(name)


def test_the_suite_notices_an_exact_model_that_learns_from_every_batch(monkeypatch):
    monkeypatch.setattr("tmnf.attributes.exact.model._EAGER_BATCHES", 10**9)
    with pytest.raises(tmnf.BitstreamError, match=r"^attribute_"):
        tmnf.decode_cloud(stream("v2_exact_duplicates"), threads=1)


def test_the_suite_notices_a_lossy_model_without_its_post_filter(monkeypatch):
    monkeypatch.setattr("tmnf.attributes.lossy.decoder.filtered", lambda values, *_: values)
    assert tmnf.decode_cloud(stream("v2_lossy_unfiltered"), threads=1).attributes
    with pytest.raises(tmnf.BitstreamError, match=r"^attribute_hash"):
        tmnf.decode_cloud(stream("v2_lossy_filtered"), threads=1)


def test_the_tolerance_notices_a_search_of_one_round(monkeypatch):
    monkeypatch.setitem(PRESETS, "medium", PRESETS["medium"]._replace(search_rounds=1))
    assert not encodes_as_recorded("r03", tmnf.decode(stream("v2_r03")))


def test_the_tolerance_notices_latents_rounded_down(monkeypatch):
    monkeypatch.setattr("tmnf.profiles.main.encoding.fitting.np", type("Floor", (), vars(np) | {"rint": np.floor}))
    assert not encodes_as_recorded("r04", tmnf.decode(stream("v2_r04")))
