"""Training surfaces: a mesh turned, scaled, smoothed and roughened at random, in units of voxels."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.transform import Rotation

from tmnf.arrays import Floats
from tmnf.cloud.sample import surface_area
from tmnf.training.content import Mesh
from tmnf.training.solids import draw_assembly

_CAD_SHARE = 0.08
_UPRIGHT_SHARE = 0.35
_SMALL_SHARE = 0.12
_FACETED_SHARE = 0.15
_ROUGH_SHARE = 0.6
_WAVES = 16


def draw_surface(mesh: Mesh, area: float, rng: np.random.Generator) -> Floats:
    """Return the triangles of the mesh or of a generated one, mostly with between a half and twice `area`."""
    area *= 2 ** (rng.uniform(-3, -1) if rng.uniform() < _SMALL_SHARE else rng.uniform(-1, 1))
    rotation = Rotation.random(rng=rng).as_matrix()
    if rng.uniform() < _CAD_SHARE:
        corners = draw_assembly(rng) @ (rotation if rng.integers(2) else np.eye(3))
        return np.asarray(corners * np.sqrt(area / surface_area(corners)), np.float32)
    if rng.uniform() < _UPRIGHT_SHARE:
        longest = np.eye(3)[np.ptp(mesh.vertices, axis=0).argmax()]
        rotation = Rotation.from_rotvec(longest * rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.05, 3)).as_matrix()
    # A textured mesh repeats the vertices along its seams, which smoothing would pull apart.
    vertices, rows = np.unique(mesh.vertices, axis=0, return_inverse=True)
    mesh = Mesh(
        (vertices - vertices.mean(axis=0)) * 2 ** rng.uniform(-0.2, 0.2, 3) @ rotation, rows.ravel()[mesh.faces]
    )
    mesh = mesh._replace(vertices=mesh.vertices * np.sqrt(area / surface_area(mesh.corners)))
    if rng.uniform() > _FACETED_SHARE:
        largest_face = 2 ** rng.uniform(1.8, 4)
        while area / len(mesh.faces) > largest_face:
            mesh = _subdivided(mesh)
        if rng.uniform() < _ROUGH_SHARE:
            mesh = mesh._replace(vertices=mesh.vertices + _roughness(mesh.vertices, rng))
    return mesh.corners.astype(np.float32)


def _subdivided(mesh: Mesh) -> Mesh:
    """Cut each triangle in four, and move each vertex towards the mean of its neighbours."""
    count = len(mesh.vertices)
    ends = np.sort([mesh.faces.ravel(), np.roll(mesh.faces, -1, axis=1).ravel()], axis=0).astype(np.int64)
    edges, rows = np.unique(ends[0] * count + ends[1], return_inverse=True)
    middles = count + rows.reshape(-1, 3)
    vertices = np.concatenate([mesh.vertices, (mesh.vertices[edges // count] + mesh.vertices[edges % count]) / 2])
    faces = np.concatenate([middles, np.stack([mesh.faces, middles, np.roll(middles, 1, axis=1)], 2).reshape(-1, 3)])
    links = csr_array((np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, axis=1).ravel())), (len(vertices),) * 2)
    links = links + links.T
    return Mesh(0.3 * vertices + 0.7 * (links @ vertices) / np.maximum(links.sum(axis=1), 1)[:, None], faces)


def _roughness(vertices: Floats, rng: np.random.Generator) -> Floats:
    """Return small displacements like a scan's noise and a cloth's wrinkles, much larger in some places."""

    def waves(wavelength: float, channels: int) -> Floats:
        frequencies = rng.normal(0, 3.6 / wavelength, (3, _WAVES)) * 2 ** rng.uniform(-1.5, 0.5, _WAVES)
        phases = (vertices @ frequencies + rng.uniform(0, 2 * np.pi, _WAVES)).astype(np.float32)
        return np.asarray(np.sin(phases) @ rng.normal(0, (2 / _WAVES) ** 0.5, (_WAVES, channels)))

    wavelength = 2 ** rng.uniform(2.7, 5)
    depth = wavelength * 2 ** rng.uniform(-8.5, -5.8)
    return np.asarray(depth * waves(wavelength, 3) * np.exp(0.7 * waves(150, 1).clip(-2, 2)))
