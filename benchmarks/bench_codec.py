import numpy as np
import pytest
import torch

import tmnf
from tmnf.encoder.config import load_config
from tmnf.geometry import morton
from tmnf.harness.condition import load_condition
from tmnf.parallel import start_workers
from tmnf.profiles.main.settings import PRESETS
from tmnf.profiles.paper.architecture import Architecture
from tmnf.profiles.paper.encoding.fit import Fit
from tmnf.profiles.paper.encoding.targets import squared_distances

RATES = [
    pytest.param(rate, marks=[pytest.mark.large] * (rate in ("r03", "lossless")))
    for rate in ("r01", "r02", "r03", "r04", "r05", "r06", "lossless")
]
PAPER_RATES = ("r01", "r02", "r03", "r04")
MOST_PAPER_CUBES = 1000


def trisoup(cloud, program):
    """The encoder's and the decoder's command for G-PCC trisoup r04, as the test conditions have them."""
    codec = load_condition(["intra"]).codecs["gpcc-trisoup"]
    names = {"input": cloud.ply, "bitstream": cloud.folder / "gpcc.bin", "first_frame": 0, "frames": 1}
    names |= dict.fromkeys(["reconstruction", "decoded"], cloud.folder / "gpcc.ply")
    return (
        [program("--tmc3"), *(word.format(**names) for word in words[1:])]
        for words in (codec.encoder("r04"), codec.decode)
    )


@pytest.mark.large
@pytest.mark.long
def bench_tmc3_encode(timed, cloud, program):
    timed(*next(trisoup(cloud, program)))


@pytest.mark.large
def bench_tmc3_decode(timed, cloud, program):
    _, command = trisoup(cloud, program)
    if not (cloud.folder / "gpcc.bin").exists():
        pytest.skip("needs bench_tmc3_encode")
    timed(*command)


@pytest.mark.long
@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("rate", RATES)
def bench_enc(timed, cloud, rate, preset):
    outputs = "-b", cloud.folder / f"{rate}.bin", "-o", cloud.folder / f"{rate}.ply"
    timed("tmnf-enc", "-c", rate, "--preset", preset, "-i", cloud.ply, *outputs, peer="tmc3_encode")


@pytest.mark.parametrize("rate", RATES)
def bench_dec(timed, cloud, rate):
    timed("tmnf-dec", "-b", cloud.coded(rate)[0], "-o", "decoded.ply", peer="tmc3_decode")


@pytest.mark.long
def bench_enc_to_a_target(timed, cloud):
    bpp = 1.2 * 8 * cloud.coded("r03")[0].stat().st_size / len(cloud.points)
    timed("tmnf-enc", "--target-bpp", bpp, "-i", cloud.ply, peer="tmc3_encode")


@pytest.mark.long
def bench_python_encode(timed, cloud):
    timed(lambda: tmnf.encode(cloud.points, "r03", preset="fast"), peer="tmc3_encode")


def bench_python_decode(timed, cloud):
    timed(tmnf.decode, cloud.coded("r03")[0].read_bytes(), peer="tmc3_decode")


@pytest.mark.long
def bench_python_encode_two_frames(timed, cloud):
    frames = [cloud.points, cloud.points + np.array([3, 1, 0])]
    timed(lambda: tmnf.encode_frames(frames, "r03", preset="fast"), peer="tmc3_encode")


@pytest.mark.long
def bench_enc_to_a_largest_error(timed, cloud):
    timed("tmnf-enc", "--max-error", 2, "-i", cloud.ply, peer="tmc3_encode")


def paper_keys(cloud):
    """The paper profile's work goes with the cubes, and not with the points. This is about a frame of 8iVFB's."""
    keys = morton.nodes_of(cloud.points)
    return keys[keys >> 15 <= morton.ancestors(keys, 5)[:MOST_PAPER_CUBES][-1]]


@pytest.mark.parametrize("phase", [0, 1, 2])
@pytest.mark.parametrize("rate", PAPER_RATES)
def bench_paper_step(timed, cloud, rate, phase):
    """A preset only scales the number of steps."""
    config, keys = load_config([f"paper/{rate}"]), paper_keys(cloud)
    with start_workers() as workers:
        distances = squared_distances(keys, config.leaf_size_log2, workers)
    shape = Architecture(config.latent_size_log2, config.latent_channels, config.channels)
    fit = Fit(shape, distances, config, torch.device("cpu"))
    rows = next(rows for at, _, rows in fit.schedule() if at == phase)
    timed(fit.train, phase, 0.5, rows)


@pytest.mark.long
@pytest.mark.parametrize("rate", PAPER_RATES)
def bench_paper_decode(timed, cloud, rate):
    """Of a stream that was hardly fitted, which takes as long to decode as any."""
    points = morton.to_points(paper_keys(cloud))
    timed(tmnf.decode, tmnf.encode(points, f"paper/{rate}", steps=[200, 50, 50], preset="fast", mode_decision=False))
