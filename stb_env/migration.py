"""Keeps old import paths working, so that files saved by earlier releases still load.

An SB3 zip pickles classes by module path, and an `EnvSpec` or a Minari dataset stores entry points.
`MOVED` maps each such path that no longer exists to the current one.
"""

import pkgutil
import sys
from types import ModuleType

MOVED = {
    "stb_env._game.games:Game": "stb_env:Game",
    "stb_env._game.rules:Rules": "stb_env:Rules",
    "stb_env.wrappers._discrete:DiscreteObservation": "stb_env.wrappers:DiscreteObservation",
    "stb_env.wrappers._mask:MaskInObservation": "stb_env.wrappers:MaskInObservation",
    "stb_env.wrappers._regret:ExactRegret": "stb_env.wrappers:ExactRegret",
    "stb_agents._common.soap:Soap": "stb_agents.common.soap:Soap",
    "stb_env._envs.single:ShutTheBoxEnv": "stb_env:ShutTheBoxEnv",
    "stb_env._envs.vector:ShutTheBoxVectorEnv": "stb_env:ShutTheBoxVectorEnv",
    "stb_agents._ppo:_Rollouts": "stb_agents.ppo.rollouts:Rollouts",
    "stb_agents._ppo_policies:MaskedActorCriticPolicy": (
        "stb_agents.ppo.policies:MaskedActorCriticPolicy"
    ),
    "stb_agents._ppo_policies:AfterstateActorCriticPolicy": (
        "stb_agents.ppo.policies:AfterstateActorCriticPolicy"
    ),
    "stb_agents._dqn_policies:MaskedQPolicy": "stb_agents.dqn.policies:MaskedQPolicy",
    "stb_agents._dqn_policies:AfterstateQPolicy": "stb_agents.dqn.policies:AfterstateQPolicy",
    "stb_agents._replay:MaskedReplayBuffer": "stb_agents.dqn.replay:MaskedReplayBuffer",
    "stb_agents._soap:Soap": "stb_agents.common.soap:Soap",
    "stb_agents._sb3_learner:network_agent": "stb_agents.loading:agent_from",
    "stb_agents._learner:Lesson": "stb_agents.common.settings:Task",
    "stb_agents._qlearning:TabularAgent": "stb_agents.qlearning.learner:TabularAgent",
    "stb_agents._hyperparameters:PPOSettings": "stb_agents.ppo:PPOSettings",
    "stb_agents._hyperparameters:DQNSettings": "stb_agents.dqn:DQNSettings",
    "stb_agents._hyperparameters:QLearningSettings": "stb_agents.qlearning:QLearningSettings",
}


class _MovedModule(ModuleType):
    """Replaces a removed module, importing each attribute from its current location."""

    def __getattr__(self, name: str) -> object:
        if new_path := MOVED.get(f"{self.__name__}:{name}"):
            return pkgutil.resolve_name(new_path)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


def keep_released_paths() -> None:
    for path in MOVED:
        module = path.partition(":")[0]
        sys.modules.setdefault(module, _MovedModule(module))
