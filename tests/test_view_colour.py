"""The viewer draws colour, reflectance and colour error, and reports the encoder's figures for them."""

import json

import numpy as np
import pytest
from codec_bench import sample
from view_bench import SIDE, covered, painted, shown, still

import tmnf
from tmnf.cli import enc, view
from tmnf.cloud.cloud import COLOURS, Cloud
from tmnf.cloud.formats import write_cloud
from tmnf.decoder import stream
from tmnf.parallel import Workers
from tmnf.view.cells import cells_of
from tmnf.view.colours import GREYS, Colouring, colour_errors

POINTS = sample(6)
UPPER, LOWER = (200, 30, 90), (10, 140, 250)
TWO_COLOURS = np.where(POINTS[:, 1:2] > 32, UPPER, LOWER).astype(np.uint8)


def columns(colours):
    return dict(zip(COLOURS, colours.T, strict=True))


def colours_in(picture):
    return set(map(tuple, picture[covered(picture)].tolist()))


@pytest.mark.parametrize(("kind", "scale"), [("u1", 1), ("u2", 1), ("u2", 257), ("f4", 1 / 255), ("f8", 1)])
def test_colours_of_any_type_are_drawn_unchanged(tmp_path, kind, scale):
    attributes = columns((TWO_COLOURS * float(scale)).astype(kind))
    write_cloud(tmp_path / "in.ply", POINTS, attributes)
    (tmp_path / "s.bin").write_bytes(tmnf.encode(POINTS, "lossless", attributes=attributes, preset="fast"))
    picture = still(tmp_path, tmp_path / "s.bin", "--reference", tmp_path / "in.ply")
    assert colours_in(picture) == {UPPER, LOWER} and np.array_equal(picture[:, :SIDE], picture[:, SIDE:])
    assert tuple(picture[covered(picture)][0]) == UPPER


def test_a_coding_error_does_not_change_the_scale_of_colour():
    source = np.array([[0, 100, 255]], np.uint16).repeat(3, axis=0).T
    clouds = [Cloud(np.zeros((3, 3)), columns(each)) for each in (source, source + 1, source * 257)]
    drawn = Colouring.of(clouds[0].attributes, {}).colours(clouds)
    assert [each[:, 0].tolist() for each in drawn] == [[0, 100, 255], [1, 101, 255], [0, 100, 255]]


def test_reflectance_is_spread_over_its_usual_range_whatever_a_few_values_are(tmp_path):
    values = np.linspace(0.2, 0.3, len(POINTS), dtype=np.float32)
    values[:9] = [1e4, np.nan, np.inf] * 3
    write_cloud(tmp_path / "in.ply", POINTS, {"reflectance": values})
    picture = still(tmp_path, tmp_path / "in.ply")
    greys = picture[covered(picture)]
    assert not np.ptp(greys, axis=1).any() and len(np.unique(greys)) > 50
    assert GREYS[0] <= greys.min() < GREYS[0] + 40 and GREYS[1] - 40 < greys.max() <= GREYS[1]


@pytest.mark.parametrize("unset", [0, 255])
def test_fields_that_were_never_set_are_not_drawn(tmp_path, unset):
    blank = columns(np.full(POINTS.shape, unset, np.uint8)) | {"intensity": np.zeros(len(POINTS), np.uint16)}
    write_cloud(tmp_path / "blank.ply", POINTS, blank)
    write_cloud(tmp_path / "bare.ply", POINTS)
    assert np.array_equal(still(tmp_path, tmp_path / "blank.ply"), still(tmp_path, tmp_path / "bare.ply"))
    assert Colouring.of(blank | {"intensity": POINTS[:, 0]}, {}).attribute.name == "intensity"


def test_a_cell_has_the_mean_colour_of_its_points():
    points = np.array([[0, 0, 0], [1, 1, 0], [1, 1, 0], [4, 0, 0]], float)
    colours = np.array([[255, 0, 10], [255, 30, 20], [255, 60, 90], [1, 2, 3]], np.uint8)
    assert cells_of(points, colours, 2, Workers()).colours.tolist() == [[255, 30, 40], [1, 2, 3]]


