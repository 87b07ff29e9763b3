"""Every format gives back the points it was given, and a file of another kind gets one line."""

import struct
import subprocess
import sys
from pathlib import Path

import lzf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tmnf.cloud.formats import check_writable_format, count_points, is_cloud, read_cloud, write_cloud
from tmnf.errors import TmnfError

EXACT = ["ply", "pcd", "npy", "xyz", "txt", "csv", "pts"]
ALL = [*EXACT, "las", "laz", "bin"]
RNG = np.random.default_rng(0)
POINTS = RNG.integers(-400, 400, (40, 3)) / 4
COLOURS = dict(zip(("red", "green", "blue"), RNG.integers(0, 256, (3, 40), np.uint8), strict=True))
STREAM = Path(__file__).parent.parent / "bitstreams" / "r03.bin"


def refusal(path):
    with pytest.raises(TmnfError) as raised:
        read_cloud(path)
    message = str(raised.value)
    assert message.startswith(f"{path}: ") and "\n" not in message
    return message


def as_lists(attributes):
    return {name: values.tolist() for name, values in attributes.items()}


@pytest.mark.parametrize("extension", ALL)
def test_points_come_back_and_bytes_depend_on_the_values_alone(extension, tmp_path):
    first = tmp_path / f"a.{extension}"
    second = tmp_path / f"b.{extension.upper()}"
    assert write_cloud(first, (POINTS * 4).astype(np.int32)) == ()
    write_cloud(second, np.asfortranarray(POINTS * 4))
    cloud = read_cloud(second)
    assert first.read_bytes() == second.read_bytes()
    assert cloud.points.dtype == np.float64 and np.array_equal(cloud.points, POINTS * 4) and cloud.notes == ()
    assert count_points(first) == (None if extension in ("xyz", "txt", "csv", "pts") else 40)
    assert is_cloud(second)


@pytest.mark.parametrize("extension", ALL)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(arrays(np.float64, st.tuples(st.integers(1, 6), st.just(3)), elements=st.floats(-1e11, 1e11)))
def test_no_coordinate_changes_silently(extension, tmp_path_factory, points):
    path = tmp_path_factory.getbasetemp() / f"any.{extension}"
    points = np.where(np.abs(points) < 1e-29, 0, points) if extension == "bin" else points
    notes = write_cloud(path, points)
    assert np.array_equal(read_cloud(path).points, points) == (not notes)
    assert not (notes and extension in EXACT)


@pytest.mark.parametrize("extension", ["ply", "pcd", "npy", "xyz", "csv"])
def test_attributes_come_back(extension, tmp_path):
    others = {name: RNG.normal(size=40) for name in ("nx", "ny", "nz", "gps_time")}
    attributes = COLOURS | others | {"alpha": COLOURS["red"][::-1], "label": np.arange(-300, -260, dtype=np.int16)}
    assert write_cloud(tmp_path / f"a.{extension}", POINTS, attributes) == ()
    found = read_cloud(tmp_path / f"a.{extension}").attributes
    assert as_lists(found) == as_lists(attributes)
    assert all(found[name].dtype == values.dtype for name, values in attributes.items())


def test_what_a_format_cannot_hold_is_noted(tmp_path):
    attributes = COLOURS | {"intensity": np.arange(40), "Scan angle\n": np.ones(40)}
    assert write_cloud(tmp_path / "a.pts", POINTS, attributes | {"ring": np.ones(40)})[0].endswith("ring")
    assert list(read_cloud(tmp_path / "a.pts").attributes) == ["intensity", *COLOURS]
    assert write_cloud(tmp_path / "a.bin", POINTS + 0.1, COLOURS | {"intensity": np.arange(40)}) == (
        "KITTI cannot hold red, green, blue",
        "KITTI's float32 moved coordinates by up to 1.53e-06",
    )
    assert as_lists(read_cloud(tmp_path / "a.bin").attributes) == {"reflectance": list(range(40))}
    assert write_cloud(tmp_path / "a.ply", POINTS, attributes) == (
        "wrote the attribute 'Scan angle\\n' as Scan_angle_",
    )


@pytest.mark.parametrize("name", ["cloud", "cloud.0001", "cloud.out"])
def test_any_other_name_is_ply(name, tmp_path):
    write_cloud(tmp_path / name, POINTS)
    assert (tmp_path / name).read_bytes().startswith(b"ply\n") and not is_cloud(tmp_path / name)
    assert np.array_equal(read_cloud(tmp_path / name).points, POINTS)


