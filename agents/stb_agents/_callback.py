"""The exact regret of any SB3 model, while it learns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

import stb_env
from stb_env._support.checks import check_int


class RegretCallback(BaseCallback):
    """Grades the model every so many steps, and when its training ends.

    Each grade goes to SB3's logger, as `eval/regret` and `eval/value`, and to `history`. Grading
    changes nothing that is learnt.

    Args:
        game: what `stb_env.evaluate` takes; by default the game that the model learns.
        every: the steps between grades, counted over all environments.
        stop: called with the steps and the regret of each grade; a true answer ends the training.
            This is the place to report to a pruner.
        verbose: 1 prints each grade.
        **keywords: those of `stb_env.evaluate`, such as `illegal`, `opponents` or `episodes`.

    Attributes:
        history: the steps and the regret of each grade.
        report: the latest grade in full.

    Raises:
        StbError: as training starts, if the model cannot be graded.
    """

    def __init__(
        self,
        game: Any = None,
        every: int = 10_000,
        *,
        stop: Callable[[int, float], Any] | None = None,
        verbose: int = 0,
        **keywords: Any,
    ) -> None:
        super().__init__(verbose)
        self._game, self._every, self._stop = game, check_int("every", every, 1), stop
        self._keywords = {"mistakes": False, "progress": False, **keywords}
        self._stopped = False
        self.history: list[tuple[int, float]] = []
        self.report: stb_env.Report | None = None

    def _on_training_start(self) -> None:
        self._grade()

    def _on_step(self) -> bool:
        if self.num_timesteps // self._every > self.history[-1][0] // self._every:
            self._stopped = self._grade_and_ask()
            return not self._stopped
        return True

    def _on_training_end(self) -> None:
        if not self._stopped:  # the last update came after the last step
            self._grade()
        self._stopped = False

    def _grade_and_ask(self) -> bool:
        regret = self._grade()
        return bool(self._stop and self._stop(self.num_timesteps, regret))

    def _grade(self) -> float:
        steps = self.model.num_timesteps
        self.report = report = stb_env.evaluate(self.model, self._game, **self._keywords)
        if self.history and self.history[-1][0] == steps:
            self.history.pop()
        self.history.append((steps, report.regret))
        self.logger.record("eval/regret", report.regret)
        self.logger.record("eval/value", report.value)
        self.logger.record("time/total_timesteps", steps, exclude="tensorboard")
        self.logger.dump(steps)
        if self.verbose:
            print(f"{steps:,} steps: regret {report.regret:.4f}")
        return report.regret
