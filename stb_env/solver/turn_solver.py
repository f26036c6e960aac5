"""Solves single turns, many at once, each with its own payoffs."""

from __future__ import annotations

import numpy as np

from stb_env.compiled.packed import for_any_rules, pack
from stb_env.errors import TooLargeError
from stb_env.game.engine import Engine
from stb_env.game.turn import turn_return
from stb_env.solver import value_kernels
from stb_env.solver.grid import grid_for
from stb_env.utils.progress import ProgressBar
from stb_env.utils.threads import in_parallel, split_range, thread_count
from stb_env.utils.types import Array

ONE_TURN = np.zeros((1, 1))
"""The payoffs of a one-turn game; see `value_kernels`."""

_PLAIN_SWEEPS = 60
_MAX_SWEEPS = 100_000
_ENTRIES_PER_THREAD = 2**16
_BLOCKS_PER_REPORT = 16


class TurnSolver:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.grid = grid_for(engine)
        self._packed = for_any_rules(pack(engine))
        t = engine.tables
        self.cyclic = t.void_below > 0 and not t.void_ends_turn
        self.mostly_void = self.cyclic and self.grid.void > 0.5

    def offsets(self, turns: Array, box: int) -> Array:
        """Where `box` lies for each of `turns`."""
        key = value_kernels.key_of(self.engine.tables, self.grid, box)
        return np.asarray(
            value_kernels.offset_of(self.grid, value_kernels.turn_origin(self.grid, turns), key)  # type: ignore[arg-type]
        )

    def by_turn(self, table: Array) -> Array:
        """A view `[slot, entry, turn in the slot]` of a flat table."""
        g = self.grid
        return table.reshape(len(table) // g.slot_size, -1, g.turns_per_slot)

    def spread(self, per_turn: Array) -> Array:
        """One number a turn, shaped to broadcast against `by_turn`."""
        lanes = self.grid.turns_per_slot
        return np.pad(per_turn, (0, -len(per_turn) % lanes)).reshape(-1, 1, lanes)

    def solve(self, payoffs: Array, progress: bool = False) -> Array:
        """The value of every box before its roll, for each row of `payoffs`."""
        payoffs = np.pad(payoffs, ((0, -len(payoffs) % self.grid.turns_per_slot), (0, 0)), "edge")
        values = np.zeros(self.grid.size_for(len(payoffs)))
        with ProgressBar("solving", 1, progress) as bar:
            if self.cyclic:
                self._solve_cyclic(payoffs, values, bar)
            else:
                self._sweep(payoffs, values, bar=bar)
        return values

    def _sweep(
        self, payoffs: Array, values: Array, pinned: bool = False, bar: ProgressBar | None = None
    ) -> float:
        g = self.grid
        blocks = np.arange(len(values) // (g.rows * g.lanes)).reshape(-1, len(g.block_open))
        threads = min(thread_count(), 1 + len(values) // _ENTRIES_PER_THREAD)

        def work(share: Array) -> float:
            lowest_tiles, sums = g.rest_of_sum.shape
            kept = np.empty((lowest_tiles, (sums + value_kernels.SPARE_ROWS) * g.lanes))
            return value_kernels.sweep(self._packed, g, payoffs, values, share, kept, pinned)

        gain = 0.0
        for open_count in range(g.block_open[-1] + 1):
            layer = blocks[:, g.block_open == open_count].ravel()
            at_once = _BLOCKS_PER_REPORT * threads if bar and g.patterns > 1 else len(layer)
            for first in range(0, len(layer), at_once):
                batch = layer[first : first + at_once]
                shares = [batch[start:stop] for start, stop in split_range(len(batch), threads)]
                gain = max(gain, *in_parallel(work, shares))
                if bar:
                    bar.advance(len(batch) / blocks.size)
        return gain

    def _settle(
        self, payoffs: Array, values: Array, sweeps: int, pinned: bool, bar: ProgressBar
    ) -> bool:
        """Sweeps up from the worst payoff. Rounding is monotone, so the values come to a stop."""
        worst, best = self._payoff_range(payoffs)
        values.fill(min(worst, 0.0) if pinned else worst)
        span = max(abs(worst), abs(best), 1e-300)
        for _ in range(sweeps):
            gain = self._sweep(payoffs, values, pinned) / span
            if gain <= (1e-60 if pinned else 1e-18):
                return True
            bar.move_to(max(0.0, -np.log10(gain) / 18), f"change {gain:.0e}")
        return False

    def _solve_cyclic(self, payoffs: Array, values: Array, bar: ProgressBar) -> None:
        # Where a turn hardly ever ends, plain sweeps would stall in rounding and look settled.
        if not self.mostly_void and self._settle(payoffs, values, _PLAIN_SWEEPS, False, bar):
            return
        # Where most rolls are void, play keeps falling back to the full box and plain sweeps
        # crawl. So guess that box's value, solve for the gain over the guess until play is back
        # there, and find by secants the guess whose gain is zero. The gain is convex in the guess.
        turns = np.arange(len(payoffs))
        full = self.offsets(turns, self.engine.tables.full)

        def gain_over(guess: Array) -> Array:
            lowered = payoffs.copy()
            lowered[:, : None if self.engine.contest else 1] -= guess[:, None]
            if not self._settle(lowered, values, _MAX_SWEEPS, True, bar):
                raise TooLargeError(
                    f"out_of_box={self.engine.game.rules.out_of_box} makes turns of "
                    f"{self.engine.game} too long to solve"
                )
            return np.asarray(values[full])

        worst, best = self._payoff_range(payoffs)
        span = max(best - worst, 1.0)
        before, guess = np.full(len(turns), worst - span), np.full(len(turns), worst)
        gain_before = gain_over(before)
        while True:
            gain = gain_over(guess)
            moving = (gain > 0) & (gain_before > gain)
            step = np.zeros(len(turns))
            np.divide(gain * (guess - before), gain_before - gain, out=step, where=moving)
            if not (step > 1e-15 * np.abs(guess) + 1e-18 * span).any():
                break
            before, gain_before, guess = guess, gain, guess + step
        values[full] = 0.0
        self.by_turn(values)[...] += self.spread(guess)

    def _payoff_range(self, payoffs: Array) -> tuple[float, float]:
        if self.engine.contest:
            return float(payoffs.min()), float(payoffs.max())
        t, added = self.engine.tables, payoffs[:, 0]
        return added.min() + turn_return(t, self.engine.full_score), added.max() + turn_return(t, 0)

    def action_values(
        self,
        payoffs: Array,
        values: Array,
        turns: Array,
        boxes: Array,
        rolls: Array,
        choosing: Array,
    ) -> Array:
        """`[N, A]`, with minus infinity for illegal actions."""
        t = self.engine.arrays
        out = np.full((len(boxes), t.actions), value_kernels.NO_MOVE)
        moves = np.empty(t.actions, np.int64)
        value_kernels.action_values(
            t, self.grid, payoffs, values, turns, boxes, rolls, choosing, moves, out
        )
        return out
