"""Steps any game from one decision to the next. `c` is None for a game of one turn."""

from __future__ import annotations

from collections.abc import MutableSequence

from stb_env.game.bits import DRAW_BITS, draw, select
from stb_env.game.contest import (
    RAISE,
    bet,
    can_raise,
    contest_return,
    drop_out,
    is_in,
    score_turn,
    seat_players,
    truncate,
    was_truncated,
)
from stb_env.game.games import Contest
from stb_env.game.state import (
    BETTING,
    BOX,
    CHOOSING_DICE,
    DICE,
    FACES,
    GAME_OVER,
    ILLEGAL,
    LAST_SCORE,
    MOVING,
    NEW_TURN,
    OWN_SEAT,
    PAID,
    PHASE,
    ROLL,
    ROLLING,
    SIDE_STREAM,
    TURN_OVER,
    VOIDS,
    WINNERS,
    State,
)
from stb_env.game.tables import PASS, Tables
from stb_env.game.turn import (
    chosen_dice,
    enter_level,
    is_legal_move,
    list_legal_moves,
    pick_up_dice,
    roll_dice,
    score_in,
    shut,
    turn_return,
)

RANDOM_SEAT = -1
TRUNCATE_AFTER_VOIDS = 100_000  # reopened tiles are the only way for a turn to go on and on
_DRAWS = float(2**DRAW_BITS)


def set_up(t: Tables, c: Contest | None, s: State, seat: int) -> None:
    """A new game, before its first roll, with `seat` as the own seat."""
    s[PAID] = s[ILLEGAL] = s[VOIDS] = 0
    if c is not None:
        seat_players(c, s)
        s[OWN_SEAT] = int(side_draw(s) * c.players) if seat == RANDOM_SEAT else seat
    elif t.levels:
        enter_level(t, s, t.first_level + int(side_draw(s) * t.levels))
    pick_up_dice(t, s, t.full)


def start(t: Tables, c: Contest | None, s: State) -> None:
    """Runs a game that has been set up on to its first decision."""
    run_on(t, c, s)
    s[LAST_SCORE] = score_in(t, s, s[BOX])


def side_draw(s: State) -> float:
    """Uniform in [0, 1), from the stream that is not the dice's."""
    s[SIDE_STREAM], bits = draw(int(s[SIDE_STREAM]))
    return bits / _DRAWS


def has_ended(c: Contest | None, s: State) -> bool:
    """Whether the own seat's result is settled."""
    if c is not None:
        return s[PHASE] == GAME_OVER or not is_in(s, s[OWN_SEAT])
    return s[PHASE] == GAME_OVER


def is_legal(t: Tables, c: Contest | None, s: State, action: int) -> bool:
    if has_ended(c, s):
        return action == PASS
    if s[PHASE] == MOVING:
        return is_legal_move(t, s[BOX], s[ROLL], action)
    if c is not None and s[PHASE] == BETTING:
        return action >= t.first_bet and (action != t.first_bet + RAISE or can_raise(c, s))
    return t.first_choice <= action < t.first_bet


def list_legal(t: Tables, c: Contest | None, s: State, actions: MutableSequence[int]) -> int:
    """Writes the legal actions into `actions`, rising, and returns how many there are."""
    if has_ended(c, s):
        actions[0] = PASS
        return 1
    if s[PHASE] == MOVING:
        return list_legal_moves(t, s[BOX], s[ROLL], actions)
    count = 0
    for action in range(t.first_choice, t.actions):
        if is_legal(t, c, s, action):
            actions[count] = action
            count += 1
    return count


def act(t: Tables, c: Contest | None, s: State, action: int) -> None:
    """Carries out a legal decision, and nothing of what follows it."""
    if s[PHASE] == MOVING:
        pick_up_dice(t, s, shut(t, s[BOX], action))
    elif s[PHASE] == CHOOSING_DICE:
        s[DICE] = chosen_dice(t, action)
        s[PHASE] = ROLLING
    elif c is not None:
        bet(c, s, action - t.first_bet)


def forfeit(t: Tables, c: Contest | None, s: State) -> None:
    """The acting player chose a masked-out action. A longer game's settled result stands."""
    if c is None:
        if not s[PAID]:
            _clear_box(t, s)
            s[PHASE] = GAME_OVER
    elif not has_ended(c, s):
        _clear_box(t, s)
        drop_out(c, s)


def end_or_start_turn(t: Tables, c: Contest | None, s: State) -> None:
    """Does what follows by rule alone, up to the next roll, decision or end."""
    if c is None:
        s[PHASE] = select(s[PHASE] == TURN_OVER, GAME_OVER, s[PHASE])
    else:
        if s[PHASE] == TURN_OVER:
            score_turn(c, s, score_in(t, s, s[BOX]))
        if s[PHASE] == NEW_TURN:
            pick_up_dice(t, s, t.full)
        elif s[PHASE] == BETTING:
            _clear_box(t, s)


def next_event(t: Tables, c: Contest | None, s: State) -> None:
    """One roll, or the end or start of a turn."""
    if s[PHASE] == ROLLING:
        _roll(t, c, s)
    else:
        end_or_start_turn(t, c, s)


def _roll(t: Tables, c: Contest | None, s: State) -> None:
    roll_dice(t, s)
    if t.void_below and has_too_many_voids(s):
        s[PHASE] = GAME_OVER
        if c is not None:
            truncate(c, s)


def run_on(t: Tables, c: Contest | None, s: State) -> None:
    """Rolls until a player has a decision or the game is over."""
    while s[PHASE] > GAME_OVER:
        if s[PHASE] == ROLLING:
            _roll(t, c, s)
        end_or_start_turn(t, c, s)  # whether due or not, so that a single turn needs no branch


def decide(t: Tables, c: Contest | None, s: State, action: int) -> bool:
    """Plays any action of the action space for the acting seat. Returns whether it was legal."""
    legal = is_legal(t, c, s, action)
    if not legal:
        forfeit(t, c, s)
    elif action != PASS:
        act(t, c, s, action)
    return legal


def step(t: Tables, c: Contest | None, s: State, action: int) -> bool:
    """`decide`, and on to the next decision."""
    legal = decide(t, c, s, action)
    run_on(t, c, s)
    return legal


def final_return(t: Tables, c: Contest | None, s: State) -> float:
    if c is not None:
        return contest_return(c, s, s[OWN_SEAT])
    return turn_return(t, score_in(t, s, s[BOX]))


def collect_reward(t: Tables, c: Contest | None, s: State, dense: bool) -> float:
    """The own seat's reward for the step just played. An ended episode is paid once."""
    if s[PAID]:
        return 0.0
    ended = has_ended(c, s)
    s[PAID] = int(ended)
    if dense:
        before = s[LAST_SCORE]
        s[LAST_SCORE] = score_in(t, s, s[BOX])
        return float(before - s[LAST_SCORE])
    return final_return(t, c, s) if ended else 0.0


def is_success(c: Contest | None, s: State) -> bool:
    if c is not None:
        return s[WINNERS] >> s[OWN_SEAT] & 1 == 1
    return s[BOX] == 0


def has_too_many_voids(s: State) -> bool:
    return s[VOIDS] >= TRUNCATE_AFTER_VOIDS


def is_truncated(c: Contest | None, s: State) -> bool:
    too_long = has_too_many_voids(s)
    if c is not None:
        too_long = (too_long or was_truncated(s)) and is_in(s, s[OWN_SEAT])
    return too_long and s[PAID] == 1


def _clear_box(t: Tables, s: State) -> None:
    s[BOX] = t.full
    s[ROLL] = s[FACES] = 0
