"""Generated clouds of the kinds that people have, for the property-based tests."""

import numpy as np
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from tmnf.cloud.sample import sample_cloud


def ball(count, rng):
    """Return points scattered over a lumpy ball of about unit radius."""
    directions = rng.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * (1 + 0.08 * np.sin(5 * directions[:, :1]))


def box(rng):
    cells = np.argwhere(np.ones(rng.integers(4, 22, 3)))
    return cells[((cells == 0) | (cells == cells.max(axis=0))).any(axis=1)] + rng.integers(0, 9, 3)


def plane(rng):
    flat = np.argwhere(np.ones(rng.integers(8, 40, 2)))
    return np.column_stack([flat, np.rint(flat @ rng.uniform(-1, 1, 2) * rng.integers(2))])


def rings(rng):
    angle, radius = np.meshgrid(np.linspace(0, 2 * np.pi, 150, endpoint=False), np.geomspace(2, 30, 6))
    height = rng.normal(-1.7, 0.01, angle.shape)
    return np.dstack([radius * np.cos(angle), radius * np.sin(angle), height]).reshape(-1, 3).astype(np.float32)


def terrain_in_degrees(count, rng):
    east, north = rng.uniform(0, 1, (2, count))
    return np.column_stack([11.5 + east / 200, 48.1 + north / 200, 300 + 20 * np.sin(4 * east) * np.cos(3 * north)])


KINDS = {
    "box": box,
    "turned box": lambda rng: np.rint(Rotation.random(rng=rng).apply(box(rng))),
    "plane": plane,
    "line": lambda rng: np.rint(np.outer(np.arange(rng.integers(70, 300)), rng.uniform(-1, 1, 3))),
    "solid": lambda rng: np.argwhere(rng.random((11, 12, 13)) < rng.choice([0.1, 0.5, 1])),
    "scan": lambda rng: sample_cloud(5, seed=int(rng.integers(99))),
    "pitch": lambda rng: sample_cloud(5, seed=int(rng.integers(99))) * rng.choice([2, 3, 4], 3) - 50,
    "thinned": lambda rng: (cloud := sample_cloud(6))[rng.random(len(cloud)) < rng.uniform(0.05, 0.4)],
    "scatter": lambda rng: rng.integers(1 << int(rng.integers(3, 30)), size=(rng.integers(1, 300), 3)),
    "metres": lambda rng: ball(rng.integers(70, 900), rng) * 10 ** rng.uniform(-2, 2) + rng.choice([0, 5e6]),
    "millimetres": lambda rng: np.round(ball(500, rng) / 20 + (3.2, -1, 0), 3),
    "raster": lambda rng: plane(rng) * (0.5, 0.5, 0.1),
    "rings": rings,
    "stray": lambda rng: np.vstack([ball(400, rng) + np.array([5e5, 5.4e6, 300]), np.zeros((rng.integers(1, 4), 3))]),
    "degrees": lambda rng: terrain_in_degrees(600, rng),
}
SEEDS = st.integers(0, 9999)


def cloud_of(kind, seed):
    return np.asarray(KINDS[kind](np.random.default_rng(seed)), float)


def distances(source, decoded):
    """Return each source point's distance from the decoded cloud, and each decoded point's from the source."""
    return cKDTree(decoded).query(source)[0], cKDTree(source).query(decoded)[0]


def rms_error(source, decoded):
    return max(np.sqrt(np.mean(each**2)) for each in distances(np.unique(source, axis=0), decoded))


def in_order(points):
    points = np.asarray(points)
    return points[np.lexsort(points.T[::-1])]


def is_inside(decoded, source):
    """The tolerance is that of one product and one sum in binary64."""
    slack = 1e-9 * np.ptp(source, axis=0).max() + 4 * np.spacing(np.abs(source).max())
    return (decoded >= source.min(axis=0) - slack).all() and (decoded <= source.max(axis=0) + slack).all()
