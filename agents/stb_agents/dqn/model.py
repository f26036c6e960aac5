"""SB3's DQN, with masks in warm-up, exploration, prediction and the target."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv
from torch.nn import functional

from stb_agents._common.legal import Legal
from stb_agents._common.masked import MaskedAlgorithm
from stb_agents._common.networks import to_numpy
from stb_agents._common.stepping import random_legal
from stb_agents._common.vec_env import current_masks
from stb_agents.dqn.policies import AfterstateQPolicy, MaskedQPolicy
from stb_agents.dqn.replay import MaskedReplayBuffer, Transitions
from stb_env._support.checks import one_of
from stb_env._support.types import Array
from stb_env.errors import StbError


class MaskedDQN(MaskedAlgorithm, DQN):  # type: ignore[misc]
    """DQN that never takes, or bootstraps from, an illegal action.

    Takes `DQN`'s arguments, with `gamma` 1 by default, and:

    Args:
        policy: `"AfterstatePolicy"` or `"MlpPolicy"`.
        double_q: the online network picks the target's action.
        value_head: `"logistic"` learns returns in [0, 1] as log-odds, which resolves small chances.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MaskedQPolicy,
        "AfterstatePolicy": AfterstateQPolicy,
    }
    policy: MaskedQPolicy
    replay_buffer: MaskedReplayBuffer

    def __init__(
        self,
        policy: str | type[MaskedQPolicy],
        env: Any,
        *,
        gamma: float = 1.0,
        n_steps: int = 1,
        double_q: bool = False,
        value_head: str = "linear",
        **kwargs: Any,
    ) -> None:
        self.double_q = double_q
        self.logistic = one_of("value_head", value_head, ("linear", "logistic")) == "logistic"
        # Kept from SB3, which warns that it cannot apply n_steps to a buffer that is not its own.
        self.return_steps = n_steps
        super().__init__(policy, env, gamma=gamma, replay_buffer_class=MaskedReplayBuffer, **kwargs)

    def _setup_model(self) -> None:
        if self.buffer_size // self.n_envs <= self.return_steps:
            raise StbError(
                f"buffer_size={self.buffer_size} must hold more than n_steps={self.return_steps} "
                f"steps of each of n_envs={self.n_envs} games"
            )
        self._prepare(issubclass(self.policy_class, AfterstateQPolicy))
        super()._setup_model()
        self.exploration_rate = self.exploration_initial_eps
        if self.logistic:
            self.policy.return_scale.keep_as_is()

    @torch.no_grad()
    def q_values(self, observations: Array, masks: Array) -> Array:
        """`[N, A]`, in units of the return, with minus infinity for illegal actions."""
        legal = Legal.of(masks)
        values = self._values(self.policy.score(observations, legal.rows, legal.actions))
        return legal.table(self.policy.return_scale.restore(values), masks.shape[1], -np.inf)

    @torch.no_grad()
    def act(self, observations: Array, masks: Array, explore: bool) -> Array:
        actions = np.empty(len(masks), np.int64)
        if explore:  # a coin for each game, where SB3 flips one for all
            warming_up = self.num_timesteps < self.learning_starts
            random = self.generator.random(len(masks)) < (warming_up or self.exploration_rate)
            actions[random] = random_legal(self.generator, masks[random])
            observations, masks = observations[~random], masks[~random]
        legal = Legal.of(masks)
        scores = to_numpy(self.policy.score(observations, legal.rows, legal.actions))
        actions[~random if explore else slice(None)] = legal.actions[legal.best(scores)]
        return actions

    def collect_rollouts(  # type: ignore[override]
        self,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        replay_buffer: MaskedReplayBuffer,
        log_interval: int | None = None,
        **_: Any,
    ) -> RolloutReturn:
        if train_freq.unit != TrainFrequencyUnit.STEP:
            raise StbError("MaskedDQN counts train_freq in steps, not episodes")
        callback.on_rollout_start()
        masks, episodes = current_masks(env), 0
        for taken in range(1, train_freq.frequency + 1):
            observations = np.asarray(self._last_obs)
            actions = self.act(observations, masks, explore=True)
            step, go_on = self._take_step(actions, callback)
            replay_buffer.store(observations, actions, step)
            self._last_obs, masks = step.observations, step.masks
            episodes += int(step.dones.sum())
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._on_step()
            if not go_on:
                return RolloutReturn(taken * env.num_envs, episodes, continue_training=False)
        self._episode_num += episodes
        if log_interval and self._episode_num % log_interval < episodes:
            self.dump_logs()
        callback.on_rollout_end()
        return RolloutReturn(taken * env.num_envs, episodes, continue_training=True)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        buffer, optimizer = self.replay_buffer, self.policy.optimizer
        if buffer.depth() < self.return_steps or self._has_finished_decay():
            return
        self._update_learning_rate(optimizer)
        for _ in range(gradient_steps):
            batch = buffer.draw(batch_size, self.return_steps, self.gamma, self.generator)
            targets = torch.as_tensor(self._targets(batch), dtype=torch.float32, device=self.device)
            scores = self.policy.score(batch.observations, np.arange(batch_size), batch.actions)
            # Not Huber's loss: returns here are skewed, and it would learn their median.
            if self.logistic:
                loss = functional.binary_cross_entropy_with_logits(scores, targets)
            else:
                loss = functional.mse_loss(scores, targets)
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(
                self.q_net.parameters(), self.max_grad_norm, foreach=True
            )
            optimizer.step()
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", loss.item())

    @torch.no_grad()
    def _targets(self, batch: Transitions) -> Array:
        scale = self.policy.return_scale
        scale.fit_once(batch.rewards, batch.dones, self.gamma)
        if self.logistic and not 0 <= batch.rewards.min() <= batch.rewards.max() <= 1:
            raise StbError("value_head='logistic' needs returns from 0 to 1; use 'linear'")
        targets = scale.shrink(batch.rewards, batch.dones)
        legal = Legal.of(batch.next_masks)
        pairs = batch.next_observations, legal.rows, legal.actions
        ahead = self._values(self.policy.score(*pairs, target=True))
        best = legal.best(to_numpy(self.policy.score(*pairs)) if self.double_q else ahead)
        targets[~batch.dones] += self.gamma**self.return_steps * ahead[best]
        return targets

    def _values(self, scores: torch.Tensor) -> Array:
        return to_numpy(scores.sigmoid() if self.logistic else scores)
