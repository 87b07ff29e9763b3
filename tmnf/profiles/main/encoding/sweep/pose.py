"""Finding where a spinning sensor stood, from its points and their order alone.

Two returns of one laser lie on one cone around the sensor. Pairs that are likely to be such are found among the points
that follow each other closely in the file, and the pose that puts them on cones is fitted.
"""

from typing import NamedTuple

import numpy as np

from tmnf.arrays import Floats, Ints

_PAIRS = 1000
_WINDOW = np.arange(1, 281)
"""A laser fires again within this many points, even if 128 lasers each report two returns."""
_NEIGHBOURS = 12
_ROUNDS = 4
_MAX_TILT = 0.5


class Pose(NamedTuple):
    centre: Floats
    tilt: Floats
    """These are the x and the y of the unit vector along the sensor's axis."""

    def local(self, points: Floats) -> Floats:
        """Return the points in the sensor's frame, with the coordinates on the first axis."""
        tilt = self.tilt.clip(-_MAX_TILT, _MAX_TILT)
        upright = np.sqrt(1 - tilt @ tilt)
        level = np.column_stack([np.eye(2) - np.outer(tilt, tilt) / (1 + upright), -tilt])
        return np.tensordot(np.vstack([level, [*tilt, upright]]), points - self.centre, (1, -1))

    def polar(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the points' distances from the axis, and their heights along it."""
        x, y, z = self.local(points)
        return np.maximum(np.sqrt(x * x + y * y), 1e-3), z

    def slopes(self, points: Floats) -> Floats:
        ranges, heights = self.polar(points)
        return heights / ranges

    def azimuths(self, points: Floats) -> Floats:
        x, y, _ = self.local(points)
        return np.asarray(np.arctan2(y, x))


def robust_fit(columns: Floats, values: Floats, floor: float, rounds: int = 8) -> Floats:
    """Return the weights on the columns that give most of the values. Errors below `floor` all count in full."""
    fit = np.zeros(columns.shape[1])
    for _ in range(rounds):
        errors = np.abs(values - columns @ fit)
        weighted = columns.T / (1 + np.square(errors / (2 * np.median(errors) + floor)))
        fit = np.linalg.lstsq(weighted @ columns, weighted @ values, rcond=1e-12)[0]
    return fit


class Pairings(NamedTuple):
    """These are some points, each with others among which its laser's next return is likely to be."""

    points: Floats
    others: Floats

    @property
    def nearest(self) -> Floats:
        distances = np.square(self.others - self.points[:, None]).sum(axis=2)
        best = np.where(distances > 0, distances, np.inf).argmin(axis=1)
        return np.asarray(self.others[np.arange(len(best)), best])

    @property
    def spacing(self) -> float:
        return float(np.median(np.linalg.norm(self.nearest - self.points, axis=1)))


def _pair_count(points: Floats) -> int:
    return min(len(points) // 16, _PAIRS)


def followers(points: Floats) -> Pairings:
    """Return some points with those that follow them in the file."""
    rows = np.linspace(0, len(points) - len(_WINDOW) - 1, _pair_count(points)).astype(np.intp)
    return Pairings(points[rows], points[rows[:, None] + _WINDOW])


def neighbours(points: Floats) -> Pairings:
    """Return some points with those nearest to them, for a file whose order says nothing."""
    from scipy.spatial import KDTree  # scipy takes a while to import

    some = points[:: len(points) // _pair_count(points)]
    return Pairings(some, points[KDTree(points, balanced_tree=False).query(some, _NEIGHBOURS)[1]])


def find_pose(points: Floats, pairings: Pairings, origin: Floats) -> tuple[Pose, float]:
    """Return the best of the poses that are reached from the coordinates' origin and from the points' own rays.

    With it comes the usual distance of a point's best partner from its cone.
    """
    some, others = pairings
    given = Pose(origin, np.zeros(2))
    guessed = _fitted(Pose(_crossing(points), np.zeros(2)), some, pairings.nearest)
    poses = [given]
    for pose in (given, guessed):
        for _ in range(_ROUNDS):
            pose = _fitted(pose, some, _partners(pose, some, others))
        poses.append(pose)
    errors = [np.log(np.abs(_cone_errors(pose, some, _partners(pose, some, others))) + 1e-4).mean() for pose in poses]
    return poses[int(np.argmin(errors))], float(np.exp(min(errors)))


def _crossing(points: Floats) -> Floats:
    """Return where the lines through successive points cross, seen from above. After a jump, such a line is a ray."""
    moves = np.diff(points[:, :2], axis=0)
    lengths = np.hypot(*moves.T)
    rows = np.flatnonzero(lengths > np.quantile(lengths, 0.9))[:: len(points) // 40_000 + 1]
    middle = np.median(points, axis=0)
    if len(rows):
        normals = moves[rows, ::-1] * (1, -1) / lengths[rows, None]
        middle[:2] += robust_fit(normals, (normals * (points[rows, :2] - middle[:2])).sum(axis=1), 1e-3, 20)
    return np.asarray(middle)


def _partners(pose: Pose, points: Floats, later: Floats) -> Floats:
    """Return the later point whose slope is most like each point's."""
    differences = np.abs(pose.slopes(later) - pose.slopes(points)[:, None])
    differences[(later == points[:, None]).all(axis=2)] = np.inf
    best: Ints = differences.argmin(axis=1)
    return np.asarray(later[np.arange(len(points)), best])


def _cone_errors(pose: Pose, first: Floats, second: Floats) -> Floats:
    (first_range, first_height), (second_range, second_height) = pose.polar(first), pose.polar(second)
    return (first_height * second_range - second_height * first_range) / (first_range + second_range)


def _fitted(pose: Pose, first: Floats, second: Floats) -> Pose:
    """Take some steps of Gauss and Newton. The derivatives are differences."""
    values = np.concatenate(pose)
    size = float(np.median(pose.polar(first)[0]))
    steps = np.diag([size, size, size, 1, 1]) * 1e-5

    def errors(values: Floats) -> Floats:
        return _cone_errors(Pose(values[:3], values[3:]), first, second)

    for _ in range(4):
        present = errors(values)
        columns = np.array([errors(values + step) - present for step in steps]).T
        values = values - robust_fit(columns, present, 1e-6, 4).clip(-5e4, 5e4) @ steps
    return Pose(values[:3], values[3:])
