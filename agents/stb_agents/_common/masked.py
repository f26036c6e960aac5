"""What the two SB3 subclasses share."""

from __future__ import annotations

from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from stb_agents._common.stepping import Step
from stb_agents._common.vec_env import step_with_masks
from stb_env._support.types import Array
from stb_env.errors import StbError


class MaskedAlgorithm(BaseAlgorithm):
    """Steps on arrays, draws from its own generator, and never acts without a mask."""

    budget: int | None = None
    """The steps of the whole run, where `learn` is called on it in parts."""

    def act(self, observations: Array, masks: Array, explore: bool) -> Array:
        raise NotImplementedError

    def predict(  # type: ignore[override]
        self,
        observation: Array,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Array | None = None,
    ) -> tuple[Array, None]:
        if action_masks is None:
            raise StbError(
                "predict needs action_masks=; SB3's own evaluate_policy and EvalCallback drop "
                "masks, so use stb_env.evaluate or the ones in sb3_contrib.common.maskable"
            )
        observations = np.atleast_2d(np.asarray(observation, np.float32))
        masks = np.asarray(action_masks, np.bool_).reshape(len(observations), -1)
        actions = self.act(observations, masks, explore=not deterministic)
        return actions.reshape(np.shape(observation)[:-1]), None

    def _prepare(self, needs_game: bool) -> None:
        self.generator = np.random.default_rng(self.seed)
        if needs_game and "game" not in self.policy_kwargs:
            assert self.env is not None
            if self.env.get_attr("dense_reward", 0)[0]:
                raise StbError(
                    "AfterstatePolicy values an action by the box it leaves, which does not tell "
                    "a dense reward; use dense_reward=False or MlpPolicy"
                )
            self.policy_kwargs = {**self.policy_kwargs, "game": self.env.get_attr("game", 0)[0]}

    def _take_step(self, actions: Array, callback: BaseCallback) -> tuple[Step, bool]:
        """The step, and whether the callback lets learning go on."""
        assert self.env is not None
        step, infos = step_with_masks(self.env, actions)
        self.num_timesteps += self.n_envs
        self._update_info_buffer(infos, step.dones)
        callback.update_locals({"actions": actions, "infos": infos, "new_obs": step[0]})
        callback.update_locals({"rewards": step.rewards, "dones": step.dones})
        return step, callback.on_step()

    def _has_finished_decay(self) -> bool:
        """At the end of a run the rate is 0, and an update would only take time."""
        return bool(self.budget) and self.lr_schedule(self._current_progress_remaining) == 0

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        total = self.budget or total_timesteps
        super()._update_current_progress_remaining(min(num_timesteps, total), total)
