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


def nearest_followers(points: Floats) -> tuple[Ints, Floats]:
    """Return some rows, and for each the nearest other point that follows it closely in the file."""
    rows = np.linspace(0, len(points) - len(_WINDOW) - 1, _PAIRS).astype(np.intp)
    later = points[rows[:, None] + _WINDOW]
    distances = np.square(later - points[rows, None]).sum(axis=2)
    return rows, later[np.arange(len(rows)), np.where(distances > 0, distances, np.inf).argmin(axis=1)]


def find_pose(points: Floats, origin: Floats) -> Pose:
    """Return the best of the poses that are reached from the coordinates' origin and from the points' own rays."""
    rows, nearest = nearest_followers(points)
    later = points[rows[:, None] + _WINDOW]
    given = Pose(origin, np.zeros(2))
    guessed = _fitted(Pose(_crossing(points), np.zeros(2)), points[rows], nearest)
    poses = [given]
    for pose in (given, guessed):
        for _ in range(_ROUNDS):
            pose = _fitted(pose, points[rows], _partners(pose, points[rows], later))
        poses.append(pose)
    errors = [
        np.log(np.abs(_cone_errors(pose, points[rows], _partners(pose, points[rows], later))) + 1e-4).mean()
        for pose in poses
    ]
    return poses[int(np.argmin(errors))]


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
