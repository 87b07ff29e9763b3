"""Each setting belongs to a profile or a tool, and one that would have no effect is an error."""

import re

import pytest
from codec_bench import ROOT

from tmnf.cli import enc
from tmnf.encoder.config import AnySettings, effective, load_config
from tmnf.errors import TmnfError
from tmnf.harness.condition import load_condition
from tmnf.profiles.main.settings import MainSettings
from tmnf.settings import overrides_of, parse_yaml


@pytest.mark.parametrize(
    ("files", "overrides", "reason"),
    [
        (["r03"], {"rate_loss": False}, "belongs to the paper profile"),
        (["r03", "paper/m0"], {}, "paper/m0: rate_loss would have no effect"),
        (["paper/r01"], {"lagrangian": 3}, "belongs to the main profile"),
        (["paper/r01"], {"target_bpp": 0.1}, "belongs to the main profile"),
        (["r03"], {"latent_quality": 9}, "no latents are sent"),
        (["r03"], {"latent_refinement": False}, "no latents are sent"),
        (["r04"], {"preset": "fast", "weight_update": True}, "fast preset"),
        (["r03"], {"attribute_qp": 30}, "attribute_coding is none; add a config such as colour/r03"),
        ([], {"geometry_only": True, "attribute_qp": 30}, "geometry_only drops"),
        (["lossless"], {"stretch": 64}, "lossless"),
        (["lossless"], {"latents": True}, "lossless"),
        (["lossless"], {"lagrangian": 3}, "lossless"),
        ([], {"target_psnr": 70, "lagrangian": 3}, "target_psnr replaces it"),
        ([], {"max_error": 1, "voxel_size": 2}, "max_error chooses the grid"),
    ],
)
def test_a_setting_without_effect_is_refused(files, overrides, reason):
    with pytest.raises(TmnfError, match=reason):
        load_config(files, overrides)


def test_a_later_layer_may_switch_a_tool_off_or_on():
    assert load_config(["r06", "r01", "r03"]) == load_config(["r03"]) == MainSettings(attribute_coding="none")
    assert load_config(["r01", "lossless"]) == load_config(["lossless"])
    assert load_config(["r04"], {"latents": False}).latents is False
    assert load_config(["r04", "paper/r01"]) == load_config(["paper/r01"])
    assert load_config(["paper/m0", "paper/r02"]).rate_loss is False
    assert load_config(["lossless"], {"max_error": 2}).max_error == 2


@pytest.mark.parametrize("name", ["r01", "r04", "lossless", "paper/r02"])
@pytest.mark.parametrize("preset", ["fast", "medium"])
def test_the_effective_settings_can_be_given_again(name, preset):
    settings = load_config([name], {"preset": preset})
    assert load_config([effective(settings)]) == settings and settings.device == "cpu"


def test_the_shipped_conditions_have_no_setting_without_effect():
    for name in ("tools", "paper-ablation", "demo", "lossless"):
        condition = load_condition([name])
        for codec_name, rates in condition.run.items():
            codec = condition.codecs[codec_name]
            for rate in (codec.rates if rates == "all" else rates) if "tmnf.cli.enc" in codec.encode else ():
                words = [
                    re.sub(r"\{\w+\}", "1", word.replace("{cfg}", str(ROOT / "cfg"))) for word in codec.encoder(rate)
                ]
                args = enc.make_parser().parse_args(words[words.index("tmnf.cli.enc") + 1 :])
                load_config(args.config, overrides_of(vars(args), AnySettings))


def test_numbers_are_decimal():
    values = parse_yaml("[0536, 0958, -007, 1_000, 1.5e+3, 0.5, 1:30, 0x1F, .inf]", "test")
    assert values == [536, 958, -7, 1000, 1500.0, 0.5, "1:30", "0x1F", float("inf")]
    assert load_config([parse_yaml("first_frame: 0536", "test")]).first_frame == 536


def test_the_shipped_sequences_name_their_frames():
    for name in ("longdress", "loot", "redandblack", "soldier"):
        assert f"{name}_vox10_" in load_config([f"sequences/{name}", "r01"]).input


def test_the_manual_explains_each_setting():
    table = (ROOT / "docs" / "codec.md").read_text("utf-8").split("## Settings")[1].split("\n## ")[0]
    assert set(re.findall(r"^\| `(\w+)` \|", table, re.M)) == set(AnySettings.__struct_fields__)
