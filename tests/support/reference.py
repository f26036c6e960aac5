"""The rules once more, as plain recursion over tuples of tiles. It shares no package code."""

import random
from collections import Counter, defaultdict
from functools import cache
from itertools import combinations, product

DEFAULTS = {
    "tiles": 9,
    "dice": 2,
    "sides": 6,
    "one_die": "never",
    "flip": "total",
    "max_flip": None,
    "scoring": "sum",
    "objective": "score",
    "out_of_box": 0.0,
    "out_of_box_penalty": "reopen",
    "points": None,
}


def random_rules(seed, **fixed):
    """A small rule set; over a few dozen seeds every keyword takes every value."""
    pick = random.Random(seed).choice
    rules = {
        "tiles": pick([4, 5, 6, [1, 1, 2, 2, 3], [2, 3, 3, 3, 7], [1, 2, 4, 4, 10, 11]]),
        "dice": pick([1, 2, 2, 3]),
        "sides": pick([2, 3, 4, 6]),
        "flip": pick(["total", "total", "thai"]),
        "scoring": pick(["sum", "count", "digits"]),
        "objective": pick(["score", "score", "shut"]),
        "out_of_box": pick([0.0, 0.0, 0.125, 0.5]),
        "out_of_box_penalty": pick(["reopen", "reopen", "end_turn"]),
    }
    if rules["dice"] > 1:
        kinds = ["may_low_sum", "must_low_sum", "may_low_tiles", "must_low_tiles", "may_always"]
        rules["one_die"] = pick(["never", *kinds])
    if rules["flip"] == "total":
        rules["max_flip"] = pick([None, None, 1, 2])
    rules |= fixed
    if rules["scoring"] == "sum" and pick([True, True, False]):
        tiles = range(1, rules["tiles"] + 1) if isinstance(rules["tiles"], int) else rules["tiles"]
        costs = {tile: pick(range(1, 6)) for tile in tiles}
        rules = {"points": [costs[tile] for tile in tiles]} | rules
    return {name: value for name, value in rules.items() if value is not ...}


def without(box, move):
    return tuple(sorted((Counter(box) - Counter(move)).elements()))


class Turn:
    def __init__(self, **rules):
        vars(self).update(DEFAULTS | rules)
        tiles = self.tiles
        self.full = tuple(range(1, tiles + 1)) if isinstance(tiles, int) else tuple(sorted(tiles))
        sizes = range(len(self.full) + 1)
        self.boxes = [box for n in sizes for box in sorted(set(combinations(self.full, n)))]
        self.moves = cache(self._moves)
        self.rolls = cache(self._rolls)

    def score(self, box):
        if self.scoring == "digits":
            return int("".join(map(str, box)) or 0)
        if self.points:
            return sum(self.points[self.full.index(tile)] for tile in box)
        return len(box) if self.scoring == "count" else sum(box)

    def payoff(self, box):
        return float(not box) if self.objective == "shut" else -self.score(box)

    def dice_options(self, box):
        if self.one_die == "never":
            return [self.dice]
        low = {"sum": sum(box), "tiles": max(box), "always": 0}[self.one_die.split("_")[-1]]
        if low > self.sides:
            return [self.dice]
        return [1] if self.one_die.startswith("must") else [1, self.dice]

    def _rolls(self, count):
        ways = Counter(
            tuple(sorted(faces)) for faces in product(range(1, self.sides + 1), repeat=count)
        )
        return [(faces, n / self.sides**count) for faces, n in ways.items()]

    def _moves(self, box, faces):
        if self.flip == "thai":
            return sorted({(tile,) for tile in box if tile in (*faces, sum(faces))})
        sizes = range(1, (self.max_flip or len(box)) + 1)
        return sorted(
            {move for n in sizes for move in combinations(box, n) if sum(move) == sum(faces)}
        )

    def values(self, payoff=None, choose=max):
        """Each box before its roll. `choose` is `max`, or a mean for uniform play."""
        payoff = payoff or self.payoff
        values = dict.fromkeys(self.boxes, 0.0)
        while True:
            before = dict(values)
            for box in self.boxes:
                options = self.dice_options(box) if box else []
                rolled = [self.dice_value(box, n, values, payoff, choose) for n in options]
                values[box] = choose(rolled) if box else payoff(box)
            cyclic = self.out_of_box and self.out_of_box_penalty == "reopen"
            scale = max(map(abs, values.values()))
            if not cyclic or max(abs(values[b] - before[b]) for b in values) <= 1e-15 * scale:
                return values

    def dice_value(self, box, count, values, payoff, choose=max):
        stayed = 0.0
        for faces, chance in self.rolls(count):
            after = [values[without(box, move)] for move in self.moves(box, faces)]
            stayed += chance * (choose(after) if after else payoff(box))
        void = payoff(box)
        if self.out_of_box_penalty == "reopen":
            void = values[tuple(sorted(box + without(self.full, box)[-1:]))]
        return (1 - self.out_of_box) * stayed + self.out_of_box * void

    def best(self, value_of_score):
        """The value of a turn whose score is worth `value_of_score(score)`."""
        return self.values(lambda box: value_of_score(self.score(box)))[self.full]


def solitaire_value(turn, limit):
    @cache
    def value(total):
        return turn.best(
            lambda s: 1.0 if s == 0 else value(total + s) if total + s < limit else 0.0
        )

    return value(0)


def match_value(turn, limit, shut_resets=True):
    values = defaultdict(float)

    def after(own, other, score):
        total = 0 if score == 0 and shut_resets else own + score
        return -1.0 if total >= limit else -values[other, total]

    change = 1.0
    while change > 1e-14:
        change = 0.0
        for own, other in product(reversed(range(limit)), repeat=2):
            new = turn.best(lambda score, own=own, other=other: after(own, other, score))
            change, values[own, other] = max(change, abs(new - values[own, other])), new
    return values[0, 0]


def rounds_value(turn, rounds, shut_wins=False):
    @cache
    def value(lead, left):
        if left == 0:
            return float((lead > 0) - (lead < 0))
        return turn.best(lambda s: 1.0 if s == 0 and shut_wins else -value(s - lead, left - 1))

    return value(0, 2 * rounds)


def gambling_value(turn, limit, stack, ante=1, raise_size=1, max_raises=2):
    """Seat 0's chips. Both functions are from seat 0's side."""

    @cache
    def play(seat, totals, stake):
        sign = 1 - 2 * seat

        def after(score):
            if score == 0 or totals[seat] + score >= limit:
                return stake if score == 0 else -stake
            if seat == 0:
                return play(1, (totals[0] + score, totals[1]), stake)
            return -bet(0, (totals[0], totals[1] + score), stake, stake, 0)

        return sign * turn.best(after)

    @cache
    def bet(seat, totals, own, top, raises):
        sign = 1 - 2 * seat
        closes = raises > 0 or seat == 1
        options = [-own, sign * (play(0, totals, top) if closes else bet(1, totals, top, top, 0))]
        if raises < max_raises and top + raise_size <= stack:
            options.append(sign * bet(1 - seat, totals, top, top + raise_size, raises + 1))
        return sign * max(options)

    return play(0, (0, 0), ante)
