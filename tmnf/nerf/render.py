"""This module is `tmnf-nerf render`, for a field or a baked scene. A baked scene needs no torch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tmnf.arrays import Array, Bools
from tmnf.baked.reading import is_baked, read_baked
from tmnf.cloud.names import frame_paths
from tmnf.errors import TmnfError
from tmnf.files import check_outputs
from tmnf.nerf.config import NerfConfig
from tmnf.nerf.photos import find_photos
from tmnf.nerf.scoring import CUBE_NOTE, Score, score
from tmnf.nerf.views import load_views
from tmnf.parallel import Workers, start_workers
from tmnf.progress import Progress
from tmnf.render.camera import Camera


def render_views(
    path: Path,
    output: Path | None,
    scene: Path | None,
    downscale: int | None,
    held_out_views: int | None,
    device: str,
    threads: int | None,
    progress: Progress,
) -> dict[str, Any]:
    """Draw and score a scene's held-out views. A field's own scene and downscaling are the defaults."""

    def run(
        render: Callable[[Camera, Workers], Array],
        folder: Path,
        factor: int,
        background: Sequence[float],
        max_views: int,
        region: Callable[[Camera], Bools] | None = None,
    ) -> Score:
        photos = find_photos(folder, downscale or factor, held_out_views or max_views)
        outputs = frame_paths(output, range(len(photos.held_out))) if output else []
        check_outputs(outputs, [path, *photos.files])
        views = load_views(photos.held_out, downscale or factor, background, workers)
        return score(lambda camera: render(camera, workers), views, progress, outputs, region)

    if is_baked(path):
        if scene is None:
            raise TmnfError("a baked scene holds no cameras; name their folder with --scene, or use tmnf-view")
        with start_workers(threads) as workers:
            baked = read_baked(path, threads)
            own = baked.parameters
            region = baked.covers if own.is_cut_out else None
            result = run(baked.render, scene, own.downscale, own.background, NerfConfig().held_out_views, region)
            return {"baked": result, "notes": [CUBE_NOTE] * own.is_cut_out}
    from tmnf.nerf.jobs import opened_field  # torch takes seconds to import

    with opened_field(path, device, threads) as (field, workers):
        config = field.config
        folder = scene or field.scene_folder()
        return {"field": run(field.render, folder, config.downscale, config.background_colour, config.held_out_views)}
