"""The base class of `MaskedPPO` and `MaskedDQN`."""

from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.utils import is_masking_supported
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from stb_agents.common.any_env import step_with_masks
from stb_agents.common.batches import LegalPairs, Observations
from stb_agents.common.expected_backup import update_ending_values
from stb_agents.common.networks import AfterstatePolicy, MaskedPolicy
from stb_agents.common.stepping import Step
from stb_agents.migration import upgrade_model
from stb_env import Game, Model, StbError
from stb_env.policies import wrapper_names
from stb_env.utils.types import Array


class MaskedAlgorithm(BaseAlgorithm):
    """An SB3 algorithm that never acts without an action mask.

    It draws random numbers from its own `generator`, so that a checkpoint can save their state.
    """

    policy: MaskedPolicy
    gamma: float
    game: Game
    """The training game, saved with the model. It is unset for environments outside stb-env."""
    dense_reward: bool
    """Whether the rewards that it was last trained on were dense."""
    observation_wrappers: list[str]
    reward_wrappers: list[str]
    """The wrappers of its last training. A grade is refused if one that it needs is left out."""
    budget: int | None = None
    """The total steps of a run that calls `learn` many times. Schedules then span all the calls."""

    def act(self, observations: Observations, masks: Array, explore: bool) -> Array:
        """Chooses legal actions for a batch. Unlike `predict`, it does not check its input.

        Args:
            observations: a batch of `N`.
            masks: bool `[N, A]`.
            explore: whether PPO samples its action and DQN is epsilon-greedy. If not, both are
                greedy.

        Returns:
            `[N]` legal actions.

        Raises:
            StbError: if a mask has no legal action.
        """
        raise NotImplementedError

    def values(self, observations: Observations, masks: Array) -> Array:
        """Estimates V(s) for PPO's stochastic policy or DQN's greedy policy.

        Args:
            observations: a batch of `N`.
            masks: `[N, A]`.

        Returns:
            `[N]`, in the environment's units of reward.
        """
        values = self._state_values(observations, LegalPairs.from_masks(masks))
        return self.policy.return_scale.denormalize(values)

    def predict(
        self,
        observation: Observations,
        state: tuple[Array, ...] | None = None,
        episode_start: Array | None = None,
        deterministic: bool = False,
        action_masks: Array | None = None,
    ) -> tuple[Array, tuple[Array, ...] | None]:
        """Chooses legal actions.

        Args:
            observation: one observation, or a batch.
            state: unused, as in SB3's non-recurrent models.
            episode_start: unused.
            deterministic: whether to choose the greedy action.
            action_masks: a mask for each observation.

        Returns:
            The action or actions, and `state`.

        Raises:
            StbError: if `action_masks` is missing.
        """
        batch, masks, is_batch = self.policy.prepare_batch(observation, action_masks)
        actions = self.act(batch, masks, explore=not deterministic)
        return actions if is_batch else actions.squeeze(axis=0), state

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seeds everything that SB3 seeds, and the model's own generator.

        Args:
            seed: the seed. None changes nothing.
        """
        super().set_random_seed(seed)
        if seed is not None:
            self.generator = np.random.default_rng(seed)

    def _behaviour_policy(self, observations: Observations, masks: Array) -> Array:
        """Chooses actions in the way that the model does while it collects experience."""
        return self.act(observations, masks, explore=True)

    def _state_values(self, observations: Observations, legal: LegalPairs) -> Array:
        """Returns the estimate of V(s), with shape `[N]`, on the normalised return scale."""
        raise NotImplementedError

    def _setup_model(self) -> None:
        if not issubclass(self.policy_class, self.policy_aliases["MlpPolicy"]):
            raise StbError(
                f"derive the policy from one of {type(self).__name__}.policy_aliases, "
                f"not {self.policy_class}"
            )
        upgrade_model(self)
        if self.env is not None:
            self._read_game(self.env)
        # SB3's `load` compares `policy_kwargs` with the user's, so they are restored below.
        given = self.policy_kwargs
        if issubclass(self.policy_class, AfterstatePolicy) and "game" not in given:
            self.policy_kwargs = given | {"game": self.game}
        super()._setup_model()  # type: ignore[safe-super]
        self.policy_kwargs = given
        self.policy.set_training_mode(False)
        if not hasattr(self, "game") and "game" not in given:
            # The scale is fitted to terminal rewards, which may not reflect returns in other tasks.
            self.policy.return_scale.disable()
        if self.seed is None:  # As in SB3, torch's global seed then determines the run.
            self.generator = np.random.default_rng(int(torch.randint(2**62, ())))

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        assert self.env is not None, "You must set the environment before calling learn()"
        if not is_masking_supported(self.env):
            raise StbError(
                "the environment has no action_masks(); sb3-contrib's ActionMasker adds it"
            )
        self._read_game(self.env)
        self.dense_reward = _has_dense_rewards(self.env)
        self.observation_wrappers, self.reward_wrappers = wrapper_names(self.env)
        if isinstance(self.policy, AfterstatePolicy) and hasattr(self, "game"):
            Model(self.policy.game).check_fit(self.game, "this AfterstatePolicy")
        return super()._setup_learn(*args, **kwargs)

    def _read_game(self, env: VecEnv) -> None:
        """Records which game the environment plays, and checks that the policy can play it."""
        game = env.get_attr("game", 0)[0] if env.has_attr("game") else None
        game = game if isinstance(game, Game) else None
        if issubclass(self.policy_class, AfterstatePolicy):
            _check_afterstates_fit(env, game or self.policy_kwargs.get("game"))
            if self.policy_kwargs.get("expected_backups") and unwrap_vec_normalize(env):
                raise StbError("expected backups need the game's own rewards; remove VecNormalize")
        if game:
            self.game = game

    def _take_step(self, actions: Array, masks: Array, callback: BaseCallback) -> tuple[Step, bool]:
        """Steps the environments. Also returns whether the callback lets training continue."""
        assert self.env is not None
        step, infos, ended = step_with_masks(
            self.env, actions, self._stats_window_size, self.policy.values_actions
        )
        self.num_timesteps += self.n_envs
        self._update_info_buffer(ended, np.ones(len(ended), np.bool_))
        # Callbacks look these up under the names of SB3's own local variables.
        results = {"new_obs": step.observations, "rewards": step.rewards, "dones": step.dones}
        inputs = {"env": self.env, "actions": actions, "action_masks": masks}
        callback.update_locals(inputs | results | {"infos": infos})
        if isinstance(self.policy, AfterstatePolicy) and self.policy.expected_backups:
            before = np.asarray(self._last_obs)
            learning = self.policy, self._state_values, self.gamma
            update_ending_values(*learning, before, actions, step, self._ending_updates())
        return step, callback.on_step()

    def _ending_updates(self) -> int:
        """Returns how often each step updates the value of a turn's end, in expected backups."""
        return 1

    def _rollout_length(self, wanted: int, least: int = 1) -> int:
        """Returns the steps per environment: `wanted`, or fewer if that would exceed `budget`."""
        if not self.budget:
            return wanted
        return min(wanted, -(-max(least, self.budget - self.num_timesteps) // self.n_envs))

    def _learning_rate_is_zero(self) -> bool:
        """Whether the run has reached the end of its schedule, where an update has no effect."""
        return bool(self.budget) and self.lr_schedule(self._current_progress_remaining) == 0

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        total = self.budget or total_timesteps
        super()._update_current_progress_remaining(min(num_timesteps, total), total)


def _has_dense_rewards(env: VecEnv) -> bool:
    return env.has_attr("dense_reward") and bool(env.get_attr("dense_reward", 0)[0])


def _check_afterstates_fit(env: VecEnv, game: Game | None) -> None:
    normalizer = unwrap_vec_normalize(env)
    if game is None:
        cause = "knows only the moves of stb-env's games, and this environment is not one"
    elif normalizer and normalizer.norm_obs:
        cause = "reads the open tiles, which VecNormalize would rescale; pass it norm_obs=False"
    elif env.observation_space.shape != Model(game).observation_space.shape:
        cause = f"reads the game's plain observations, not a wrapper's {env.observation_space}"
    elif _has_dense_rewards(env):
        cause = "cannot predict a dense reward from an afterstate; pass dense_reward=False"
    else:
        return
    raise StbError(f"AfterstatePolicy {cause}. MlpPolicy and MultiInputPolicy have no such limit")
