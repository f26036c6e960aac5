"""What a worker does. A job's config and its result are plain values, so no disk is shared."""

from __future__ import annotations

import importlib
import os
import sys
import time
import traceback
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache, partial
from typing import Any

import stb_env
from stb_env import StbError
from stb_env.utils.references import is_reference
from stb_env.utils.types import PolicyLike
from stb_training.benchmarking.formats import Baselines, Failure, Result, Trained
from stb_training.benchmarking.online import OnlineRegret
from stb_training.common.players import find_opponents
from stb_training.learners.budget import Harness, builder_for
from stb_training.learners.config import game_of
from stb_training.learners.file_record import FileRecord
from stb_training.learners.kinds import FORMS, Command, Function, SB3Class, find_learner
from stb_training.learners.loop import torch_threads
from stb_training.learners.sb3_classes import STOCK, class_function, stock_function
from stb_training.learners.server import ENV_ID, CouldNotRunError, run_command
from stb_training.runs.grader import BASELINES, Grader, describe_error
from stb_training.runs.records import DIVERGED, CurvePoint

JobConfig = Mapping[str, Any]
"""`Job.config`."""

_EXACT_OVERESTIMATION_POSITIONS = 2**20


def learner_of(config: JobConfig) -> Function | Command:
    """Returns the learner of a run. A config, a stock learner and a class become functions."""
    settings = config.get("settings", {})
    if config.get("function") in STOCK:
        return Function(stock_function(config["function"], settings), {})
    source = config.get("command", config.get("function", config))
    found = find_learner(source, settings, config.get("replace"), config.get("actions"))
    return Function(class_function(found), {}) if isinstance(found, SB3Class) else found


def runs_users_code(config: JobConfig) -> bool:
    return "command" in config or is_reference(config.get("function", ""))


def perform(
    config: JobConfig, record: FileRecord | None = None, timeout: float | None = None
) -> Result:
    """Does one job. A failure is a result too.

    Args:
        config: without a seed, it is a game whose fixed policies are to be graded.
        record: is told when training starts, and what a command reads.
        timeout: for a command. Only the process that supervises this one can stop a function.
    """
    try:
        if "main" in config:
            sys.modules["__main__"] = importlib.import_module(config["main"])
        if "seed" not in config:
            return _baselines(config)
        learner = learner_of(config)
        run = _Run(config, record or FileRecord())
        if isinstance(learner, Command):
            return run.of_command(learner, timeout)
        return run.of_function(learner)
    except CouldNotRunError as error:
        return Failure(error=str(error), traceback=error.run.output)
    except BaseException as error:
        return failure(error)


def failure(error: BaseException) -> Failure:
    text = "".join(traceback.format_exception(error))
    return Failure(error=describe_error(error), traceback=text)


def _grader(config: JobConfig, illegal: str = "forfeit") -> Grader:
    opponents = find_opponents(config.get("opponents"))
    return Grader(game_of(config), config.get("seat"), opponents, illegal=illegal)


def _baselines(config: JobConfig) -> Baselines:
    grader = _grader(config)
    grades = {}
    for name in BASELINES:
        grade = grader.final(name, exploitability=False).grade
        grades[name] = grade.model_dump(include={"value", "regret", "exact"})
    optimal = grader.final("optimal", exploitability=False).grade.to_dict()
    return Baselines.model_validate({"optimal": optimal, "baselines": grades})


