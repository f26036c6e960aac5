"""Checks that the optional dependencies (pip extras) of a feature are installed."""

import importlib.util

from stb_env.errors import MissingExtraError

_EXTRAS = {
    "train": (
        "torch",
        "stable_baselines3",
        "sb3_contrib",
        "tensorboard",
        "matplotlib",
        "filelock",
        "jinja2",
        "scipy",
    ),
    "table": ("pettingzoo",),
    "render": ("PIL",),
    "onnx": ("onnx", "onnxscript"),
    "ray": ("ray",),
    "jax": ("jax", "pgx"),
    "minari": ("minari", "h5py", "PIL"),
}


def require_extra(extra: str, purpose: str) -> None:
    """Raises `MissingExtraError`, saying that `purpose` needs `extra`, unless it is installed."""
    missing = [name for name in _EXTRAS[extra] if importlib.util.find_spec(name) is None]
    if missing:
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra ({missing[0]} is missing): "
            f'run pip install ".[{extra}]" in a clone of stb-env'
        )
