"""Valid streams of the paper profile."""

from suite.parts import block, duplicates, noise, scaling, slice_of, sphere
from suite.recipes import Recipes
from suite.states import Frames, PaperState, SliceState, stream_of
from tmnf.bitstream.syntax import Crop, Generator
from tmnf.profiles.paper.architecture import Architecture

RECIPES = Recipes()
_GENERATOR = Generator(
    init_separation_flag=1, latent_size_log2=0, upsampling_count=3, latent_channels=2, channels=(2, 1, 2)
)
_SHAPE = Architecture.of(_GENERATOR)


def paper_group(frames: Frames) -> PaperState:
    """Return a group whose small generator has random weights."""
    return PaperState(_GENERATOR, noise((_SHAPE.parameter_count,), -3, 4), (0.5, 2.0, 0.0, 2.0), frames)


def cubes(count: int, offset: tuple[int, ...] | None = None) -> SliceState:
    """Return a slice of cubes in a row, with random latents."""
    state = slice_of(block(count, 1, 1) << _SHAPE.cube_size_log2, _SHAPE.cube_size_log2, offset)
    return state.with_fitted(latents=noise((count, *_SHAPE.latent_shape), -4, 4), threshold=-1.0)


@RECIPES.add
def paper_slices() -> bytes:
    """The group begins with N = 0, so its second slice has the q and y that the later slices and frames use."""
    cropped = cubes(3, (0, 20, 0)).with_units(crop=Crop(crop_low=(3, 0, 0), crop_high=(20, 7, 6)))
    frames = [[slice_of(sphere(2), offset=(-9, 0, 0)), cubes(2), cropped], [cubes(1).with_units(scaling=scaling(0.5))]]
    return stream_of(paper_group(frames), first_frame=0)


@RECIPES.add
def paper_without_field() -> bytes:
    """Every slice has N = 0, so the group has neither q nor y."""
    twice = slice_of(block(1, 1, 2), offset=(9, 9, 9), duplicates=duplicates([1, 0]))
    return stream_of(paper_group([[slice_of(sphere(3), stretch=40), twice]]))
