"""Generated scans, in metres: a spinning sensor in a street, and an aircraft over hills and trees."""

import numpy as np

from tmnf.arrays import Floats


def street_sweep(random: np.random.Generator, rings: int, pulses: int, by_firing: bool = False) -> Floats:
    """Return what a sensor at the origin sees of a road and some boxes. A few returns are missing."""
    slopes = np.linspace(random.uniform(0.03, 0.3), -random.uniform(0.25, 0.45), rings)[:, None]
    azimuths = 2 * np.pi * np.arange(pulses) / pulses + random.uniform(-0.03, 0.03, (rings, 1))
    rays = np.stack(np.broadcast_arrays(np.cos(azimuths), np.sin(azimuths), slopes), axis=-1)
    ranges = np.where(rays[..., 2] < -0.02, -1.8 / np.minimum(rays[..., 2], -0.02), np.inf)
    roughness = np.full(ranges.shape, random.uniform(0.003, 0.02))
    for _ in range(40):
        size = np.exp(random.uniform(-1.5, 2.5, 3))
        place = np.array([np.hypot(*size[:2]) + random.uniform(3, 40), 0, size[2] - 1.8])
        along = rays @ turn(random.uniform(0, 2 * np.pi))
        facing = turn(random.uniform(0, 2 * np.pi))
        near, far = np.sort((place @ facing + np.array([-size, size])[:, None, None]) / (along @ facing + 1e-12), 0)
        entry = near.max(axis=-1)
        is_bush = random.random() < 0.3
        hit = (entry > 0) & (entry < far.min(axis=-1)) & (entry < ranges) & (random.random(entry.shape) > is_bush / 3)
        ranges[hit] = entry[hit]
        roughness[hit] = random.uniform(0.05, 0.3) if is_bush else random.uniform(0.003, 0.02)
    ranges += roughness * random.normal(size=ranges.shape)
    ranges[random.random(ranges.shape) < 0.02] = np.inf
    if by_firing:
        rays, ranges = rays.swapaxes(0, 1), ranges.T
    return np.asarray(rays[ranges < 100] * ranges[ranges < 100, None])


def survey(random: np.random.Generator, lines: int, pulses: int) -> Floats:
    """Return one strip of an airborne scan, in which a pulse that meets a tree has up to three returns."""
    altitude = random.uniform(500, 1500)
    spacing = random.uniform(0.2, 1)
    time = np.arange(lines * pulses) / pulses
    across = np.abs(time % 2 - 1) if random.random() < 0.6 else time % 1  # a mirror that swings, or one that turns
    ground = np.column_stack([across * pulses, time * random.uniform(0.5, 2)]) * spacing
    lean = (ground * (1, 0)) / altitude + random.uniform(-1, 1, 2) * (0.3, 0.05)

    def landscape(length: float) -> Floats:
        return np.asarray(
            np.sin(ground @ random.normal(size=(2, 8)) / length + random.uniform(0, 7, 8)).sum(axis=1) / 2
        )

    terrain = random.uniform(0.2, 4) * landscape(40) + 0.05 * landscape(1) + 6 * (landscape(15) > 1.3)
    canopy = 8 * np.maximum(landscape(12) + landscape(3) / 2 - random.uniform(0, 1), 0)
    shares = np.column_stack([1 - random.exponential(0.1, len(time)), random.uniform(0.2, 0.7, len(time)), 0 * time])
    heights = (
        terrain[:, None] + canopy[:, None] * shares + random.uniform(0.01, 0.04) * random.normal(size=shares.shape)
    )
    returned = np.where(canopy[:, None] > 1.5, random.random(shares.shape) < (0.85, 0.3, 0.5), (False, False, True))
    points = np.dstack([ground[:, None] - lean[:, None] * heights[..., None], heights])[returned]
    points[:, :2] += random.uniform(0, 0.01) * random.normal(size=(len(points), 2))
    return np.asarray(points @ turn(random.uniform(0, 2 * np.pi)))


def turn(angle: float) -> Floats:
    """Return the rotation about z."""
    return np.array([[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
