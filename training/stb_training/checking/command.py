"""Checks a command or an SB3 class, by serving the probes to it in a process of its own."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TransformObservation

from stb_env.errors import StbError
from stb_env.utils.progress import ProgressBar
from stb_training.checking.judges.behaviour import BehaviourCheck
from stb_training.checking.probes.choices import LONG_EPISODE
from stb_training.checking.probes.plain_envs import ProbeRun
from stb_training.checking.result import CheckResult, CrashError
from stb_training.learners.kinds import Command, SB3Class
from stb_training.learners.process import describe_exit
from stb_training.learners.sb3_classes import TriedClass, try_class
from stb_training.learners.server import ENV_ID, CommandRun, CouldNotRunError, run_command

_OFF_POLICY_ENVS = 4


def check_command(
    learner: Command | SB3Class, seed: int, steps: int | None, timeout: float, progress: bool
) -> CheckResult:
    """Its arguments are those of `check`."""
    if isinstance(learner, SB3Class):
        with tempfile.TemporaryDirectory(prefix="stb-check-") as folder:
            command = _try_for_check(learner).command(Path(folder))
            return check_command(command, seed, steps, timeout, progress)
    trainer = _Trainer(learner, timeout, progress)
    check = BehaviourCheck(trainer.train, seed, steps, learner.actions, learner.takes("gamma"))
    return replace(check.result(), output=trainer.output)


def _try_for_check(learner: SB3Class) -> TriedClass:
    """`try_class`, but a continuous off-policy class gets several environments by default.

    With one environment, SAC and TD3 update after every step, and take too long to reach a verdict.
    """
    tried = try_class(learner)
    if (
        tried.actions == "continuous"
        and tried.updates_by_steps
        and "n_envs" not in learner.settings
    ):
        with suppress(StbError):  # the class may take only one environment
            settings = {**learner.settings, "n_envs": _OFF_POLICY_ENVS}
            return try_class(SB3Class(learner.algorithm, settings, tried.actions))
    return tried


@dataclass
class _Trainer:
    """Runs a command once for each run of the check."""

    command: Command
    timeout: float
    progress: bool
    output: str = ""
    runs: int = 0

    def train(self, run: ProbeRun) -> None:
        def should_stop(taken: int) -> bool:
            # A script may ignore its budget, and a full bar would show nothing more.
            bar.move_to(min(taken, 0.99 * run.budget), f"{taken:,} steps")
            return run.is_over

        self.runs += 1
        try:
            with ProgressBar(f"checking, run {self.runs}", run.budget, self.progress) as bar:
                ended = self._run(run, run.make_env, should_stop)
        except CouldNotRunError as error:
            self._refuse_fixed_inputs(run, error.run)
            raise
        self.output = ended.output
        if ended.ending in ("crashed", "hung"):
            self._refuse_fixed_inputs(run, ended)
            raise CrashError(ended.describe())
        run.has_four_values = ended.has_four_values
        run.is_handicapped = ended.ending == "timeout"
        if ended.status:
            ending = describe_exit(ended.status)
            run.notes.append(f"The learner {ending} after its budget. Its steps were judged.")
        elif ended.ending == "timeout":
            run.notes.append(f"The learner {ended.describe()}. Those steps were judged.")

    def _run(
        self,
        run: ProbeRun,
        make_env: Callable[[], gymnasium.Env[Any, Any]],
        should_stop: Callable[[int], bool],
    ) -> CommandRun:
        return run_command(
            self.command.filled(env=ENV_ID, steps=run.budget, seed=run.seed, gamma=run.gamma),
            make_env,
            steps=run.budget,
            seed=run.seed,
            timeout=self.timeout,
            should_stop=should_stop,
            replace=self.command.replace,
            max_episode_steps=2 * LONG_EPISODE,  # never reached, but scripts read it
        )

    def _refuse_fixed_inputs(self, run: ProbeRun, failed: CommandRun) -> None:
        """Raises if the script gets much further with observations of the replaced id's size.

        The check cannot go on with those: its dozens of states are too hard to tell apart in
        a few numbers, so a correct learner would not pass.
        """
        space = _observation_space(self.command.replace)
        if space is None or failed.ending != "crashed":
            return

        def gets_further(shown: gymnasium.Space[Any]) -> bool:
            def make_env() -> gymnasium.Env[Any, Any]:
                return TransformObservation(run.make_env(), lambda _: zeros, shown)

            zeros = np.zeros(shown.shape or ())
            try:
                ended = self._run(run, make_env, lambda taken: taken > 2 * failed.steps)
            except CouldNotRunError as error:
                ended = error.run
            return ended.steps > 2 * failed.steps

        # The second trial rules out that it is the zeros that help, and not their number.
        if gets_further(space) and not gets_further(run.make_env().observation_space):
            raise StbError(
                "the command could not be run: its script fixes the number of inputs. It works "
                f"with {self.command.replace[0]}'s observations of shape {space.shape}, but not "
                "with the probes'. Have it read that number from env.observation_space.shape"
            )


def _observation_space(ids: tuple[str, ...]) -> gymnasium.spaces.Box | None:
    """Returns the observation space of the first id, if our own Gymnasium can make that."""
    try:
        with gymnasium.make(gymnasium.registry[ids[0]]) as env:
            space = env.observation_space
    except (LookupError, ImportError, gymnasium.error.Error):
        return None
    return space if isinstance(space, gymnasium.spaces.Box) else None
