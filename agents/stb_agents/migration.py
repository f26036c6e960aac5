"""Upgrades the models that earlier releases saved."""

from stable_baselines3.common.base_class import BaseAlgorithm

_TAG_NAMES = ("stb_env", "stb_env_later", "stb_env_loaded")


def upgrade_model(model: BaseAlgorithm) -> None:
    """Version 0.2.0 saved `game` on the model, but `dense_reward` in tags on its action space."""
    first, later, _ = (vars(model.action_space).pop(name, None) for name in _TAG_NAMES)
    if first is None:
        return
    if (later or first)["dense_reward"] == first["dense_reward"]:
        vars(model)["dense_reward"] = first["dense_reward"]
    else:  # it was moved between both kinds of reward, and may have learnt either
        vars(model).update(observation_wrappers=[], reward_wrappers=["an unrecorded environment"])
