"""Shows a probe's states as positions of a real box, so that any learner for the game reads them.

Tiles 1 to 3 make the moves. One higher tile, which no roll can shut, tells the states apart, so an
action's value is also a function of the box that it leaves.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import gymnasium
import numpy as np

import stb_env
from stb_env.utils.mdp import TabularMDP
from stb_env.utils.policy_output import nearest_legal
from stb_env.utils.types import Array
from stb_training.checking.probes.probe import OVER, Probe, State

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
