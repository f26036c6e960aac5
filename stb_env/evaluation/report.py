"""What `evaluate` returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from stb_env.game.engine import Engine
from stb_env.game.games import Game
from stb_env.game.positions import example_faces, standing_of
from stb_env.solver.forward_kernels import MistakeHeap
from stb_env.utils.types import Array


@dataclass(frozen=True)
class Mistake:
    """An action that is worse than the best one, at a decision that the policy meets."""

    open: tuple[int, ...]
    roll: tuple[int, ...]
    """Faces that make the roll; empty for a choice of dice or a bet."""
    action: int
    best_action: int
    visits: float
    """How often in an episode, on average, the policy is here and takes this action."""
    loss: float
    """What the action gives away: the best action's value minus its own."""
    cost: float
    """`visits * loss`, this mistake's part of the regret."""
    action_name: str
    best_action_name: str
    standing: dict[str, Any]
    """The level or, in a longer game, the rest of the position, as keywords
    for `Solution.rank_actions`."""


@dataclass(frozen=True)
class Report:
    """A policy's grade."""

    value: float
    """The policy's expected return."""
    optimal_value: float
    """That of perfect play; in a multiplayer game, of the best response to the opponent."""
    regret: float
    shut_probability: float | None
    """The probability of shutting the box: in the game for one player, in a turn in a multiplayer
    game. None in an estimate in a multiplayer game."""
    score_distribution: dict[int, float] = field(repr=False)
    """The probability of each score that one of the policy's turns can end with.
    Empty in an estimate of a game of several turns."""
    illegal_probability: float
    exact: bool = True
    """False for a sampled estimate."""
    interval: tuple[float, float] | None = None
    """An estimate's 95% confidence interval for the regret."""
    episodes: int | None = None
    _list_mistakes: Callable[[], list[Mistake]] = field(default=list, repr=False, compare=False)
    level_regrets: dict[int, float] = field(default_factory=dict, repr=False)
    """Each graded level's regret. Empty in other games, and in an estimate."""
    game: Game | None = field(default=None, compare=False)
    """The game that was graded."""
    exploitability: float | None = field(default=None, compare=False)
    """What a best response gains, if `Evaluator.evaluate` was asked for it."""
    preprocessing: tuple[str, ...] = field(default=(), compare=False)
    """The names of the transforms that were applied to the observations, from the inside out."""
    game_source: str = field(default="an argument", compare=False)
    """`"an argument"`, `"the model's environment"`, `"the saved file"` or `"the default"`."""
    regret_by: dict[str, dict[str | int | tuple[int, ...], float]] = field(
        default_factory=dict, repr=False, compare=False
    )
    """The regret, split in several ways, each of which sums to it. Empty in an estimate, and with
    `mistakes=False`. The splits are by `"decision"` (`"move"`, `"dice"` or `"bet"`), by the number
    of `"open_tiles"`, by the total of the `"roll"` (0 for a decision without one), and in a game
    of several turns by the `"totals"`, the policy's own first."""

    @cached_property
    def mistakes(self) -> list[Mistake]:
        """Costliest first. A big game keeps the top ones; an estimate has none."""
        return self._list_mistakes()

    @property
    def unlisted_cost(self) -> float:
        """The part of the regret that `mistakes` leaves out."""
        return max(0.0, self.regret - float(np.sum([m.cost for m in self.mistakes])))

    def to_dict(self, mistakes: int = 10) -> dict[str, Any]:
        """The report as plain JSON.

        Args:
            mistakes: how many of the costliest to keep.

        Returns:
            Every field, with those mistakes and the cost of the rest.
        """
        plain = {name: getattr(self, name) for name in self.__dataclass_fields__ if name[0] != "_"}
        top = self.mistakes[:mistakes]
        plain["game"] = self.game and str(self.game)
        if self.exploitability is None:
            del plain["exploitability"]
        plain["regret_by"] = {
            name: {",".join(map(str, np.ravel(key))): cost for key, cost in parts.items()}
            for name, parts in self.regret_by.items()
        }
        if by_level := plain.pop("level_regrets"):
            plain["level_regrets"] = {str(level): regret for level, regret in by_level.items()}
        return plain | {
            "score_distribution": {str(s): p for s, p in self.score_distribution.items()},
            "mistakes": [asdict(mistake) for mistake in top],
            "unlisted_cost": max(0.0, self.regret - sum(mistake.cost for mistake in top)),
        }


class MistakeList:
    """Builds the `Mistake` objects on demand, since most reports are read for one number."""

    def __init__(self, engine: Engine, heap: MistakeHeap, states: Array) -> None:
        order = np.argsort(-heap.cost, kind="stable")[: np.count_nonzero(heap.cost)]
        self._engine = engine
        self._where, self._sizes = heap.where[heap.row[order]], heap.sizes[heap.row[order]]
        self._states = states[self._where[:, 0]]

    def __call__(self) -> list[Mistake]:
        engine = self._engine
        rows = zip(self._where.tolist(), self._sizes.tolist(), self._states.tolist(), strict=True)
        return [
            Mistake(
                open=engine.open_tiles(box),
                roll=example_faces(engine, box, roll),
                action=action,
                best_action=best,
                visits=visits,
                loss=loss,
                cost=visits * loss,
                action_name=engine.action_names[action],
                best_action_name=engine.action_names[best],
                standing=standing_of(engine, state),
            )
            for (_, box, roll, action, best), (visits, loss), state in rows
        ]
