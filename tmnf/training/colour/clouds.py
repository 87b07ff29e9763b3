"""Coloured training clouds: pieces of textured meshes, painted with their own texture or with a photograph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from tmnf.arrays import Floats, Ints, Keys
from tmnf.cloud.sample import sample_triangles, surface_area
from tmnf.errors import TmnfError
from tmnf.geometry import morton

_MAX_PICTURE_SIZE = 1024
_BEAMS = 64
_MAX_OFFSET = 64
"""Pieces are moved by up to this many voxels, so that the octree cuts them anywhere."""


@dataclass(frozen=True, eq=False)
class Mesh:
    corners: Floats
    """Triangles x 3 corners x 3 coordinates."""
    uv: Floats
    texture: Image.Image


@dataclass(frozen=True, eq=False)
class Content:
    groups: list[list[Mesh]]
    """The meshes of each folder. Folders are drawn equally often, so that a small one is not drowned."""
    photographs: list[Image.Image]

    @classmethod
    def read(cls, paths: Sequence[Path]) -> Content:
        """Read `.npz` meshes and pictures. A picture is a mesh's texture if it has its name, and else a photograph."""
        pictures = {path.with_suffix(".npz"): path for path in paths if path.suffix != ".npz"}
        groups: dict[Path, list[Mesh]] = {}
        for path in paths:
            if path.suffix == ".npz":
                groups.setdefault(path.parent, []).append(_mesh(path, pictures.pop(path, None)))
        if not groups or not pictures:
            raise TmnfError("the training needs an .npz mesh with its texture, and a photograph")
        return cls(list(groups.values()), [_picture(path) for path in pictures.values()])


def _picture(path: Path) -> Image.Image:
    with Image.open(path) as image:
        picture = image.convert("RGB")
    picture.thumbnail((_MAX_PICTURE_SIZE, _MAX_PICTURE_SIZE), Image.Resampling.LANCZOS)
    return picture


def _mesh(path: Path, texture: Path | None) -> Mesh:
    with np.load(path) as arrays:
        if not texture or not {"vertices", "faces", "uv"} <= set(arrays):
            raise TmnfError(f"{path}: a mesh needs the arrays vertices, faces and uv, and a picture of the same name")
        return Mesh(arrays["vertices"][arrays["faces"]], arrays["uv"][arrays["faces"]], _picture(texture))


@dataclass(frozen=True, eq=False)
class Piece:
    """Part of a mesh, as voxels."""

    points: Ints
    uv: Floats
    voxels_per_uv: float
    texture: Image.Image
    beams: Ints | None
    """In a LiDAR sweep, the laser that gave each voxel."""


