"""What the settings of RL Zoo and CleanRL are here. They are explained, never taken silently."""

from collections.abc import Collection, Mapping

from stb_env import StbError
from stb_env.utils.checks import short_repr

_OUR_NAMES = {
    "n_timesteps": "steps",
    "total_timesteps": "steps",
    "timesteps": "steps",
    "total_steps": "steps",
    "algo": "algorithm",
    "env_id": "env",
    "num_envs": "n_envs",
    "num_steps": "n_steps",
    "lr": "learning_rate",
    "update_epochs": "n_epochs",
    "clip_coef": "clip_range",
    "norm_adv": "normalize_advantage",
    "minibatch_size": "batch_size",
    "train_frequency": "train_freq",
    "target_network_frequency": "target_update_interval",
    "start_e": "exploration_initial_eps",
    "end_e": "exploration_final_eps",
}
_NOT_NEEDED = "leave it out, since observations lie within -1 to 1 and returns are scaled already"
_ADVICE = {
    "normalize": _NOT_NEEDED,
    "normalize_kwargs": _NOT_NEEDED,
    "frame_stack": "leave it out, since one observation tells all that matters",
    "policy_kwargs": "give the hidden layers as net_arch, such as [64, 64]",
    "anneal_lr": "the rate falls from learning_rate to final_learning_rate; equal ones hold it",
    "num_minibatches": "set batch_size to n_envs x n_steps / num_minibatches",
    "eval_freq": "evaluations is the number of points on the curve",
    "cuda": "write device: cuda",
}


def refuse_foreign_settings(values: Mapping[str, object], known: Collection[str]) -> None:
    """One error for all of them, since a pasted config has several."""
    if hints := [hint for key in values if (hint := _hint(key, values[key], known))]:
        raise StbError("; ".join(hints))


def _hint(key: str, value: object, known: Collection[str]) -> str | None:
    if key not in known and key in _ADVICE:
        return f"{key} is not a setting here: {_ADVICE[key]}"
    if key not in known and _OUR_NAMES.get(key) in known:
        return f"{key} is called {_OUR_NAMES[key]} here"
    if key not in known or not isinstance(value, str):
        return None
    if key == "policy" and value.endswith("policy"):
        ours = "afterstate" if value.startswith("afterstate") else "mlp"
        return f"policy is mlp (SB3's MlpPolicy) or afterstate: write policy: {ours}"
    if value.startswith("lin_"):
        plain = f"for {short_repr(value)} write {key}: {value.removeprefix('lin_')}"
        falls = f"it falls in a straight line to final_{key}"
        return f"{plain} ({falls if f'final_{key}' in known else 'it has no schedule here'})"
    return None
