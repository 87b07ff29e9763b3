"""tmnf-nerf render, for a field or a baked scene. The latter needs no torch."""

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
    """Draw the held-out views of a scene; by default, of a field's own and as it saw them."""

    def run(
        render: Callable[[Camera, Workers], Array], folder: Path, factor: int, background: Sequence[float], most: int
    ) -> Score:
        photos = find_photos(folder, downscale or factor, held_out_views or most)
        outputs = frame_paths(output, range(len(photos.held_out))) if output else []
        check_outputs(outputs, [path, *photos.files])
        views = load_views(photos.held_out, downscale or factor, background, workers)
        return score(lambda camera: render(camera, workers), views, progress, outputs)

    if is_baked(path):
        if scene is None:
            raise TmnfError("a baked scene holds no cameras; name their folder with --scene, or use tmnf-view")
        with start_workers(threads) as workers:
            baked, most = read_baked(path, threads), NerfConfig().held_out_views
            return {"baked": run(baked.render, scene, baked.parameters.downscale, baked.parameters.background, most)}
    from tmnf.nerf.jobs import opened_field  # torch takes seconds to import

    with opened_field(path, device, threads) as (field, workers):
        config, folder = field.config, scene or field.scene_folder()
        return {"field": run(field.render, folder, config.downscale, config.backdrop, config.held_out_views)}
