"""`benchmark`."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from stb_env import StbError
from stb_env.utils.checks import check_int, printable, short_repr
from stb_env.utils.extras import require_extra
from stb_env.utils.progress import ProgressBar
from stb_env.utils.threads import thread_count
from stb_env.utils.types import PolicyLike
from stb_training.benchmarking import store
from stb_training.benchmarking.cluster import check_cluster, run_on_ray
from stb_training.benchmarking.local import run_locally
from stb_training.benchmarking.plan import Job, Suite
from stb_training.benchmarking.report.summary_types import Summary
from stb_training.benchmarking.report.write import report
from stb_training.benchmarking.suite import read_suite
from stb_training.common.files import holds_files, lock_directory

_MOST_WINDOWS_WORKERS = 61  # there, one call can wait for only 63 handles
_MOST_NAMED = 3  # of the jobs that are running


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

    Workers are spawned, so a script calls this under `if __name__ == "__main__":`.

    Args:
        suite: `"core"`, `"quick"`, `"full"`, a YAML file's path, or a dict.
        out: the results' folder; by default `runs/SUITE`.
        algorithms: instead of the suite's: configs, functions or `"module:function"`, as a list,
            or by name and with settings as in a suite.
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
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise StbError(f"timeout must be a positive number of seconds, not {short_repr(timeout)}")
    wanted = read_suite(suite, algorithms, games, seeds, steps)
    if ray is not None:
        if workers is not None:
            raise StbError("workers counts local processes; on Ray, each free CPU takes a run")
        check_cluster(ray)
    workers = thread_count() if workers is None else check_int("workers", workers, 1, 1024)
    if sys.platform == "win32" and sys.version_info < (3, 13):
        workers = min(workers, _MOST_WINDOWS_WORKERS)
    folder = Path("runs", wanted.name) if out is None else Path(out).expanduser()
    store.merged_plan(folder, wanted)  # refuses before the folder is made
    with lock_directory(folder):
        plan = store.merged_plan(folder, wanted)
        if progress and holds_files(folder):
            _name_changed_code(store.read_plan(folder), plan)
        store.write_plan(folder, plan)
        asked = {(job.algorithm, job.game, job.seed) for job in wanted.jobs}
        runs = [job for job in plan.jobs if (job.algorithm, job.game, job.seed) in asked]
        # Long runs first, so that no worker is left with one at the end; then seed by seed.
        runs.sort(key=lambda job: (-plan.games[job.game]["steps"], job.seed))
        jobs = [*map(plan.baseline_job, wanted.games), *runs]
        due = [job for job in jobs if "error" in (store.read_result(folder, job) or {"error": ""})]
        kept = len(runs) - sum(bool(job.algorithm) for job in due)
        if kept and progress:
            print(f"benchmark: keeping {kept} finished runs from {folder}", file=sys.stderr)
        try:
            with ProgressBar("benchmark", len(jobs), progress, len(jobs) - len(due)) as bar:
                _run_jobs(folder, due, workers, ray, timeout, bar)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("finished runs are kept, and the same command goes on")
            raise
    return report(folder)


def _name_changed_code(before: Suite, now: Suite) -> None:
    known = {(job.algorithm, job.source) for job in now.jobs}
    for name in {j.algorithm for j in before.jobs if (j.algorithm, j.source) not in known}:
        print(f"benchmark: the code of {name!r} has changed, so it runs anew", file=sys.stderr)


def _run_jobs(
    folder: Path,
    due: list[Job],
    workers: int,
    ray: str | None,
    timeout: float | None,
    bar: ProgressBar,
) -> None:
    def show(running: list[int]) -> None:
        names = [
            f"{job.algorithm} on {job.game}, seed {job.seed}"
            if job.algorithm
            else f"fixed policies on {job.game}"
            for job in (due[index] for index in running[:_MOST_NAMED])
        ]
        more = f" and {len(running) - len(names)} more" * (len(running) > len(names))
        bar.advance(0, printable(f"running {'; '.join(names)}{more}"))

    tasks = [job.config for job in due]
    if ray is None or not tasks:
        results = run_locally(tasks, workers, timeout, show)
    else:
        results = run_on_ray(tasks, ray, timeout, show)
    with closing(results):
        for index, result in results:
            job = due[index]
            store.write_result(folder, job, result)
            verdict = "failed" if "error" in result else "done"
            bar.advance(note=printable(f"{job.algorithm or 'baselines'} on {job.game}: {verdict}"))
