"""Everything that a report says, as plain JSON."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stb_training._benchmark import store
from stb_training._benchmark.suite import Job, Suite
from stb_training._report.scores import aggregate, area_under

Row = dict[str, Any]
_NO_CHOICE_MATTERS = 1e-12


def summarise(folder: Path) -> Row:
    suite = store.read_plan(folder)
    games, runs, failures, unfinished = {}, [], [], 0
    for name, entry in suite.games.items():
        result = store.read_result(folder, store.baseline_job(suite, name))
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
            runs.append(_scored(job, result, games[job.game]))
        else:
            unfinished += 1
    return {
        "suite": suite.name,
        "leaderboard": _leaderboard(suite, games, runs),
        "games": games,
        "runs": runs,
        "failures": failures,
        "unfinished": unfinished,
    }


def _failure(job: Job, result: Row) -> Row:
    where = {"algorithm": job.algorithm, "game": job.game, "seed": job.seed}
    return where | {"error": result["error"], "traceback": result.get("traceback", "")}


def _scored(job: Job, result: Row, game: Row) -> Row:
    scale, final, curve = game["baselines"]["random"]["regret"], result["final"], result["curve"]
    return {
        "algorithm": job.algorithm,
        "game": job.game,
        "kind": game["kind"],
        "seed": job.seed,
        "steps": curve[-1]["steps"],
        "seconds": curve[-1]["seconds"],
        **{key: final[key] for key in ("value", "optimal_value", "regret", "illegal_probability")},
        "scaled_regret": final["regret"] / scale,
        "scaled_area": area_under(curve, scale, game["steps"]),
        "overestimation": (result["overestimation"] or {}).get("mean"),
        "curve": [{key: point[key] for key in ("steps", "regret", "exact")} for point in curve],
        **{key: final[key] for key in ("score_distribution", "mistakes")},
        "versions": result["versions"],
    }


def _scores(runs: Sequence[Row], games: Sequence[str]) -> Row:
    return {
        name: aggregate([[run[key] for run in runs if run["game"] == game] for game in games])
        for name, key in (("final", "scaled_regret"), ("area", "scaled_area"))
    }


def _leaderboard(suite: Suite, games: dict[str, Row], runs: list[Row]) -> list[Row]:
    """Best first. One that lacks a game is not comparable, so it comes after those that do not."""
    kinds = dict.fromkeys(game["kind"] for game in games.values())
    rows = []
    for algorithm in dict.fromkeys(job.algorithm for job in suite.jobs):
        own = [run for run in runs if run["algorithm"] == algorithm]
        rows.append(
            {
                "algorithm": algorithm,
                **_scores(own, list(games)),
                "runs": len(own),
                "planned": sum(job.algorithm == algorithm for job in suite.jobs),
                "missing_games": [g for g in games if all(run["game"] != g for run in own)],
                "by_kind": {
                    kind: _scores(own, [name for name in games if games[name]["kind"] == kind])
                    for kind in kinds
                },
                "by_game": {name: _scores(own, [name]) for name in games},
            }
        )
    return sorted(
        rows, key=lambda row: (len(row["missing_games"]), (row["final"] or {}).get("iqm", 0))
    )
