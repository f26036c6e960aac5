"""A benchmark's folder: the plan, and one file for each finished job."""

from __future__ import annotations

from pathlib import Path

import stb_env
from stb_env import StbError
from stb_env.utils.checks import short_repr
from stb_training.benchmarking.formats import Baselines, Failure, Job, Result, Suite, Trained
from stb_training.benchmarking.jobs import runs_users_code
from stb_training.common.files import DamagedFileError, holds_files, read_json, write_json
from stb_training.learners.config import Config, game_of
from stb_training.runs.records import damaged

PLAN_FILE = "benchmark.json"
_RESULTS_FOLDER = "jobs"


def read_plan(folder: Path) -> Suite:
    if not (folder / PLAN_FILE).exists():
        raise StbError(f"{folder} is not a benchmark's folder: it has no {PLAN_FILE}")
    return Suite.read(read_json(folder / PLAN_FILE), folder / PLAN_FILE)


def write_plan(folder: Path, suite: Suite) -> None:
    write_json(folder / PLAN_FILE, suite.to_dict())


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
    learners = {job.algorithm: _learner_keys(job) for job in stored.jobs}
    jobs = {(job.algorithm, job.game, job.seed): job for job in stored.jobs}
    for job in suite.jobs:
        if before := earlier.get((job.algorithm, job.game)):
            job = _continued(folder, before, job)
        elif job.algorithm in learners:  # a new game for an old name
            what = f"algorithm {job.algorithm!r}"
            _refuse_difference(folder, what, learners[job.algorithm], _learner_keys(job))
        jobs.setdefault((job.algorithm, job.game, job.seed), job)
    opponents = stored.opponents | suite.opponents
    return stored.model_copy(
        update={"games": games, "jobs": list(jobs.values()), "opponents": opponents}
    )


def _learner_keys(job: Job) -> dict[str, object]:
    """Returns what must be the same in all of a row's games."""
    keys = "algorithm", "function", "settings", "command", "replace", "actions"
    return {key: job.config.get(key) for key in keys}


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
    chosen = {key: job.config[key] for key in keys}
    _refuse_change(folder, what, stored, Config.from_flat(stored).flat() | chosen)
    if earlier["extends"] != job.chosen["extends"]:
        _refuse_change(folder, what, stored, job.config)
    return before.model_copy(update={"seed": job.seed, "config": stored})


def _refuse_change(
    folder: Path, what: str, before: dict[str, object], now: dict[str, object]
) -> None:
    """Keys that the stored config does not have yet are at their defaults."""
    if before == now:
        return
    if "algorithm" in before:
        before = Config.from_flat(before).flat()
    _refuse_difference(folder, what, game_of(before).keywords() | before, now)


def _refuse_difference(
    folder: Path, what: str, before: dict[str, object], now: dict[str, object]
) -> None:
    for key in before | now:
        if before.get(key) != now.get(key):
            raise StbError(
                f"{folder} holds {what} with {key}={short_repr(before.get(key))}, not "
                f"{short_repr(now.get(key))}; use another name or another --out"
            )


def read_result(folder: Path, suite: Suite, job: Job) -> Result | None:
    """None for a job that has not run with the plan's version of the user's code.

    A damaged file reads as a failure, which is run again.
    """
    code = suite.code.get(job.algorithm)
    failure = None
    for path in sorted(_versions_folder(folder, job).glob("*.json")):
        result = _read(path, job)
        if isinstance(result, Failure):
            failure = result
        elif isinstance(result, Trained) and code and result.files.items() <= code.files.items():
            return result
    if not _path(folder, job).exists():
        return failure
    result = _read(_path(folder, job), job)
    if code and not job.source and isinstance(result, Trained):
        return failure  # it has no record of its code, and newer runs have
    return result


def write_result(folder: Path, job: Job, result: Result) -> None:
    """A run of the user's code does not replace those of other versions, which may come back."""
    path = _path(folder, job)
    if isinstance(result, Trained) and runs_users_code(job.config):
        if path.exists() and isinstance(_read(path, job), Failure):
            path.unlink()
        path = _versions_folder(folder, job) / f"{job.file_stem(result.files)}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    head = {"algorithm": job.algorithm, "game": job.game, "seed": job.seed}
    write_json(path, head | result.to_dict())


def _path(folder: Path, job: Job) -> Path:
    return folder / _RESULTS_FOLDER / f"{job.file_stem(job.source)}.json"


def _versions_folder(folder: Path, job: Job) -> Path:
    return folder / _RESULTS_FOLDER / job.file_stem()


def _read(path: Path, job: Job) -> Result:
    try:
        values = read_json(path)
        if "error" in values:
            return Failure.read(values, path)
        result: Trained | Baselines
        if job.algorithm:
            result = Trained.read(values, path)
            mistakes = result.final.mistakes if result.final else []
        else:
            result = Baselines.read(values, path)
            mistakes = result.optimal.mistakes
        actions = len(stb_env.Model(game_of(job.config)).moves)
        if any(max(mistake.action, mistake.best_action) >= actions for mistake in mistakes):
            raise damaged(path, "it names an action that the game does not have")
    except DamagedFileError as error:
        return Failure(error=str(error))
    return result
