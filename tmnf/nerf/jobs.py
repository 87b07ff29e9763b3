"""These are the jobs of tmnf-nerf that need a field. Each reads files and writes files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace

from tmnf.baked.reading import parse_baked
from tmnf.baked.writing import baked_bytes
from tmnf.cloud.formats import check_writable_format, write_cloud
from tmnf.errors import TmnfError
from tmnf.files import atomic_write, check_outputs
from tmnf.fitting.checkpoints import checkpoint_path, save_checkpoint
from tmnf.fitting.device import torch_device
from tmnf.nerf.bake import bake
from tmnf.nerf.config import NerfConfig
from tmnf.nerf.field import Field, load_field
from tmnf.nerf.fit import Fit
from tmnf.nerf.orbits import view_options
from tmnf.nerf.photos import Photos, find_photos
from tmnf.nerf.scoring import CUBE_NOTE, score
from tmnf.nerf.surface import find_surface
from tmnf.nerf.views import Views, find_background, load_views
from tmnf.parallel import Workers, start_workers
from tmnf.progress import Progress

_LEAST_USABLE_SHARE = 1e-3
_SURROUNDINGS_NOTE = "the field also models the surroundings of its cube, which bake and export leave out"


@contextmanager
def _resources(device: str, threads: int | None) -> Iterator[tuple[torch.device, Workers]]:
    """Set up torch and the workers. The workers share out the rays, so torch gets one thread in each."""
    with torch_device(device, threads=1) as found, start_workers(threads) as workers:
        yield found, workers


@contextmanager
def opened_field(path: Path, device: str, threads: int | None) -> Iterator[tuple[Field, Workers]]:
    with _resources(device, threads) as (found, workers):
        yield load_field(path, found), workers


def _views(photos: Photos, config: NerfConfig, workers: Workers) -> tuple[Views, Views]:
    training, held_out = (
        load_views(split, config.downscale, config.background_colour, workers) for split in photos[:2]
    )
    if training.usable is not None and training.usable.mean() < _LEAST_USABLE_SHARE:
        raise TmnfError(
            "the masks hide nearly every pixel; a mask_path is black where its photograph is not to be used"
        )
    return training, held_out


def _with_background(config: NerfConfig, photos: Photos, workers: Workers) -> NerfConfig:
    """Settle what lies behind the scene, as far as the settings leave it open."""
    if config.background is not None:
        return replace(config, surroundings=bool(config.surroundings))
    colour, is_plain = find_background(photos.training, config.downscale, workers)
    surroundings = not is_plain if config.surroundings is None else config.surroundings
    return replace(config, surroundings=surroundings, background=colour)


def fit_scene(scene: Path, output: Path, config: NerfConfig, progress: Progress) -> dict[str, Any]:
    photos = find_photos(scene, config.downscale, config.held_out_views)
    check_outputs([output], photos.files)
    for note in photos.notes:
        progress(note)
    with _resources(config.device, config.threads) as (device, workers):
        progress("reading the photographs")
        config = _with_background(config, photos, workers)
        training, held_out = _views(photos, config, workers)
        settings = replace(config, threads=None, device="cpu")
        arrays = [training.images, training.usable, *(camera.lens for camera in training.cameras)]
        checkpoint = checkpoint_path(output, (settings, training.cameras), [a for a in arrays if a is not None])
        fit = Fit(training, scene.resolve(), config, device, workers)
        fit.run(checkpoint, progress)
        save_checkpoint(output, fit.field.state())
        checkpoint.unlink(missing_ok=True)
        result = score(lambda camera: fit.field.render(camera, workers), held_out, progress)
    return {
        "steps": fit.step,
        "seconds": round(fit.seconds, 1),
        "field": result,
        "notes": photos.notes + [_SURROUNDINGS_NOTE] * bool(config.surroundings),
        "config": fit.field.config,
    }


def _own_photos(field: Field, scene: Path | None) -> Photos:
    """Find the photographs that the field was fitted to, which may have moved to `scene`."""
    photos = find_photos(scene or field.scene_folder(), field.config.downscale, field.config.held_out_views)
    own, found = ([camera.position for camera in each] for each in (field.cameras, [p.camera for p in photos.training]))
    if len(own) != len(found) or not np.allclose(own, found):
        raise TmnfError(f"{scene or field.scene}: these are not the cameras that the field was fitted to")
    return photos


def bake_field(
    path: Path,
    output: Path,
    scene: Path | None,
    resolution: int | None,
    steps: int,
    device: str,
    threads: int | None,
    progress: Progress,
) -> dict[str, Any]:
    """Bake a field, and score both on the held-out views. The baked scene is scored as its file reads back."""
    with opened_field(path, device, threads) as (field, workers):
        if not field.config.deferred:
            raise TmnfError(f"{path}: only a deferred field can be baked; fit with --set deferred=true")
        photos = _own_photos(field, scene)
        check_outputs([output], [path, *photos.files])
        training, held_out = _views(photos, field.config, workers)
        baked = bake(field, training, resolution, steps, workers, progress)
        progress("coding")
        with atomic_write(output) as file:
            file.write(data := baked_bytes(baked, threads))
        baked = parse_baked(data, threads)
        region = baked.covers if baked.parameters.is_cut_out else None
        return {
            "bytes": len(data),
            "voxels": len(baked.voxels),
            "blocks": len(baked.grid.atlas),
            "field": score(lambda camera: field.render(camera, workers), held_out, progress, region=region),
            "baked": score(lambda camera: baked.render(camera, workers), held_out, progress, region=region),
            "notes": [CUBE_NOTE] * baked.parameters.is_cut_out,
        }


def export_field(
    path: Path,
    output: Path,
    bit_depth: int | None,
    device: str,
    threads: int | None,
    progress: Progress,
) -> dict[str, Any]:
    with opened_field(path, device, threads) as (field, workers):
        check_outputs([output], [path])
        check_writable_format(output)
        surface = find_surface(field.cube_alone(), bit_depth, workers, progress)
    notes = write_cloud(output, surface.voxels, dict(zip(("red", "green", "blue"), surface.colours.T, strict=True)))
    return {
        "points": len(surface.voxels),
        "notes": notes,
        "bit_depth": surface.bit_depth,
        "origin": surface.origin.tolist(),
        "voxel_size": surface.voxel_size,
        "view_with": view_options(field.cameras, field.cube.centre),
    }
