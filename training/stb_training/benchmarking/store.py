"""A benchmark's folder: the plan, and one file for each finished job."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path

from stb_env import StbError
from stb_env.utils.checks import short_repr
from stb_training.benchmarking import formats
from stb_training.benchmarking.jobs import Result
from stb_training.benchmarking.plan import Job, Suite
from stb_training.common.files import DamagedFileError, holds_files, read_json, write_json
from stb_training.learners.config import Config, game_of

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
        if stored.opponents.get(name, "") not in ("", suite.opponents.get(name)):
            raise StbError(
                f"{folder} has game {name!r} with an earlier version of {game['opponents']}; "
                "use another name or another --out"
            )
    earlier = {(job.algorithm, job.game): job for job in stored.jobs}
    code = {job.algorithm: job.source for job in suite.jobs}
    jobs = {
        # Every run of a function whose code has changed is due again; its old file stays.
        (job.algorithm, job.game, job.seed): replace(
            job, source=job.source and code.get(job.algorithm, job.source)
        )
        for job in stored.jobs
    }
    for job in suite.jobs:
        before = earlier.get((job.algorithm, job.game))
        continued = _continued(folder, before, job) if before else job
        jobs.setdefault((job.algorithm, job.game, job.seed), continued)
    opponents = stored.opponents | suite.opponents
    return Suite(stored.name, games, list(jobs.values()), stored.version, opponents)


def _continued(folder: Path, before: Job, job: Job) -> Job:
    """Returns `job` with the stored settings, if the user's own are the same as they were.

    So a folder can be continued after our defaults have changed.
    """
    what = f"algorithm {job.algorithm!r} on {job.game!r}"
    stored = before.config | {"seed": job.seed}
    if job.chosen is None or stored.get("algorithm") != job.config["algorithm"]:
        _refuse_change(folder, what, stored, job.config)
        return job
    # An older plan does not say what the user chose, so only today's choices can be compared.
    earlier = before.chosen or job.chosen
    keys = (job.chosen.keys() | earlier.keys()) & job.config.keys()
    _refuse_change(
        folder, what, stored, Config.from_flat(stored).flat() | {k: job.config[k] for k in keys}
    )
    if earlier["extends"] != job.chosen["extends"]:
        _refuse_change(folder, what, stored, job.config)
    return replace(before, seed=job.seed, config=stored)


def _refuse_change(
    folder: Path, what: str, before: dict[str, object], now: dict[str, object]
) -> None:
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
    write_json(folder / _RESULTS_FOLDER / f"{job.id}.json", {**head, **result})
