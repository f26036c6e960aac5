"""Gymnasium environments that play a probe, and keep count of what the learner did in it."""

from __future__ import annotations

from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

import stb_env
from stb_env._support.checks import is_list, read_autoreset_mode
from stb_env._support.types import Array
from stb_env.errors import IllegalActionError
from stb_training._check.probes import GAME, OVER, Episode, Probe, views_of

_PLACES_IN_A_SCHEDULE = 2**20


class Stage:
    """One run of a learner on a probe: what all its environments share."""

    def __init__(self, probe: Probe) -> None:
        self.probe, self.views = probe, views_of(probe.states)
        self.played: list[list[int]] = self.views.played.tolist()
        self.actions = self.views.masks.shape[1]
        self.moves = [
            dict(zip(np.flatnonzero(mask).tolist(), state.moves, strict=True))
            for state, mask in zip(probe.states, self.views.masks, strict=False)
        ]
        self.history: list[int] = []  # state * actions + action, for every step
        self.masked_out = 0  # how many of those actions were illegal
        self.environments = 0  # that took a step
        self.is_open = True  # reading a model steps copies of its environments, which do not count

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def build(self, num_envs: int | None, **keywords: Any) -> Any:
        """As the harness calls it. The rewards are the probe's, whatever `dense_reward` says."""
        strict = keywords.get("illegal") == "raise"
        if num_envs is None:
            return ProbeEnv(self, strict)
        return ProbeVectorEnv(self, strict, num_envs, keywords.get("autoreset_mode", "NextStep"))

    def counts(self, last_share: float = 1.0) -> Array:
        """`[S + 1, A]`: how often each move was played, in this share of the steps."""
        recent = np.array(self.history[int((1 - last_share) * len(self.history)) :], np.int64)
        masks = self.views.masks
        return np.bincount(recent, minlength=masks.size).reshape(masks.shape)


class Player:
    """Where one environment stands in a probe."""

    def __init__(self, stage: Stage, strict: bool = False) -> None:
        self._stage, self._strict = stage, strict
        self.state, self.ended, self.episode = OVER, True, Episode(OVER)
        self.clock = self._episodes = self._length = 0

    def start(self, seed: int | None = None) -> None:
        if seed is not None:
            self._episodes = int(np.random.default_rng(seed).integers(_PLACES_IN_A_SCHEDULE))
        probe = self._stage.probe
        self.episode = probe.schedule(self._episodes, self.clock, probe.period)
        self.state, self.ended, self._length = self.episode.start, False, 0
        self._episodes += 1

    def step(self, action: int) -> tuple[float, bool, bool, bool]:
        """The reward, and whether it terminated, was truncated and was given an illegal action."""
        stage = self._stage
        stage.environments += stage.is_open and not self.clock
        self.clock += 1
        if self.ended:
            return 0.0, True, False, False
        if not 0 <= action < stage.actions:
            raise IllegalActionError(f"action {action} is outside 0..{stage.actions - 1}")
        played = stage.played[self.state][action]
        if played != action and self._strict:
            raise IllegalActionError(f"action {action} is masked out")
        if stage.is_open:
            stage.masked_out += played != action
            stage.history.append(self.state * stage.actions + played)
        reward, self.state, ends = stage.moves[self.state][played]
        reward += 0.0 if self._length else self.episode.luck
        self._length += 1
        terminated = ends or self.state == OVER
        truncated = not terminated and self._length == self.episode.limit
        self.ended = terminated or truncated
        return reward, terminated, truncated, played != action


class _LooksLikeTheGame:
    """The attributes that learners read off the real environments."""

    game, rules, dense_reward = GAME, GAME.rules, False

    def _describe(self) -> stb_env.Model:
        model = stb_env.Model(GAME)
        self.moves, self.action_names = model.moves, model.action_names
        self.observation_layout = model.observation_layout
        return model


class ProbeEnv(_LooksLikeTheGame, gymnasium.Env[Array, Any]):
    def __init__(self, stage: Stage, strict: bool) -> None:
        model = self._describe()
        self.observation_space, self.action_space = model.observation_space, model.action_space
        self._views, self._player = stage.views, Player(stage, strict)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._player.start(seed)
        return self._show(False)

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        reward, terminated, truncated, illegal = self._player.step(int(action))
        observation, info = self._show(illegal)
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> Array:
        return np.array(self._views.masks[self._player.state])

    def _show(self, illegal: bool) -> tuple[Array, dict[str, Any]]:
        state = self._player.state
        info = {key: rows[state].copy() for key, rows in self._views.infos.items()}
        return self._views.observations[state].copy(), info | {"illegal_action": np.bool_(illegal)}


class ProbeVectorEnv(_LooksLikeTheGame, VectorEnv[Array, Array, Array]):
    """Behaves like `SyncVectorEnv` over `ProbeEnv`, at less cost."""

    def __init__(self, stage: Stage, strict: bool, num_envs: int, mode: Any) -> None:
        model = self._describe()
        self.num_envs, self.autoreset_mode = num_envs, read_autoreset_mode(mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": []}
        self.single_observation_space = model.observation_space
        self.single_action_space = model.action_space
        self.observation_space = batch_space(model.observation_space, num_envs)
        self.action_space = batch_space(model.action_space, num_envs)
        self._views, self._players = stage.views, [Player(stage, strict) for _ in range(num_envs)]

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        chosen = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, np.bool_)))
        for row in np.flatnonzero(chosen).tolist():
            own = seed[row] if is_list(seed) else None if seed is None else seed + row
            self._players[row].start(own)
        return self._show(chosen)

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        outcomes, restarts = [], self.autoreset_mode is AutoresetMode.NEXT_STEP
        for player, action in zip(self._players, np.asarray(actions).tolist(), strict=True):
            if restarts and player.ended:
                player.clock += 1
                player.start()
                outcomes.append((0.0, False, False, False))
            else:
                outcomes.append(player.step(int(action)))
        rewards, terminated, truncated, illegal = map(np.array, zip(*outcomes, strict=True))
        everyone, ended = np.ones(self.num_envs, np.bool_), terminated | truncated
        final: dict[str, Any] = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and ended.any():
            last, last_info = self._show(ended, illegal)
            final = {"final_obs": np.full(self.num_envs, None, object), "final_info": last_info}
            final |= {"_final_obs": ended, "_final_info": ended.copy()}
            for row in np.flatnonzero(ended).tolist():
                final["final_obs"][row] = last[row]
                self._players[row].start()
            illegal = illegal & ~ended
        observations, info = self._show(everyone, illegal)
        return observations, rewards.astype(np.float64), terminated, truncated, info | final

    def action_masks(self) -> Array:
        return np.asarray(self._views.masks[[player.state for player in self._players]])

    def _show(self, rows: Array, illegal: Array | None = None) -> tuple[Array, dict[str, Any]]:
        """Every observation, and the infos of `rows`."""
        states = np.array([player.state for player in self._players])
        info = {key: values[states] for key, values in self._views.infos.items()}
        if illegal is not None:
            info["illegal_action"] = illegal.copy()
        if not rows.all():
            for values in info.values():
                values[~rows] = 0
        return self._views.observations[states], info | {f"_{key}": rows.copy() for key in info}