def _swept(positions: Floats, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The samples that lie on evenly spaced scan lines, and the laser of each."""
    normal = Rotation.random(rng=rng).as_matrix()[0] if rng.integers(2) else np.array([0, 0, 1])
    lines, across = np.divmod(positions @ normal / rng.uniform(1.5, 6), 1)
    hit = np.flatnonzero((across < 0.15) & (rng.random(len(lines)) < 2 ** rng.uniform(-2.5, -0.5)))
    return hit, lines[hit].astype(int) % _BEAMS


def draw_piece(content: Content, area: float, rng: np.random.Generator) -> Piece:
    """About `area` square voxels around one point of a mesh, which is turned and scaled at random."""
    group = content.groups[rng.integers(len(content.groups))]
    mesh = group[rng.integers(len(group))]
    whole = area * 2 ** rng.uniform(0.5, 3)
    corners = mesh.corners @ Rotation.random(rng=rng).as_matrix() * np.sqrt(whole / surface_area(mesh.corners))
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) / 2
    centre = corners[rng.choice(len(areas), p=areas / areas.sum()), 0]
    nearest = np.argsort(np.linalg.norm(corners[:, 0] - centre, axis=1))
    kept = nearest[: np.searchsorted(areas[nearest].cumsum(), area) + 1]
    uv = np.pad(mesh.uv[kept], ((0, 0), (0, 0), (0, 1)))
    # Texture coordinates ride along as three more coordinates, too small to change the spacing.
    samples = sample_triangles(np.dstack([corners[kept], uv]).astype(np.float32), rng.uniform(0.9, 1.7)).reshape(-1, 6)
    positions = samples[:, :3] - samples[:, :3].min(axis=0) + 4
    beams = None
    if rng.uniform() < 0.12:
        hit, beams = _swept(positions, rng)
        samples, positions = samples[hit], positions[hit] + rng.normal(0, rng.uniform(0, 0.3), (len(hit), 3))
        positions *= 2 ** rng.uniform(0, 5)
    elif rng.uniform() < 0.1:
        positions += rng.normal(0, rng.uniform(0.1, 0.6), positions.shape).clip(-3, 3)
    points = np.rint(positions).astype(np.int32)
    # A voxel takes the sample nearest to its centre, or any of its samples.
    order = np.argsort(((positions - points) ** 2).sum(axis=1) if rng.uniform() < 0.8 else rng.random(len(points)))
    chosen = order[np.unique(morton.to_keys(points)[order], return_index=True)[1]]
    if beams is None and rng.uniform() < 0.1:
        chosen = chosen[rng.uniform(size=len(chosen)) < 2 ** rng.uniform(-5, -0.5)]
    scale = np.sqrt(areas[kept].sum() / surface_area(uv))
    return Piece(points[chosen], samples[chosen, 3:5], scale, mesh.texture, None if beams is None else beams[chosen])


def _look_up(picture: Image.Image, places: Floats, texels_per_voxel: float, rng: np.random.Generator) -> Floats:
    """The picture's colours at these columns and rows, blurred by up to about half a voxel."""
    planes = picture.filter(ImageFilter.GaussianBlur(float(rng.uniform(0, 0.55) * texels_per_voxel))).split()
    colours = [map_coordinates(np.asarray(each), places.T[::-1], np.float32, order=1, mode="mirror") for each in planes]
    return np.stack(colours, axis=1)


def _photographed(piece: Piece, content: Content, rng: np.random.Generator) -> Floats:
    picture = content.photographs[rng.integers(len(content.photographs))]
    texels_per_voxel = 2 ** rng.uniform(-0.5, 1.7)
    places = piece.uv * piece.voxels_per_uv * texels_per_voxel + rng.uniform(size=2) * picture.size
    return _look_up(picture, places, texels_per_voxel, rng)


def paint(piece: Piece, content: Content, rng: np.random.Generator) -> tuple[Keys, Ints]:
    """The piece's voxels and their 8-bit samples, with a random blur, tint and noise."""
    if rng.uniform() < 0.35:
        places = (piece.uv * (1, -1) + (0, 1)) * piece.texture.size - 0.5
        colours = _look_up(piece.texture, places, piece.texture.width / piece.voxels_per_uv, rng)
    else:
        colours = _photographed(piece, content, rng)
    if rng.uniform() < 0.3:
        colours = colours[:, rng.permutation(3)]
    if rng.uniform() < 0.25:  # a print, whose hue changes with its brightness as that of photographs seldom does
        phases = colours @ rng.normal(0, 1 / 50, (3, 3)) + rng.uniform(0, 2 * np.pi, 3)
        colours = colours + rng.uniform(5, 30) * np.sin(phases)
    grey = colours.mean(axis=1, keepdims=True)
    colours = (grey + (colours - grey) * 2 ** rng.uniform(-0.8, 0.8)) * 2 ** rng.uniform(-0.6, 0.2)
    noise = 2 ** (rng.uniform(-3, 0.7) if rng.uniform() < 0.95 else rng.uniform(1, 5))
    colours += noise * (rng.normal(size=grey.shape) + rng.uniform(0.1, 0.8) * rng.normal(size=colours.shape))
    if piece.beams is not None:  # lasers differ in gain, speckle grows with the signal, and some echoes are lost
        gains = rng.normal(0, rng.uniform(0, 0.15), _BEAMS)[piece.beams, None]
        colours *= np.exp(gains + rng.normal(0, 2 ** rng.uniform(-6, -1.5), grey.shape))
        colours *= rng.random(grey.shape) > max(rng.uniform(-0.1, 0.1), 0)
    keys = morton.to_keys(piece.points + rng.integers(_MAX_OFFSET, size=3))
    order = np.argsort(keys)
    channels = slice(1, 2) if rng.uniform() < (0.03 if piece.beams is None else 0.7) else slice(3)
    return keys[order], np.rint(colours[order, channels]).clip(0, 255).astype(np.uint8)
