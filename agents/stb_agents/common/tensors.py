"""Small helpers for torch tensors."""

import torch

from stb_env import StbError
from stb_env.utils.types import Array


def gather(tensor: torch.Tensor, index: Array) -> torch.Tensor:
    """Returns `tensor[index]`. The gradient of `index_select` is faster than that of indexing."""
    return tensor.index_select(0, torch.as_tensor(index, device=tensor.device))


def to_numpy(tensor: torch.Tensor) -> Array:
    return tensor.detach().cpu().numpy()


def refuse_export() -> None:
    """Raises an error if torch is tracing or exporting the model."""
    if torch.jit.is_tracing() or torch.compiler.is_exporting():  # type: ignore[attr-defined,no-untyped-call]
        raise StbError(
            "AfterstatePolicy computes afterstates outside torch, so its trace would be a "
            "constant; use stb_agents.to_torch(agent), or stb_training.export for ONNX"
        )
