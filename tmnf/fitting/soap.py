"""SOAP (Vyas et al., 2024) is Adam in the eigenbasis of each matrix's gradient covariances.

Neighbouring occupancy bits are strongly correlated, which Adam alone cannot see. torch has no such optimiser.
"""

from collections.abc import Sequence

import torch

_MOMENTUM = 0.95
_VARIANCE = 0.99
_WIDE = (3, 0.97)
_NARROW = (1, 0.995)
"""These say how many steps lie between the updates of a covariance, and by what factor it fades in each."""
_FIRST_STEPS = 60


class Soap:
    """This optimiser treats a vector as a matrix of one row. Its `state` is plain tensors, ready for a checkpoint."""

    def __init__(
        self, parameters: Sequence[torch.Tensor], weight_decay: float, basis_period: int = 60, narrow: bool = False
    ) -> None:
        """`narrow` matrices have few columns, so their covariances need more steps' gradients."""
        self._covariance_period, self._fading = _NARROW if narrow else _WIDE
        self._parameters = parameters
        self._weight_decay = weight_decay
        self._basis_period = basis_period
        self.state: list[dict[str, torch.Tensor]] = []
        for parameter in parameters:
            matrix = torch.zeros_like(torch.atleast_2d(parameter))
            left, right = (torch.eye(size, device=matrix.device) for size in matrix.shape)
            self.state.append(
                {"steps": torch.tensor(0), "mean": matrix, "variance": matrix.clone()}
                | {"left": left, "right": right, "left_covariance": left * 0, "right_covariance": right * 0}
            )

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Move each parameter that has a gradient, and clear the gradient."""
        for parameter, state in zip(self._parameters, self.state, strict=True):
            if parameter.grad is None:
                continue
            gradient = torch.atleast_2d(parameter.grad)
            parameter.grad = None
            state["steps"] = state["steps"].cpu() + 1  # reading it from a GPU would wait for all earlier work
            steps = int(state["steps"])
            if (steps - 1) % self._covariance_period == 0 or steps < _FIRST_STEPS:
                state["left_covariance"].addmm_(gradient, gradient.T, beta=self._fading)
                state["right_covariance"].addmm_(gradient.T, gradient, beta=self._fading)
            if steps % self._basis_period == 0 or steps in (1, 4, 10, 25, _FIRST_STEPS):
                _rotate(state)
            rotated = state["left"].T @ gradient @ state["right"]
            state["mean"].lerp_(rotated, 1 - _MOMENTUM)
            state["variance"].lerp_(rotated.square_(), 1 - _VARIANCE)
            direction = state["mean"] / (state["variance"].sqrt().add_(1e-9))
            correction = (1 - _VARIANCE**steps) ** 0.5 / (1 - _MOMENTUM**steps)
            torch.atleast_2d(parameter).addmm_(
                state["left"] @ direction,
                state["right"].T,
                alpha=-learning_rate * correction,
                beta=1 - learning_rate * self._weight_decay * (parameter.dim() == 2),
            )


def _rotate(state: dict[str, torch.Tensor]) -> None:
    """Move to the current eigenbases, carrying the running moments along."""
    rotations = []
    for side in ("left", "right"):
        covariance = state[f"{side}_covariance"].double()
        ridge = torch.eye(len(covariance), device=covariance.device) * (1e-9 * covariance.trace() + 1e-30)
        basis = torch.linalg.eigh(covariance + ridge).eigenvectors.float()
        rotations.append(basis.T @ state[side])
        state[side] = basis.contiguous()
    state["mean"] = rotations[0] @ state["mean"] @ rotations[1].T
    state["variance"] = rotations[0].square() @ state["variance"] @ rotations[1].square().T
