"""LAS and LAZ: the grid, the coordinate system and every dimension survive, and a stored header is not trusted."""

import struct
import zlib

import laspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from laspy.vlrs.vlrlist import VLRList

from tmnf.cloud.formats import read_cloud, write_cloud
from tmnf.errors import TmnfError

SCALE = (0.01, 0.00025, 0.001)
OFFSET = (500_000.5, 4_000_000.0, -12.345)
WKT = b'PROJCS["WGS 84 / UTM zone 33N"]\0'
GEOTIFF_KEYS = struct.pack("<8H", 1, 1, 0, 1, 3072, 0, 1, 32633)
INTEGERS = np.random.default_rng(0).integers(-100_000, 100_000, (50, 3))


def survey(path, version="1.4", point_format=7):
    """Write a file with random values in every dimension."""
    rng = np.random.default_rng(1)
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales[:] = SCALE
    header.offsets[:] = OFFSET
    header.global_encoding.value = 17 if version == "1.4" else 1
    header.add_extra_dim(laspy.ExtraBytesParams("amplitude", "i2", scales=[0.1], offsets=[5]))
    header.vlrs.extend([laspy.VLR("LASF_Projection", 34735, "", GEOTIFF_KEYS), laspy.VLR("vendor", 1, "", bytes(99))])
    las = laspy.LasData(header)
    las.X, las.Y, las.Z = INTEGERS.T
    for dimension in list(header.point_format.dimensions)[3:]:
        las[dimension.name] = rng.integers(0, min(dimension.max, 100) + 1, len(INTEGERS))
    if version == "1.4":
        las.evlrs = VLRList([laspy.VLR("LASF_Projection", 2112, "", WKT)])
    las.write(path)
    return las


def coordinate_system(vlrs):
    return [(vlr.record_id, vlr.record_data_bytes()) for vlr in vlrs or () if vlr.user_id == "LASF_Projection"]


@pytest.mark.parametrize(("source", "target"), [("las", "laz"), ("laz", "las")])
@pytest.mark.parametrize(("version", "point_format"), [("1.1", 0), ("1.2", 3), ("1.3", 5), ("1.4", 1), ("1.4", 8)])
def test_everything_survives(version, point_format, source, target, tmp_path):
    before = survey(tmp_path / f"a.{source}", version, point_format)
    cloud = read_cloud(tmp_path / f"a.{source}")
    assert cloud.scaling == (SCALE, OFFSET) and np.array_equal(cloud.points, INTEGERS * SCALE + OFFSET)
    assert write_cloud(tmp_path / f"b.{target}", cloud.points, cloud.attributes, cloud.las_header) == ()
    after = laspy.read(tmp_path / f"b.{target}")
    assert (after.header.version, after.header.point_format.id) == (version, point_format)
    assert (tuple(after.header.scales), tuple(after.header.offsets)) == (SCALE, OFFSET)
    assert after.header.global_encoding.value == before.header.global_encoding.value
    assert after.header.are_points_compressed == (target == "laz") and after.header.creation_date is None
    assert coordinate_system(after.vlrs) == [(34735, GEOTIFF_KEYS)]
    assert coordinate_system(after.evlrs) == [(2112, WKT)] * (version == "1.4")
    assert all(np.array_equal(after[name], before[name]) for name in before.point_format.dimension_names)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("las") / "a.las"
    survey(path)
    return read_cloud(path)


def test_points_off_the_stored_grid_are_rounded_to_it(stored, tmp_path):
    notes = write_cloud(tmp_path / "a.las", stored.points + np.array([0.004, 0, 0]), None, stored.las_header)
    assert notes == ("the LAS grid moved coordinates by up to 0.004",)
    assert np.array_equal(read_cloud(tmp_path / "a.las").points, stored.points)
    with pytest.raises(TmnfError, match=r"b\.las: a point lies beyond"):
        write_cloud(tmp_path / "b.las", stored.points * 1000, None, stored.las_header)
    assert [path.name for path in tmp_path.iterdir()] == ["a.las"]