def test_a_point_is_compared_with_the_mean_of_its_nearest_and_duplicates_share_their_error():
    points = [np.array([[0, 0, 0], [9, 0, 0], [0, 0, 0]], float), np.array([[8, 0, 0], [1, 0, 0], [10, 0, 0]], float)]
    colours = [np.array(greys, np.uint8)[:, None].repeat(3, axis=1) for greys in ([10, 100, 30], [90, 25, 130])]
    assert [each.tolist() for each in colour_errors(points, colours, 1).of_points] == [[5, 10, 5], [10, 5, 30]]


def test_colour_error_shows_where_the_colours_differ(tmp_path):
    write_cloud(tmp_path / "in.ply", POINTS, columns(TWO_COLOURS))
    write_cloud(tmp_path / "out.ply", POINTS, columns(np.full(POINTS.shape, LOWER, np.uint8)))
    pair = tmp_path / "out.ply", "--reference", tmp_path / "in.ply"
    differs = (still(tmp_path, *pair, "--view", "colour-error") != still(tmp_path, *pair, "--no-errors")).any(axis=2)
    assert np.array_equal(differs, np.tile((still(tmp_path, tmp_path / "in.ply") == UPPER).all(axis=2), 2))
    assert np.array_equal(still(tmp_path, *pair, "--max-error", 4), still(tmp_path, *pair, "--view", "geometry-error"))


@pytest.mark.parametrize("scale", [1, 0.0137])
def test_the_figures_are_the_encoders(tmp_path, capsys, scale):
    source, coded = str(tmp_path / "in.ply"), str(tmp_path / "s.bin")
    write_cloud(tmp_path / "in.ply", POINTS * scale, painted(POINTS))
    assert enc.main(["-c", "r03", "-c", "colour/r03", "--preset", "fast", "--json", "-i", source, "-b", coded]) == 0
    expected = json.loads(capsys.readouterr().out)
    arguments = [coded, "--reference", source, "-o", str(tmp_path / "p.html")]
    found = shown(capsys, *arguments)
    assert found["y_psnr"] == pytest.approx(expected["y_psnr"], abs=0.01)
    attributes = expected["parts"]["attributes"]
    assert found["parts"] == {"geometry": expected["bytes"] - attributes, "attributes": attributes}
    assert view.main(arguments) == 0
    caption = capsys.readouterr().out
    assert f"attributes {expected['parts_bpp']['attributes']:.4f})" in caption
    assert f"Y-PSNR {found['y_psnr']:.2f} dB" in caption


@pytest.mark.parametrize(
    ("attributes", "options", "is_decoded"),
    [
        (columns(TWO_COLOURS), "--png s.png", True),
        (columns(TWO_COLOURS), "--png s.png --view plain", False),
        (columns(TWO_COLOURS), "--png s.png --reference in.ply --view geometry-error", False),
        (columns(TWO_COLOURS), "-o p.html --view plain", True),
        ({"intensity": TWO_COLOURS[:, 0]}, "-o p.html", True),
        ({"label": TWO_COLOURS[:, 0], "nx": POINTS[:, 0] / 64}, "-o p.html", False),
    ],
)
def test_attributes_are_decoded_only_if_they_can_be_drawn(tmp_path, monkeypatch, attributes, options, is_decoded):
    monkeypatch.chdir(tmp_path)
    write_cloud(tmp_path / "in.ply", POINTS, attributes)
    (tmp_path / "s.bin").write_bytes(tmnf.encode(POINTS, "lossless", attributes=attributes, preset="fast"))
    decode = stream.decode_attributes
    decoded = []
    monkeypatch.setattr(
        stream, "decode_attributes", lambda coded, *rest: decoded.extend(coded.attributes) or decode(coded, *rest)
    )
    assert view.main(["s.bin", "--size", "16x16", *options.split()]) == 0
    assert bool(decoded) == is_decoded
