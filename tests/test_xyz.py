"""XYZ and PTS text as people save it: the same points from every form, and a message where it is ambiguous."""

import pytest

from tmnf.cloud.formats import read_cloud
from tmnf.errors import TmnfError

POINTS = [[1.5, -2, 30], [4512345.678, 0.1, 6], [7, 8, 9.25]]
PLAIN = "1.5 -2 30\n4512345.678 0.1 6\n7 8 9.25\n"
COMMAS = PLAIN.replace(" ", ",")
LINES = PLAIN.splitlines(keepends=True)
SAME = {
    "plain": PLAIN,
    "byte order mark and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "tabs and blanks": " " + PLAIN.replace(" ", "\t ").replace("\n", " \n\n"),
    "commas": COMMAS,
    "commas and spaces": PLAIN.replace(" ", ", "),
    "semicolons": PLAIN.replace(" ", ";"),
    "decimal commas": PLAIN.replace(" ", ";").replace(".", ","),
    "decimal commas and tabs": PLAIN.replace(" ", "\t").replace(".", ","),
    "quotes": '"x","y","z"\n' + "".join(f'"{x}","{y}","{z}"\n' for x, y, z in POINTS),
    "a spreadsheet's padding": "Survey,,,\n,,,\n" + COMMAS.replace("\n", ",\n") + ",,,\n",
    "comments": "# Genève\n% made by hand\n" + PLAIN.replace("\n", " # checked\n// next\n"),
    "a title that starts with a digit": "3D scan of a room\n" + PLAIN,
    "a header": "X Y Z\n" + PLAIN,
    "CloudCompare's header and count": "//X,Y,Z\n3\n" + COMMAS,
    "another order": "id,Northing (m),Easting (m),Elevation\n" + "".join(f"1,{y},{x},{z}\n" for x, y, z in POINTS),
    "an unnamed index": ",x,y,z\n" + "".join(f"{n},{x},{y},{z}\n" for n, (x, y, z) in enumerate(POINTS)),
    "two files joined": "x y z\n" + LINES[0] + "x y z\n" + LINES[1] + LINES[2],
    "labels": "name,x,y,z,kind\n" + "".join(f'P{x},{x},{y},{z},"oak, old"\n' for x, y, z in POINTS),
    "a header with other delimiters": "Y,X,Z\n" + "".join(f"{y} {x} {z}\n" for x, y, z in POINTS),
    "two scans": "1\n" + LINES[0] + "2\n" + LINES[1] + LINES[2],
    "a count that is too small": "2\n" + PLAIN,
    "rows of NaN": "NaN NaN NaN\n" + PLAIN + "-1.#IND 0 0\n",
}
REFUSED = {
    "two columns": ("1 2\n3 4\n", "2 columns"),
    "no numbers": ("x y z\n", "no line holds"),
    "labels without a header": ("v 0.0 0.1 0.2\nf 1 2 3\n", "a column holds no numbers"),
    "a damaged first value": ("x y z\nn/a 2 3\n" + PLAIN, "line 2: 'n/a' is not a number"),
    "UTF-16": (PLAIN.encode("utf-16"), "UTF-8"),
    "a damaged first row": ("1 2 x3\n" + PLAIN, "line 1: 'x3' is not a number"),
    "a short row": ("x y z\n" + PLAIN + "1 2\n", "truncated: line 5 has 2 values"),
    "a missing value": (COMMAS + "1,,3\n", "line 4: '' is not a number"),
    "thousands": (PLAIN.replace("4512345", "4,512,345"), "line 2: .*'4,512,345.678' is ambiguous"),
    "quoted thousands": ('x,y,z,a,b\n"1,000.5",2,3,4,5\n', "line 2: '1,000.5' is not a number"),
    "thousands or decimals": ("1,234 2,500 3\n", "line 1: .*'1,234' is ambiguous"),
    "decimal commas between commas": ("x,y,z\n1,5,2,5,3,5\n", "each of the 6 columns"),
    "numbered points": ("".join(f"{n} {line}" for n, line in enumerate(LINES, 1)), "number the points"),
    "unknown names": ("nr a b c\n" + PLAIN.replace("\n", " 1\n"), "which of the 4 columns"),
    "a scan cut short": ("1\n" + LINES[0] + "3\n" + LINES[1], "truncated.*line 3 declares 3 points and 1 follow"),
}


def read(folder, content, name="a.xyz"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_cloud(folder / name)


@pytest.mark.parametrize("name", ["a.xyz", "a.pts"])
@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_points(form, name, tmp_path):
    assert read(tmp_path, SAME[form], name).points.tolist() == POINTS


def test_a_spreadsheet_error_is_a_missing_value_and_no_comment(tmp_path):
    assert read(tmp_path, COMMAS + "#N/A,1,2\n").notes == ("skipped 1 row of NaN",)


@pytest.mark.parametrize("fault", REFUSED)
def test_an_ambiguous_or_damaged_file_gets_a_message(fault, tmp_path):
    content, cause = REFUSED[fault]
    with pytest.raises(TmnfError, match=rf"a\.xyz: .*{cause}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("name", "content", "attributes"),
    [
        ("a.pts", "1\n0 0 0 -1035 97 59 38\n", "intensity red green blue"),
        ("a.pts", "1\n0 0 0 97 59 38\n", "red green blue"),
        ("a.xyz", "0 0 0 0 0.6 0.8 97 59 38\n", "nx ny nz red green blue"),
        ("a.xyz", "0 0 0 97.0 59.0 38.0 255.0\n1 1 1 1.0 2.0 3.0 255.0\n", "red green blue column_7"),
        ("a.xyz", "0 0 0 97 59 38 9\n1 1 1 1 2 3 4\n", "column_4 column_5 column_6 column_7"),
        ("a.xyz", "//X Y Z R G B Time\n0 0 0 97 59 38 0.5\n", "red green blue Time"),
    ],
)
def test_columns_are_named_only_where_there_is_no_doubt(name, content, attributes, tmp_path):
    found = read(tmp_path, content, name).attributes
    assert list(found) == attributes.split()
    assert "red" not in found or (found["red"][0], found["red"].dtype) == (97, "u1")