@pytest.mark.parametrize(
    ("points", "scale", "largest_move"),
    [
        (INTEGERS, 1, 0),
        (INTEGERS + 10**12, 1, 0),
        (INTEGERS * 0.01, 0.01, 0),
        (INTEGERS / 4096, 2**-12, 0),
        (np.round(INTEGERS / 1000 + 5e6, 3), 0.001, 2e-9),
        (INTEGERS * np.pi / 1000, 2**-22, 2**-23),
    ],
)
def test_a_grid_is_found_for_points_without_one(points, scale, largest_move, tmp_path):
    notes = write_cloud(tmp_path / "a.las", points)
    cloud = read_cloud(tmp_path / "a.las")
    moved = np.abs(cloud.points - points).max()
    assert cloud.scaling[0] == (scale,) * 3 and moved <= largest_move and bool(notes) == bool(moved)


def test_other_attributes_find_a_place(tmp_path):
    ramp = np.arange(50, dtype=np.uint8)
    attributes = dict.fromkeys(("red", "green", "blue", "classification"), ramp) | {"intensity": ramp / 8, "nx": -ramp}
    notes = write_cloud(tmp_path / "a.las", INTEGERS, attributes)
    las = laspy.read(tmp_path / "a.las")
    assert las.header.point_format.id == 7 and len(notes) == 2  # Format 2 has only 32 classes.
    assert np.array_equal(las.red, ramp * 256.0) and np.array_equal(las.classification, ramp)
    assert np.array_equal(las.extra_intensity, ramp / 8) and np.array_equal(las.nx, -ramp)


def repacked(body):
    return b"\x01" + zlib.compress(body, wbits=-15)


def fixed(version=(1, 2), point_format=3, scale=0.01):
    return struct.pack("<BBBHH6d", *version, point_format, 0, 0, *[scale] * 3, *OFFSET)


def test_the_documented_layout(stored, tmp_path):
    header = repacked(fixed() + struct.pack("<BHI", 0, 2112, len(WKT)) + WKT)
    write_cloud(tmp_path / "a.las", stored.points, None, header)
    assert coordinate_system(laspy.read(tmp_path / "a.las").vlrs) == [(2112, WKT)]
    assert read_cloud(tmp_path / "a.las").scaling == ((0.01,) * 3, OFFSET)


BAD_HEADERS = {
    "empty": b"",
    "another layout": b"\x02" + repacked(fixed())[1:],
    "cut": repacked(fixed())[:-1],
    "followed by more": repacked(fixed()) + b"\0",
    "short": repacked(fixed()[:-1]),
    "huge": repacked(fixed() + bytes(1 << 24)),
    "many records": repacked(fixed() + bytes(7 * 100)),
    "version": repacked(fixed(version=(2, 0))),
    "point format": repacked(fixed(point_format=6)),
    "scale 0": repacked(fixed(scale=0)),
    "scale NaN": repacked(fixed(scale=np.nan)),
    "record cut": repacked(fixed() + struct.pack("<BHI", 0, 2112, 9)),
    "EVLR before 1.4": repacked(fixed() + struct.pack("<BHI", 1, 2112, 0)),
    "long VLR": repacked(fixed() + struct.pack("<BHI", 0, 2112, 70_000) + bytes(70_000)),
}


@pytest.mark.parametrize("fault", BAD_HEADERS)
def test_a_bad_stored_header_is_refused(fault, stored, tmp_path):
    with pytest.raises(TmnfError, match=r"a\.laz: the stored LAS header is damaged"):
        write_cloud(tmp_path / "a.laz", stored.points, None, BAD_HEADERS[fault])
    assert not list(tmp_path.iterdir())


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(at=st.integers(0, 110), inserted=st.binary(min_size=1, max_size=3))
@pytest.mark.filterwarnings("error")
def test_any_stored_header_gives_a_readable_file_or_a_plain_error(stored, tmp_path_factory, at, inserted):
    body = zlib.decompress(stored.las_header[1:], -15)
    path = tmp_path_factory.getbasetemp() / "fuzzed.las"
    try:
        write_cloud(path, stored.points, stored.attributes, repacked(body[:at] + inserted + body[at + len(inserted) :]))
    except TmnfError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert len(read_cloud(path).points) == len(stored.points)
