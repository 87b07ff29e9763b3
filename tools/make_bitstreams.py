#!/usr/bin/env python3
"""Code the streams of bitstreams/ afresh, and record what they decode to."""

import hashlib
import json
from pathlib import Path

import tmnf
from tmnf.cloud.sample import sample_cloud
from tmnf.files import atomic_write

FOLDER = Path(__file__).parent.parent / "bitstreams"


def streams() -> dict[str, bytes]:
    cloud = sample_cloud(7)
    coded = {rate: tmnf.encode(cloud, rate) for rate in ("r01", "r02", "r03", "r04", "r05", "r06", "lossless")}
    return coded | {
        "weight_update": tmnf.encode(cloud[cloud.sum(axis=1) % 4 > 0], "lossless"),
        "sparse_offset": tmnf.encode(cloud[::7] * 300 - 10**9, "lossless"),
        "metres": tmnf.encode(cloud * 0.002 + 0.0001, "r03", preset="fast"),
        "paper_group": tmnf.encode_frames([cloud, sample_cloud(7, seed=1)], "paper/r02", distortion_weight=4),
    }


def frame_hashes(data: bytes) -> list[str]:
    """The SHA-256 of each frame's decoded points, as little-endian binary64."""
    return [hashlib.sha256(points.astype("<f8").tobytes()).hexdigest() for points in tmnf.decode_frames(data)]


def main() -> None:
    files = {f"{name}.bin": data for name, data in streams().items()}
    manifest = json.dumps({name: frame_hashes(data) for name, data in files.items()}, indent=2) + "\n"
    for name, data in (files | {"hashes.json": manifest.encode()}).items():
        with atomic_write(FOLDER / name) as file:
            file.write(data)


if __name__ == "__main__":
    main()
