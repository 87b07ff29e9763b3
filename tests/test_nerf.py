import contextlib
import io
import itertools
import json
import re
import shutil
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs
from PIL import Image

import tmnf
from tmnf.baked.reading import parse_baked, read_baked
from tmnf.baked.writing import baked_bytes
from tmnf.cli import dec, enc, nerf
from tmnf.cloud.ply import read_ply
from tmnf.metrics.compare import compare
from tmnf.metrics.options import Options
from tmnf.nerf.config import NerfConfig, load_config
from tmnf.nerf.demo import BALLS, FLOOR
from tmnf.nerf.jobs import fit_scene
from tmnf.nerf.photos import find_photos
from tmnf.progress import silent

STORED = Path(__file__).parent / "data"


def run(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert nerf.main([*map(str, arguments), "--json"]) == 0
    return json.loads(output.getvalue())


@pytest.fixture(scope="module")
def fitted(balls):
    return run("fit", balls / "photos", "-c", "demo", "--steps", 400, "-o", balls / "balls.field")


def test_a_fit_reaches_the_held_out_views_and_reports_what_its_file_renders(balls, fitted, tmp_path):
    assert fitted["steps"] == 400 and fitted["field"]["psnr"] > 30 and not list(balls.glob("*.checkpoint"))
    rendered, errors = run("render", fitted["output"], "-o", tmp_path / "%d.png"), []
    for index in range(6):
        photo = np.asarray(Image.open(balls / "photos" / "test" / f"r_{index}.png")) / 255
        on_white = photo[..., :3] * photo[..., 3:] + 1 - photo[..., 3:]
        errors.append(np.mean((np.asarray(Image.open(tmp_path / f"{index}.png")) / 255 - on_white) ** 2))
    assert rendered["field"]["psnr"] == fitted["field"]["psnr"]
    assert fitted["field"]["psnr"] == pytest.approx(np.mean(-10 * np.log10(errors)), abs=0.05)


def test_a_baked_scene_is_as_good_as_its_field_and_holds_nothing_unseen(balls, fitted, tmp_path):
    baked = run("bake", fitted["output"], "--steps", 40, "-o", tmp_path / "s.tmns")
    assert (
        baked["baked"]["psnr"] > fitted["field"]["psnr"] - 1 and baked["bytes"] == (tmp_path / "s.tmns").stat().st_size
    )
    assert run("render", baked["output"], "--scene", balls / "photos")["baked"]["psnr"] == baked["baked"]["psnr"]
    scene, (centre, radius, _) = read_baked(tmp_path / "s.tmns"), BALLS[0]
    depths = (
        np.linalg.norm(scene.parameters.origin + scene.parameters.voxel_size * scene.voxels - centre, axis=1) / radius
    )
    core, shell = (depths < 0.3).sum() / 0.3**3, ((depths > 0.8) & (depths < 1)).sum() / (1 - 0.8**3)
    assert core < 0.4 * shell
    assert scene.parameters.orbit.target == pytest.approx((0, 0, 0), abs=1e-6)
    assert scene.parameters.orbit.up == pytest.approx((0, 0, 1), abs=1e-3)


def gaps_to_the_surfaces(summary, cloud):
    points = summary["origin"] + summary["voxel_size"] * cloud.points
    return np.abs(
        [*(np.linalg.norm(points - centre, axis=1) - radius for centre, radius, _ in BALLS), points[:, 2] - FLOOR]
    )


def test_the_exported_cloud_lies_on_the_surfaces_has_their_colours_and_is_coded_as_it_is(fitted, tmp_path, capsys):
    summary, cloud = run("export", fitted["output"], "-o", tmp_path / "s.ply"), read_ply(tmp_path / "s.ply")
    gaps = gaps_to_the_surfaces(summary, cloud)
    assert len(cloud.points) > 2000 and np.median(gaps.min(axis=0)) < 0.06
    red, blue = (
        np.median([cloud.attributes[c][gaps.argmin(axis=0) == ball] for c in ("red", "blue")], axis=1)
        for ball in (0, 1)
    )
    assert red[0] > 2 * red[1] and blue[1] > 2 * blue[0]
    assert enc.main(["-c", "lossless", "-i", str(tmp_path / "s.ply"), "--json"]) == 0
    coded = json.loads(capsys.readouterr().out)
    assert (coded["voxel_size"], coded["merged_points"], coded["d1_psnr"]) == (None, 0, None)


def test_an_exported_cloud_keeps_its_colour_through_the_codec_with_no_config(tmp_path):
    source, stream, decoded = (str(tmp_path / name) for name in ("s.ply", "s.bin", "dec.ply"))
    options = run("export", STORED / "v1.field", "--bit-depth", 6, "-o", source)["view_with"]
    assert options == f"--up=z --azimuth={round(137.5 * 20) % 360 - 360} --elevation=34"  # the middle camera's
    assert enc.main(["-i", source, "-b", stream]) == 0
    assert dec.main(["-b", stream, "-o", decoded]) == 0
    assert min(each.std() for each in read_ply(Path(source)).attributes.values()) > 30
    assert min(each.psnr for each in compare(source, decoded, Options(peak=63, colour=True)).colour.channels) > 30


def test_an_interrupted_fit_resumes_and_gives_the_same_field(balls, tmp_path, monkeypatch):
    config = load_config(["demo"], {"steps": 80, "rays": 128, "minutes": None, "held_out_views": 1})
    fit_scene(balls / "photos", tmp_path / "whole", config, silent)
    monkeypatch.setattr("tmnf.fitting.checkpoints.CHECKPOINT_SECONDS", 0)
    shares = []

    def interrupt(step, done=None):
        if step == "fitting" and done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_scene(balls / "photos", tmp_path / "resumed", config, interrupt)
    assert not (tmp_path / "resumed").exists()
    fit_scene(balls / "photos", tmp_path / "resumed", config, lambda step, done=None: shares.append((step, done)))
    assert min(done for step, done in shares if step == "fitting") > 0.5
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()


def test_the_sparsity_loss_empties_space(balls, tmp_path):
    short = "fit", balls / "photos", "-c", "demo", "--steps", 60, "--set", "rays=256", "-o", tmp_path / "s"
    short += "--downscale", 2
    run(*short, "--set", "sparsity=1")
    assert nerf.main(["export", str(tmp_path / "s"), "-o", str(tmp_path / "s.ply")]) == 1
    run(*short)
    assert run("export", tmp_path / "s", "-o", tmp_path / "s.ply")["points"] > 150


def test_the_published_form_learns_without_a_grid_and_is_not_baked(balls, tmp_path, capsys):
    small = [f"--set={each}" for each in "width=32 coarse_width=16 coarse_samples=8 fine_samples=8 rays=256".split()]
    command = "fit", balls / "photos", "-c", "published", *small, "--set", "learning_rate=0.01", "-o", tmp_path / "s"
    assert run(*command, "--steps", 100)["field"]["psnr"] > run(*command, "--steps", 1)["field"]["psnr"] + 3
    assert nerf.main(["bake", str(tmp_path / "s"), "-o", str(tmp_path / "s.tmns")]) == 1
    assert "--set deferred=true" in capsys.readouterr().err


def test_the_background_of_opaque_photographs_is_found(balls, tmp_path):
    scene = shutil.copytree(balls / "photos", tmp_path / "photos")
    for path in scene.glob("*/*.png"):
        Image.alpha_composite(Image.new("RGBA", (48, 48), (0, 51, 0)), Image.open(path)).convert("RGB").save(path)
    summary = run("fit", scene, "-c", "demo", "--steps", 80, "-o", tmp_path / "s")
    assert summary["config"]["background"] == [0, 0.2, 0] and not summary["config"]["surroundings"]
    assert summary["field"]["psnr"] > 20


def in_a_painted_room(balls, folder):
    """Copy the scene, and put the wall of a sphere of radius 7 behind each photograph."""
    scene = shutil.copytree(balls / "photos", folder / "photos")
    for path, camera, *_ in itertools.chain(*find_photos(scene, 1, 25)[:2]):
        directions = camera.directions()
        nearest = -directions @ camera.position
        distances = nearest + np.sqrt(nearest**2 + 7**2 - camera.position @ camera.position)
        wall = 128 + 100 * np.sin(1.5 * (camera.position + distances[:, None] * directions))
        behind = Image.fromarray(wall.astype(np.uint8).reshape(48, 48, 3)).convert("RGBA")
        Image.alpha_composite(behind, Image.open(path)).convert("RGB").save(path)
    return scene


def test_surroundings_are_modelled_and_stay_out_of_the_exported_cloud_and_the_baked_scene(balls, tmp_path):
    short = "-c", "demo", "--downscale", 2, "--steps", 250, "--set", "rays=256", "--set", "coarse_samples=24"
    fitted = run("fit", in_a_painted_room(balls, tmp_path), *short, "-o", tmp_path / "s.field")
    assert fitted["config"]["surroundings"] and fitted["field"]["psnr"] > 22
    exported = run("export", fitted["output"], "-o", tmp_path / "s.ply")
    gaps = gaps_to_the_surfaces(exported, read_ply(tmp_path / "s.ply")).min(axis=0)
    assert len(gaps) > 500 and np.mean(gaps < 0.2) > 0.9
    baked = run("bake", fitted["output"], "--steps", 2, "-o", tmp_path / "s.tmns")
    assert baked["baked"]["psnr"] > baked["field"]["psnr"] - 3 and "keeps to its cube" in baked["notes"][0]
    assert run("render", baked["output"], "--scene", tmp_path / "photos")["baked"]["psnr"] == baked["baked"]["psnr"]
    scene = read_baked(tmp_path / "s.tmns")
    places = scene.parameters.origin + scene.parameters.voxel_size * scene.voxels
    assert np.abs(places).max() < fitted["config"]["radius"] + 2 * scene.parameters.voxel_size


def test_the_time_limit_ends_a_fit(balls, tmp_path):
    summary = run("fit", balls / "photos", "-c", "demo", "--steps", 10**7, "--minutes", 0.005, "-o", tmp_path / "s")
    assert summary["seconds"] >= 0.3 and 0 < summary["steps"] < 10**4


def test_files_of_format_version_1_still_give_their_pictures(balls):
    field, baked = (run("render", STORED / name, "--scene", balls / "photos") for name in ("v1.field", "v1.tmns"))
    assert (field["field"]["psnr"], baked["baked"]["psnr"]) == pytest.approx((32.085, 32.275), abs=0.03)


def test_a_damaged_or_later_baked_scene_is_refused():
    data = (STORED / "v1.tmns").read_bytes()
    for damaged in (data[:7], data[:-1], data[:500] + bytes([data[500] ^ 1]) + data[501:]):
        with pytest.raises(tmnf.TmnfError, match="damaged"):
            parse_baked(damaged)
    scene = parse_baked(data)
    with pytest.raises(tmnf.TmnfError, match="camera is not usable"):
        parse_baked(
            baked_bytes(replace(scene, parameters=structs.replace(scene.parameters, origin=(np.nan, 0.0, 0.0))))
        )
    with pytest.raises(tmnf.TmnfError, match="version 2 needs a later TMNF"):
        parse_baked(data[:4] + struct.pack("<H", 2) + data[6:])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export {stored}/v1.tmns -o {tmp}/s.ply", "not a field"),
        ("render {stored}/v1.tmns", "--scene"),
        ("bake {stored}/v1.field -o {tmp}/s.tmns", "no longer here"),
        ("export {stored}/v1.field -o {stored}/v1.field", "also an input"),
        ("render {stored}/v1.field --scene {photos} -o {photos}/test/r_%d.png", "also an input"),
        ("export {stored}/v1.field --bit-depth 10 -o {tmp}/s.ply", "give at most 8"),
        ("demo -o {photos}", "not empty"),
        ("fit {photos} -o {tmp}/s --set step=3", "did you mean 'steps'"),
    ],
)
def test_mistakes_get_one_line(balls, tmp_path, capsys, command, message):
    assert (
        nerf.main([word.format(stored=STORED, tmp=tmp_path, photos=balls / "photos") for word in command.split()]) == 1
    )
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_the_manual_lists_every_setting():
    table = (
        (STORED.parent.parent / "docs" / "nerf.md").read_text("utf-8").partition("## Settings")[2].partition("\n## ")[0]
    )
    assert tuple(re.findall(r"^\| `(\w+)` \|", table, re.M)) == NerfConfig.__struct_fields__