@pytest.mark.parametrize(
    ("name", "advice"),
    [("a.E57", "pdal translate"), ("a.spz", "splat-transform"), ("a.obj", "export a PLY"), ("a.ply.gz", "unpack")],
)
def test_other_formats_get_advice(name, advice, tmp_path):
    (tmp_path / name).write_text("1 2 3\n")
    assert advice in refusal(tmp_path / name)
    with pytest.raises(TmnfError, match=r"are not written: write one of \.ply"):
        check_writable_format(tmp_path / name)


@pytest.mark.parametrize("real", ["ply", "laz", "pcd", "npy"])
@pytest.mark.parametrize("named", ["bin", "xyz"])
def test_a_misnamed_file_is_recognised(real, named, tmp_path):
    write_cloud(tmp_path / f"a.{real}", POINTS)
    assert f".{real}" in refusal((tmp_path / f"a.{real}").rename(tmp_path / f"a.{named}"))


def test_a_stream_is_no_kitti_scan():
    assert "tmnf-dec" in refusal(STREAM)
    with pytest.raises(TmnfError, match="tmnf-dec"):
        count_points(STREAM)


def sweep(count, width):
    """A spinning sensor's points in scan order, with intensity, laser number and time."""
    angle = np.linspace(0, 6, count)
    columns = [20 * np.cos(angle), 20 * np.sin(angle), angle - 2, np.arange(count) % 7, np.arange(count) % 32, angle]
    return np.column_stack(columns[:width]).astype("<f4")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (sweep(400, 5), "5 columns, as in nuScenes"),
        (sweep(401, 5), "5 columns, as in nuScenes"),
        (RNG.permutation(sweep(8, 5)), "5 columns, as in nuScenes"),
        (sweep(400, 5) + np.float32(0.3), "5 columns"),
        (sweep(400, 3), "3 columns"),
        (sweep(400, 6), "6 columns"),
        (sweep(401, 4).ravel()[:-2], "truncated"),
        (sweep(400, 4).astype("<f8"), "must be a KITTI scan"),
        (sweep(400, 4).astype("<i4"), "must be a KITTI scan"),
        (RNG.integers(0, 256, 1600, np.uint8), "must be a KITTI scan"),
    ],
)
def test_other_tables_are_no_kitti_scans(content, cause, tmp_path):
    content.tofile(tmp_path / "a.bin")
    assert cause in refusal(tmp_path / "a.bin")


@pytest.mark.parametrize("rows", [sweep(420, 4), RNG.permutation(sweep(420, 4)), RNG.integers(0, 32, (420, 4))])
def test_a_kitti_scan_whose_size_suits_other_widths_is_read(rows, tmp_path):
    rows.astype("<f4").tofile(tmp_path / "a.bin")
    cloud = read_cloud(tmp_path / "a.bin")
    assert np.array_equal(np.column_stack([cloud.points, cloud.attributes["reflectance"]]), rows)


def test_npy_tables_and_records(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.asfortranarray(np.column_stack([POINTS, *COLOURS.values()]), ">f4"))
    assert np.array_equal(read_cloud(path).points, POINTS)
    assert as_lists(read_cloud(path).attributes) == as_lists(COLOURS)
    layout = [("X", "f4"), ("Y", "f4"), ("Z", "f4"), ("rgb", "u1", 3), ("uv", "f4", 2), ("name", "U3")]
    np.save(path, np.array([(1, 2, 3, (4, 5, 6), (7, 8), "a")], layout))
    assert as_lists(read_cloud(path).attributes) == {"red": [4], "green": [5], "blue": [6], "uv[0]": [7], "uv[1]": [8]}
    write_cloud(path, POINTS)
    assert np.array_equal(np.load(path), POINTS)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (POINTS.T, r"array.T"),
        (POINTS[:, :2], "2 columns"),
        (POINTS.reshape(4, 10, 3), "reshape(-1, 3)"),
        (np.zeros((64, 48)), "48 columns"),
        (POINTS[:0], "empty"),
        (POINTS.astype(object), "plain numbers"),
        (POINTS.astype(complex), "complex128"),
        (np.full((4, 3), 2**53 + 1), "2^53"),
    ],
)
def test_other_arrays_are_refused(array, cause, tmp_path):
    np.save(tmp_path / "a.npy", array)
    assert cause in refusal(tmp_path / "a.npy")


