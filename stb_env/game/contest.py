"""The rules between turns: totals, elimination, rounds, bets and who wins what."""

from __future__ import annotations

from stb_env.game.bits import count_bits, lowest_bit
from stb_env.game.games import Contest
from stb_env.game.state import (
    BETTING,
    GAME_OVER,
    NEW_TURN,
    PHASE,
    RAISES,
    ROUND,
    SEAT,
    STILL_IN,
    TOTALS,
    WINNERS,
    State,
)

SEE, FOLD, RAISE = range(3)
TRUNCATE_AFTER_ROUNDS = 10_000


def seat_players(c: Contest, s: State) -> None:
    s[SEAT] = s[RAISES] = s[WINNERS] = 0
    s[ROUND] = 1
    s[STILL_IN] = (1 << c.players) - 1
    for seat in range(c.players):
        s[TOTALS + seat] = 0
        s[TOTALS + c.players + seat] = c.ante


def is_in(s: State, seat: int) -> bool:
    return s[STILL_IN] >> seat & 1 == 1


def stake_of(c: Contest, s: State, seat: int) -> int:
    return s[TOTALS + c.players + seat]


def top_stake(c: Contest, s: State) -> int:
    top = 0
    for seat in range(c.players):
        top = max(top, stake_of(c, s, seat))
    return top


def can_raise(c: Contest, s: State) -> bool:
    return s[RAISES] < c.max_raises and top_stake(c, s) + c.raise_size <= c.stack


def score_turn(c: Contest, s: State, score: int) -> None:
    """The acting player's turn ends with `score`, which is 0 only for a shut box."""
    seat = s[SEAT]
    s[TOTALS + seat] += score
    if score == 0 and c.shut_wins:
        _finish(s, 1 << seat)
        return
    if score == 0 and c.shut_resets:
        s[TOTALS + seat] = 0
    if c.limit and s[TOTALS + seat] >= c.limit:
        s[STILL_IN] &= ~(1 << seat)
    _hand_on(c, s)


def bet(c: Contest, s: State, choice: int) -> None:
    if choice == FOLD:
        drop_out(c, s)
        return
    stake = top_stake(c, s)
    if choice == RAISE:
        stake += c.raise_size
        s[RAISES] += 1
    s[TOTALS + c.players + s[SEAT]] = stake
    _hand_on(c, s)


def drop_out(c: Contest, s: State) -> None:
    """The acting player folds or forfeits."""
    s[STILL_IN] &= ~(1 << s[SEAT])
    _hand_on(c, s)


def was_truncated(s: State) -> bool:
    return s[ROUND] > TRUNCATE_AFTER_ROUNDS


def zero_sum(c: Contest, share: float) -> float:
    """The return for a share of the win, where no chips are at stake."""
    return (share * c.players - 1.0) / (c.players - 1)


def truncate(c: Contest, s: State) -> None:
    """Those still in share the win; solitaire is lost."""
    _finish(s, s[STILL_IN] if c.players > 1 else 0)


def contest_return(c: Contest, s: State, seat: int) -> float:
    """A seat's return, known once the game is over or the seat is out."""
    share = 1.0 / count_bits(s[WINNERS]) if s[WINNERS] >> seat & 1 else 0.0
    if c.players == 1:
        return share
    if not c.stack:
        return zero_sum(c, share)
    pot = 0
    for other in range(c.players):
        pot += stake_of(c, s, other)
    return share * pot - stake_of(c, s, seat)


def _hand_on(c: Contest, s: State) -> None:
    still_in = s[STILL_IN]
    if count_bits(still_in) < min(2, c.players):
        _finish(s, still_in)
        return
    later = still_in >> s[SEAT] + 1 << s[SEAT] + 1
    seat = lowest_bit(later if later else still_in)
    s[SEAT] = seat
    if s[PHASE] == BETTING:
        # After a raise the betting runs until it returns to a player who has paid it.
        all_have_seen = stake_of(c, s, seat) == top_stake(c, s) if s[RAISES] else later == 0
        if all_have_seen:
            _next_round(c, s)
    elif later:
        s[PHASE] = NEW_TURN
    elif c.stack:
        s[PHASE] = BETTING
    else:
        _next_round(c, s)


def _next_round(c: Contest, s: State) -> None:
    s[ROUND] += 1
    s[RAISES] = 0
    s[SEAT] = lowest_bit(s[STILL_IN])
    s[PHASE] = NEW_TURN
    if c.rounds and s[ROUND] > c.rounds:
        _finish(s, _lowest_totals(c, s))
    elif was_truncated(s):
        truncate(c, s)


def _lowest_totals(c: Contest, s: State) -> int:
    seats = lowest = 0
    for seat in range(c.players):
        if is_in(s, seat):
            if seats == 0 or s[TOTALS + seat] < lowest:
                seats, lowest = 0, s[TOTALS + seat]
            if s[TOTALS + seat] == lowest:
                seats |= 1 << seat
    return seats


def _finish(s: State, winners: int) -> None:
    s[WINNERS] = winners
    s[PHASE] = GAME_OVER
