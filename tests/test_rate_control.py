import itertools
import json
import re

import numpy as np
import pytest
from codec_bench import sample

import tmnf
from tmnf.cli import enc
from tmnf.encoder.rate_control import search_rate_table
from tmnf.metrics.distortion import d1
from tmnf.profiles.main.encoding.rate_table import PSNR, RATE_TABLE
from tmnf.profiles.main.settings import MainSettings


@pytest.mark.parametrize("bpp", [0.11])
def test_a_rate_is_met_within_3_percent(bpp):
    assert 8 * len(tmnf.encode(sample(7), target_bpp=bpp)) / len(sample(7)) == pytest.approx(bpp, rel=0.03)


@pytest.mark.parametrize(("bits", "psnr"), [(8, 54.5), (7, 55.5), (6, 57.0)])
def test_a_d1_is_met_within_a_tenth_of_a_decibel(bits, psnr):
    decoded = tmnf.decode(tmnf.encode(sample(bits), target_psnr=psnr))
    assert d1(sample(bits), decoded, 2**bits - 1).psnr == pytest.approx(psnr, abs=0.1)


def test_a_sparse_cloud_meets_a_target_too():
    source = np.random.default_rng(0).integers(4096, size=(300, 3))
    assert d1(source, tmnf.decode(tmnf.encode(source, target_psnr=68)), 4095).psnr == pytest.approx(68, abs=0.1)


def as_usual(settings):
    """A model of an encoder that is as the rate table expects."""
    (segment,) = (f for f in RATE_TABLE if (f.leaf_size_log2, f.latents) == (settings.leaf_size_log2, settings.latents))
    entries = segment.entries
    slope = (entries[-1].psnr - entries[0].psnr) / np.log(entries[-1].lagrangian / entries[0].lagrangian)
    return entries[0].psnr + slope * np.log(settings.lagrangian / entries[0].lagrangian)


@pytest.mark.parametrize(
    ("model", "usual_trials"),
    [
        (as_usual, 3),
        (lambda settings: 0.7 * as_usual(settings) + 19.5, 4),
        (lambda settings: as_usual(settings) + 0.1 * np.sin(1e4 * settings.lagrangian), 4),
        (lambda settings: 78 - 4 * np.log(1 + settings.lagrangian), 7),  # a quantised cloud
    ],
)
def test_every_target_is_met_in_few_trials_on_models_of_an_encoder(model, usual_trials):
    counts = []
    for target in np.arange(62, 74, 0.07):
        tried = []
        miss = search_rate_table(
            lambda settings: tried.append(settings) or model(settings) - target,  # noqa: B023
            MainSettings(),
            PSNR,
            target,
        )
        assert abs(miss) <= 0.1 and miss == model(tried[-1]) - target
        counts.append(len(tried))
    assert np.mean(counts) < usual_trials


def test_the_summary_has_the_settings_that_give_the_stream_again(tmp_path, capsys):
    assert enc.main(["--target-psnr", "58.5", "--json", "-b", str(tmp_path / "s.bin")]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["d1_psnr"] == pytest.approx(58.5, abs=0.1)
    assert tmnf.encode(sample(8), summary["config"]) == (tmp_path / "s.bin").read_bytes()


def test_a_target_out_of_reach_names_the_nearest():
    with pytest.raises(tmnf.TmnfError, match="no lossy setting meets the target") as error:
        tmnf.encode(sample(6), target_bpp=0.001)
    assert 0.05 < float(re.search(r"nearest gave (\S+) bpp", str(error.value))[1]) < 0.2


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"target_psnr": 60}, "only one"), ({"preset": "fast"}, "medium or slow"), ({"profile": "paper"}, "main profile")],
)
def test_settings_that_cannot_meet_a_target_are_refused(settings, message):
    with pytest.raises(tmnf.TmnfError, match=message):
        tmnf.encode(sample(6), target_bpp=0.1, **settings)


@pytest.mark.parametrize("axis", [0, 1])
def test_the_rate_table_rises_and_has_no_gap(axis):
    places = [segment.usual(axis) for segment in RATE_TABLE]
    assert all(each == sorted(set(each)) for each in places)
    assert all(lower[0] < higher[0] <= lower[-1] for lower, higher in itertools.pairwise(places))
