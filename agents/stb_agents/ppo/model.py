"""sb3-contrib's MaskablePPO, with faster rollouts and a critic that may estimate Q(s, a)."""

import math
from collections.abc import Generator
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer, MaskableRolloutBufferSamples
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv

from stb_agents.common.afterstate_networks import to_numpy
from stb_agents.common.any_env import current_masks
from stb_agents.common.batches import LegalPairs, Observations, map_arrays, put, take_flat, zeros
from stb_agents.common.expected_backup import expected_targets
from stb_agents.common.masked import MaskedAlgorithm
from stb_agents.common.sb3_learner import Sb3Agent, Sb3Learner
from stb_agents.common.stepping import Step
from stb_agents.ppo import policies
from stb_env.errors import StbError
from stb_env.utils.types import Array

_SCALARS = ("values", "log_probs", "advantages", "returns")


class MaskedRolloutBuffer(MaskableRolloutBuffer):
    """Stores masks as bool to save memory, and shuffles with the model's own generator."""

    __module__ = "stb_agents"  # saved models name it

    generator: np.random.Generator

    def reset(self) -> None:
        shape = self.buffer_size, self.n_envs
        self.mask_dims = int(self.action_space.n)  # type: ignore[attr-defined]
        self.observations = zeros(self.observation_space, *shape)
        self.actions = np.zeros((*shape, 1), np.int64)
        self.action_masks = np.zeros((*shape, self.mask_dims), np.bool_)
        for name in ("rewards", "episode_starts", *_SCALARS):
            setattr(self, name, np.zeros(shape, np.float32))
        self.pos, self.full = 0, False

    def get(self, batch_size: int | None = None) -> Generator[MaskableRolloutBufferSamples]:  # type: ignore[override]
        count = self.buffer_size * self.n_envs
        scalars = (getattr(self, name) for name in _SCALARS)
        columns = [self.observations, self.actions, *scalars, self.action_masks]
        # Advantage normalisation needs two samples, so a final minibatch of one sample is merged
        # into the previous minibatch.
        starts = range(batch_size or count, count - 1, batch_size or count)
        to_torch = partial(self.to_torch, copy=False)
        for cells in np.split(self.generator.permutation(count), list(starts)):
            yield MaskableRolloutBufferSamples(
                *(map_arrays(to_torch, take_flat(column, cells)) for column in columns)
            )


