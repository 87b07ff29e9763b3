"""The files that a prior is trained on: meshes and point clouds, named one by one, by folder or in a manifest."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from tmnf.arrays import Floats, Ints
from tmnf.cloud.formats import is_cloud, read_cloud
from tmnf.cloud.ply import has_faces, read_mesh
from tmnf.cloud.sample import surface_area
from tmnf.errors import TmnfError
from tmnf.files import file_sha256


class TrainingFile(NamedTuple):
    path: Path
    sha256: str
    weight: float = 1
    """Files are drawn in proportion to this."""


class Mesh(NamedTuple):
    vertices: Floats
    faces: Ints

    @property
    def corners(self) -> Floats:
        corners: Floats = self.vertices[self.faces]
        return corners


class _Row(msgspec.Struct):
    name: str
    sha256: str
    weight: float = 1


def files_in(paths: Iterable[Path]) -> list[TrainingFile]:
    """Return these files, and the meshes and clouds in these folders and below, in the order of their names."""
    files = []
    for path in paths:
        inside = sorted(path.rglob("*")) if path.is_dir() else []
        found = [each for each in inside if each.is_file() and (is_cloud(each) or each.suffix == ".npz")]
        if path.is_dir() and not found:
            raise TmnfError(f"{path}: this folder holds no mesh and no point cloud")
        files += [TrainingFile(each, file_sha256(each)) for each in found or [path]]
    return files


def files_of_manifest(manifest: Path, folder: Path) -> list[TrainingFile]:
    """Return the files that a manifest names below `folder`, in its order. Each must have the hash that it gives."""
    try:
        lines = manifest.read_text("utf-8-sig").strip().splitlines() or [""]
        cells = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count), skipinitialspace=True)
        header, *records = ([cell.strip() for cell in row] for row in cells)
        named = [dict(zip(map(str.lower, header), record, strict=False)) for record in records if any(record)]
        rows = msgspec.convert(named, list[_Row], strict=False)
    except (msgspec.ValidationError, UnicodeDecodeError, csv.Error) as error:
        raise TmnfError(f"{manifest}: a manifest is a UTF-8 CSV with the columns name and sha256 ({error})") from error
    if not rows or not all(0 < row.weight < np.inf for row in rows):
        raise TmnfError(f"{manifest}: a manifest needs at least one file, and weights above 0")
    for row in rows:
        if (found := file_sha256(folder / row.name)) != row.sha256.lower():
            raise TmnfError(f"{folder / row.name}: its SHA-256 is {found}, and {manifest} gives {row.sha256}")
    return [TrainingFile(folder / row.name, row.sha256.lower(), row.weight) for row in rows]


def read_content(path: Path) -> Mesh | Floats:
    """Return a file's mesh, or its points if it has no faces. Colours are ignored."""
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            if not {"vertices", "faces"} <= set(arrays):
                raise TmnfError(f"{path}: a mesh needs the arrays vertices and faces")
            mesh = Mesh(arrays["vertices"], arrays["faces"])
    elif path.suffix.lower() == ".ply" and has_faces(path):
        mesh = Mesh(*read_mesh(path))
    else:
        return read_cloud(path).points
    if not surface_area(mesh.corners):
        raise TmnfError(f"{path}: its faces have no area")
    return mesh
