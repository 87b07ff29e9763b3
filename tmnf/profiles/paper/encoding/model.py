"""Everything that is fitted to a group of frames: y, the latent generator and its inputs v, and q."""

import numpy as np
import torch

from tmnf.arrays import Ints
from tmnf.bitstream.syntax import MAX_SYMBOL
from tmnf.bitstream.tables import SCALES_PER_OCTAVE, UNIT_SCALE
from tmnf.fitting.device import floats
from tmnf.fitting.rate import gaussian_bits
from tmnf.profiles.paper.architecture import STEPS_PER_UNIT, UNIT, Architecture
from tmnf.profiles.paper.encoding.generator import gdn_norm


class Model:
    """A model holds the tensors that the fit optimises.

    y is held in quantisation steps, and each kernel as a matrix of window positions by channel pairs.
    """

    def __init__(self, shape: Architecture, cubes: int, init_separation: bool, device: torch.device) -> None:
        self.shape = shape
        channels = shape.latent_channels

        def learned(values: np.ndarray) -> torch.Tensor:
            return floats(values, device).requires_grad_()

        kaiming = shape.split(shape.initial_weights())
        self._p = {name: floats(values / UNIT * init_separation, device) for name, values in kaiming.items()}
        start = STEPS_PER_UNIT / UNIT * (not init_separation)
        self.y = {name: learned(_as_matrix(values) * start) for name, values in kaiming.items()}
        self.v = learned(np.zeros((cubes, int(np.prod(shape.latent_shape)))))
        # The latent generator and the coarse heads are never sent. Each q is held as (mean, log2 deviation).
        self.others = {
            "mix": learned(np.eye(channels)),
            "mix_bias": learned(np.zeros(channels)),
            "mix_gamma": learned(np.eye(channels) / 20),
            "mix_beta": learned(np.ones(channels)),
            "q_y": learned(np.zeros(2)),
            "q_z": learned(np.zeros(2)),
        }
        rng = np.random.default_rng(0)
        for stage in (len(shape.widths) - 3, len(shape.widths) - 2):
            self.others[f"head{stage}"] = learned(rng.normal(0, 0.02, (3, 3, 3, shape.widths[stage], 1)))
            self.others[f"head{stage}_bias"] = learned(np.zeros(1))

    def tensors(self) -> dict[str, torch.Tensor]:
        """Return every tensor that is optimised, by name."""
        return {"v": self.v, **self.y, **self.others}

    def latents(self, v: torch.Tensor) -> torch.Tensor:
        """Return z before rounding, from the latent generator: a 1x1 convolution and a GDN (section II-B)."""
        mixed = v.reshape(-1, *self.shape.latent_shape) @ self.others["mix"] + self.others["mix_bias"]
        return mixed / gdn_norm(mixed, self.others["mix_gamma"], self.others["mix_beta"])

    def weights(self, y: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Return w = p + y (section II-D), together with the coarse heads."""
        p = self._p
        return self.others | {
            name: p[name] + steps.reshape(p[name].shape) / STEPS_PER_UNIT for name, steps in y.items()
        }

    def bits(self, values: torch.Tensor, q: str) -> torch.Tensor:
        """Return the estimated bits of the values under the Gaussian that `q` names (equations 2 and 3)."""
        mean, log2_deviation = self.others[q]
        return gaussian_bits(values - mean, UNIT_SCALE + SCALES_PER_OCTAVE * log2_deviation).sum()

    @torch.no_grad()
    def symbols(self) -> tuple[Ints, Ints]:
        """Return y and z rounded, as they are sent."""
        y = torch.cat([steps.flatten() for steps in self.y.values()])
        z = self.latents(self.v)
        y_symbols, z_symbols = (x.round().clamp(-MAX_SYMBOL, MAX_SYMBOL).cpu().numpy().astype(np.int16) for x in (y, z))
        return y_symbols, z_symbols


def _as_matrix(values: Ints) -> Ints:
    return values.reshape(values.shape[0] ** 3, -1) if values.ndim == 5 else values
