"""The environments that a checked function is given. They show states as positions of a box.

Tiles 1 to 3 make the moves. One higher tile, which no roll can shut, tells the states apart, so an
action's value is also a function of the box that it leaves.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

import stb_env
from stb_env.errors import IllegalActionError
from stb_env.mdp import TabularMDP
from stb_env.utils.checks import is_list, read_autoreset_mode
from stb_env.utils.policy_output import nearest_legal
from stb_env.utils.types import Array, Info
from stb_training.checking.probes.probe import OVER, Playthrough, Probe, State

GAME = stb_env.Game("ShutTheBox-v0", tiles=12, dice=1, sides=3)
_FIRST_LABEL = 4


class Views(NamedTuple):
    """What the real environment shows in each state, and in a last row for `OVER`."""

    observations: Array
    masks: Array
    infos: dict[str, Array]
    played: Array
    """`[S + 1, A]`: the legal action that each action counts as."""


@cache
def views_of(states: tuple[State, ...]) -> Views:
    env = gymnasium.make(GAME.id, disable_env_checker=True, **GAME.keywords())
    positions: list[dict[str, object]] = [
        {"open": [1, 2, 3, label], "roll": 3}
        if len(state.moves) > 1
        else {"open": [1, 2, label], "roll": state.roll}
        for label, state in enumerate(states, _FIRST_LABEL)
    ]
    shown = [env.reset(seed=0, options=at) for at in [*positions, {"open": [3], "roll": 1}]]
    infos = {key: np.array([info[key] for _, info in shown]) for key in shown[0][1]}
    masks = infos["action_mask"].astype(np.bool_)
    played = [nearest_legal(np.full(len(masks), action), masks) for action in range(masks.shape[1])]
    return Views(np.array([row for row, _ in shown]), masks, infos, np.transpose(played))


def exact_q_values(probe: Probe, gamma: float, policy: Array | None = None) -> Array:
    """Returns the `[S + 1, A]` Q-values of a policy, or the optimal ones. Illegal ones are -inf."""
    masks = views_of(probe.states).masks
    transitions = [
        {
            action: [
                (probability, each.to, each.reward, each.terminates or each.to == OVER)
                for probability, each in move.outcomes()
            ]
            for action, move in zip(np.flatnonzero(mask).tolist(), state.moves, strict=True)
        }
        for state, mask in zip(probe.states, masks, strict=False)
    ]
    transitions.append({int(masks[OVER].argmax()): [(1.0, OVER, 0.0, True)]})
    mdp = TabularMDP.from_transitions(transitions, masks.shape[1])
    return mdp.q_values(mdp.node_values(gamma, None if policy is None else policy[masks]), gamma)


class Recorder:
    """Builds the environments of one training run, and records the actions that they receive."""

    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.views = views_of(probe.states)
        self.played: list[list[int]] = self.views.played.tolist()
        self.move_index: list[list[int]] = (self.views.masks.cumsum(axis=1) - 1).tolist()
        self.n_actions = self.views.masks.shape[1]
        self.history: list[int] = []  # state * n_actions + action, for every step
        self.masked_out = 0  # how many of those actions were illegal
        self.environments = 0  # that took a step
        self.is_open = True  # reading a model steps copies of its environments, which do not count

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def build(
        self,
        num_envs: int | None,
        illegal: str = "nearest",
        autoreset_mode: object = "NextStep",
        **_: object,
    ) -> ProbeEnv | ProbeVectorEnv:
        """The harness calls this. The rewards are the probe's, whatever `dense_reward` says."""
        if num_envs is None:
            return ProbeEnv(self, illegal == "raise")
        return ProbeVectorEnv(self, illegal == "raise", num_envs, autoreset_mode)

    def counts(self, last_share: float = 1.0) -> Array:
        """Returns `[S + 1, A]`: how often each move was played, in this share of the steps."""
        recent = np.array(self.history[int((1 - last_share) * len(self.history)) :], np.int64)
        masks = self.views.masks
        return np.bincount(recent, minlength=masks.size).reshape(masks.shape)


