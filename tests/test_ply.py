"""PLY files as people save them: the same points from every form, and one line for every damaged one."""

import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tmnf.cloud.formats import count_points
from tmnf.cloud.ply import read_mesh, read_ply, write_ply
from tmnf.errors import TmnfError

POINTS = [[10, 14, 15], [0, 127, 3], [7, 7, 100], [10, 14, 15]]
ROWS = "".join(f"{x} {y} {z}\n" for x, y, z in POINTS)
XYZ = "property float x\nproperty float y\nproperty float z\n"
FACES = "element face {}\nproperty list uchar int vertex_indices\n"
FLOATS = np.array(POINTS, "<f4").tobytes()
TRIANGLE = struct.pack("<B3i", 3, 0, 1, 2)


def header(form="ascii", count=4, properties=XYZ, before="", after=""):
    return f"ply\nformat {form} 1.0\n{before}element vertex {count}\n{properties}{after}end_header\n"


def binary(body=FLOATS, form="binary_little_endian", **parts):
    return header(form, **parts).encode() + body


PLAIN = header() + ROWS
TAGGED = "property float x\nproperty list uchar short views\nproperty float y\nproperty float z\n"
SAME = {
    "plain": PLAIN,
    "byte order mark": "\ufeff" + PLAIN,
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CRLF converted twice": PLAIN.replace("\n", "\r\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(" ", "\t"),
    "blanks around lines": PLAIN.replace("\n", "  \n "),
    "blank lines": PLAIN.replace("\n", "\n\n"),
    "no last line break": PLAIN.rstrip(),
    "capitals": PLAIN.upper(),
    "comments": header(before="comment numérisé\u2028 before end_header\nobj_info 1\n") + ROWS,
    "Latin-1 comment": (header(before="comment Genève\n") + ROWS).encode("latin-1"),
    "spelled as floats": header() + "".join(f"{x:.3f} {y:e} {z:+}\n" for x, y, z in POINTS),
    "colour first": header(properties="property uchar red\n" + XYZ) + "".join(f"9 {r}\n" for r in ROWS.splitlines()),
    "a name with spaces": header(properties=XYZ + "property float Scan angle\n") + ROWS.replace("\n", " 1\n"),
    "a boolean": header(properties=XYZ + "property bool flag\n") + ROWS.replace("\n", " 1\n"),
    "Microsoft's NaN": header(properties=XYZ + "property float nx\n") + ROWS.replace("\n", " -1.#IND00\n"),
    "faces after": header(after=FACES.format(1)) + ROWS + "3 0 1 2\n",
    "camera before": header(before="element camera 1\nproperty float focal\n") + "35.5\n" + ROWS,
    "element without properties": header(after="element face 0\n") + ROWS,
    "list on vertices": header(properties=TAGGED)
    + "".join(f"{x} {n} {'5 ' * n}{y} {z}\n" for n, (x, y, z) in enumerate(POINTS)),
    "binary": binary(),
    "binary with a last line break": binary() + b"\n",
    "binary after a CRLF header": header("binary_little_endian").replace("\n", "\r\n").encode() + FLOATS,
    "binary with no faces": binary(after=FACES.format(0)),
    "binary faces before": binary(struct.pack("<B3iB4i", 3, 0, 1, 2, 4, 0, 1, 2, 3) + FLOATS, before=FACES.format(2)),
    "binary list on vertices": binary(
        b"".join(struct.pack(f"<fB{n}hff", x, n, *[5] * n, y, z) for n, (x, y, z) in enumerate(POINTS)),
        properties=TAGGED,
    ),
}
REFUSED = {
    "nothing": ("", "the file is empty"),
    "another format": (ROWS, "not a PLY file"),
    "UTF-16": (PLAIN.encode("utf-16"), "not a PLY file"),
    "header cut": (PLAIN[:50], "no 'end_header'"),
    "unknown type": (PLAIN.replace("float y", "half y"), "header line 5 .*half y"),
    "unknown format": (header("binary") + ROWS, "header line 2"),
    "negative count": (header(count=-4) + ROWS, "header line 3"),
    "property twice": (PLAIN.replace("float y", "float x"), "'x' twice"),
    "no points": (header(count=0), "the cloud is empty"),
    "no z": (PLAIN.replace("float z", "float w"), "no z coordinate"),
    "lines missing": (header(count=5) + ROWS, "truncated.* 5 lines .* has 4"),
    "lines left over": (header(count=3) + ROWS, "too small.* 3 lines .* has 4"),
    "a face in place of a vertex": (header(count=5, after=FACES.format(1)) + ROWS + "3 0 1 2\n" * 2, "line 14 has 4"),
    "last line cut": (PLAIN[:-4], "truncated: line 11 has 2 values"),
    "last number cut": (PLAIN[:-3] + "1.5e", "line 11: '1.5e' is not a number"),
    "undeclared column": (header() + ROWS.replace("\n", " 1\n"), "line 8 has 4 values where a vertex needs 3"),
    "decimal comma": (PLAIN.replace("127", "12,7"), "line 9: '12,7' .*decimal points"),
    "list too short": (header(count=1, properties=TAGGED) + "1 2 5 3 4\n", "line 9 has 5 values .* needs 6"),
    "only NaN": (header(count=2) + "nan nan nan\n" * 2, "empty: .*only NaN"),
    "misspelt property": (PLAIN.replace("property float y", "proprety float y"), "header line 5"),
    "cut where faces should follow": (header(after=FACES.format(1)) + ROWS[:-2], "truncated"),
    "a vertex in place of a face": (header(count=3, after=FACES.format(1)) + ROWS + "3 0 1 2\n", "too small"),
    "a face as wide as a vertex": (
        header(count=5, properties=XYZ + "property float s\n", after=FACES.format(2))
        + ROWS.replace("\n", " 1\n")
        + "3 0 1 2\n" * 2,
        "truncated, or a count is too large",
    ),
    "packed splats": (binary(bytes(16), properties="property uint packed_position\n"), "splats .*uncompressed PLY"),
    "binary infinity": (binary(FLOATS[:-4] + struct.pack("<f", np.inf)), "point 4 .*not finite"),
    "binary cut": (binary()[:-1], "truncated"),
    "binary count huge": (binary(count=2_000_000_000), "truncated.*2,000,000,000"),
    "binary count small": (binary(count=3), "12 bytes follow"),
    "binary count large before faces": (binary(FLOATS + TRIANGLE * 3, count=5, after=FACES.format(3)), "count"),
    "binary count small before faces": (binary(FLOATS + TRIANGLE * 3, count=3, after=FACES.format(3)), "count"),
    "binary doubles declared as floats": (binary(np.array(POINTS, "<f8").tobytes()), "48 bytes follow"),
    "binary shifted by a line break": (binary(b"\n" + np.array(POINTS, "<i4").tobytes()), "1 bytes follow"),
}
NOTED = {
    "faces": (SAME["faces after"], "dropped 1 face"),
    "bare header line": (header(before="Created in 2020\n") + ROWS, "took header line 3 for a comment"),
    "comment at the end": (PLAIN + "comment millimetres\n", "skipped 1 comment among the data"),
    "text at the end": (PLAIN + "end of file\n", "skipped 1 line after the data"),
    "a face too many": (header(after=FACES.format(1)) + ROWS + "3 0 1 2\n" * 2, "the face count is off"),
    "a face too few": (header(after=FACES.format(2)) + ROWS + "3 0 1 2\n", "the face count is off"),
    "no faces at all": (header(after=FACES.format(2)) + ROWS, "the face count is off"),
    "undeclared faces": (header(after=FACES.format(0)) + ROWS + "3 0 1 2\n", "the face count is off"),
    "a damaged face": (header(after=FACES.format(2)) + ROWS + "3 0 1 2\n3 x\n", "dropped 2 faces"),
    "rows of NaN": (header(count=7) + "nan nan nan\n1 -1.#IND 2\n" + ROWS + "-nan(ind) 0 0\n", "skipped 3 rows of NaN"),
    "binary NaN": (binary(struct.pack("<3f", *[np.nan] * 3) + FLOATS, count=5), "skipped 1 row of NaN"),
    "binary face cut": (binary(FLOATS + TRIANGLE[:-4], after=FACES.format(1)), "the face count is off"),
    "binary face too few": (binary(FLOATS + TRIANGLE, after=FACES.format(2)), "the face count is off"),
    "binary face too many": (binary(FLOATS + TRIANGLE * 2, after=FACES.format(1)), "the face count is off"),
    "binary undeclared faces": (binary(FLOATS + TRIANGLE, after=FACES.format(0)), "the face count is off"),
    "binary no faces at all": (binary(after=FACES.format(9)), "the face count is off"),
    "binary padding": (binary(FLOATS + bytes(20)), "skipped 20 bytes after the data"),
}


