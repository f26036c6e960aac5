"""`benchmark`."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from stb_env import StbError
from stb_env.utils.checks import check_int, printable, short_repr
from stb_env.utils.extras import require_extra
from stb_env.utils.progress import ProgressBar
from stb_env.utils.threads import thread_count
from stb_env.utils.types import PolicyLike
from stb_training.benchmarking import code_changes, store
from stb_training.benchmarking.formats import Failure, Job, Result, Suite, Trained
from stb_training.benchmarking.jobs import JobConfig, runs_users_code
from stb_training.benchmarking.report.summary_types import Summary
from stb_training.benchmarking.report.write import report
from stb_training.benchmarking.suite import read_suite
from stb_training.benchmarking.workers import IN_WORKER, check_cluster, run_locally, run_on_ray
from stb_training.common.files import lock_directory
from stb_training.learners.process import find_program
from stb_training.migration import source_digest

_MOST_NAMED = 3  # of the jobs and files in a message
_IN_MAIN = f"{code_changes.MAIN}:"


def benchmark(
    suite: str | os.PathLike[str] | Mapping[str, object] = "quick",
    *,
    out: str | os.PathLike[str] | None = None,
    algorithms: Sequence[str | Callable[..., PolicyLike]] | Mapping[str, object] | None = None,
    games: Sequence[str] | None = None,
    seeds: int | Sequence[int] | None = None,
    steps: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    timeout: float | None = None,
    progress: bool = True,
) -> Summary:
    """Runs what `out` does not hold yet, and writes the report.

    Workers import your function, so a script that defines one calls this under
    `if __name__ == "__main__":`.

    Args:
        suite: `"core"`, `"quick"`, `"full"`, a YAML file's path, or a dict.
        out: the results' folder; by default `runs/SUITE`.
        algorithms: instead of the suite's: configs, functions, SB3 classes or `"module:name"`,
            as a list; or by name and as in a suite, where a script is `{"command": [...]}`.
        games: only these games of the suite.
        seeds: how many, or which.
        steps: one budget for all games.
        workers: how many local processes; by default one a core.
        ray: a Ray cluster's address, to run there instead.
        timeout: the seconds after which a run is stopped and fails, its grading included.
        progress: whether to show progress on standard error.

    Returns:
        What [`report`][stb_training.report] returns. A run that fails raises nothing, and is
        listed under `"failures"`.

    Raises:
        StbError: before anything runs, for a bad suite or algorithm, a cluster out of reach, or a
            folder that is in use, damaged, or holds one of the names with other settings.
    """
    require_extra("train", "a benchmark")
    if IN_WORKER in os.environ:
        raise StbError('call benchmark under `if __name__ == "__main__":`, as workers import it')
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise StbError(f"timeout must be a positive number of seconds, not {short_repr(timeout)}")
    wanted = read_suite(suite, algorithms, games, seeds, steps)
    if ray is not None:
        if workers is not None:
            raise StbError("workers counts local processes; on Ray, each free CPU takes a run")
        check_cluster(ray)
    for job in wanted.jobs:
        if "command" in job.config and ray is None:
            find_program(job.config["command"][0])
    workers = thread_count() if workers is None else check_int("workers", workers, 1, 1024)
    folder = Path("runs", wanted.name) if out is None else Path(out).expanduser()
    store.merged_plan(folder, wanted)  # refuses before the folder is made
    with lock_directory(folder):
        try:
            _Session(folder, workers, ray, timeout, progress).run(wanted)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("finished runs are kept, and the same command goes on")
            raise
    return report(folder)


@dataclass
class _Session:
    """One call of `benchmark`, in a folder that it has locked."""

    _folder: Path
    _workers: int
    _ray: str | None
    _timeout: float | None
    _progress: bool

    def run(self, wanted: Suite) -> None:
        self._plan = store.merged_plan(self._folder, wanted)
        asked = {(job.algorithm, job.game, job.seed) for job in wanted.jobs}
        runs = [job for job in self._plan.jobs if (job.algorithm, job.game, job.seed) in asked]
        # Long runs first, so that no worker is left with one at the end; then seed by seed.
        runs.sort(key=lambda job: (-job.config["steps"], job.seed))
        self._jobs = [*map(self._plan.baseline_job, wanted.games), *runs]
        self._users = {job.algorithm: job for job in runs if runs_users_code(job.config)}
        self._take_current_code()
        due = self._due(failed_too=True)
        if kept := len(runs) - sum(bool(job.algorithm) for job in due):
            self._say(f"keeping {kept} finished runs from {self._folder}")
        self._perform(due)
        # A run can show that earlier ones had other files, for example after an edit meanwhile.
        if self._users and (due := self._due(failed_too=False)):
            self._say(f"{len(due)} runs had another version of the code, so they run anew")
            self._perform(due)
            for name in {job.algorithm for job in self._due(failed_too=False)}:
                self._say(f"files that {name!r} reads keep changing, so some runs do not count")

    def _take_current_code(self) -> None:
        for name in self._users.keys() & self._plan.code.keys():
            before = self._plan.code[name].files
            now = code_changes.current(before, self._users[name])
            if self._ray:  # a file that only the nodes have is taken to be unchanged
                remote = [f for f in before if Path(f).is_absolute() and not now.files[f]]
                now.files |= {file: before[file] for file in remote}
            self._plan.code[name] = now
            if changed := sorted(file for file in before if before[file] != now.files[file]):
                self._say(f"the code of {name!r} has changed: {', '.join(changed[:_MOST_NAMED])}")

    def _due(self, failed_too: bool) -> list[Job]:
        self._renew_sources()
        store.write_plan(self._folder, self._plan)
        due = []
        for job in self._jobs:
            result = store.read_result(self._folder, self._plan, job)
            if result is None or (failed_too and isinstance(result, Failure)):
                due.append(job)
        return due

    def _renew_sources(self) -> None:
        for name in self._users.keys() & {job.algorithm for job in self._plan.jobs if job.source}:
            known = self._plan.code.get(name)
            files = (
                [code_changes.locate(file, known.roots) for file in known.files] if known else []
            )
            source = source_digest(self._users[name].config["function"], files)
            for job in self._plan.jobs:
                if job.algorithm == name and job.source:
                    job.source = source

    def _perform(self, due: list[Job]) -> None:
        total = len(self._jobs)
        with ProgressBar("benchmark", total, self._progress, total - len(due)) as bar:

            def show(running: list[int]) -> None:
                names = "; ".join(_describe(due[index]) for index in running[:_MOST_NAMED])
                if len(running) > _MOST_NAMED:
                    names += f" and {len(running) - _MOST_NAMED} more"
                bar.advance(0, printable(f"running {names}"))

            configs = [_for_worker(job.config) for job in due]
            if self._ray is None or not due:
                results = run_locally(configs, self._workers, self._timeout, show)
            else:
                results = run_on_ray(configs, self._ray, self._timeout, show)
            with closing(results):
                for index, result in results:
                    self._store(due[index], result)
                    verdict = "failed" if isinstance(result, Failure) else "done"
                    bar.advance(note=printable(f"{_describe(due[index])}: {verdict}"))

    def _store(self, job: Job, result: Result) -> None:
        if isinstance(result, Trained) and job.algorithm in self._users:
            if job.config.get("function", "").startswith(_IN_MAIN):
                result.files = result.files | {code_changes.MAIN: code_changes.main_module()}
            before = self._plan.code.get(job.algorithm)
            if (now := code_changes.updated(before, result.files, job)) != before:
                self._plan.code = self._plan.code | {job.algorithm: now}
                store.write_plan(self._folder, self._plan)
        store.write_result(self._folder, job, result)

    def _say(self, text: str) -> None:
        if self._progress:
            print(printable(f"benchmark: {text}"), file=sys.stderr)


def _describe(job: Job) -> str:
    if job.algorithm:
        return f"{job.algorithm} on {job.game}, seed {job.seed}"
    return f"fixed policies on {job.game}"


def _for_worker(config: JobConfig) -> JobConfig:
    """A worker has a `__main__` of its own, so it is told which module is the running script."""
    if any(_IN_MAIN in str(config.get(key)) for key in ("function", "opponents")):
        return {**config, "main": code_changes.main_module()}
    return config
