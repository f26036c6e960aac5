"""The rules of one turn, as functions of the tables.

`stb_env.jax` calls those that branch on nothing but the tables with traced values.
"""

from __future__ import annotations

from collections.abc import MutableSequence

from stb_env.game.bits import DRAW_BITS, draw, lowest_bit, select
from stb_env.game.levels import level_points
from stb_env.game.state import (
    BOX,
    CHOOSING_DICE,
    DICE,
    FACE_BITS,
    FACES,
    LEVEL,
    MOVING,
    PHASE,
    POINTS,
    ROLL,
    ROLLING,
    STREAM,
    TURN_OVER,
    VOIDS,
    State,
)
from stb_env.game.tables import WORD_GAP, Tables

# A roll is one integer: its total in the low bits and, where the rules read faces, a bit for
# each face that shows above them.
TOTAL_BITS = 10
TOTAL_MASK = (1 << TOTAL_BITS) - 1
DICE_PER_DRAW = 4  # they use at most 23 bits of a draw, so their bias is below 1e-9
_DRAW_MASK = (1 << DRAW_BITS) - 1


def score_of(t: Tables, box: int) -> int:
    score = t.score_part[box & 255]
    for byte in range(1, t.bytes):
        at = byte << 8 | box >> 8 * byte & 255
        score = score * t.score_scale[at] + t.score_part[at]
    return score


def score_in(t: Tables, s: State, box: int) -> int:
    """The score of `box` in the game `s`, whose level may give the points."""
    if not t.levels:
        return score_of(t, box)
    score = 0
    for tile in range(t.tiles):
        score += s[POINTS + tile] & -(box >> tile & 1)
    return score


def enter_level(t: Tables, s: State, level: int) -> None:
    s[LEVEL], rank = level, 0
    for tile in range(t.tiles):
        s[POINTS + tile] = level_points(level, rank)
        rank += 1 - (t.twins >> tile & 1)


def weight_of(t: Tables, box: int) -> int:
    weight = 0
    for byte in range(t.bytes):
        weight += t.weight[byte << 8 | box >> 8 * byte & 255]
    return weight


def dice_for(t: Tables, box: int) -> int:
    """How many dice this box is rolled with; 0 where the player chooses."""
    if t.low_dice == t.dice:
        return t.dice
    return select(weight_of(t, box) <= t.sides, t.low_dice, t.dice)


def shut(t: Tables, box: int, action: int) -> int:
    """The box after a legal move. Of equal tiles, the last open copy shuts first."""
    if not t.twins:
        return box ^ t.needs[action]
    for layer in range(t.depth):
        copies = t.drops[action * t.depth + layer]
        box = box & ~copies | box >> 1 & t.twins & copies
    return box


def reopen(t: Tables, box: int) -> int:
    """The box with its highest shut tile, if any, open again."""
    closed = t.full ^ box
    tiles = closed & ~((closed & t.twins) << 1)  # of equal tiles, only the first shut copy
    for doubling in range(6):
        tiles |= tiles >> (1 << doubling)
    return box | tiles ^ tiles >> 1


def add_die(t: Tables, roll: int, face: int, dice: int) -> int:
    """`roll` with one more of its `dice` dice. A lone die's face is its total already."""
    if t.reads_faces and dice > 1:
        roll |= 1 << TOTAL_BITS - 1 + face
    return roll + face


def next_target(roll: int) -> tuple[int, int]:
    """The lowest sum that `roll` lets a player shut, and the roll without it."""
    faces = roll & ~TOTAL_MASK
    if faces:
        return lowest_bit(faces) - TOTAL_BITS + 1, roll ^ faces & -faces
    return roll, 0


def as_read(t: Tables, roll: int) -> int:
    """`roll` itself, in a form that shows the compiler when it has no faces to loop over."""
    return roll if t.reads_faces else roll & TOTAL_MASK


def words_of(t: Tables, target: int) -> range:
    """The words that hold the moves of a sum."""
    if t.few_moves:
        return range(target, target + 1)
    return range(t.first_word[target], t.first_word[target + 1])


