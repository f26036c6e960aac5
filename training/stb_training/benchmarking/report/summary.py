"""Reads a benchmark's folder into its summary, from which all tables and figures are made."""

from pathlib import Path
from typing import Any, cast

import numpy as np

from stb_env.utils.checks import printable
from stb_training.benchmarking import store
from stb_training.benchmarking.report import ranking, results, scores
from stb_training.benchmarking.report.results import pick
from stb_training.benchmarking.report.summary_types import GameSummary, Row, ScoredRun, Summary
from stb_training.learners.budget import most_steps
from stb_training.runs.records import CRITIC_COLUMNS

_LEAST_CORRELATED = 5  # A rank correlation over fewer learners is too noisy to show.
_THRESHOLDS = [float(f"{threshold:.3g}") for threshold in np.logspace(-4, 1, 101)]


def summarise(folder: Path) -> Summary:
    """Scores and ranks the finished runs in a folder, with the reference results that match."""
    suite = store.read_plan(folder)
    games, unscored, failures, unfinished = results.local_results(folder, suite)
    planned = [job.algorithm for job in suite.jobs]
    origin, stored = results.stored_runs(suite.games, planned)
    runs = [_scored(run, games[run["game"]]) for run in unscored + stored if run["game"] in games]
    rows = ranking.ranked(planned, games, runs)
    ranked = {r["algorithm"]: list(r["scaled_regrets"].values()) for r in rows if r["rank"]}
    summary: Summary = {
        "title": results.title(suite, games),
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