class MaskedPPO(MaskedAlgorithm, MaskablePPO):
    """PPO (Schulman et al., 2017) with action masks. Its update is `MaskablePPO`'s, unchanged.

    Args:
        policy: `"AfterstatePolicy"`, or SB3's `"MlpPolicy"`, `"MultiInputPolicy"` or `"CnnPolicy"`.
        env: any environment that has `action_masks()`; `AfterstatePolicy` needs one of stb-env's,
            with unchanged observations.
        gamma: the discount.
        ent_coef: the entropy bonus. Changing this attribute later ends its schedule.
        final_ent_coef: if given, the bonus decays linearly to this.
        **kwargs: those of `MaskablePPO`.

    Raises:
        StbError: if the policy cannot take this environment.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": policies.MaskedActorCriticPolicy,
        "CnnPolicy": policies.MaskedCnnPolicy,
        "MultiInputPolicy": policies.MaskedMultiInputPolicy,
        "AfterstatePolicy": policies.AfterstateActorCriticPolicy,
    }
    policy: policies.MaskedActorCriticPolicy
    rollout_buffer: MaskedRolloutBuffer

    def __init__(
        self,
        policy: str | type[policies.MaskedActorCriticPolicy],
        env: GymEnv | str,
        *,
        gamma: float = 1.0,
        ent_coef: float = 0.0,
        final_ent_coef: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.ent_coefs = ent_coef, ent_coef if final_ent_coef is None else final_ent_coef
        self._scheduled_ent_coef: float | None = None
        super().__init__(policy, env, gamma=gamma, ent_coef=ent_coef, **kwargs)

    def _setup_model(self) -> None:
        if self.n_steps * self.n_envs < 2:
            raise StbError("PPO needs rollouts of at least two steps; raise n_steps or n_envs")
        if self._is_discrete():
            self.rollout_buffer_class = self.rollout_buffer_class or MaskedRolloutBuffer
            if not issubclass(self.rollout_buffer_class, MaskedRolloutBuffer):
                raise StbError(
                    "MaskedPPO fills a buffer of its own; leave out rollout_buffer_class"
                )
        if self._scheduled_ent_coef is None:
            self._scheduled_ent_coef = self._ent_coef_now()
        super()._setup_model()

    def _is_discrete(self) -> bool:
        """MultiDiscrete and MultiBinary actions are left to `MaskablePPO`'s own code."""
        return isinstance(self.action_space, spaces.Discrete)

    @torch.no_grad()
    def probabilities(self, observations: Observations, masks: Array) -> Array:
        """Returns the probability of each action.

        Args:
            observations: a batch of `N`.
            masks: `[N, A]`.

        Returns:
            `[N, A]`, exactly 0 for illegal actions.
        """
        legal = LegalPairs.from_masks(masks)
        log_probs = policies.log_softmax(self.policy.logits(observations, legal), legal)
        return legal.to_dense(to_numpy(log_probs.exp()), masks.shape[1], 0.0)

    def _state_values(self, observations: Observations, legal: LegalPairs) -> Array:
        return self._evaluate(observations, legal)[2]

    @torch.no_grad()
    def act(self, observations: Observations, masks: Array, explore: bool) -> Array:
        if not self._is_discrete():
            inputs = self.policy.as_tensors(observations)
            return to_numpy(self.policy._predict(inputs, not explore, masks))
        legal = LegalPairs.from_masks(masks)
        logits = to_numpy(self.policy.logits(observations, legal))
        chosen = legal.sample(logits, self.generator) if explore else legal.argmax(logits)
        return np.asarray(legal.actions[chosen])

    @torch.no_grad()
    def _evaluate(
        self, observations: Observations, legal: LegalPairs
    ) -> tuple[Array, Array, Array]:
        """Returns each legal pair's log-probability and value `[P]`, and V(s) `[N]`."""
        log_probs, values = map(to_numpy, self.policy.actor_critic(observations, legal))
        return log_probs, values, np.add.reduceat(np.exp(log_probs) * values, legal.first)

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: RolloutBuffer,
        n_rollout_steps: int,
        use_masking: bool = True,
    ) -> bool:
        """Overrides SB3's method that collects a rollout and computes its advantages."""
        if not use_masking:
            raise StbError("MaskedPPO always masks; use_masking=False is for MaskablePPO")
        if not self._is_discrete():
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)
        buffer = cast(MaskedRolloutBuffer, rollout_buffer)
        steps = buffer.buffer_size = self._rollout_length(n_rollout_steps, least=2)
        buffer.generator = self.generator
        buffer.reset()
        self.policy.set_training_mode(False)
        callback.on_rollout_start()
        state_values, final_values = np.zeros((2, steps + 1, self.n_envs), np.float32)
        dones, terminated = np.empty((2, steps, self.n_envs), np.bool_)
        masks = current_masks(env)
        for at in range(steps):
            legal = LegalPairs.from_masks(masks)
            log_probs, values, state_values[at] = self._evaluate(self._last_obs, legal)
            chosen = legal.sample(log_probs, self.generator)
            put(buffer.observations, at, self._last_obs)
            buffer.action_masks[at], buffer.actions[at, :, 0] = masks, legal.actions[chosen]
            buffer.log_probs[at], buffer.values[at] = log_probs[chosen], values[chosen]
            buffer.episode_starts[at] = self._last_episode_starts
            step, proceed = self._take_step(legal.actions[chosen], masks, callback)
            if self.policy.expected_backups and self.policy.return_scale.scale:
                step = self._with_expected_targets(step, legal.actions[chosen])
            buffer.rewards[at], dones[at], terminated[at] = step.rewards, step.dones, step.dones
            if final := step.truncated:
                final_values[at + 1, final.rows] = self._evaluate(
                    final.observations, LegalPairs.from_masks(final.masks)
                )[2]
                terminated[at, final.rows] = False
            self._last_obs = step.observations
            self._last_episode_starts = step.dones
            masks = step.masks
            if not proceed:
                return False
        state_values[-1] = self._state_values(self._last_obs, LegalPairs.from_masks(masks))
        next_values = np.where(dones, final_values[1:], state_values[1:])
        self._estimate_advantages(buffer, state_values[:-1], next_values, dones, terminated)
        buffer.pos, buffer.full = steps, True
        callback.on_rollout_end()
        return True

    def _with_expected_targets(self, step: Step, actions: Array) -> Step:
        """Returns `step` as a terminal step whose reward is the target, so GAE needs no change."""
        policy = self.policy
        assert isinstance(policy, policies.AfterstateActorCriticPolicy)
        before = np.asarray(self._last_obs)
        targets = expected_targets(policy, self._state_values, self.gamma, before, actions)
        rewards = policy.return_scale.denormalize(targets)
        return Step(step.observations, step.masks, rewards, np.ones(len(actions), np.bool_))

    def _estimate_advantages(
        self,
        buffer: MaskedRolloutBuffer,
        state_values: Array,
        next_values: Array,
        dones: Array,
        terminated: Array,
    ) -> None:
        """Computes GAE (Schulman et al., 2016).

        If the critic estimates Q(s, a), the afterstate counts as a step of its own, so that
        `A = Q(s, a) - V(s) + lambda * (return - Q(s, a))`. The first term has no dice noise.
        Truncation stops the trace, as termination does, but keeps the value of the final state.
        """
        scale = self.policy.return_scale
        scale.fit_once(buffer.rewards, terminated, self.gamma)
        errors = scale.normalize(buffer.rewards, terminated) - buffer.values
        errors += self.gamma * next_values
        for at in range(len(errors) - 2, -1, -1):
            errors[at] += self.gamma * self.gae_lambda * errors[at + 1] * ~dones[at]
        buffer.returns[:] = buffer.values + errors
        weight = self.gae_lambda if self.policy.values_actions else 1.0
        buffer.advantages[:] = buffer.values - state_values + weight * errors

    def train(self) -> None:
        """Updates the entropy bonus, and then runs `MaskablePPO`'s update."""
        if not math.isclose(self.ent_coef, self._scheduled_ent_coef or 0.0):  # the user changed it
            self.ent_coefs = self.ent_coef, self.ent_coef
        self.ent_coef = self._scheduled_ent_coef = self._ent_coef_now()
        if not self._learning_rate_is_zero():
            super().train()
            self.policy.set_training_mode(False)

    def _ent_coef_now(self) -> float:
        first, last = self.ent_coefs
        return last + (first - last) * self._current_progress_remaining


class PPOAgent(Sb3Agent):
    model: MaskedPPO
    model_class = MaskedPPO
    small_buffer: ClassVar = {"n_steps": 2}

    def probabilities(self, observations: ArrayLike, masks: ArrayLike) -> Array:
        return self.model.probabilities(*self._checked_batch(observations, masks))


class PPOLearner(Sb3Learner):
    agent_class = PPOAgent