def fitting_moves(t: Tables, box: int, word: int) -> int:
    """One bit for each move of a word whose tiles are all open."""
    at = word * (256 * t.bytes + WORD_GAP)
    fits = t.word_fits[at + (box & 255)]
    for byte in range(1, t.bytes):
        fits &= t.word_fits[at + (byte << 8 | box >> 8 * byte & 255)]
    return fits


def has_move(t: Tables, box: int, roll: int) -> bool:
    fits, roll = 0, as_read(t, roll)  # no early return: a processor cannot predict the dice
    while roll:
        target, roll = next_target(roll)
        for word in words_of(t, target):
            fits |= fitting_moves(t, box, word)
    return fits != 0


def list_legal_moves(t: Tables, box: int, roll: int, actions: MutableSequence[int]) -> int:
    """Writes the legal moves into `actions`, rising, and returns how many there are."""
    count, roll = 0, as_read(t, roll)
    while roll:
        target, roll = next_target(roll)
        for word in words_of(t, target):
            fits = fitting_moves(t, box, word)
            while fits:
                actions[count] = t.word_action[word] + lowest_bit(fits)
                count += 1
                fits &= fits - 1
    return count


def is_open(t: Tables, box: int, action: int) -> bool:
    """Whether the box has the tiles of a move."""
    return t.needs[action] & ~box == 0


def is_legal_move(t: Tables, box: int, roll: int, action: int) -> bool:
    is_rolled, roll = False, as_read(t, roll)  # no early return, as in `has_move`
    while roll:
        target, roll = next_target(roll)
        is_rolled |= target == t.target[action]
    return is_rolled & is_open(t, box, action)


def usual_dice_choice(t: Tables, open_sum: float) -> int:
    """The rules of thumb roll one die where that could shut the box. Takes an array too."""
    return t.first_choice + (open_sum > t.sides)


def chosen_dice(t: Tables, action: int) -> int:
    return select(action == t.first_choice, 1, t.dice)


def pick_up_dice(t: Tables, s: State, box: int) -> None:
    """Goes on with `box` and no roll showing."""
    dice = dice_for(t, box)
    s[BOX] = box
    s[DICE] = dice
    s[ROLL] = s[FACES] = 0
    going_on = ROLLING if t.low_dice else select(dice == 0, CHOOSING_DICE, ROLLING)
    s[PHASE] = select(box == 0, TURN_OVER, going_on)


def can_be_void(t: Tables, box: int) -> bool:
    """False also where a void roll would change nothing, so that no step repeats it for ever."""
    if not t.void_below or t.void_ends_turn:
        return t.void_below > 0
    return (box != t.full) | (dice_for(t, box) == 0)


def void_roll(t: Tables, s: State) -> None:
    if t.void_ends_turn:
        s[PHASE] = TURN_OVER
    else:
        pick_up_dice(t, s, reopen(t, s[BOX]))


def land(t: Tables, s: State, roll: int, faces: int) -> None:
    """The dice come to rest in the box."""
    s[ROLL] = roll
    s[FACES] = faces
    s[PHASE] = select(has_move(t, s[BOX], roll), MOVING, TURN_OVER)


def next_face(t: Tables, bits: int) -> tuple[int, int]:
    """A die's face from a draw, and what is left of the draw for the next die."""
    bits *= t.sides
    return (bits >> DRAW_BITS) + 1, bits & _DRAW_MASK


def roll_dice(t: Tables, s: State) -> None:
    stream = int(s[STREAM])
    if t.void_below and can_be_void(t, s[BOX]):
        stream, bits = draw(stream)
        if bits < t.void_below:
            s[STREAM] = stream
            s[VOIDS] += 1
            void_roll(t, s)
            return
    dice = t.dice if t.low_dice == t.dice else s[DICE]  # a constant, where it can be
    roll = faces = bits = 0
    for die in range(dice):
        if die % DICE_PER_DRAW == 0:
            stream, bits = draw(stream)
        face, bits = next_face(t, bits)
        roll = add_die(t, roll, face, dice)
        faces |= face << FACE_BITS * die
    s[STREAM] = stream
    land(t, s, roll, faces)


def turn_return(t: Tables, score: int) -> float:
    """The return of a one-turn game."""
    if t.shut_is_aim:
        return 1.0 * (score == 0)
    return 0.0 - score
