"""The frames that the encoder is given, checked and read one at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tmnf.cloud.cloud import Cloud
from tmnf.errors import CloudError
from tmnf.geometry.points import as_vectors
from tmnf.geometry.voxelise import MAX_COORDINATE, check_point_count


class Sources:
    """`read` gives a frame by its index. Only the last one is kept, so memory does not grow with the frames."""

    def __init__(self, read: Callable[[int], Cloud]) -> None:
        self._read = read
        self._last: dict[int, Cloud] = {}

    def __getitem__(self, index: int) -> Cloud:
        if index not in self._last:
            self._last.clear()
            cloud = self._read(index)
            points = as_vectors(cloud.points, "points")
            check_point_count(len(points))
            if (magnitude := max(-points.min(), points.max())) > MAX_COORDINATE:
                raise CloudError(f"a coordinate of magnitude {magnitude:g} is beyond the limit of {MAX_COORDINATE:g}")
            self._last[index] = replace(cloud, points=points)
        return self._last[index]


def as_cloud(points: Any) -> Cloud:
    """Return the cloud of what a Python caller passes: an array, a masked array, a tensor or nested lists."""
    if hasattr(points, "detach"):
        points = points.detach().cpu()
        points = points.double().numpy() if points.is_floating_point() else points.numpy()
    if np.ma.isMaskedArray(points) and points.ndim == 2:
        points = points.data[~np.ma.getmaskarray(points).any(axis=1)]
    vectors = as_vectors(points, "points")
    if max(-vectors.min(), vectors.max()) >= 2**53 and np.asarray(points).dtype.kind in "iuO":
        raise CloudError("an integer coordinate is beyond the limit of 2^53, from which binary64 would round it")
    return Cloud(vectors)
