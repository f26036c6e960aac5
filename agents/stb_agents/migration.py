"""Upgrades the models that earlier releases saved, and the agents that they pickled."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

MOVED = {
    # The first release.
    "stb_agents._ppo:_Rollouts": "stb_agents:MaskedRolloutBuffer",
    "stb_agents._ppo_policies:MaskedActorCriticPolicy": "stb_agents:MaskedActorCriticPolicy",
    "stb_agents._ppo_policies:AfterstateActorCriticPolicy": (
        "stb_agents:AfterstateActorCriticPolicy"
    ),
    "stb_agents._dqn_policies:MaskedQPolicy": "stb_agents:MaskedQPolicy",
    "stb_agents._dqn_policies:AfterstateQPolicy": "stb_agents:AfterstateQPolicy",
    "stb_agents._replay:MaskedReplayBuffer": "stb_agents:MaskedReplayBuffer",
    "stb_agents._soap:Soap": "stb_agents:Soap",
    "stb_agents._sb3_learner:network_agent": "stb_agents.migration:first_release_agent",
    "stb_agents._learner:Lesson": "stb_agents:Task",
    "stb_agents._qlearning:TabularAgent": "stb_agents.qlearning.learner:TabularAgent",
    "stb_agents._hyperparameters:PPOSettings": "stb_agents.ppo:PPOSettings",
    "stb_agents._hyperparameters:DQNSettings": "stb_agents.dqn:DQNSettings",
    "stb_agents._hyperparameters:QLearningSettings": "stb_agents.qlearning:QLearningSettings",
    # Version 0.2.0. Python imports a module's parent first, so `_common` needs an entry too.
    "stb_agents._common:Task": "stb_agents:Task",
    "stb_agents._common.settings:Task": "stb_agents:Task",
    "stb_agents._common.soap:Soap": "stb_agents:Soap",
    "stb_agents.ppo.rollouts:Rollouts": "stb_agents:MaskedRolloutBuffer",
    "stb_agents.ppo.learner:PPOAgent": "stb_agents.ppo.model:PPOAgent",
    "stb_agents.dqn.learner:DQNAgent": "stb_agents.dqn.model:DQNAgent",
}
"""The import paths in those files that no longer exist, with the current ones."""

_TAG_NAMES = ("stb_env", "stb_env_later", "stb_env_loaded")


def first_release_agent(lesson: Any, weights: object) -> object:
    """Unpickles a PPO or DQN agent of the first release, whose settings lack the later keys."""
    header = {
        "algorithm": lesson.algorithm,
        "env": lesson.game.id,
        "rules": lesson.game.keywords(),
        "hyperparameters": vars(lesson.hyperparameters),
        "config": {},
    }
    return pkgutil.resolve_name("stb_agents:rebuild_agent")(header, weights)


def upgrade_model(model: BaseAlgorithm) -> None:
    """Version 0.2.0 saved `game` on the model, but `dense_reward` in tags on its action space."""
    first, later, _ = (vars(model.action_space).pop(name, None) for name in _TAG_NAMES)
    if first is None:
        return
    if (later or first)["dense_reward"] == first["dense_reward"]:
        vars(model)["dense_reward"] = first["dense_reward"]
    else:  # it was moved between both kinds of reward, and may have learnt either
        vars(model).update(observation_wrappers=[], reward_wrappers=["an unrecorded environment"])
