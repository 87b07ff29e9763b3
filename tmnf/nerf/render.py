"""This module is `tmnf-nerf render`, for a field or a baked scene. A baked scene needs no torch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tmnf.arrays import Array
from tmnf.baked.reading import is_baked, read_baked
from tmnf.cloud.names import frame_paths
from tmnf.errors import TmnfError
from tmnf.files import check_outputs
from tmnf.nerf.config import NerfConfig
from tmnf.nerf.scoring import Score, score
from tmnf.nerf.views import find_photos, load_views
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
    ) -> Score:
        photos = find_photos(folder, downscale or factor, held_out_views or max_views)
        outputs = frame_paths(output, range(len(photos.held_out))) if output else []
        check_outputs(outputs, [path, *photos.files])
        views = load_views(photos.held_out, downscale or factor, background, workers)
        return score(lambda camera: render(camera, workers), views, progress, outputs)

    if is_baked(path):
        if scene is None:
            raise TmnfError("a baked scene holds no cameras; name their folder with --scene, or use tmnf-view")
        with start_workers(threads) as workers:
            baked = read_baked(path, threads)
            max_views = NerfConfig().held_out_views
            return {
                "baked": run(baked.render, scene, baked.parameters.downscale, baked.parameters.background, max_views)
            }
    from tmnf.nerf.jobs import opened_field  # torch takes seconds to import

    with opened_field(path, device, threads) as (field, workers):
        config = field.config
        folder = scene or field.scene_folder()
        return {"field": run(field.render, folder, config.downscale, config.background_colour, config.held_out_views)}
