"""Reads the runs of a benchmark's folder, and the reference results that ship with the package.

Reference results are added to any benchmark whose games have the same names, rules and budgets.
"""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, cast

from stb_env.utils.types import Json
from stb_training.benchmarking import code_changes, store
from stb_training.benchmarking.formats import Baselines, Failure, Job, Suite, Trained
from stb_training.benchmarking.report import ranking
from stb_training.benchmarking.report.summary_types import GameSummary
from stb_training.benchmarking.suite import SUITES, read_suite
from stb_training.learners.config import game_of, notes_of
from stb_training.runs.records import CRITIC_COLUMNS

_LEAST_SCALE = 1e-12  # If random play has less regret than this, no decision matters.
RUN_COLUMNS = (
    *("algorithm", "game", "seed", "steps", "seconds", "value", "regret", "illegal_probability"),
    *("overestimation", "online", "online_curve"),
)
POINT_COLUMNS = ("steps", "regret", "exact", *CRITIC_COLUMNS)
"""A stored run is a list: its `RUN_COLUMNS`, and then its curve, with these columns per point."""


def title(suite: Suite, scored: Collection[str]) -> str:
    """Names a benchmark, so that a part or a variant of a shipped suite is not taken for it."""
    name = f"{suite.name} v{suite.version}" if suite.version else suite.name
    count = f"{len(scored)} game" if len(scored) == 1 else f"{len(scored)} games"
    for path in SUITES.glob("*.yaml"):
        if path.stem == suite.name:
            games = read_suite(path).games
            if any(_task(suite.games[game]) != _task(games.get(game)) for game in scored):
                return f"{name}, modified ({count})"
            if len(scored) < len(games):
                return f"part of {name} ({len(scored)} of {len(games)} games)"
    return f"{name} ({count})"


def stored_runs(
    games: Mapping[str, Mapping[str, object]], taken: Collection[str]
) -> tuple[Json, list[dict[str, object]]]:
    """Returns how the results that match `games` were made, and all of their runs.

    An algorithm whose name is `taken` by a local one is renamed to "NAME (stored)".
    """
    for path in sorted(SUITES.glob("*.results.json")):
        stored = json.loads(path.read_bytes())
        if any(_task(game) != _task(stored["games"].get(name)) for name, game in games.items()):
            continue
        runs = []
        for *cells, points in stored["runs"]:
            run = dict(zip(RUN_COLUMNS, cells, strict=True))
            run["curve"] = [dict(zip(POINT_COLUMNS, point, strict=True)) for point in points]
            run["notes"] = stored["algorithms"][run["algorithm"]]["notes"]
            if run["algorithm"] in taken:
                run["algorithm"] += " (stored)"
            run |= {"stored": True, "score_distribution": {}, "mistakes": [], "versions": {}}
            runs.append(run)
        return _origin(stored), runs
    return None, []


def _origin(stored: dict[str, Any]) -> Json:
    """Returns the commands that make the stored runs again, and the library versions they had."""
    commands: dict[int, str] = {}
    versions: dict[str, set[str]] = {}
    for algorithm in stored["algorithms"].values():
        seeds = algorithm["seeds"]
        commands.setdefault(seeds, f"stb benchmark {stored['suite']} --seeds {seeds}")
        commands[seeds] += f" --algorithm {algorithm['argument']}"
        for library, version in algorithm["versions"].items():
            versions.setdefault(library, set()).add(version)
    return {
        "suite": stored["suite"],
        "version": stored["version"],
        "commands": list(commands.values()),
        "versions": {library: " or ".join(sorted(used)) for library, used in versions.items()},
    }


def _task(game: Mapping[str, object] | None) -> object:
    """Returns what must be equal for results to be comparable. A game's kind is only a label."""
    return game and {**game_of(game).keywords(), **game, "kind": None}


def local_results(
    folder: Path, suite: Suite
) -> tuple[dict[str, GameSummary], list[dict[str, Any]], list[dict[str, str | int]], int]:
    """Returns a folder's graded games, finished runs and failures, and how many runs are due."""
    games: dict[str, GameSummary] = {}
    failures = []
    for name, entry in suite.games.items():
        result = store.read_result(folder, suite, suite.baseline_job(name))
        if isinstance(result, Baselines):
            game = cast(GameSummary, entry | pick(result.to_dict(), "optimal", "baselines"))
            if ranking.regret_of("random", game) > _LEAST_SCALE:
                games[name] = game
                continue
            result = Failure(error="random play is perfect in this game, so regret has no scale")
        if isinstance(result, Failure):
            failures.append(_failure("baselines", name, 0, result))
    a_job_of = {job.algorithm: job for job in suite.jobs if job.algorithm in suite.code}
    changed = {
        name: code_changes.changed_files(suite.code[name], job) for name, job in a_job_of.items()
    }
    runs = []
    unfinished = 0
    for job in suite.jobs:
        result = store.read_result(folder, suite, job)
        if isinstance(result, Failure):
            failures.append(_failure(job.algorithm, job.game, job.seed, result))
        elif isinstance(result, Trained) and job.game in games:
            runs.append(_local_run(job, result, changed.get(job.algorithm, set())))
        else:
            unfinished += 1
    return games, runs, failures, unfinished


def _failure(algorithm: str, game: str, seed: int, result: Failure) -> dict[str, str | int]:
    where: dict[str, str | int] = {"algorithm": algorithm, "game": game, "seed": seed}
    return where | {"error": result.error, "traceback": result.traceback}


def _local_run(job: Job, result: Trained, changed_files: set[str]) -> dict[str, Any]:
    """Flattens a job's result to the keys that stored runs also have."""
    named_as_algorithm = job.algorithm == job.config.get("algorithm")
    notes = {
        "knows moves": result.afterstates,
        "tuned per game": named_as_algorithm if job.tuned is None else job.tuned,
        "nearest": result.nearest,
        result.actions: result.actions != "plain",
        "code changed": not changed_files.isdisjoint(result.files),
    }
    final = result.final.to_dict() if result.final else {"score_distribution": {}, "mistakes": []}
    copied = {"steps", "seconds", "online", "online_curve", "fixed_policy", "versions"}
    return {
        **job.model_dump(include={"algorithm", "game", "seed"}),
        "stored": False,
        "notes": notes_of(job.config) + [note for note in notes if notes[note]],
        **result.model_dump(mode="json", include=copied),
        **pick(final, "value", "regret", "illegal_probability", "score_distribution", "mistakes"),
        "overestimation": result.overestimation and result.overestimation.mean,
        "curve": [pick(point.to_dict(), *POINT_COLUMNS) for point in result.curve],
    }


def pick(record: Mapping[str, object], *keys: str) -> dict[str, object]:
    """Returns these keys of a record, with None for any that it lacks."""
    return {key: record.get(key) for key in keys}
