"""A benchmark's folder: the plan, and one file for each finished job."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

from stb_env.errors import StbError
from stb_training._benchmark.jobs import Result
from stb_training._benchmark.suite import Job, Suite
from stb_training._files import DamagedFileError, holds_files, read_json, write_json

PLAN_FILE = "benchmark.json"
_RESULTS_FOLDER = "jobs"


def read_plan(folder: Path) -> Suite:
    if not (folder / PLAN_FILE).exists():
        raise StbError(f"{folder} is not a benchmark's folder: it has no {PLAN_FILE}")
    plan = read_json(folder / PLAN_FILE, "name", "games", "jobs")
    return Suite(plan["name"], plan["games"], [Job(**job) for job in plan["jobs"]])


def merged_plan(folder: Path, suite: Suite) -> Suite:
    """`suite` added to what the folder has. A name may not change its meaning."""
    if not holds_files(folder):
        return suite
    stored = read_plan(folder)
    for name, game in suite.games.items():
        held = stored.games.get(name, game) | {"kind": game["kind"]}  # a kind is only a label
        _refuse_change(folder, f"game {name!r}", held, game)
    configs = {(job.algorithm, job.game): job.config for job in stored.jobs}
    for job in suite.jobs:
        if before := configs.get((job.algorithm, job.game)):
            what = f"algorithm {job.algorithm!r} on {job.game!r}"
            _refuse_change(folder, what, before | {"seed": job.seed}, job.config)
    jobs = {job.id: job for job in (*stored.jobs, *suite.jobs)}
    return Suite(stored.name, stored.games | suite.games, list(jobs.values()))


def _refuse_change(folder: Path, what: str, before: dict[str, Any], now: dict[str, Any]) -> None:
    for key in before | now:
        if before.get(key) != now.get(key):
            raise StbError(
                f"{folder} holds {what} with {key}={before.get(key)!r}, not {now.get(key)!r}; "
                "use another name or another --out"
            )


def write_plan(folder: Path, suite: Suite) -> None:
    write_json(folder / PLAN_FILE, asdict(suite))
    (folder / _RESULTS_FOLDER).mkdir(exist_ok=True)


def baseline_job(suite: Suite, game: str) -> Job:
    """The job that grades a game's fixed policies."""
    return Job("", game, 0, suite.games[game])


def read_result(folder: Path, job: Job) -> Result | None:
    """None for a job that has not run. A damaged file reads as a failure, which is run again."""
    path = folder / _RESULTS_FOLDER / f"{job.id}.json"
    if not path.exists():
        return None
    try:
        return read_json(path)
    except DamagedFileError as error:
        return {"error": str(error)}


def write_result(folder: Path, job: Job, result: Result) -> None:
    head = {"algorithm": job.algorithm, "game": job.game, "seed": job.seed}
    write_json(folder / _RESULTS_FOLDER / f"{job.id}.json", head | result)
