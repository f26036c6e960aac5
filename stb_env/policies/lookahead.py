"""`lookahead`: one step of the dice's model, for learners that average a target over all rolls."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stb_env.errors import StbError
from stb_env.game.chance import roll_distribution
from stb_env.game.engine import Engine, engine_for
from stb_env.game.games import DEFAULT_ID, Game, GameLike
from stb_env.policies.lookahead_kernel import expand
from stb_env.utils.types import Array


class Lookahead(NamedTuple):
    """The `M` observations that can follow `N` actions within the same turn, and their `P` legal
    actions. The remaining probability is that of a roll with no move, a void roll or a bet."""

    parents: Array
    """`[M]`: for each observation, the index of the action that it follows."""
    probabilities: Array
    """`[M]`."""
    observations: Array
    """float32 `[M, D]`."""
    rows: Array
    """`[P]`: for each legal action, its row of `observations`, in ascending order."""
    actions: Array
    """`[P]`: the legal actions."""
    endings: Array
    """float32 `[N, E]`: features in [-1, 1] of the position if the turn goes no further. They are
    the score in a game of one turn (its logarithm, for digits), and otherwise the standing with
    that score added."""


def lookahead(observations: Array, actions: Array, game: GameLike = DEFAULT_ID) -> Lookahead:
    """Lists what the next roll can lead to. It uses the rules and the dice, and never the solver.

    Args:
        observations: `[N, D]`, as the environment gives them.
        actions: `[N]`, a legal action for each.
        game: an id, a `Game`, a `Rules` or an environment.

    Returns:
        The next observations, with their probabilities and legal actions.

    Raises:
        StbError: if the arrays are not this game's observations and actions.

    Examples:
        >>> import gymnasium as gym
        >>> from stb_env import lookahead
        >>> env = gym.make("ShutTheBox-v0")
        >>> observation, _ = env.reset(options={"open": [1, 2, 9], "roll": 9})
        >>> action = env.unwrapped.action_names.index("shut 9")
        >>> (36 * lookahead(observation[None], [action]).probabilities).round().tolist()
        [1.0, 2.0]
    """
    engine = engine_for(game if isinstance(game, Game) else Game(game))
    t = engine.tables
    observations = engine.checked_batch(observations)
    boxes, _, _, standings = engine.decode(observations)
    actions = np.asarray(actions, np.int64)
    if actions.shape != boxes.shape or not ((actions >= 0) & (actions < t.actions)).all():
        raise StbError(f"actions must have shape {boxes.shape}, and lie in 0..{t.actions - 1}")
    rolls, roll_probabilities = _rolls(engine)
    most = len(boxes) * len(rolls)
    most_pairs = most * (t.dice + 1) if t.reads_faces else len(boxes) * t.actions
    parents, scores = np.empty(most, np.int64), np.empty(len(boxes), np.int64)
    probabilities = np.empty(most)
    following = np.zeros((most, engine.observation_size), np.float32)
    rows, legal = np.empty((2, most_pairs), np.int64)
    out = parents, probabilities, following, rows, legal
    count, pairs = expand(engine.arrays, rolls, roll_probabilities, boxes, actions, scores, out)
    first = engine.observation_size - len(engine.scales)
    following[:count, first:] = observations[parents[:count], first:]
    endings = _endings(engine, boxes, scores, standings, actions)
    outcomes = parents[:count], probabilities[:count], following[:count]
    return Lookahead(*outcomes, rows[:pairs], legal[:pairs], endings)


@lru_cache(maxsize=8)
def _rolls(engine: Engine) -> tuple[Array, Array]:
    """Returns the encoded rolls `[R]`, and their probabilities `[dice + 1, R]` by dice count."""
    t = engine.tables
    by_dice = {dice: roll_distribution(t, dice) for dice in {t.low_dice or 1, t.dice}}
    rolls = sorted(set().union(*by_dice.values()))
    table = [[by_dice.get(n, {}).get(roll, 0.0) for roll in rolls] for n in range(t.dice + 1)]
    return np.array(rolls), np.array(table)


def _endings(
    engine: Engine, boxes: Array, scores: Array, standings: Array, actions: Array
) -> Array:
    t, contest = engine.tables, engine.contest
    tiles = boxes[:, None] >> np.arange(t.tiles) & 1
    columns = [boxes == 0, *(actions == bet for bet in range(t.first_bet, t.actions))]
    if t.void_below:  # after a void roll the turn may go on, so the tiles still matter
        columns += [tiles]
    if contest is None:
        scores = (tiles * standings).sum(axis=1) if t.levels else scores
        if engine.game.rules.scoring == "digits":  # the usual scores are far below the highest
            columns += [np.log1p(scores) / np.log1p(engine.full_score)]
        else:
            columns += [scores / engine.full_score]
    else:
        scores = scores * (actions < t.first_bet)
        if contest.rounds:
            standings[:, : contest.players - 1] -= scores[:, None]
        else:
            standings[:, 0] += scores
            columns += [standings[:, 0] >= contest.limit]
        columns += [np.clip(standings / engine.scale_array, -1, 1)]
    return np.column_stack(columns).astype(np.float32)
