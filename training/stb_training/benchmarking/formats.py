"""Checks a benchmark's files, so that a damaged one is known before it is used."""

from pathlib import Path

from pydantic import TypeAdapter
from typing_extensions import TypedDict

import stb_env
from stb_training.benchmarking.jobs import BaselinesResult, Failure, Result, TrainedResult
from stb_training.benchmarking.plan import Job, Suite
from stb_training.learners.config import game_of, run_settings
from stb_training.runs.grader import BASELINES
from stb_training.runs.records import CRITIC_COLUMNS, DIVERGED, damaged, validated

_OF_A_SOLVED_GAME = ("optimal_value", "illegal_probability", "score_distribution", "mistakes")


class _GameEntry(TypedDict):
    kind: str
    env: str
    steps: int
    evaluations: int


def checked_plan(values: dict[str, object], path: Path) -> Suite:
    try:
        suite = TypeAdapter(Suite).validate_python(values)
        for entry in suite.games.values():
            TypeAdapter(_GameEntry).validate_python(entry, strict=True)
            run_settings(entry, game_of(entry))
        if any(job.game not in suite.games for job in suite.jobs):
            raise ValueError("its jobs and games do not match")
    except ValueError as error:
        raise damaged(path, error) from None
    return suite


def checked_result(values: dict[str, object], job: Job, path: Path) -> Result:
    if "error" in values:
        return validated(Failure, values, path)
    result: TrainedResult | BaselinesResult
    if job.algorithm:
        result = validated(TrainedResult, values, path)
        final, grades = result["final"], [result["final"], *result["curve"]]
        errors = (point.get(name) for point in result["curve"] for name in CRITIC_COLUMNS)
        if any(isinstance(error, int | float) and abs(error) >= DIVERGED for error in errors):
            raise damaged(path, "a critic's error is out of range")
    else:
        result = validated(BaselinesResult, values, path)
        final, grades = result["optimal"], [result["optimal"], *result["baselines"].values()]
        if result["baselines"].keys() != set(BASELINES):
            raise damaged(path, "it does not have the fixed policies")
    if None in (*map(final.get, _OF_A_SOLVED_GAME), *(grade["regret"] for grade in grades)):
        raise damaged(path, "a grade is incomplete")
    actions = len(stb_env.Model(game_of(job.config)).moves)
    if any(max(m["action"], m["best_action"]) >= actions for m in final["mistakes"]):
        raise damaged(path, "it names an action that the game does not have")
    return result
