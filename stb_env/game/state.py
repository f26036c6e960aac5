"""A game in progress is a row of integers: a list in Python, a row of an array in a batch."""

from __future__ import annotations

from collections.abc import MutableSequence
from typing import TypeAlias

from stb_env.game.games import Game

State: TypeAlias = MutableSequence[int]

BOX = 0
PHASE = 1
DICE = 2  # how many dice the coming roll has
ROLL = 3  # what the rules see of the roll; see `turn.land`
FACES = 4  # FACE_BITS a die
STREAM = 5  # of dice
LAST_SCORE = 6  # for the dense reward
PAID = 7  # the episode's last reward has been handed out
ILLEGAL = 8  # the last action was masked out: FORFEITED or REPLACED
VOIDS = 9  # void rolls in this game
ONE_TURN_SLOTS = 10

SEAT = 10  # who acts
ROUND = 11  # from 1
RAISES = 12  # in this betting round
STILL_IN = 13  # bitmask of seats
WINNERS = 14  # bitmask of seats, once the game is over
OWN_SEAT = 15  # the seat that a Gymnasium environment plays
SIDE_STREAM = 16  # for seats, levels and the opponents' choices, so that they use up no dice
TOTALS = 17  # one slot a player; their stakes follow

# A game with levels has one turn, so it has other uses for those slots, but for SIDE_STREAM.
LEVEL = 10
POINTS = 17  # one slot a tile

FACE_BITS = 6

FORFEITED, REPLACED = 1, 2

# Phases. The first three wait for a player.
MOVING = 0
CHOOSING_DICE = 1
BETTING = 2
GAME_OVER = 3
ROLLING = 4
TURN_OVER = 5
NEW_TURN = 6


def state_slots(game: Game) -> int:
    if game.levels:
        return POINTS + len(game.rules.tiles)
    return ONE_TURN_SLOTS if game.one_turn else TOTALS + 2 * game.players
