"""An SB3 callback that logs a model's exact regret during training.

The regret is the optimal expected return minus the expected return of the model's policy.
"""

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

import stb_env
from stb_env.utils.checks import check_int


class RegretCallback(BaseCallback):
    """Evaluates the model when training starts, at a fixed interval, and when training ends.

    Each result is logged as `eval/regret` and `eval/value`, and is appended to `history`. The
    evaluations have no effect on what the model learns.

    Args:
        game: the game to evaluate on. The default is the game that the model is trained on.
        every: the number of steps between evaluations, summed over all environments.
        stop: a function of the step count and the regret. Training ends when it returns a true
            value. Use it to report to a hyperparameter search's pruner.
        verbose: 1 prints each result.
        **keywords: passed to `stb_env.evaluate`, such as `illegal`, `opponents` or `episodes`.

    Attributes:
        history: the step count and the regret of each evaluation.
        report: the full report of the latest evaluation.

    Raises:
        StbError: when training starts, if the model cannot be evaluated.

    Examples:
        >>> from stb_agents import MaskedPPO, RegretCallback, make_vec_env
        >>> model = MaskedPPO("MlpPolicy", make_vec_env(n_envs=8, tiles=5), n_steps=8, n_epochs=1)
        >>> callback = RegretCallback(every=64)
        >>> model = model.learn(128, callback=callback)
        >>> [steps for steps, regret in callback.history]
        [0, 64, 128]
    """

    def __init__(
        self,
        game: stb_env.GameLike | None = None,
        every: int = 10_000,
        *,
        stop: Callable[[int, float], object] | None = None,
        verbose: int = 0,
        **keywords: Any,
    ) -> None:
        super().__init__(verbose)
        self._game = game
        self._every = check_int("every", every, 1)
        self._stop = stop
        self._keywords = {"mistakes": False, "progress": False, **keywords}
        self._stopped = False
        self.history: list[tuple[int, float]] = []
        self.report: stb_env.Report | None = None

    def _on_training_start(self) -> None:
        self._stopped = False
        self._evaluate()

    def _on_step(self) -> bool:
        if self.num_timesteps // self._every > self.history[-1][0] // self._every:
            regret = self._evaluate()
            self._stopped = bool(self._stop and self._stop(self.num_timesteps, regret))
        return not self._stopped

    def _on_training_end(self) -> None:
        if not self._stopped:  # the model was updated after the last step
            self._evaluate()

    def _evaluate(self) -> float:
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