def saved(folder, content):
    path = folder / "cloud.ply"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_points(form, tmp_path):
    path = saved(tmp_path, SAME[form])
    points = read_ply(path).points
    assert points.dtype == np.float64
    assert points.tolist() == POINTS
    assert count_points(path) == 4


@pytest.mark.parametrize("oddity", NOTED)
def test_a_fault_outside_the_points_is_noted(oddity, tmp_path):
    content, note = NOTED[oddity]
    cloud = read_ply(saved(tmp_path, content))
    assert cloud.points.tolist() == POINTS
    assert cloud.notes[-1] == note


def test_attributes_stay_with_their_points_and_get_their_common_names(tmp_path):
    properties = XYZ + "".join(f"property uchar diffuse_{name}\n" for name in ("red", "green", "blue"))
    cloud = read_ply(saved(tmp_path, header(count=2, properties=properties) + "nan nan nan 1 2 3\n0 0 0 4 5 6\n"))
    assert {name: values.tolist() for name, values in cloud.attributes.items()} == {
        "red": [4],
        "green": [5],
        "blue": [6],
    }
    assert cloud.skipped_points == 1


def test_a_large_file_is_neither_read_nor_written_through_a_whole_copy(tmp_path):
    count = 1_000_000
    points = np.random.default_rng(0).integers(0, 1000, (count, 3))
    tracemalloc.start()
    try:
        write_ply(tmp_path / "large.ply", points, {"red": np.broadcast_to(np.uint8(7), count)})
        writing = tracemalloc.get_traced_memory()[1]
        cloud = read_ply(tmp_path / "large.ply")
        reading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(cloud.points, points)
    assert writing < 3 * count and reading < (13 + 24 + 2) * count


