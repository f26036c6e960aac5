"""Reads a benchmark's folder into its summary, from which all tables and figures are made."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from stb_env import StbError
from stb_env.utils.checks import printable, unknown_name
from stb_training.benchmarking import store
from stb_training.benchmarking.report import ranking, results, statistics
from stb_training.benchmarking.report.differences import differences_from
from stb_training.benchmarking.report.results import pick
from stb_training.benchmarking.report.summary_types import (
    GameSummary,
    Measure,
    RankedRun,
    Row,
    ScoredRun,
    Summary,
)
from stb_training.learners.budget import most_steps
from stb_training.runs.records import CRITIC_COLUMNS

_LEAST_CORRELATED = 5  # A rank correlation over fewer learners is too noisy to show.
_MOST_FOR_REFERENCE = 3
_THRESHOLDS = [float(f"{threshold:.3g}") for threshold in np.logspace(-4, 1, 101)]


def summarise(
    folder: Path,
    only: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    baseline: str | None = None,
    score: Measure | None = None,
) -> Summary:
    """Scores and ranks the finished runs in a folder, with the reference results that match."""
    suite = store.read_plan(folder)
    games, local, failures, unfinished = results.local_results(folder, suite)
    planned = Counter(job.algorithm for job in suite.jobs)
    origin, stored = results.stored_runs(suite.games, planned)
    runs = [_scored(run, games[run["game"]]) for run in local + stored if run["game"] in games]
    runs_of: dict[str, list[RankedRun]] = {name: [] for name in planned}
    for run in runs:
        runs_of.setdefault(run["algorithm"], []).append(run)
    for policy, grades in ranking.fixed_runs(games).items():
        runs_of[f"{policy} (fixed)" if policy in runs_of else policy] = grades

    names = _new_names(list(runs_of), rename or {})
    baseline = None if baseline is None else _find_row("baseline", baseline, names)
    if only:
        kept = {baseline, *(_find_row("row", name, names) for name in only)}
        names = {old: new for old, new in names.items() if new in kept}
    runs = [run for run in runs if run["algorithm"] in names]
    for run in runs:
        run["algorithm"] = names[run["algorithm"]]
    for failure in failures:
        failure["algorithm"] = names.get(str(failure["algorithm"]), failure["algorithm"])

    has_command = any(run["regret"] is None and not run["stored"] for run in runs)
    by: Measure = score or ("online" if has_command else "final")
    rows = [ranking.row_of(names[old], runs_of[old], planned[old], games, by) for old in names]
    rows = ranking.ranked(rows, by)
    differences = []
    for row in rows:
        if row["algorithm"] == baseline:
            differences = differences_from(row, rows)
    ranked = {r["algorithm"]: list(r["scaled_regrets"].values()) for r in rows if r["rank"]}
    summary: Summary = {
        "title": results.title(suite, games),
        "suite": suite.name,
        "version": suite.version,
        "ranked_by": by,
        "leaderboard": rows,
        "baseline": baseline,
        "differences": differences,
        "curves": list(names.values()) if only else _rows_for_curves(rows, baseline, by),
        "improvement": {
            name: {
                other: statistics.probability_of_improvement(own, ranked[other]) for other in ranked
            }
            for name, own in ranked.items()
        },
        "profiles": {
            "thresholds": _THRESHOLDS,
            "shares": {n: statistics.performance_profile(ranked[n], _THRESHOLDS) for n in ranked},
        },
        "game_correlations": _game_correlations(rows, list(games), by),
        "games": games,
        "runs": runs,
        "reference": origin,
        "failures": failures,
        "unfinished": unfinished,
    }
    return cast(Summary, escape_control_characters(summary))


def _new_names(rows: list[str], rename: Mapping[str, str]) -> dict[str, str]:
    """Returns the name that each row is shown under, by its name in the folder."""
    for old, new in rename.items():
        if old not in rows:
            raise unknown_name("row to rename", old, rows)
        if not isinstance(new, str) or not new.strip():
            raise StbError(f"the new name of {old!r} must be some text, not {new!r}")
    names = {old: rename.get(old, old) for old in rows}
    for name, count in Counter(names.values()).items():
        if count > 1:
            raise StbError(f"two rows would have the name {name!r}; rename the other one too")
    return names


def _find_row(kind: str, name: str, names: Mapping[str, str]) -> str:
    """Returns the shown name of a row that is given by that name or by its old one."""
    if name in names.values():
        return name
    if name in names:
        return names[name]
    raise unknown_name(kind, name, list(names.values()))


def _rows_for_curves(rows: list[Row], baseline: str | None, by: Measure) -> list[str]:
    """Returns the user's rows, and a few others for reference.

    Those are the baseline, the best stored row, the best fixed policy, and then the rows whose
    scores are nearest to the user's best.
    """
    own = [row for row in rows if not row["stored"] and not row["fixed"]]
    others = [row for row in rows if row not in own and row["rank"]]
    preferred = [row for row in others if row["algorithm"] == baseline]
    preferred += [row for row in others if row["stored"]][:1]
    preferred += [row for row in others if row["fixed"]][:1]
    best = ranking.iqm_of(own[0], by) if own else 0.0
    preferred += sorted(others, key=lambda row: abs(ranking.iqm_of(row, by) - best))
    reference = list(dict.fromkeys(row["algorithm"] for row in preferred))
    return [row["algorithm"] for row in own] + reference[:_MOST_FOR_REFERENCE]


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
        "scaled_regret": None,
        "scaled_area": None,
        "scaled_online": None,
        "flag": flag,
        **dict.fromkeys(CRITIC_COLUMNS),
    }
    if run["regret"] is not None:
        added["scaled_regret"] = run["regret"] / scale
        added["scaled_area"] = statistics.area_under(
            run["curve"], scale, budget, game["evaluations"]
        )
        added |= pick(run["curve"][-1], *CRITIC_COLUMNS)
    if run.get("online") is not None:
        added["scaled_online"] = run["online"] / scale
    return cast(ScoredRun, run | added)


def _game_correlations(
    rows: list[Row], games: list[str], by: Measure
) -> dict[str, dict[str, float | None]]:
    """Returns, for each pair of games, how similarly they order the ranked learners."""
    learners = [row for row in rows if row["rank"] and not row["fixed"]]
    if len(learners) < _LEAST_CORRELATED or len(games) < 2:
        return {}
    iqms = {game: [ranking.iqm_of(row["by_game"][game], by) for row in learners] for game in games}
    return {a: {b: statistics.rank_correlation(iqms[a], iqms[b]) for b in games} for a in games}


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
