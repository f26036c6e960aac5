"""A variant of the SOAP optimiser (Vyas et al., 2024, "SOAP: Improving and Stabilizing Shampoo
using Adam").

For a weight matrix with the gradient G, it keeps moving averages of G G^T and G^T G, whose
eigenvectors are the columns of L and R. It runs Adam on the rotated gradient L^T G R, and rotates
Adam's step back:

    W <- W - lr * L clip(m / sqrt(v), -1, 1) R^T

Here m and v are Adam's bias-corrected moments in the rotated basis. Vectors, such as biases, are
not rotated. This variant differs from the paper in three ways: it takes a step with its very first
gradient, it recomputes the eigenvectors instead of refining them, and it clips the step.

It fits the values of rarely visited states much faster than Adam does. Its state consists of plain
tensors, so a checkpoint can store it without pickle.
"""

import torch
from torch.optim.optimizer import ParamsT

_BETA1 = 0.9
_BETA2 = 0.99
_NEW_BASIS_EVERY = 40
_EARLY_BASIS_STEPS = (5, 10, 20)  # the moving averages change quickly at first


class Soap(torch.optim.Optimizer):
    """A variant of the SOAP optimiser (Vyas et al., 2024), for `optimizer_class`."""

    __module__ = "stb_agents"  # saved models name it

    def __init__(self, params: ParamsT, lr: float = 3e-3) -> None:
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    weight.sub_(_direction(self.state[weight], weight.grad), alpha=group["lr"])


def _direction(state: dict[str, torch.Tensor], gradient: torch.Tensor) -> torch.Tensor:
    """Updates one parameter's state, and returns its step for a learning rate of 1."""
    is_matrix = gradient.ndim == 2
    # Without this, the moments of a dead unit decay into denormal numbers, which are slow.
    gradient = gradient + 1e-12
    if not state:
        state.update(step=torch.zeros(()), mean=0 * gradient, square=0 * gradient)
        if is_matrix:
            rows, columns = (gradient.new_zeros(size, size) for size in gradient.shape)
            state.update(rows=rows, columns=columns)
    step = int(state["step"].add_(1))
    mean = state["mean"].lerp_(gradient, 1 - _BETA1)
    if is_matrix:
        state["rows"].addmm_(gradient, gradient.T, beta=_BETA2)
        state["columns"].addmm_(gradient.T, gradient, beta=_BETA2)
        if step % _NEW_BASIS_EVERY == 1 or step in _EARLY_BASIS_STEPS:
            state.update(left=_eigenvectors(state["rows"]), right=_eigenvectors(state["columns"]))
        gradient, mean = state["left"].T @ torch.stack([gradient, mean]) @ state["right"]
    root_square = state["square"].lerp_(gradient * gradient, 1 - _BETA2).sqrt().add_(1e-9)
    correction = (1 - _BETA2**step) ** 0.5 / (1 - _BETA1**step)
    # After a change of basis, `square` is out of date for a few steps. Clipping keeps them small.
    direction: torch.Tensor = (mean / root_square).mul_(correction).clamp_(-1, 1)
    return state["left"] @ direction @ state["right"].T if is_matrix else direction


def _eigenvectors(moments: torch.Tensor) -> torch.Tensor:
    """Uses float64 and a small ridge, because `eigh` may not converge when units are dead.

    It runs on the CPU, because Apple's GPUs have no float64.
    """
    scaled = moments.cpu().double().nan_to_num(0, 0, 0)
    scaled /= scaled.trace() + 1e-300
    scaled.diagonal().add_(1e-12)
    vectors: torch.Tensor = torch.linalg.eigh(scaled)[1]
    return vectors.to(moments.dtype).to(moments.device).contiguous()
