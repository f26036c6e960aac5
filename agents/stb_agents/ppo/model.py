"""sb3-contrib's MaskablePPO, with rollouts on arrays and a critic that may value actions."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, ClassVar

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer, MaskableRolloutBufferSamples
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv

from stb_agents._common.legal import Legal
from stb_agents._common.masked import MaskedAlgorithm
from stb_agents._common.networks import to_numpy
from stb_agents._common.vec_env import current_masks
from stb_agents.ppo.policies import (
    AfterstateActorCriticPolicy,
    MaskedActorCriticPolicy,
    log_softmax,
)
from stb_env._support.types import Array
from stb_env.errors import StbError


class Rollouts(MaskableRolloutBuffer):
    """Holds masks as bool, a quarter of the size, and shuffles with the model's generator."""

    generator: np.random.Generator

    def reset(self) -> None:
        RolloutBuffer.reset(self)
        self.mask_dims = int(self.action_space.n)  # type: ignore[attr-defined]
        self.action_masks = np.empty((self.buffer_size, self.n_envs, self.mask_dims), np.bool_)

    def get(self, batch_size: int | None = None) -> Generator[MaskableRolloutBufferSamples]:  # type: ignore[override]
        count = self.buffer_size * self.n_envs
        scalars = self.actions, self.values, self.log_probs, self.advantages, self.returns
        columns = [
            self.observations.reshape(count, -1),
            *(column.ravel() for column in scalars),
            self.action_masks.reshape(count, -1),
        ]
        # Even batches, since a last one of a single step has no spread to normalise by.
        batches = max(1, count // (batch_size or count))
        for rows in np.array_split(self.generator.permutation(count), batches):
            yield MaskableRolloutBufferSamples(
                *(self.to_torch(column.take(rows, axis=0), copy=False) for column in columns)
            )


class MaskedPPO(MaskedAlgorithm, MaskablePPO):  # type: ignore[misc]
    """`MaskablePPO`, whose update it uses unchanged.

    Takes its arguments, with `gamma` 1 by default, and:

    Args:
        policy: `"AfterstatePolicy"` or `"MlpPolicy"`.
        final_ent_coef: if given, the entropy bonus falls to this in a straight line.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MaskedActorCriticPolicy,
        "AfterstatePolicy": AfterstateActorCriticPolicy,
    }
    policy: MaskedActorCriticPolicy
    rollout_buffer: Rollouts

    def __init__(
        self,
        policy: str | type[MaskedActorCriticPolicy],
        env: Any,
        *,
        gamma: float = 1.0,
        ent_coef: float = 0.0,
        final_ent_coef: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.ent_coefs = ent_coef, ent_coef if final_ent_coef is None else final_ent_coef
        super().__init__(
            policy,
            env,
            gamma=gamma,
            ent_coef=ent_coef,
            rollout_buffer_class=Rollouts,
            **kwargs,
        )

    def _setup_model(self) -> None:
        if self.n_steps * self.n_envs < 2:
            raise StbError("PPO needs rollouts of at least two steps; raise n_steps or n_envs")
        self._prepare(issubclass(self.policy_class, AfterstateActorCriticPolicy))
        super()._setup_model()
        self.rollout_buffer.generator = self.generator

    @torch.no_grad()
    def probabilities(self, observations: Array, masks: Array) -> Array:
        """`[N, A]`, exactly 0 for illegal actions."""
        legal = Legal.of(masks)
        log_probs = log_softmax(self.policy.logits(observations, legal), legal)
        return legal.table(to_numpy(log_probs.exp()), masks.shape[1], 0.0)

    @torch.no_grad()
    def act(self, observations: Array, masks: Array, explore: bool) -> Array:
        legal = Legal.of(masks)
        logits = to_numpy(self.policy.logits(observations, legal))
        chosen = legal.sample(logits, self.generator) if explore else legal.best(logits)
        return np.asarray(legal.actions[chosen])

    @torch.no_grad()
    def collect_rollouts(  # type: ignore[override]
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: Rollouts,
        n_rollout_steps: int,
        use_masking: bool = True,
    ) -> bool:
        if not use_masking:
            raise StbError("MaskedPPO always masks; use_masking=False is for MaskablePPO")
        if self.budget:
            left = max(2, self.budget - self.num_timesteps)
            n_rollout_steps = min(n_rollout_steps, -(-left // self.n_envs))
        buffer = rollout_buffer
        buffer.buffer_size = n_rollout_steps
        buffer.reset()
        callback.on_rollout_start()
        state_values = np.empty((n_rollout_steps + 1, self.n_envs), np.float32)
        dones = np.empty((n_rollout_steps, self.n_envs), np.bool_)
        observations, masks = np.asarray(self._last_obs), current_masks(env)
        for at in range(n_rollout_steps + 1):
            legal = Legal.of(masks)
            log_probs, values = map(to_numpy, self.policy.actor_critic(observations, legal))
            state_values[at] = np.add.reduceat(np.exp(log_probs) * values, legal.first)
            if at == n_rollout_steps:
                break
            chosen = legal.sample(log_probs, self.generator)
            step, go_on = self._take_step(legal.actions[chosen], callback)
            buffer.observations[at], buffer.action_masks[at] = observations, masks
            buffer.actions[at, :, 0], buffer.log_probs[at] = (
                legal.actions[chosen],
                log_probs[chosen],
            )
            buffer.values[at], buffer.rewards[at], dones[at] = (
                values[chosen],
                step.rewards,
                step.dones,
            )
            self._last_obs = observations = step.observations
            masks = step.masks
            if not go_on:
                return False
        self._estimate_advantages(buffer, state_values, dones)
        callback.on_rollout_end()
        return True

    def _estimate_advantages(self, buffer: Rollouts, state_values: Array, dones: Array) -> None:
        """GAE. Where the critic values the box left, that box is a step of its own on the way,
        so the first part of an advantage is free of the dice's noise."""
        scale = self.policy.return_scale
        scale.fit_once(buffer.rewards, dones, self.gamma)
        errors = scale.shrink(buffer.rewards, dones) - buffer.values
        errors += self.gamma * state_values[1:] * ~dones
        for at in range(len(errors) - 2, -1, -1):
            errors[at] += self.gamma * self.gae_lambda * errors[at + 1] * ~dones[at]
        buffer.returns[:] = buffer.values + errors
        weight = self.gae_lambda if self.policy.values_actions else 1.0
        buffer.advantages[:] = buffer.values - state_values[:-1] + weight * errors

    def train(self) -> None:
        if self._has_finished_decay():
            return
        first, last = self.ent_coefs
        self.ent_coef = last + (first - last) * self._current_progress_remaining
        super().train()
