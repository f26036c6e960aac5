"""Everything that a report says, as plain JSON."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from stb_env._support.checks import printable
from stb_training._benchmark import store
from stb_training._benchmark.plan import Job
from stb_training._critic import CRITIC_COLUMNS
from stb_training._harness import most_steps
from stb_training._report import ranking, reference
from stb_training._report.ranking import Row
from stb_training._report.scores import area_under

_NO_CHOICE_MATTERS = 1e-12


def summarise(folder: Path) -> Row:
    suite = store.read_plan(folder)
    games, runs, failures, unfinished = {}, [], [], 0
    for name, entry in suite.games.items():
        result = store.read_result(folder, suite.baseline_job(name))
        if result and "error" not in result:
            if result["baselines"]["random"]["regret"] > _NO_CHOICE_MATTERS:
                games[name] = entry | {key: result[key] for key in ("optimal", "baselines")}
                continue
            result = {"error": "random play is perfect in this game, so regret has no scale"}
        if result:
            failures.append(_failure(Job("baselines", name, 0, {}), result))
    for job in suite.jobs:
        result = store.read_result(folder, job)
        if result and "error" in result:
            failures.append(_failure(job, result))
        elif result and job.game in games:
            runs.append(_scored(_run(job, result), games[job.game]))
        else:
            unfinished += 1
    planned = [job.algorithm for job in suite.jobs]
    origin, stored = reference.stored_runs(suite.games, set(planned))
    runs += [_scored(run, games[run["game"]]) for run in stored if run["game"] in games]
    rows = ranking.ranked(planned, games, runs)
    summary: Row = _printable(
        {
            "suite": suite.name,
            "version": suite.version,
            "ranking": rows,
            "leaderboard": [row for row in rows if origin or not row["fixed"]],
            **ranking.comparisons(rows, list(games)),
            "games": games,
            "runs": runs,
            "reference": origin,
            "failures": failures,
            "unfinished": unfinished,
        }
    )
    return summary


def _failure(job: Job, result: Row) -> Row:
    where = {"algorithm": job.algorithm, "game": job.game, "seed": job.seed}
    return where | {"error": result["error"], "traceback": result.get("traceback", "")}


def _run(job: Job, result: Row) -> Row:
    final, curve = result["final"], result["curve"]
    named_as_algorithm = job.algorithm == job.config.get("algorithm")
    notes = {
        "knows moves": job.config.get("policy") == "afterstate" or result.get("afterstates"),
        "tuned per game": named_as_algorithm if job.tuned is None else job.tuned,
        "nearest": result.get("nearest"),
    }
    return {
        "algorithm": job.algorithm,
        "game": job.game,
        "seed": job.seed,
        "stored": False,
        "notes": [note for note, holds in notes.items() if holds],
        "steps": curve[-1]["steps"],
        "seconds": curve[-1]["seconds"],
        **{key: final[key] for key in ("value", "regret", "illegal_probability")},
        "overestimation": (result["overestimation"] or {}).get("mean"),
        "fixed_policy": result.get("fixed_policy"),
        "curve": [{key: point.get(key) for key in reference.POINT_COLUMNS} for point in curve],
        **{key: final[key] for key in ("score_distribution", "mistakes")},
        "versions": result["versions"],
    }


def _scored(run: Row, game: Row) -> Row:
    scale = game["baselines"]["random"]["regret"]
    return run | {
        **{key: run["curve"][-1][key] for key in CRITIC_COLUMNS},
        "kind": game["kind"],
        "optimal_value": game["optimal"]["optimal_value"],
        "scaled_regret": run["regret"] / scale,
        "scaled_area": area_under(run["curve"], scale, game["steps"], game["evaluations"]),
        "flag": _flag(run, game["steps"]),
    }


def _flag(run: Row, budget: int) -> str | None:
    """Why a run cannot be compared with the others. It guards against slips, not cheats."""
    if run.get("fixed_policy"):
        return f"returned the fixed policy {run['fixed_policy']}"
    if not budget / 2 <= run["steps"] <= most_steps(budget):
        return f"took {run['steps']:,} counted steps on a budget of {budget:,}"
    return None


def _printable(value: Any) -> Any:
    """Every table, figure and message is made from the summary, so this is done once, here."""
    if isinstance(value, dict):
        return {
            printable(key): item if key == "traceback" else _printable(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return list(map(_printable, value))
    return printable(value) if isinstance(value, str) else value