PCD_HEADER = (
    "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z _ rgb bins\nSIZE 4 4 4 1 4 2\nTYPE F F F U F U\nCOUNT 1 1 1 2 1 2\n"
    "WIDTH 1\nHEIGHT 3\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 3\nDATA {}\n"
)
PCD_ROWS = np.array(
    [(1, 2, 3, 0, 0x4080C0, (5, 6)), (np.nan, np.nan, np.nan, 0, 0, (0, 0)), (4, 5.5, 6, 0, 0xFFFF0102, (7, 8))],
    [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("_", "u1", 2), ("rgb", "<u4"), ("bins", "<u2", 2)],
)
PCD_PLANES = b"".join(PCD_ROWS[name].tobytes() for name in PCD_ROWS.dtype.names)
PCD_PACKED = lzf.compress(PCD_PLANES, 200)
PCD_BODIES = {
    "ascii": b"1 2 3 0 0 5.92365855e-39 5 6 \r\nnan nan nan 0 0 0 0 0\n4\t5.5 6 0 0 2.34184131e-38 7 8\n\n",
    "binary": PCD_ROWS.tobytes() + bytes(100),
    "binary_compressed": struct.pack("<II", len(PCD_PACKED), len(PCD_PLANES)) + PCD_PACKED,
}


@pytest.mark.parametrize("version", ["0.7", ".5"])
@pytest.mark.parametrize("encoding", PCD_BODIES)
def test_an_organised_pcd_with_packed_colour(encoding, version, tmp_path):
    path = tmp_path / "a.pcd"
    path.write_bytes(PCD_HEADER.format(encoding).replace("0.7", version).encode() + PCD_BODIES[encoding])
    cloud = read_cloud(path)
    assert (cloud.points.tolist(), cloud.skipped_points, count_points(path)) == ([[1, 2, 3], [4, 5.5, 6]], 1, 3)
    colours = {"red": [0x40, 0xFF], "green": [0x80, 1], "blue": [0xC0, 2]}
    assert as_lists(cloud.attributes) == colours | {"bins[0]": [5, 7], "bins[1]": [6, 8]}


@pytest.mark.parametrize("encoding", PCD_BODIES)
@pytest.mark.parametrize("count", [2, 2_000_000_000])
def test_a_pcd_with_a_false_count_is_refused(encoding, count, tmp_path):
    header = PCD_HEADER.format(encoding).replace("POINTS 3", f"POINTS {count}")
    (tmp_path / "a.pcd").write_bytes(header.encode() + PCD_BODIES[encoding])
    assert "POINTS" in refusal(tmp_path / "a.pcd")


def test_pcd_text_with_integer_colours_in_a_float_field(tmp_path):
    header = "FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nWIDTH 1\nPOINTS 1\nDATA ascii\n"
    (tmp_path / "a.pcd").write_text(f"{header}0 0 0 {0xFF010203}\n")
    assert as_lists(read_cloud(tmp_path / "a.pcd").attributes) == {"red": [1], "green": [2], "blue": [3]}


def test_pcd_text_keeps_its_digits(tmp_path):
    (tmp_path / "a.pcd").write_text(
        "FIELDS X Y Z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 1\nPOINTS 1\nDATA ascii\n4320978.61 0.1 3"
    )
    assert read_cloud(tmp_path / "a.pcd").points.tolist() == [[4320978.61, 0.1, 3]]


@pytest.mark.parametrize("extension", ["ply", "pcd", "npy", "pts", "las", "laz", "bin"])
def test_a_truncated_file_is_refused(extension, tmp_path):
    path = tmp_path / f"a.{extension}"
    write_cloud(path, POINTS)
    path.write_bytes(path.read_bytes()[:-60])
    assert "truncated" in refusal(path)


@pytest.mark.parametrize("extension", ALL)
@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 999), st.integers(0, 3), st.binary(max_size=3))
@pytest.mark.filterwarnings("error")
def test_damage_anywhere_gives_a_cloud_or_a_plain_error(extension, tmp_path_factory, at, removed, inserted):
    whole = tmp_path_factory.getbasetemp() / f"whole.{extension}"
    if not whole.exists():
        write_cloud(whole, POINTS, COLOURS)
    data = whole.read_bytes()
    at %= len(data)
    path = whole.with_stem("damaged")
    path.write_bytes(data[:at] + inserted + data[at + removed :])
    try:
        assert np.isfinite(read_cloud(path).points).all()
    except TmnfError as error:
        assert len(str(error).splitlines()) == 1


def test_a_library_is_imported_only_for_its_format(tmp_path):
    script = (
        "import sys, pathlib, numpy; from tmnf.cloud import formats; path = pathlib.Path(sys.argv[1]);"
        "formats.write_cloud(path, numpy.eye(3)); formats.read_cloud(path);"
        "print({'laspy', 'lazrs', 'pypcd4', 'pydantic', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.ply"], text=True) == "set()\n"
