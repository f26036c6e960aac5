"""Compiled code that lists every observation that can follow an action within the same turn."""

from stb_env.compiled import kernel
from stb_env.game import turn
from stb_env.game.observation import write_turn
from stb_env.game.tables import Tables
from stb_env.utils.types import Array


@kernel
def expand(
    t: Tables,
    rolls: Array,
    roll_probabilities: Array,
    boxes: Array,
    actions: Array,
    scores: Array,
    out: tuple[Array, Array, Array, Array, Array],
) -> tuple[int, int]:
    """Fills the arrays of a `Lookahead`, and returns the number of outcomes and of legal pairs.

    Args:
        t: the game's tables.
        rolls: `[R]`, the encoded rolls.
        roll_probabilities: `[dice + 1, R]`, each roll's probability for each number of dice.
        boxes: `[N]`, the open tiles before each action. They are replaced by those after it.
        actions: `[N]`.
        scores: `[N]`. It receives the score of the tiles left open.
        out: `parents`, `probabilities`, `observations` (zeros), `rows` and `actions`.
    """
    parents, probabilities, observations, rows, legal = out
    outcomes = pairs = 0
    for parent, action in enumerate(actions):
        is_move = 0 < action < t.first_choice
        box = boxes[parent] = turn.shut(t, boxes[parent], action) if is_move else boxes[parent]
        scores[parent] = turn.score_of(t, box)
        if box == 0 or not 0 < action < t.first_bet:
            continue
        dice = turn.dice_for(t, box) if is_move else turn.chosen_dice(t, action)
        valid = 1 - t.void_below / 2.0**53 if dice and turn.can_be_void(t, box) else 1.0
        # If the player must first choose the dice, that decision is the only outcome.
        for index in range(len(rolls) if dice else 1):
            probability = valid * roll_probabilities[dice, index] if dice else 1.0
            if probability == 0:
                continue
            if dice:
                count = turn.list_legal_moves(t, box, rolls[index], legal[pairs:])  # type: ignore[arg-type]
            else:
                count = 2
                legal[pairs] = t.first_choice
                legal[pairs + 1] = t.first_choice + 1
            if count:
                write_turn(t, box, rolls[index] if dice else 0, dice == 0, observations[outcomes])
                parents[outcomes] = parent
                probabilities[outcomes] = probability
                rows[pairs : pairs + count] = outcomes
                outcomes += 1
                pairs += count
    return outcomes, pairs
