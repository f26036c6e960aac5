"""sb3-contrib's MaskablePPO, with rollouts on arrays and a critic that may value actions."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv

from stb_agents._common.any_env import current_masks
from stb_agents._common.legal import Legal
from stb_agents._common.masked import MaskedAlgorithm
from stb_agents._common.networks import as_tensors, to_numpy
from stb_agents._common.observations import Observations, put
from stb_agents.ppo import policies
from stb_agents.ppo.rollouts import Rollouts
from stb_env._support.types import Array
from stb_env.errors import StbError


class MaskedPPO(MaskedAlgorithm, MaskablePPO):
    """`MaskablePPO`, whose update it uses unchanged.

    Args:
        policy: `"AfterstatePolicy"`, or SB3's `"MlpPolicy"`, `"MultiInputPolicy"` or `"CnnPolicy"`.
        env: any environment that has `action_masks()`; for afterstates, a plain one of stb-env.
        gamma: the discount.
        ent_coef: the entropy bonus. Changing this attribute later ends its schedule.
        final_ent_coef: if given, the bonus falls to this in a straight line.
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
    rollout_buffer: Rollouts

    def __init__(
        self,
        policy: str | type[policies.MaskedActorCriticPolicy],
        env: Any,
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
        if not issubclass(self.policy_class, policies.MaskedActorCriticPolicy):
            raise StbError(
                f"derive the policy from one of MaskedPPO.policy_aliases, not {self.policy_class}"
            )
        if self._has_one_action():
            self.rollout_buffer_class = self.rollout_buffer_class or Rollouts
            if not issubclass(self.rollout_buffer_class, Rollouts):
                raise StbError(
                    "MaskedPPO fills a buffer of its own; leave out rollout_buffer_class"
                )
        if self._scheduled_ent_coef is None:
            self._scheduled_ent_coef = self._ent_coef_now()
        super()._setup_model()

    def _has_one_action(self) -> bool:
        """MultiDiscrete and MultiBinary actions are left to `MaskablePPO`'s own code."""
        return isinstance(self.action_space, spaces.Discrete)

    @torch.no_grad()
    def probabilities(self, observations: Observations, masks: Array) -> Array:
        """The chance of each action.

        Args:
            observations: a batch of `N`.
            masks: `[N, A]`.

        Returns:
            `[N, A]`, exactly 0 for illegal actions.
        """
        legal = Legal.of(masks)
        log_probs = policies.log_softmax(self.policy.logits(observations, legal), legal)
        return legal.table(to_numpy(log_probs.exp()), masks.shape[1], 0.0)

    def values(self, observations: Observations, masks: Array) -> Array:
        """The critic's estimate of the return of the stochastic policy.

        Args:
            observations: a batch of `N`.
            masks: `[N, A]`.

        Returns:
            `[N]`, in the environment's units of reward.
        """
        return self.policy.return_scale.restore(self._judge(observations, Legal.of(masks))[2])

    @torch.no_grad()
    def act(self, observations: Observations, masks: Array, explore: bool) -> Array:
        if not self._has_one_action():
            inputs = as_tensors(observations, self.device)
            return to_numpy(self.policy._predict(inputs, not explore, masks))
        legal = Legal.of(masks)
        logits = to_numpy(self.policy.logits(observations, legal))
        chosen = legal.sample(logits, self.generator) if explore else legal.best(logits)
        return np.asarray(legal.actions[chosen])

    @torch.no_grad()
    def _judge(self, observations: Observations, legal: Legal) -> tuple[Array, Array, Array]:
        """Each legal pair's log-probability and value, and each row's value."""
        log_probs, values = map(to_numpy, self.policy.actor_critic(observations, legal))
        return log_probs, values, np.add.reduceat(np.exp(log_probs) * values, legal.first)

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: Any,
        n_rollout_steps: int,
        use_masking: bool = True,
    ) -> bool:
        """SB3's hook for playing a rollout."""
        if not use_masking:
            raise StbError("MaskedPPO always masks; use_masking=False is for MaskablePPO")
        if not self._has_one_action():
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)
        buffer, steps = rollout_buffer, self._steps_left(n_rollout_steps, least=2)
        buffer.buffer_size, buffer.generator = steps, self.generator
        buffer.reset()
        self.policy.set_training_mode(False)
        callback.on_rollout_start()
        state_values, cut_values = np.zeros((2, steps + 1, self.n_envs), np.float32)
        dones, ends = np.empty((2, steps, self.n_envs), np.bool_)
        masks = current_masks(env)
        for at in range(steps):
            legal = Legal.of(masks)
            log_probs, values, state_values[at] = self._judge(self._last_obs, legal)
            chosen = legal.sample(log_probs, self.generator)
            put(buffer.observations, at, self._last_obs)
            buffer.action_masks[at], buffer.actions[at, :, 0] = masks, legal.actions[chosen]
            buffer.log_probs[at], buffer.values[at] = log_probs[chosen], values[chosen]
            buffer.episode_starts[at] = self._last_episode_starts
            step, go_on = self._take_step(legal.actions[chosen], masks, callback)
            buffer.rewards[at], dones[at], ends[at] = step.rewards, step.dones, step.dones
            if cut := step.cut:
                cut_values[at + 1, cut.rows] = self._judge(cut.observations, Legal.of(cut.masks))[2]
                ends[at, cut.rows] = False
            self._last_obs, self._last_episode_starts, masks = (
                step.observations,
                step.dones,
                step.masks,
            )
            if not go_on:
                return False
        state_values[-1] = self._judge(self._last_obs, Legal.of(masks))[2]
        next_values = np.where(dones, cut_values[1:], state_values[1:])
        self._estimate_advantages(buffer, state_values[:-1], next_values, dones, ends)
        buffer.pos, buffer.full = steps, True
        callback.on_rollout_end()
        return True

    def _estimate_advantages(
        self, buffer: Rollouts, state_values: Array, next_values: Array, dones: Array, ends: Array
    ) -> None:
        """GAE. Where the critic values the box left, that box is a step of its own on the way,
        so the first part of an advantage is free of the dice's noise.

        A cut episode is done, which stops the trace, but has not ended, so it has a next value.
        """
        scale = self.policy.return_scale
        scale.fit_once(buffer.rewards, ends, self.gamma)
        errors = scale.shrink(buffer.rewards, ends) - buffer.values
        errors += self.gamma * next_values
        for at in range(len(errors) - 2, -1, -1):
            errors[at] += self.gamma * self.gae_lambda * errors[at + 1] * ~dones[at]
        buffer.returns[:] = buffer.values + errors
        weight = self.gae_lambda if self.policy.values_actions else 1.0
        buffer.advantages[:] = buffer.values - state_values + weight * errors

    def train(self) -> None:
        """SB3's hook for learning from a rollout."""
        if not math.isclose(self.ent_coef, self._scheduled_ent_coef or 0.0):  # the user changed it
            self.ent_coefs = self.ent_coef, self.ent_coef
        self.ent_coef = self._scheduled_ent_coef = self._ent_coef_now()
        if not self._has_finished_decay():
            super().train()
            self.policy.set_training_mode(False)

    def _ent_coef_now(self) -> float:
        first, last = self.ent_coefs
        return last + (first - last) * self._current_progress_remaining
