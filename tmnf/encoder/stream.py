"""Encoding a cloud or a sequence of frames, and decoding the bytes again."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tmnf.bitstream.container import parse_stream, write_stream
from tmnf.decoder.stream import Frame, decode_frames
from tmnf.encoder.config import Config
from tmnf.encoder.voxelise import Sources
from tmnf.parallel import start_workers
from tmnf.profiles.main.encoding.group import encode_main
from tmnf.progress import Progress


@dataclass(frozen=True, eq=False)
class Encoded:
    data: bytes
    config: Config
    checkpoints: tuple[Path, ...] = ()
    """The fits' checkpoints, which can go once `data` is safe."""

    def decoded(self) -> Iterator[Frame]:
        """From the decoder, given `data` alone."""
        prior = self.config.prior
        return decode_frames(parse_stream(self.data), Path(prior) if prior else None, self.config.threads)


def encode_once(sources: Sources, config: Config, progress: Progress) -> Encoded:
    if config.device.startswith("cuda"):
        from tmnf.fitting.device import find_device  # torch takes seconds to import

        find_device(config.device)
    with start_workers(config.threads) as workers:
        if config.profile == "main":
            return Encoded(write_stream(encode_main(sources, config, workers, progress)), config)
        from tmnf.profiles.paper.encoding.group import encode_paper

        stream, checkpoints = encode_paper(sources, config, workers, progress)
        return Encoded(write_stream(stream), config, checkpoints)