@pytest.mark.parametrize(("order", "form"), [("<", "binary_little_endian"), (">", "binary_big_endian")])
@pytest.mark.parametrize(
    ("name", "code"),
    {"char": "i1", "uint8": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint32": "u4", "double": "f8"}.items(),
)
def test_binary_types(name, code, order, form, tmp_path):
    content = binary(np.array(POINTS, order + code).tobytes(), form, properties=XYZ.replace("float", name))
    assert read_ply(saved(tmp_path, content)).points.tolist() == POINTS


def test_text_keeps_double_precision_and_attribute_types(tmp_path):
    properties = XYZ + "property uchar red\nproperty uchar level\n"
    cloud = read_ply(saved(tmp_path, header(count=1, properties=properties) + "4512345.678 -0.1 3 200 300\n"))
    assert cloud.points.tolist() == [[4512345.678, -0.1, 3]]
    assert cloud.attributes["red"].dtype == np.uint8
    assert {name: values.tolist() for name, values in cloud.attributes.items()} == {"red": [200], "level": [300]}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_damaged_file_gets_one_line_with_its_name(fault, tmp_path):
    content, cause = REFUSED[fault]
    path = saved(tmp_path, content)
    with pytest.raises(TmnfError, match=cause) as raised:
        read_ply(path)
    assert str(raised.value).startswith(f"{path}: ")
    assert "\n" not in str(raised.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(TmnfError, match=r"absent\.ply: No such file"):
        read_ply(tmp_path / "absent.ply")


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(SAME.values())), st.integers(0, 250), st.integers(0, 3), st.binary(max_size=3))
@pytest.mark.filterwarnings("error")
def test_damage_anywhere_gives_a_cloud_or_a_plain_error(tmp_path_factory, content, back, removed, inserted):
    data = content.encode() if isinstance(content, str) else content
    at = max(len(data) - back, 0)
    path = saved(tmp_path_factory.getbasetemp(), data[:at] + inserted + data[at + removed :])
    try:
        assert np.isfinite(read_ply(path).points).all()
    except TmnfError as error:
        assert len(str(error).splitlines()) == 1


@pytest.mark.parametrize("is_text", [True, False])
@pytest.mark.parametrize(
    ("faces", "triangles"),
    [
        ([[0, 1, 2], [2, 1, 3]], [[0, 1, 2], [2, 1, 3]]),
        ([[0, 1, 2], [0, 1], [3, 2, 1, 0]], [[0, 1, 2], [3, 2, 1], [3, 1, 0]]),
        ([[3, 2, 1, 0], [0, 1, 2]], [[3, 2, 1], [3, 1, 0], [0, 1, 2]]),
    ],
)
def test_polygons_become_fans(faces, triangles, is_text, tmp_path):
    after = FACES.format(len(faces)) + "property uchar flags\n"
    text = header(after=after) + ROWS + "".join(" ".join(map(str, [len(f), *f, 9])) + "\n" for f in faces)
    packed = FLOATS + b"".join(struct.pack(f"<B{len(f)}iB", len(f), *f, 9) for f in faces)
    vertices, found = read_mesh(saved(tmp_path, text if is_text else binary(packed, after=after)))
    assert vertices.tolist() == POINTS
    assert (found.tolist(), found.dtype) == (triangles, np.int64)


@pytest.mark.parametrize(
    ("content", "cause"), [(PLAIN, "no face element"), (header(after=FACES.format(1)) + ROWS + "3 0 1 4\n", "0 to 3")]
)
def test_a_bad_mesh_is_refused(content, cause, tmp_path):
    with pytest.raises(TmnfError, match=cause):
        read_mesh(saved(tmp_path, content))


@pytest.mark.parametrize("points", [np.array(POINTS, np.int32), np.asfortranarray(POINTS, np.float64)])
def test_written_bytes_depend_on_the_values_alone(points, tmp_path):
    write_ply(tmp_path / "out.ply", points)
    assert (tmp_path / "out.ply").read_bytes() == binary()


@pytest.mark.parametrize(
    ("value", "type_name"),
    [(2**24, "float"), (0.25, "float"), (2**24 + 1, "float64"), (-(2**24) - 1, "float64"), (0.1, "float64")],
)
def test_writing_loses_nothing(value, type_name, tmp_path):
    path = tmp_path / "out.ply"
    attributes = {"red": np.array([7], np.uint8), "reflectance": np.array([999], ">u2")}
    write_ply(path, np.array([[value, 1, 2]]), attributes)
    assert f"property {type_name} z\nproperty uchar red\nproperty uint16 reflectance\n".encode() in path.read_bytes()
    cloud = read_ply(path)
    assert cloud.points.tolist() == [[value, 1, 2]]
    assert cloud.attributes == attributes
