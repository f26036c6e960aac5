"""A variant of SOAP (Vyas and others, 2024): Adam in the eigenbasis of each layer's gradients.

Unlike the paper's, it takes a step with its very first gradient, finds each basis anew instead of
refining it, and clamps its steps.

Boxes that play rarely reaches differ from their neighbours in directions along which plain Adam
moves slowly. Torch has no such optimiser. This one's state is plain tensors, so that it goes
into a checkpoint without pickle.
"""

from __future__ import annotations

from typing import Any

import torch

_MOMENTUM, _MEMORY = 0.9, 0.99
_NEW_BASIS_EVERY = 40
_EARLY_BASES = (5, 10, 20)  # while the statistics are young, they change fast


class Soap(torch.optim.Optimizer):
    def __init__(self, params: Any, lr: float = 3e-3) -> None:
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    weight.sub_(_direction(self.state[weight], weight.grad), alpha=group["lr"])


def _direction(state: dict[str, torch.Tensor], gradient: torch.Tensor) -> torch.Tensor:
    is_matrix = gradient.ndim == 2
    gradient = gradient + 1e-12  # else a dead unit decays into denormal numbers, which are slow
    if not state:
        state.update(step=torch.zeros(()), mean=0 * gradient, square=0 * gradient)
        if is_matrix:
            rows, columns = (gradient.new_zeros(size, size) for size in gradient.shape)
            state.update(rows=rows, columns=columns)
    step = int(state["step"].add_(1))
    mean = state["mean"].lerp_(gradient, 1 - _MOMENTUM)
    if is_matrix:
        state["rows"].addmm_(gradient, gradient.T, beta=_MEMORY)
        state["columns"].addmm_(gradient.T, gradient, beta=_MEMORY)
        if step % _NEW_BASIS_EVERY == 1 or step in _EARLY_BASES:
            state.update(left=_eigenvectors(state["rows"]), right=_eigenvectors(state["columns"]))
        gradient, mean = state["left"].T @ torch.stack([gradient, mean]) @ state["right"]
    spread = state["square"].lerp_(gradient * gradient, 1 - _MEMORY).sqrt().add_(1e-9)
    correction = (1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step)
    # A new basis leaves `square` stale for a few steps; the clamp keeps those steps small.
    direction: torch.Tensor = (mean / spread).mul_(correction).clamp_(-1, 1)
    return state["left"] @ direction @ state["right"].T if is_matrix else direction


def _eigenvectors(moments: torch.Tensor) -> torch.Tensor:
    """In double precision and with a small ridge, so that dead units cannot stall the solver.

    On the CPU, since Apple's GPUs have no double precision.
    """
    scaled = moments.cpu().double().nan_to_num(0, 0, 0)
    scaled /= scaled.trace() + 1e-300
    scaled.diagonal().add_(1e-12)
    vectors: torch.Tensor = torch.linalg.eigh(scaled)[1]
    return vectors.to(moments.dtype).to(moments.device).contiguous()