class _Run:
    """One learner on one game, with one seed."""

    def __init__(self, config: JobConfig, record: FileRecord) -> None:
        self._record = record
        self._grader = cache(partial(_grader, config))
        evaluator = self._grader("forfeit").evaluator
        self._plain = builder_for(
            game_of(config), seat=evaluator.seat, opponents=evaluator.opponents
        )
        self._harness = Harness(
            self._build, config["steps"], config["seed"], self._add_point, config["evaluations"]
        )
        self._online = OnlineRegret(evaluator.solution, self._harness)
        self._last_read: tuple[object, bool] = None, False
        self._curve: dict[int, CurvePoint] = {}
        self._started = time.perf_counter()

    def of_command(self, command: Command, timeout: float | None) -> Result:
        harness = self._harness
        budget = harness.steps
        for script in filter(lambda word: word.endswith(".sh"), command.words):
            self._record.note(os.path.realpath(script))  # a shell does not report what it reads

        def should_stop(steps: int) -> bool:
            self._record.start_training()
            return steps > budget

        run = run_command(
            command.filled(env=ENV_ID, steps=budget, seed=harness.seed, gamma=1.0),
            partial(harness.make_env, actions=FORMS[command.actions]),
            steps=budget,
            seed=harness.seed,
            timeout=timeout,
            should_stop=should_stop,
            replace=command.replace,
            on_read=self._record.note,
        )
        if run.ending not in ("finished", "stopped"):
            return Failure(error=f"the command {run.describe_with_output()}", traceback=run.output)
        seconds = round(time.perf_counter() - self._started, 3)
        # The script has libraries of its own.
        return self._result(final=None, seconds=seconds, versions={"stb-env": stb_env.__version__})

    def of_function(self, learner: Function) -> Trained:
        from stable_baselines3.common.utils import set_random_seed

        from stb_training.runs.folder import library_versions

        harness = self._harness
        set_random_seed(harness.seed)  # a worker's earlier jobs must leave no trace
        with torch_threads(1):
            returned = harness.run(learner.function, **learner.settings)
            policy, grader = self._gradable(returned)
            overestimation = None
            if not harness.dense_reward and harness.actions in (None, "plain"):
                overestimation = _overestimation(policy, grader.evaluator)
            return self._result(
                final=grader.final(policy, exploitability=False).grade.to_dict(),
                versions=library_versions(),
                overestimation=overestimation,
                nearest=self._plays_nearest(returned),
                afterstates=harness.used_afterstates,
                fixed_policy=_fixed_name(returned),
            )

    def _result(self, **fields: object) -> Trained:
        online, online_curve = self._online.result()
        if online is None and not self._curve:
            raise StbError("the command played no episode to its end, so it has no score")
        return Trained.model_validate(
            {
                "steps": self._harness.used,
                "curve": list(self._curve.values()),
                "online": online,
                "online_curve": online_curve,
                "actions": self._harness.actions or "plain",
                **fields,
            }
        )

    def _build(self, num_envs: int | None, **keywords: Any) -> Any:
        self._record.start_training()
        illegal = "nearest" if keywords.get("illegal") == "nearest" else "forfeit"
        return self._online.watching(self._plain(num_envs, **keywords), illegal)

    def _gradable(self, policy: PolicyLike) -> tuple[PolicyLike, Grader]:
        """Returns it as a policy of the plain game, and the grader that suits how it trained."""
        harness = self._harness
        grader = self._grader("nearest" if self._plays_nearest(policy) else "forfeit")
        # A model shows the form of its actions itself.
        if harness.actions not in (None, "plain") and not hasattr(policy, "predict"):
            form = stb_env.wrappers.make_env(harness.actions, grader.evaluator.game)
            policy = stb_env.as_policy(policy, form)
        return policy, grader

    def _plays_nearest(self, policy: PolicyLike) -> bool:
        """Whether it trained with `illegal="nearest"`, here or in an environment of its own."""
        if self._harness.nearest or self._harness.actions not in (None, "plain"):
            return self._harness.nearest
        if self._last_read[0] is not policy:  # reading a model's wrappers takes a while
            read = stb_env.as_policy(policy, self._grader("forfeit").evaluator.game)
            self._last_read = policy, getattr(read, "illegal", None) == "nearest"
        return self._last_read[1]

    def _add_point(self, policy: PolicyLike, steps: int) -> None:
        seconds = time.perf_counter() - self._started
        policy, grader = self._gradable(policy)
        self._curve[steps] = grader.point(policy, steps, seconds, self._harness.dense_reward)


def _overestimation(policy: PolicyLike, evaluator: stb_env.Evaluator) -> dict[str, Any] | None:
    value_based = hasattr(stb_env.as_policy(policy, evaluator.game), "q_values")
    # Over a thousand levels it would take longer than a short run does.
    if not value_based or evaluator.game.levels or evaluator.size > _EXACT_OVERESTIMATION_POSITIONS:
        return None
    try:
        found = evaluator.overestimation(policy)
    except StbError:  # Q-values that cannot be read do not cost a run its score
        return None
    return asdict(found) if abs(found.mean) < DIVERGED else None


def _fixed_name(policy: PolicyLike) -> str | None:
    """The name of one of `stb_env.policies`, whether that or the policy itself was returned."""
    name = getattr(policy, "name", None) if hasattr(policy, "policy_for") else policy
    return name if isinstance(name, str) and name in stb_env.policies.NAMES else None