class _Player(Playthrough):
    """A playthrough that takes the game's actions, and records them."""

    def __init__(self, recorder: Recorder, strict: bool) -> None:
        super().__init__(recorder.probe)
        self._recorder = recorder
        self._strict = strict

    def act(self, action: int) -> tuple[float, bool, bool, bool]:
        """Returns the reward, `terminated`, `truncated`, and whether the action was illegal."""
        recorder = self._recorder
        recorder.environments += recorder.is_open and not self.clock
        if self.ended:
            return *self.step(0), False
        if not 0 <= action < recorder.n_actions:
            raise IllegalActionError(f"action {action} is outside 0..{recorder.n_actions - 1}")
        played = recorder.played[self.state][action]
        if played != action and self._strict:
            raise IllegalActionError(f"action {action} is masked out")
        if recorder.is_open:
            recorder.masked_out += played != action
            recorder.history.append(self.state * recorder.n_actions + played)
        return *self.step(recorder.move_index[self.state][played]), played != action


class _LooksLikeTheGame:
    """The attributes that learners read off the real environments."""

    game, rules, dense_reward = GAME, GAME.rules, False

    def _describe(self) -> stb_env.Model:
        model = stb_env.Model(GAME)
        self.moves, self.action_names = model.moves, model.action_names
        self.observation_layout = model.observation_layout
        return model


class ProbeEnv(_LooksLikeTheGame, gymnasium.Env[Array, Any]):
    def __init__(self, recorder: Recorder, strict: bool) -> None:
        model = self._describe()
        self.observation_space, self.action_space = model.observation_space, model.action_space
        self._views, self._player = recorder.views, _Player(recorder, strict)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        self._player.start(seed)
        return self._show(False)

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        reward, terminated, truncated, illegal = self._player.act(int(action))
        observation, info = self._show(illegal)
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> Array:
        return np.array(self._views.masks[self._player.state])

    def _show(self, illegal: bool) -> tuple[Array, Info]:
        state = self._player.state
        info = {key: rows[state].copy() for key, rows in self._views.infos.items()}
        return self._views.observations[state].copy(), info | {"illegal_action": np.bool_(illegal)}


class ProbeVectorEnv(_LooksLikeTheGame, VectorEnv[Array, Array, Array]):
    """Behaves like `SyncVectorEnv` over `ProbeEnv`, at less cost."""

    def __init__(self, recorder: Recorder, strict: bool, num_envs: int, mode: object) -> None:
        model = self._describe()
        self.num_envs, self.autoreset_mode = num_envs, read_autoreset_mode(mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": []}
        self.single_observation_space = model.observation_space
        self.single_action_space = model.action_space
        self.observation_space = batch_space(model.observation_space, num_envs)
        self.action_space = batch_space(model.action_space, num_envs)
        self._views, self._players = (
            recorder.views,
            [_Player(recorder, strict) for _ in range(num_envs)],
        )

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Array, Info]:
        chosen = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, np.bool_)))
        for row in np.flatnonzero(chosen).tolist():
            own = seed[row] if is_list(seed) else None if seed is None else seed + row
            self._players[row].start(own)
        return self._show(chosen)

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        outcomes, restarts = [], self.autoreset_mode is AutoresetMode.NEXT_STEP
        for player, action in zip(self._players, np.asarray(actions).tolist(), strict=True):
            if restarts and player.ended:
                player.clock += 1
                player.start()
                outcomes.append((0.0, False, False, False))
            else:
                outcomes.append(player.act(int(action)))
        rewards, terminated, truncated, illegal = map(np.array, zip(*outcomes, strict=True))
        everyone, ended = np.ones(self.num_envs, np.bool_), terminated | truncated
        final: Info = {}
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

    def _show(self, rows: Array, illegal: Array | None = None) -> tuple[Array, Info]:
        """Returns every observation, and the infos of `rows`."""
        states = np.array([player.state for player in self._players])
        info = {key: values[states] for key, values in self._views.infos.items()}
        if illegal is not None:
            info["illegal_action"] = illegal.copy()
        if not rows.all():
            for values in info.values():
                values[~rows] = 0
        return self._views.observations[states], info | {f"_{key}": rows.copy() for key in info}
