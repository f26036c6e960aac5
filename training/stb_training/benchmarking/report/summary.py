"""Reads a benchmark's folder into its summary, from which all tables and figures are made."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np

from stb_env.utils.checks import printable
from stb_training.benchmarking import store
from stb_training.benchmarking.jobs import Failure, TrainedResult
from stb_training.benchmarking.plan import Job
from stb_training.benchmarking.report import ranking, reference, scores
from stb_training.benchmarking.report.summary_types import GameSummary, Row, ScoredRun, Summary
from stb_training.learners.budget import most_steps
from stb_training.runs.critic_error import CRITIC_COLUMNS

_LEAST_SCALE = 1e-12  # If random play has less regret than this, no decision matters.
_LEAST_CORRELATED = 5  # A rank correlation over fewer learners is too noisy to show.
_THRESHOLDS = [float(f"{threshold:.3g}") for threshold in np.logspace(-4, 1, 101)]


def summarise(folder: Path) -> Summary:
    """Scores and ranks the finished runs in a folder, with the reference results that match."""
    suite = store.read_plan(folder)
    games: dict[str, GameSummary] = {}
    failures = []
    for name, entry in suite.games.items():
        result = store.read_result(folder, suite.baseline_job(name))
        if result and "baselines" in result:
            game = cast(GameSummary, {**entry, **pick(result, "optimal", "baselines")})
            if ranking.regret_of("random", game) > _LEAST_SCALE:
                games[name] = game
                continue
            result = {"error": "random play is perfect in this game, so regret has no scale"}
        if result and "error" in result:
            failures.append(_failure(Job("baselines", name, 0, {}), result))
    unscored = []
    unfinished = 0
    for job in suite.jobs:
        result = store.read_result(folder, job)
        if result and "error" in result:
            failures.append(_failure(job, result))
        elif result and "final" in result and job.game in games:
            unscored.append(_local_run(job, result))
        else:
            unfinished += 1
    planned = [job.algorithm for job in suite.jobs]
    origin, stored = reference.stored_runs(suite.games, planned)
    runs = [_scored(run, games[run["game"]]) for run in unscored + stored if run["game"] in games]
    rows = ranking.ranked(planned, games, runs)
    ranked = {r["algorithm"]: list(r["scaled_regrets"].values()) for r in rows if r["rank"]}
    summary: Summary = {
        "title": reference.title(suite, games),
        "suite": suite.name,
        "version": suite.version,
        "ranking": rows,
        "leaderboard": [row for row in rows if origin or not row["fixed"]],
        "improvement": {
            name: {other: scores.probability_of_improvement(own, ranked[other]) for other in ranked}
            for name, own in ranked.items()
        },
        "profiles": {
            "thresholds": _THRESHOLDS,
            "shares": {n: scores.performance_profile(ranked[n], _THRESHOLDS) for n in ranked},
        },
        "game_correlations": _game_correlations(rows, list(games)),
        "games": games,
        "runs": runs,
        "reference": origin,
        "failures": failures,
        "unfinished": unfinished,
    }
    return cast(Summary, escape_control_characters(summary))


def _failure(job: Job, result: Failure) -> dict[str, str | int]:
    where: dict[str, str | int] = {"algorithm": job.algorithm, "game": job.game, "seed": job.seed}
    return where | {"error": result["error"], "traceback": result.get("traceback", "")}


def _local_run(job: Job, result: TrainedResult) -> dict[str, Any]:
    """Flattens a job's result to the keys that stored runs also have."""
    named_as_algorithm = job.algorithm == job.config.get("algorithm")
    notes = {
        "knows moves": result.get("afterstates"),
        "tuned per game": named_as_algorithm if job.tuned is None else job.tuned,
        "nearest": result.get("nearest"),
    }
    return {
        **pick(vars(job), "algorithm", "game", "seed"),
        "stored": False,
        "notes": ranking.notes_of(job.config) + [note for note in notes if notes[note]],
        **pick(result["curve"][-1], "steps", "seconds"),
        **pick(result["final"], "value", "regret", "illegal_probability"),
        **pick(result["final"], "score_distribution", "mistakes"),
        **pick(result, "fixed_policy", "versions"),
        "overestimation": result["overestimation"] and result["overestimation"]["mean"],
        "curve": [pick(point, *reference.POINT_COLUMNS) for point in result["curve"]],
    }


def _scored(run: dict[str, Any], game: GameSummary) -> ScoredRun:
    """Adds a run's scores, and a flag if it cannot be compared with the other runs.

    Flags catch mistakes, not cheating: a user's function could always call the solver.
    """
    scale = ranking.regret_of("random", game)
    budget = game["steps"]
    flag = None
    if run.get("fixed_policy"):
        flag = f"returned the fixed policy {run['fixed_policy']}"
    elif not budget / 2 <= run["steps"] <= most_steps(budget):
        flag = f"took {run['steps']:,} counted steps on a budget of {budget:,}"
    added = {
        "kind": game["kind"],
        "optimal_value": game["optimal"]["optimal_value"],
        "scaled_regret": run["regret"] / scale,
        "scaled_area": scores.area_under(run["curve"], scale, budget, game["evaluations"]),
        "flag": flag,
    }
    return cast(ScoredRun, run | pick(run["curve"][-1], *CRITIC_COLUMNS) | added)


def _game_correlations(rows: list[Row], games: list[str]) -> dict[str, dict[str, float | None]]:
    """Returns, for each pair of games, how similarly they order the ranked learners."""
    learners = [row for row in rows if row["rank"] and not row["fixed"]]
    if len(learners) < _LEAST_CORRELATED or len(games) < 2:
        return {}
    finals = {game: [ranking.final_iqm(row["by_game"][game]) for row in learners] for game in games}
    return {a: {b: scores.rank_correlation(finals[a], finals[b]) for b in games} for a in games}


def pick(record: Mapping[str, object], *keys: str) -> dict[str, object]:
    """Returns these keys of a record, with None for any that it lacks."""
    return {key: record.get(key) for key in keys}


def escape_control_characters(value: object) -> object:
    """Escapes them in all text but tracebacks, so that no table, figure or message needs to."""
    if isinstance(value, dict):
        return {
            printable(key): item if key == "traceback" else escape_control_characters(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return list(map(escape_control_characters, value))
    return printable(value) if isinstance(value, str) else value
