"""Encoding a cloud or a group of frames, and decoding the bytes again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from tmnf.bitstream.container import Stream, parse_stream, write_stream
from tmnf.decoder.stream import Frame, decode_frames
from tmnf.encoder.config import Config
from tmnf.encoder.main_profile import encode_main
from tmnf.encoder.voxelise import Voxels, voxelise
from tmnf.parallel import start_workers
from tmnf.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class Encoded:
    data: bytes
    stream: Stream
    sources: list[Voxels]
    decoded: list[Frame]
    """From the decoder, given `data` alone."""
    checkpoint: Path | None
    """The fit's checkpoint, which can go once `data` is safe."""


def encode_frames(frames: Sequence[ArrayLike], config: Config, progress: Progress = silent) -> Encoded:
    if config.device.startswith("cuda"):
        from tmnf.fitting.device import find_device  # torch takes seconds to import

        find_device(config.device)
    sources, checkpoint = voxelise(frames, config), None
    with start_workers(config.threads) as workers:
        if config.profile == "paper":
            from tmnf.encoder.paper.profile import checkpoint_path, encode_paper

            checkpoint = checkpoint_path(sources, config)
            data = write_stream(encode_paper(sources, config, checkpoint, workers, progress))
        else:
            (source,) = sources
            data = write_stream(encode_main(source, config, workers, progress))
    progress("decoding")
    stream = parse_stream(data)
    decoded = list(decode_frames(stream, Path(config.prior) if config.prior else None, config.threads))
    return Encoded(data, stream, sources, decoded, checkpoint)
