"""The three checks on hashes, and that each of them notices one changed weight or rounding."""

import json
import os

import numpy as np
import pytest
from codec_bench import SUITE, run_python, sample

import tmnf
from suite import states, valid
from tmnf.conformance.manifest import cloud_hash, read_manifest
from tmnf.decoder import stream as decoder
from tmnf.metrics.distortion import d1
from tmnf.networks import network
from tmnf.networks.network import CONTEXT, Tensor
from tmnf.networks.prior import DEFAULT_PRIOR, load_prior
from tmnf.profiles.main import motion
from tmnf.profiles.main.encoding import group as main_profile

HASHES = {entry.file: list(entry.frames) for entry in read_manifest(SUITE).valid}
BYTES_TOLERANCE, DB_TOLERANCE = 0.03, 0.1

ELSEWHERE = """
import json, pathlib, sys, threadpoolctl, tmnf
from tmnf.conformance.manifest import cloud_hash, read_manifest
threads, folder = int(sys.argv[1]), pathlib.Path(sys.argv[2])
streams = {entry.file: (folder / entry.file).read_bytes() for entry in read_manifest(folder).valid}
hashes = {name: list(map(cloud_hash, tmnf.decode_frames(data, threads=threads))) for name, data in streams.items()}
heavy = [name for name in sys.modules if name.startswith(("torch", "numba", "scipy", "tmnf.encoder", "tmnf.fitting"))]
from suite.states import State
states = {path.stem: State.from_json(path.read_bytes()) for path in folder.glob("states/*.json")}
same = {name: state.write() == streams[f"{name}.bin"] for name, state in states.items()}
print(json.dumps([hashes, heavy, same, [library.get("architecture") for library in threadpoolctl.threadpool_info()]]))
"""


@pytest.mark.parametrize(("threads", "kernel"), [(1, None), (3, "Sandybridge"), (2, "Nehalem")])
def test_streams_give_their_hashes_and_states_their_bytes_on_any_kernel(threads, kernel):
    environment = (
        os.environ | {"PYTHONPATH": str(SUITE.parent / "tools")} | ({"OPENBLAS_CORETYPE": kernel} if kernel else {})
    )
    output = run_python("-c", ELSEWHERE, threads, SUITE, env=environment, check=True).stdout
    hashes, heavy_modules, same_bytes, kernels = json.loads(output)
    assert hashes == HASHES and heavy_modules == []
    assert same_bytes == dict.fromkeys(valid.STORED_STATES, True)
    if kernel and kernel not in kernels:
        pytest.skip("this BLAS has no other kernel to switch to")


def decodes_to_its_hashes(name):
    try:
        return list(map(cloud_hash, tmnf.decode_frames((SUITE / f"{name}.bin").read_bytes()))) == HASHES[f"{name}.bin"]
    except tmnf.BitstreamError:
        return False


def writes_its_bytes(name):
    state = states.State.from_json((SUITE / "states" / f"{name}.json").read_bytes())
    return state.write() == (SUITE / f"{name}.bin").read_bytes()


def encodes_as_recorded(rate):
    recorded, data = (SUITE / f"{rate}.bin").read_bytes(), tmnf.encode(sample(8), rate)
    then, now = (d1(sample(8), points, 255).psnr for points in (RECORDED_POINTS[rate], tmnf.decode(data)))
    return abs(len(data) / len(recorded) - 1) <= BYTES_TOLERANCE and abs(now - then) <= DB_TOLERANCE


RECORDED_POINTS = {rate: tmnf.decode((SUITE / f"{rate}.bin").read_bytes()) for rate in ("r01", "r02", "r03", "r04")}


@pytest.mark.parametrize("rate", RECORDED_POINTS)
def test_a_full_encode_stays_near_its_recorded_bytes_and_d1(rate):
    assert encodes_as_recorded(rate)


def with_one_weight(monkeypatch, change):
    prior = load_prior(DEFAULT_PRIOR)
    weights = prior.of_a_frame(False, 2)[CONTEXT][Tensor.CHILD].layers[-1].weights
    heaviest = np.abs(weights).argmax()
    weights[heaviest] = change(weights[heaviest])
    for module, name in [(decoder, "find_prior"), (states, "load_prior"), (main_profile, "load_prior")]:
        monkeypatch.setattr(module, name, lambda *_: prior)


def rounding_to_nearest(monkeypatch):
    start = network.Perceptron.__init__

    def with_halves(self, layers, bounds):
        start(self, layers, bounds)
        self._layers[-1][1][:] += 0.5

    monkeypatch.setattr(network.Perceptron, "__init__", with_halves)


def motion_rounded_down(monkeypatch):
    def interpolate(self, vectors):
        return np.einsum("nc,nca->na", self.weights, vectors[self.rows]) >> self.weight_bits

    monkeypatch.setattr(motion.Lattice, "interpolate", interpolate)


@pytest.mark.parametrize("check", [decodes_to_its_hashes, writes_its_bytes])
@pytest.mark.parametrize(
    "change",
    [lambda patch: with_one_weight(patch, lambda weight: weight + 1), rounding_to_nearest, motion_rounded_down],
)
def test_the_exact_checks_notice_the_smallest_change(check, change, monkeypatch):
    assert check("group_latents")
    change(monkeypatch)
    assert not check("group_latents")


def test_the_exact_checks_notice_sums_in_binary32(monkeypatch):
    monkeypatch.setattr(network, "exact_type", lambda _: np.float32)
    assert not decodes_to_its_hashes("y_saturated") and not writes_its_bytes("y_saturated")


def test_the_tolerance_notices_a_weight_of_the_wrong_sign(monkeypatch):
    with_one_weight(monkeypatch, np.negative)
    assert not encodes_as_recorded("r03")


def test_the_tolerance_notices_latents_rounded_down(monkeypatch):
    monkeypatch.setattr("tmnf.profiles.main.encoding.fitting.np", type("Floor", (), vars(np) | {"rint": np.floor}))
    assert not encodes_as_recorded("r04")
