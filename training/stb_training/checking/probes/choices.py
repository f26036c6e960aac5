"""Behavioural probes, which are judged by the learner's actions and need no access to a critic.

Each is a choice between a better and a worse move, whose ranking one bug reverses. It comes twice,
with the actions swapped, so that a preference for one action cancels. Most pairs of moves mirror
each other: they have opposite rewards and equally long episodes, so an entropy bonus or a shift of
the rewards affects both alike. Clipping the rewards to [-1, 1] changes no ranking.

Only the probes of the discount depend on it. The others hold for any discount from `GAMMA` to 1.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable
from typing import NamedTuple

from stb_training.checking.probes.probe import (
    OVER,
    Choice,
    Episode,
    Move,
    Probe,
    State,
    Target,
    in_turn,
)

GAMMA = 0.75
USUAL_GAMMA = 0.99
LONG_EPISODE = 100
TARGETS = (Target(0, -0.75), Target(0, 0.75), Target(1, -0.75), Target(1, 0.75))
_SHUFFLED_CYCLES = 64


class _Builder:
    """Numbers the states of one or several probes. Equal states are shared."""

    def __init__(self) -> None:
        self.states: list[State] = []
        self.starts: list[Episode] = []
        self.choices: list[Choice] = []
        self._numbers: dict[tuple[str, State], int] = {}

    def state(self, *moves: Move, tag: str = "", starts: int = 0) -> int:
        """Returns a state's number. A new one also starts `starts` episodes in each cycle."""
        key = tag, State(moves)
        if key not in self._numbers:
            self._numbers[key] = len(self.states)
            self.starts += [Episode(len(self.states))] * starts
            self.states.append(State(moves))
        return self._numbers[key]

    def worth(self, reward: float, tag: str = "") -> int:
        """Returns a state that gives this reward and terminates. It starts episodes of its own."""
        return self.state(Move(reward), tag=f"worth {tag}", starts=1)

    def chain(self, reward: float, *later: float) -> Move:
        """Returns a move that is followed by forced moves with the `later` rewards."""
        return Move(reward, self.state(self.chain(*later)) if later else OVER)

    def choice(self, better: Move, worse: Move, limit: int | None = None) -> None:
        for index, moves in enumerate([(better, worse), (worse, better)]):
            self.choices.append(Choice(len(self.states), index))
            self.starts.append(Episode(len(self.states), limit))
            self.states.append(State(moves))

    def mirrored(self, move: Callable[[int], Move], limit: int | None = None) -> None:
        """Adds the choice between `move(1)`, which is better, and `move(-1)`."""
        self.choice(move(1), move(-1), limit)


def _policy(b: _Builder) -> None:
    for better, worse in (0.5, -0.5), (1, 0), (0, -1):
        b.choice(Move(better), Move(worse))


def _delayed_reward(b: _Builder) -> None:
    b.mirrored(lambda sign: b.chain(-0.2 * sign, 0, sign))


def _discounted_choice(b: _Builder) -> None:
    b.mirrored(lambda sign: b.chain(0.65 * sign, 0, 0, -sign))


def _long_delay(b: _Builder) -> None:
    b.mirrored(lambda sign: b.chain(-0.7 * sign, 0, sign, sign))


def _high_discount(b: _Builder) -> None:
    b.mirrored(lambda sign: b.chain(-0.72 * sign, 0, 0, sign))
    b.starts += b.starts[-2:] * 15  # or the long episodes would take nearly all steps


def _long_episodes(b: _Builder) -> None:
    # A ring of choices. The better move is the one without a loss, so values stay small.
    first = len(b.states)
    b.starts.append(Episode(first, limit=LONG_EPISODE))
    for place, better in enumerate((0, 1, 1, 0)):
        following = first + (place + 1) % 4
        moves = Move(0, following), Move(-0.5, following)
        b.choices.append(Choice(b.state(*moves[:: 1 - 2 * better]), better))


