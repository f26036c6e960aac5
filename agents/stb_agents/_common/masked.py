"""What the two SB3 subclasses share."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from stb_agents._common.any_env import game_of, require_masks, step_with_masks
from stb_agents._common.networks import NEEDS_MASK, AfterstatePolicy
from stb_agents._common.observations import Observations
from stb_agents._common.stepping import Step
from stb_env import Game, Model, StbError
from stb_env._support.types import Array


class MaskedAlgorithm(BaseAlgorithm):
    """Steps on arrays, draws from its own generator, and never acts without a mask."""

    policy: Any
    game: Game
    """The game that it learns, which is saved with it. Other environments leave it unset."""
    budget: int | None = None
    """The steps of the whole run, where `learn` is called on it in parts."""

    def act(self, observations: Observations, masks: Array, explore: bool) -> Array:
        """`predict` for a batch, without its checks.

        Args:
            observations: a batch of `N`.
            masks: bool `[N, A]`.
            explore: whether to sample, or to be epsilon-greedy.

        Returns:
            `[N]` legal actions.

        Raises:
            StbError: if a mask is empty.
        """
        raise NotImplementedError

    def predict(
        self,
        observation: Observations,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Array | None = None,
    ) -> tuple[Array, Any]:
        """Chooses legal actions.

        Args:
            observation: one, or a batch.
            state: unused, as in SB3's models without a memory.
            episode_start: unused.
            deterministic: whether to play greedily.
            action_masks: a mask for each observation.

        Returns:
            The action or actions, and `state`.

        Raises:
            StbError: without `action_masks`.
        """
        if action_masks is None:
            raise StbError(NEEDS_MASK)
        self.policy.set_training_mode(False)
        batch, is_batch = self.policy.obs_to_tensor(observation)
        rows = len(next(iter(batch.values())) if isinstance(batch, dict) else batch)
        masks = np.asarray(action_masks, np.bool_).reshape(rows, -1)
        actions = self.act(batch, masks, explore=not deterministic)
        return actions if is_batch else actions.squeeze(axis=0), state

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seeds what SB3 does, and the model's own generator.

        Args:
            seed: None changes nothing.
        """
        super().set_random_seed(seed)
        if seed is not None:
            self.generator = np.random.default_rng(seed)

    def _explore(self, observations: Observations, masks: Array) -> Array:
        """As it plays while it learns."""
        return self.act(observations, masks, explore=True)

    def _setup_model(self) -> None:
        if self.env is not None:
            self._meet(self.env)
        own = self.policy_kwargs  # `load` compares these with the user's, so they stay as given
        if issubclass(self.policy_class, AfterstatePolicy) and "game" not in own:
            self.policy_kwargs = own | {"game": self.game}
        super()._setup_model()  # type: ignore[safe-super]
        self.policy_kwargs = own
        self.policy.set_training_mode(False)
        if not hasattr(self, "game") and "game" not in own:
            self.policy.return_scale.keep_as_is()  # its returns may be of any kind
        if self.seed is None:  # as in SB3, the global seed then decides
            self.generator = np.random.default_rng(int(torch.randint(2**62, ())))

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        assert self.env is not None, "You must set the environment before calling learn()"
        require_masks(self.env)
        self._meet(self.env)
        if isinstance(self.policy, AfterstatePolicy) and hasattr(self, "game"):
            Model(self.policy.game).check_fit(self.game, "this AfterstatePolicy")
        return super()._setup_learn(*args, **kwargs)

    def _meet(self, env: VecEnv) -> None:
        game = game_of(env)
        if issubclass(self.policy_class, AfterstatePolicy):
            _check_afterstates_fit(env, game or self.policy_kwargs.get("game"))
        if game:
            self.game = game

    def _take_step(self, actions: Array, masks: Array, callback: BaseCallback) -> tuple[Step, bool]:
        """The step, and whether the callback lets learning go on."""
        assert self.env is not None
        step, infos, ended = step_with_masks(
            self.env, actions, masks, self._stats_window_size, self.policy.values_actions
        )
        self.num_timesteps += self.n_envs
        self._update_info_buffer(ended, np.ones(len(ended), np.bool_))
        seen = {"new_obs": step.observations, "rewards": step.rewards, "dones": step.dones}
        taken = {"env": self.env, "actions": actions, "action_masks": masks, "infos": infos}
        callback.update_locals(taken | seen)
        return step, callback.on_step()

    def _steps_left(self, most: int, least: int = 1) -> int:
        """How many of a rollout's `most` steps the budget has room for."""
        left = max(least, self.budget - self.num_timesteps) if self.budget else most * self.n_envs
        return min(most, -(-left // self.n_envs))

    def _has_finished_decay(self) -> bool:
        """At the end of a run the rate is 0, and an update would only take time."""
        return bool(self.budget) and self.lr_schedule(self._current_progress_remaining) == 0

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        total = self.budget or total_timesteps
        super()._update_current_progress_remaining(min(num_timesteps, total), total)


def _check_afterstates_fit(env: VecEnv, game: Game | None) -> None:
    normalizer = unwrap_vec_normalize(env)
    if game is None:
        cause = "knows only the moves of stb-env's games, and this environment is not one"
    elif normalizer and normalizer.norm_obs:
        cause = "reads the open tiles, which VecNormalize would garble; pass it norm_obs=False"
    elif env.observation_space.shape != Model(game).observation_space.shape:
        cause = f"reads the game's plain observations, not a wrapper's {env.observation_space}"
    elif env.has_attr("dense_reward") and env.get_attr("dense_reward", 0)[0]:
        cause = "values the box left, which does not tell a dense reward; pass dense_reward=False"
    else:
        return
    raise StbError(f"AfterstatePolicy {cause}. MlpPolicy and MultiInputPolicy take it as it is")
