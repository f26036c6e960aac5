"""SB3's DQN, with masks in warm-up, exploration, prediction and the target."""

from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import (
    GymEnv,
    RolloutReturn,
    TrainFreq,
    TrainFrequencyUnit,
)
from stable_baselines3.common.utils import should_collect_more_steps
from stable_baselines3.common.vec_env import VecEnv

from stb_agents.common.afterstate_networks import to_numpy
from stb_agents.common.any_env import current_masks, reporting_final_masks
from stb_agents.common.batches import LegalPairs, Observations, take
from stb_agents.common.expected_backup import expected_targets, ranking_loss
from stb_agents.common.masked import MaskedAlgorithm
from stb_agents.common.sb3_learner import Sb3Agent, Sb3Learner
from stb_agents.common.stepping import Step, random_legal
from stb_agents.dqn import DQNSettings, policies
from stb_agents.dqn.replay import MaskedReplayBuffer, Transitions
from stb_env import StbError, afterstates
from stb_env.utils.checks import check_choice
from stb_env.utils.storage import add_prefix, strip_prefix
from stb_env.utils.types import Array


class MaskedDQN(MaskedAlgorithm, DQN):
    """DQN (Mnih et al., 2015) that never takes, or bootstraps from, an illegal action.

    It minimises `(r + gamma * max over legal a' of Q_target(s', a') - Q(s, a)) ** 2`.

    Args:
        policy: `"AfterstatePolicy"`, or SB3's `"MlpPolicy"`, `"MultiInputPolicy"` or `"CnnPolicy"`.
        env: any environment that has `action_masks()` and Discrete actions; `AfterstatePolicy`
            needs one of stb-env's, with unchanged observations.
        gamma: the discount.
        n_steps: the n of the n-step return.
        double_q: whether the online network chooses the target's action (van Hasselt et al., 2016).
        value_head: `"logistic"` learns the log-odds of winning, which is more precise for small
            probabilities. It needs returns in [0, 1], or the undiscounted ones of a match or of
            Rounds. The default is `"linear"`.
        **kwargs: those of `DQN`.

    Raises:
        StbError: if the policy cannot take this environment, or the buffer is too small.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": policies.MaskedQPolicy,
        "CnnPolicy": policies.MaskedCnnQPolicy,
        "MultiInputPolicy": policies.MaskedMultiInputQPolicy,
        "AfterstatePolicy": policies.AfterstateQPolicy,
    }
    policy: policies.MaskedQPolicy
    replay_buffer: MaskedReplayBuffer

    def __init__(
        self,
        policy: str | type[policies.MaskedQPolicy],
        env: GymEnv | str,
        *,
        gamma: float = 1.0,
        n_steps: int = 1,
        double_q: bool = False,
        value_head: str = "linear",
        **kwargs: Any,
    ) -> None:
        self.double_q = double_q
        self.logistic = check_choice("value_head", value_head, ("linear", "logistic")) == "logistic"
        # SB3 would warn that it cannot apply `n_steps` to a custom buffer, so it is not told.
        self.return_steps = n_steps
        kwargs["optimize_memory_usage"] = False  # our buffer already stores each observation once
        super().__init__(policy, env, gamma=gamma, **kwargs)
        self.exploration_rate = self.exploration_initial_eps

    def _setup_model(self) -> None:
        if self.buffer_size // self.n_envs <= self.return_steps:
            raise StbError(
                f"buffer_size={self.buffer_size} must hold more than n_steps={self.return_steps} "
                f"steps of each of n_envs={self.n_envs} games"
            )
        self.replay_buffer_class = self.replay_buffer_class or MaskedReplayBuffer
        if not issubclass(self.replay_buffer_class, MaskedReplayBuffer):
            raise StbError(
                "MaskedDQN needs a buffer that keeps masks; leave out replay_buffer_class"
            )
        super()._setup_model()
        if self.logistic:
            self.policy.return_scale.use_log_odds(self._return_of_a_loss())

    def _return_of_a_loss(self) -> float:
        players = self.game.players if hasattr(self, "game") else 1
        if players == 1 or self.gamma < 1:  # with a discount, shifted returns change the policy
            return 0.0
        return -1 / (players - 1)

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        """Takes the arguments of `DQN.learn`, and returns the model.

        Raises:
            StbError: if an episode is truncated in another process, and the step's info has no
                `action_mask` to bootstrap with.
        """
        with reporting_final_masks(self.env):
            return super().learn(*args, **kwargs)

    def _setup_learn(self, *args: object, **kwargs: object) -> tuple[int, BaseCallback]:
        prepared = super()._setup_learn(*args, **kwargs)
        assert self.env is not None
        self.replay_buffer.continue_from(self._raw_last_obs(), current_masks(self.env))
        return prepared

    def q_values(self, observations: Observations, masks: Array) -> Array:
        """Returns the estimate of Q(s, a).

        Args:
            observations: a batch of `N`.
            masks: `[N, A]`.

        Returns:
            `[N, A]`, in the environment's units of reward; minus infinity for illegal actions.
        """
        legal = LegalPairs.from_masks(masks)
        values = self._action_values(observations, legal)
        return legal.to_dense(self.policy.return_scale.denormalize(values), masks.shape[1], -np.inf)

    def _state_values(self, observations: Observations, legal: LegalPairs) -> Array:
        return np.maximum.reduceat(self._action_values(observations, legal), legal.first)

    @torch.no_grad()
    def _action_values(self, observations: Observations, legal: LegalPairs) -> Array:
        scores = self.policy.score(observations, legal.rows, legal.actions)
        return self.policy.return_scale.values(scores)

    def act(self, observations: Observations, masks: Array, explore: bool) -> Array:
        if not explore:
            return self.policy.greedy(observations, masks)
        return self._epsilon_greedy(observations, masks, self.exploration_rate)

    def _behaviour_policy(
        self, observations: Observations, masks: Array, exploration: float = 1.0
    ) -> Array:
        epsilon = 1.0 if self.num_timesteps < self.learning_starts else self.exploration_rate
        return self._epsilon_greedy(observations, masks, exploration * epsilon)

    def _ending_updates(self) -> int:
        return max(self.n_envs // self.batch_size, 1)

    def _epsilon_greedy(self, observations: Observations, masks: Array, epsilon: float) -> Array:
        """Decides for each environment whether to explore. SB3 decides once for all of them."""
        actions = np.empty(len(masks), np.int64)
        random = self.generator.random(len(masks)) < epsilon
        actions[random] = random_legal(self.generator, masks[random])
        if not random.all():
            actions[~random] = self.policy.greedy(take(observations, ~random), masks[~random])
        return actions

    def collect_rollouts(  # type: ignore[override]
        self,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        replay_buffer: MaskedReplayBuffer,
        log_interval: int | None = None,
        **_: object,
    ) -> RolloutReturn:
        """Overrides SB3's method that collects experience between updates."""
        if train_freq.unit == TrainFrequencyUnit.STEP:
            train_freq = train_freq._replace(frequency=self._rollout_length(train_freq.frequency))
        elif env.num_envs > 1:
            raise StbError("train_freq can count episodes only with one environment, as in SB3")
        self.policy.set_training_mode(False)
        callback.on_rollout_start()
        masks = current_masks(env)
        taken = episodes = 0
        while should_collect_more_steps(train_freq, taken, episodes):
            actions = self._behaviour_policy(self._last_obs, masks)
            step, proceed = self._take_step(actions, masks, callback)
            self._store(replay_buffer, actions, step)
            masks = step.masks
            taken += 1
            episodes += int(step.dones.sum())
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._on_step()
            if not proceed:
                return RolloutReturn(taken * env.num_envs, episodes, continue_training=False)
        self._episode_num += episodes
        if log_interval and self._episode_num % log_interval < episodes:
            self.dump_logs()
        callback.on_rollout_end()
        return RolloutReturn(taken * env.num_envs, episodes, continue_training=True)

    def _store(self, buffer: MaskedReplayBuffer, actions: Array, step: Step) -> None:
        """Under `VecNormalize` the buffer holds raw values, since its statistics keep changing."""
        before = self._raw_last_obs()
        self._last_obs = step.observations
        if normalizer := self._vec_normalize_env:
            self._last_original_obs = raw = normalizer.get_original_obs()
            if final := step.truncated:
                final = final._replace(observations=normalizer.unnormalize_obs(final.observations))
            step = Step(raw, step.masks, normalizer.get_original_reward(), step.dones, final)
        buffer.store(before, actions, step)

    def _raw_last_obs(self) -> Observations:
        return self._last_original_obs if self._vec_normalize_env else self._last_obs

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        """Overrides SB3's method that makes gradient steps on samples from the buffer."""
        buffer, optimizer = self.replay_buffer, self.policy.optimizer
        if buffer.depth() < self.return_steps or self._learning_rate_is_zero():
            return
        if self.policy.expected_backups and not self.policy.return_scale.scale:
            return  # too few episodes have ended to know the units
        self._update_learning_rate(optimizer)
        losses = self._expected_losses if self.policy.expected_backups else self._sampled_losses
        for loss in losses(gradient_steps, batch_size):
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(self.q_net.parameters(), self.max_grad_norm)
            optimizer.step()
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", loss.item())

    def _sampled_losses(self, count: int, batch_size: int) -> Iterator[torch.Tensor]:
        for _ in range(count):
            batch = self.replay_buffer.draw(
                batch_size, self.return_steps, self.gamma, self.generator, self._vec_normalize_env
            )
            targets = self._targets(batch)
            self.policy.set_training_mode(True)
            scores = self.policy.score(batch.observations, np.arange(batch_size), batch.actions)
            self.policy.set_training_mode(False)
            yield self.policy.return_scale.loss(scores, targets)

    def _expected_losses(self, count: int, batch_size: int) -> Iterator[torch.Tensor]:
        """Computes expected targets for replayed states, and yields losses over parts of them.

        No target is stored, so the age of a state does not matter. A target costs many times more
        than a gradient, so there are about as many as in one batch or one step of all games.
        """
        policy = self.policy
        assert isinstance(policy, policies.AfterstateQPolicy)
        wanted = max(batch_size, min(self.n_envs, count * batch_size))
        observations, masks, taken = self.replay_buffer.draw_states(-(-wanted // 2), self.generator)
        contenders = self._contenders(observations, masks, taken)
        features, index, rows, actions = afterstates(observations, contenders, policy.game)
        # These targets have no noise to average, so a common afterstate counts only once.
        distinct = np.unique(index, return_index=True)[1]
        rows, actions = rows[distinct], actions[distinct]
        targets = expected_targets(
            policy, self._next_values, self.gamma, observations[rows], actions
        )
        parts = np.array_split(np.arange(len(rows)), max(round(len(rows) / batch_size), 1))
        for part in islice(cycle(parts), count):
            scores = policy.score_features(features[part])
            yield ranking_loss(policy.return_scale, scores, targets[part], rows[part])

    def _contenders(self, observations: Array, masks: Array, taken: Array) -> tuple[Array, Array]:
        """Returns the rows and actions of each state's two best actions, and of the one taken."""
        legal = LegalPairs.from_masks(masks)
        values = self._action_values(observations, legal)
        chosen = legal.actions == taken[legal.rows]
        for _ in range(2):
            best = legal.argmax(values)
            chosen[best] = True
            values[best] = -np.inf
        return legal.rows[chosen], legal.actions[chosen]

    def _targets(self, batch: Transitions) -> Array:
        scale = self.policy.return_scale
        scale.fit_once(batch.rewards, batch.dones, self.gamma)
        targets = scale.normalize(batch.rewards, batch.dones)
        if not batch.dones.all():
            legal = LegalPairs.from_masks(batch.next_masks)
            next_values = self._next_values(batch.next_observations, legal)
            targets[~batch.dones] += batch.discounts.astype(np.float32) * next_values
        return targets

    @torch.no_grad()
    def _next_values(self, observations: Observations, legal: LegalPairs) -> Array:
        """Returns the target network's estimate of V(s), on the normalised return scale."""
        pairs = observations, legal.rows, legal.actions
        values = self.policy.return_scale.values(self.policy.score(*pairs, target=True))
        best = legal.argmax(to_numpy(self.policy.score(*pairs)) if self.double_q else values)
        return np.asarray(values[best])


class DQNAgent(Sb3Agent):
    model: MaskedDQN
    model_class = MaskedDQN
    small_buffer: ClassVar = {"buffer_size": 1024}

    def q_values(self, observations: ArrayLike, masks: ArrayLike) -> Array:
        """Returns Q(s, a) as `[N, A]`, with minus infinity for illegal actions."""
        return self.model.q_values(*self._checked_batch(observations, masks))


class DQNLearner(Sb3Learner):
    agent_class = DQNAgent
    agent: DQNAgent

    def _self_play_policy(self, observations: Array, masks: Array) -> Array:
        settings = self._task.hyperparameters
        assert isinstance(settings, DQNSettings)
        model = self.agent.model
        return model._behaviour_policy(observations, masks, settings.opponent_exploration)

    def snapshot(self) -> dict[str, Array]:
        return super().snapshot() | add_prefix("replay", self.agent.model.replay_buffer.snapshot())

    def restore(self, snapshot: dict[str, Array]) -> None:
        super().restore(snapshot)
        model = self.agent.model
        model.replay_buffer.restore(strip_prefix("replay", snapshot))
        model._n_calls = model.num_timesteps // model.n_envs
        model.exploration_rate = model.exploration_schedule(model._current_progress_remaining)