def _unequal_lengths(b: _Builder) -> None:
    b.choice(b.chain(0.25, 0.8, 0.7), Move(0.7))


def _skewed_rewards(b: _Builder) -> None:
    b.mirrored(lambda sign: Move(-0.2 * sign, otherwise=(0.4, Move(sign))))


def _random_next_state(b: _Builder) -> None:
    # A gradient through the TD target pulls each outcome's value towards making the returns equal.
    def outcome(sign: int) -> int:
        return b.state(Move(sign), tag="outcome")

    b.state(Move(1, outcome(1), otherwise=(0.5, Move(-1, outcome(-1)))), starts=6)
    b.mirrored(lambda sign: Move(-0.45 * sign, outcome(sign)))


def _next_action(b: _Builder) -> None:
    for index in range(2):
        ahead = b.state(*(Move(-1), Move(1))[:: 1 - 2 * index], starts=1)
        moves = Move(0, ahead), b.chain(0, 0.25)
        b.choices.append(Choice(b.state(*moves[:: 1 - 2 * index], starts=1), index))


def _risky_next_action(b: _Builder) -> None:
    # The worse move leads to a sure 0 or a bad gamble. The best of each quantile is worth 1.
    gamble = Move(-4, otherwise=(0.25, Move(4)))
    b.choice(b.chain(0.4, 0), Move(0, b.state(Move(0), gamble, starts=4)))
    b.starts += b.starts[-2:] * 3


def _episode_end(b: _Builder) -> None:
    def move(sign: int) -> Move:
        shown = b.worth(-sign)
        return Move(0.35 * sign, shown, terminates=True, then=Episode(shown))

    b.mirrored(move)


def _time_limit(b: _Builder) -> None:
    b.mirrored(lambda sign: Move(-0.3 * sign, b.worth(sign), then=Episode(b.worth(sign))), limit=1)


def _final_observation(b: _Builder) -> None:
    b.mirrored(lambda sign: Move(0, b.worth(sign), then=Episode(b.worth(-sign))), limit=1)


def _autoreset(b: _Builder) -> None:
    # These states are also their episodes' last observations, and a state of the opposite sign
    # follows. A learner that takes the reset for a step sees that as a second outcome.
    def move(sign: int) -> Move:
        follows = Episode(b.worth(-sign))
        own = len(b.states)
        b.state(Move(0.35 * sign, own, terminates=True, then=follows), starts=1)
        return Move(0, own, then=Episode(own))

    b.mirrored(move, limit=1)


def _trace(b: _Builder, terminates: bool) -> None:
    # The next episode's rewards depend on the choice, and a correct learner ignores that. There
    # are two, so that a leak wins even after the step that only resets an environment.
    def move(sign: int) -> Move:
        noisy = b.state(Move(0, b.state(Move(0), tag="noisy")), tag="noisy")
        follows = Episode(noisy, noise=-sign)
        return Move(0.2 * sign, b.worth(0), terminates, follows)

    b.mirrored(move, limit=1)


def _critic_use(b: _Builder) -> None:
    # Two states are worth much in their own episodes, and nothing after the choice: a hidden term
    # cancels their reward. So returns slightly favour one move, and a critic's values the other.
    def move(sign: int) -> Move:
        return Move(-0.002 * sign, b.state(Move(0), tag=f"aliased {sign}"))

    for sign in (1, -1):
        b.starts += [Episode(move(sign).to, noise=sign)] * 6
    for _ in range(3):
        b.mirrored(move)


def _whole_returns(b: _Builder) -> None:
    # Both moves lead through the same state for 40 steps, so no critic can credit the last reward
    # to them. At a discount of 0.99, 0.67 of it reaches the choice, or 0.45 with a lambda of 0.99.
    waiting = b.state(Move(0, len(b.states)))
    b.mirrored(lambda sign: Move(-0.55 * sign, waiting, later=(41, sign)))


def _action_range(b: _Builder) -> None:
    for target in TARGETS:
        b.choices.append(Choice(len(b.states), 0))
        b.starts += [Episode(len(b.states))] * 2
        b.states.append(State((Move(0.75),), target=target))


