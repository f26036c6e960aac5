"""Checks a command or an SB3 class, by serving the probes to it in a process of its own."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path

from stb_env.utils.progress import ProgressBar
from stb_training.checking.judges.behaviour import BehaviourCheck
from stb_training.checking.probes.plain_envs import ProbeRun
from stb_training.checking.result import CheckResult, CrashError
from stb_training.learners.kinds import Command, SB3Class
from stb_training.learners.sb3_classes import try_class
from stb_training.learners.server import ENV_ID, run_command


def check_command(
    learner: Command | SB3Class, seed: int, steps: int | None, timeout: float, progress: bool
) -> CheckResult:
    if isinstance(learner, SB3Class):
        with tempfile.TemporaryDirectory(prefix="stb-check-") as folder:
            command = try_class(learner).command(Path(folder))
            return check_command(command, seed, steps, timeout, progress)
    outputs = []

    def train(run: ProbeRun) -> None:
        def should_stop(taken: int) -> bool:
            bar.move_to(taken)
            return run.is_over

        with ProgressBar(run.label, run.budget, progress) as bar:
            ended = run_command(
                learner.filled(env=ENV_ID, steps=run.budget, seed=run.seed, gamma=run.gamma),
                run.make_env,
                steps=run.budget,
                seed=run.seed,
                timeout=timeout,
                should_stop=should_stop,
                replace=learner.replace,
            )
        outputs.append(ended.output)
        if ended.ending in ("crashed", "hung"):
            raise CrashError(ended.describe())
        run.has_four_values = ended.has_four_values
        run.is_handicapped = ended.ending == "timeout"
        if ended.status or ended.ending == "timeout":
            run.notes.append(f"The learner {ended.describe()}. Those steps were judged.")

    result = BehaviourCheck(train, seed, steps, learner.actions, learner.takes("gamma")).result()
    return replace(result, output=outputs[-1])
