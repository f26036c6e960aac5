"""A pure model of a game, for planners."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from math import prod
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from stb_env.errors import IllegalActionError, StbError
from stb_env.game import play, turn
from stb_env.game.chance import roll_distribution, void_chance
from stb_env.game.engine import engine_for
from stb_env.game.games import DEFAULT_ID, Game, GameLike, as_game, base_env
from stb_env.game.positions import state_at, state_from
from stb_env.game.state import (
    BOX,
    DICE,
    FACES,
    GAME_OVER,
    ILLEGAL,
    LAST_SCORE,
    LEVEL,
    OWN_SEAT,
    PAID,
    PHASE,
    ROLL,
    ROLLING,
    ROUND,
    SEAT,
    SIDE_STREAM,
    STREAM,
    TOTALS,
    VOIDS,
)
from stb_env.stepping.settings import GameTraits, masked_out, read_action
from stb_env.utils.types import Array, GameKeywords


@dataclass(frozen=True)
class Node:
    """A position. Equal positions are equal and hash alike."""

    open: tuple[int, ...]
    roll: int
    """The total that shows, or 0."""
    seat: int
    totals: tuple[int, ...]
    is_chance: bool
    """The dice are about to be rolled."""
    is_terminal: bool
    _state: tuple[int, ...] = field(repr=False)


class Model(GameTraits):
    """The rules with chance made explicit. It holds no dice, so it cannot see coming rolls.

    A node is a decision, a chance node or the end. Returns are given at the end.

    Args:
        game: an id, a `Game`, a `Rules` or an environment.
        **rules: keywords that override those of `game`.
    """

    def __init__(self, game: GameLike = DEFAULT_ID, **rules: Unpack[GameKeywords]) -> None:
        self._engine = engine_for(as_game(game, rules))
        self._rolls: dict[int, dict[int, float]] = {}
        self.observation_space = self._engine.observation_space()
        self.action_space = self._engine.action_space()

    @property
    def standings(self) -> float:
        """About how many standings, or sets of points, observations can show; 1 for one turn."""
        return prod(map(float, self._engine.scales))

    @property
    def observation_scales(self) -> Array:
        """`[D]`: an observation times these gives whole numbers, such as the players' totals."""
        unscaled = self._engine.observation_size - len(self._engine.scales)
        return np.array([1] * unscaled + self._engine.scales)

    def check_fit(self, game: Game, who: str) -> None:
        """Checks that something made for this game can play another.

        Args:
            game: the other game.
            who: names that something in the error.

        Raises:
            PolicyError: if the tiles, the actions or the observations' layout differ.
        """
        self._engine.check_fit(engine_for(game), who)

    def start(self, **position: object) -> Node:
        """A new game before its first roll, or a given position.

        Args:
            **position: as in `reset`'s options. A game with levels needs `level`.

        Returns:
            The node.

        Raises:
            StbError: for a position that cannot arise.
        """
        return self._node(state_at(self._engine, position))

    def node_from(self, observation: ArrayLike) -> Node:
        """The decision that an observation shows, so that a planner can be a policy.

        What an observation leaves out changes no return: in a match the observer is put in seat
        0, and in Rounds the lowest total is 0.

        Args:
            observation: one, `[D]`, as the acting player gets it.

        Returns:
            The node, with the observer to act; in a single turn, the end if it has no move.

        Raises:
            StbError: if it is not an observation of this game.
        """
        return self._node(state_from(self._engine, observation))

    def node_of(self, env: Any) -> Node:
        """Where an environment stands.

        Args:
            env: a single or PettingZoo environment.

        Returns:
            The node.

        Raises:
            StbError: if it plays another game.
        """
        if Game(env).keywords() != self.game.keywords():
            raise StbError(f"the environment plays {Game(env)}, not {self.game}")
        return self._node(list(base_env(env)._current_state()))

    def actions(self, node: Node) -> list[int]:
        """The legal actions.

        Args:
            node: any node.

        Returns:
            Rising action numbers; none at a chance node or the end.
        """
        if node.is_chance or node.is_terminal:
            return []
        return self._engine.legal_actions(list(node._state))

    def successor(self, node: Node, action: int) -> Node:
        """Plays an action, and nothing of what follows it.

        Args:
            node: a decision.
            action: one of `actions(node)`.

        Returns:
            The next node.

        Raises:
            IllegalActionError: for any other action.
        """
        engine, state = self._engine, list(node._state)
        action = read_action(action, engine.tables.actions)
        if node.is_chance or node.is_terminal:
            raise IllegalActionError("no one acts at a chance node or the end")
        if not play.is_legal(engine.tables, engine.contest, state, action):
            raise IllegalActionError(masked_out(engine, state, action))
        play.act(engine.tables, engine.contest, state, action)
        return self._node(state)

    def chance_outcomes(self, node: Node) -> list[tuple[float, Node]]:
        """Rolls the dice.

        Args:
            node: a chance node.

        Returns:
            Each probability with the node that it leads to.

        Raises:
            StbError: at any other node.
        """
        if not node.is_chance:
            raise StbError("chance_outcomes needs a node whose is_chance is True")
        t, dice = self._engine.tables, node._state[DICE]
        if dice not in self._rolls:
            self._rolls[dice] = roll_distribution(t, dice)
        outcomes: dict[Node, float] = defaultdict(float)
        void = void_chance(t) if turn.can_be_void(t, node._state[BOX]) else 0.0
        if void:
            state = list(node._state)
            turn.void_roll(t, state)
            outcomes[self._node(state)] += void
        for roll, chance in self._rolls[dice].items():
            state = list(node._state)
            turn.land(t, state, roll, 0)
            outcomes[self._node(state)] += (1 - void) * chance
        return [(chance, outcome) for outcome, chance in outcomes.items()]

    def returns(self, node: Node) -> tuple[float, ...]:
        """What the game pays.

        Args:
            node: any node.

        Returns:
            Each seat's return at the end; zeros before it.
        """
        if not node.is_terminal:
            return (0.0,) * self.game.players
        return self._engine.returns(list(node._state))

    def observation(self, node: Node) -> Array:
        """What the acting player observes.

        Args:
            node: any node.

        Returns:
            float32 `[D]`.
        """
        return self._engine.observe(list(node._state), node.seat)

    def mask(self, node: Node) -> Array:
        """The legal actions as a mask.

        Args:
            node: any node.

        Returns:
            bool `[A]`.
        """
        mask = np.zeros(len(self.moves), np.bool_)
        mask[self.actions(node)] = True
        return mask

    def _node(self, state: list[int]) -> Node:
        engine, contest = self._engine, self._engine.contest
        play.end_or_start_turn(engine.tables, contest, state)
        for slot in (STREAM, FACES, LAST_SCORE, PAID, ILLEGAL, VOIDS):
            state[slot] = 0
        if state[PHASE] != ROLLING:
            state[DICE] = 0
        if engine.tables.levels:  # a level is its points
            state[LEVEL] = state[SIDE_STREAM] = 0
        if contest:
            state[OWN_SEAT], state[SIDE_STREAM] = state[SEAT], 0
            if not contest.rounds:  # only truncation counts the others' rounds
                state[ROUND] = 1
        return Node(
            open=engine.open_tiles(state[BOX]),
            roll=state[ROLL] & turn.TOTAL_MASK,
            seat=state[SEAT] if contest else 0,
            totals=tuple(state[TOTALS : TOTALS + contest.players]) if contest else (),
            is_chance=state[PHASE] == ROLLING,
            is_terminal=state[PHASE] == GAME_OVER,
            _state=tuple(state),
        )