class _Recipe(NamedTuple):
    build: Callable[[_Builder], None]
    causes: tuple[str, ...]
    needs: tuple[str, ...] = ("delayed reward",)
    needs_gamma: bool = False
    gamma: float = GAMMA


LONG_EPISODES = "long episodes"
"""For commands only, since a function may rely on the game's short episodes."""
CRITIC_USE = "critic use"
WHOLE_RETURNS = "whole returns"
"""These two test for no bug. They tell a learner that bootstraps from one that does not."""
ACTION_RANGE = "action range"
RISK = "risky next action"

_LEAK = "trace across episodes"
_RECIPES = {
    "policy": _Recipe(_policy, ("wrong sign",), needs=()),
    "delayed reward": _Recipe(_delayed_reward, ("no credit", "dones shifted"), ("policy",)),
    "discounted choice": _Recipe(
        _discounted_choice,
        ("wrong discount", "n-step discount", "end mask covers the value"),
        needs_gamma=True,
    ),
    "long delay": _Recipe(
        _long_delay,
        ("discounted twice", "critic does not learn", "value loss broadcast"),
        needs_gamma=True,
    ),
    "unequal lengths": _Recipe(_unequal_lengths, ("length bias",)),
    "skewed rewards": _Recipe(_skewed_rewards, ("not the mean", "divided by the deviation")),
    "random next state": _Recipe(_random_next_state, ("gradient through the target",)),
    "next action": _Recipe(_next_action, ("wrong next action",)),
    "episode end": _Recipe(_episode_end, ("end ignored", _LEAK)),
    "trace after termination": _Recipe(lambda b: _trace(b, True), (_LEAK,), ("episode end",)),
    "episode boundary": _Recipe(lambda b: _trace(b, False), (_LEAK,), ("trace after termination",)),
    "time limit": _Recipe(
        _time_limit,
        ("time limit as end", "previous observation after truncation"),
        ("episode end",),
    ),
    "final observation": _Recipe(
        _final_observation, ("reset observation after truncation", _LEAK), ("time limit",)
    ),
    "autoreset": _Recipe(_autoreset, ("autoreset step kept",), ("final observation",)),
    "high discount": _Recipe(
        _high_discount, ("wrong discount",), needs_gamma=True, gamma=USUAL_GAMMA
    ),
    RISK: _Recipe(_risky_next_action, ("maximum for each quantile",), gamma=USUAL_GAMMA),
    LONG_EPISODES: _Recipe(_long_episodes, ("fails in long episodes",), gamma=USUAL_GAMMA),
    CRITIC_USE: _Recipe(_critic_use, ()),
    WHOLE_RETURNS: _Recipe(_whole_returns, (), gamma=USUAL_GAMMA),
    ACTION_RANGE: _Recipe(_action_range, (), needs=()),
}
BUG_PROBES = [name for name, recipe in _RECIPES.items() if recipe.causes]


def combined(names: Iterable[str]) -> tuple[Probe, dict[str, tuple[Choice, ...]]]:
    """Returns one MDP that holds these probes side by side, and the choices of each."""
    builder = _Builder()
    choices = {}
    for name in names:
        first = len(builder.choices)
        _RECIPES[name].build(builder)
        choices[name] = tuple(builder.choices[first:])
    order = builder.starts * _SHUFFLED_CYCLES
    random.Random(0).shuffle(order)
    return Probe("", tuple(builder.states), in_turn(*order)), choices


def _alone(name: str) -> Probe:
    recipe = _RECIPES[name]
    mdp, choices = combined([name])
    return Probe(
        name,
        mdp.states,
        mdp.schedule,
        recipe.needs,
        reads="choices",
        gamma=recipe.gamma,
        needs_gamma=recipe.needs_gamma,
        choices=choices[name],
        causes=recipe.causes,
    )


CHOICE_PROBES = {name: _alone(name) for name in _RECIPES}
