"""A benchmark's folder: the plan, and one file for each finished job."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from stb_env import StbError
from stb_env._support.checks import short_repr
from stb_training._benchmark import formats
from stb_training._benchmark.jobs import Result
from stb_training._benchmark.plan import Job, Suite
from stb_training._files import DamagedFileError, holds_files, read_json, write_json
from stb_training._runs.config import Config, game_of

PLAN_FILE = "benchmark.json"
_RESULTS_FOLDER = "jobs"


def read_plan(folder: Path) -> Suite:
    if not (folder / PLAN_FILE).exists():
        raise StbError(f"{folder} is not a benchmark's folder: it has no {PLAN_FILE}")
    return formats.checked_plan(read_json(folder / PLAN_FILE), folder / PLAN_FILE)


def merged_plan(folder: Path, suite: Suite) -> Suite:
    """`suite` added to what the folder has. A name may not change its settings.

    What is stored keeps its spelling, which names its file, when a later version has more keys.
    """
    if not holds_files(folder):
        return suite
    stored = read_plan(folder)
    games = dict(stored.games)
    for name, game in suite.games.items():
        games[name] = games.get(name, game) | {"kind": game["kind"]}  # a kind is only a label
        _refuse_change(folder, f"game {name!r}", games[name], game)
    configs = {(job.algorithm, job.game): job.config for job in stored.jobs}
    code = {job.algorithm: job.source for job in suite.jobs}
    jobs = {
        # Every run of a function whose code has changed is due again; its old file stays.
        (job.algorithm, job.game, job.seed): replace(
            job, source=job.source and code.get(job.algorithm, job.source)
        )
        for job in stored.jobs
    }
    for job in suite.jobs:
        if before := configs.get((job.algorithm, job.game)):
            what = f"algorithm {job.algorithm!r} on {job.game!r}"
            _refuse_change(folder, what, before | {"seed": job.seed}, job.config)
        jobs.setdefault((job.algorithm, job.game, job.seed), job)
    return Suite(stored.name, games, list(jobs.values()), stored.version)


def _refuse_change(folder: Path, what: str, before: dict[str, Any], now: dict[str, Any]) -> None:
    if before == now:
        return
    before = Config.from_flat(before).flat() if "algorithm" in before else before
    before = game_of(before).keywords() | before
    for key in before | now:
        if before.get(key) != now.get(key):
            raise StbError(
                f"{folder} holds {what} with {key}={short_repr(before.get(key))}, not "
                f"{short_repr(now.get(key))}; use another name or another --out"
            )


def write_plan(folder: Path, suite: Suite) -> None:
    write_json(folder / PLAN_FILE, asdict(suite))
    (folder / _RESULTS_FOLDER).mkdir(exist_ok=True)


def read_result(folder: Path, job: Job) -> Result | None:
    """None for a job that has not run. A damaged file reads as a failure, which is run again."""
    path = folder / _RESULTS_FOLDER / f"{job.id}.json"
    if not path.exists():
        return None
    try:
        return formats.checked_result(read_json(path), job, path)
    except DamagedFileError as error:
        return {"error": str(error)}


def write_result(folder: Path, job: Job, result: Result) -> None:
    head = {"algorithm": job.algorithm, "game": job.game, "seed": job.seed}
    write_json(folder / _RESULTS_FOLDER / f"{job.id}.json", head | result)
