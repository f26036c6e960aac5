"""`benchmark`."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from stb_env._support.checks import whole
from stb_env._support.extras import require_extra
from stb_env._support.progress import Progress
from stb_env._support.threads import thread_count
from stb_env.errors import StbError
from stb_training._benchmark import store
from stb_training._benchmark.cluster import check_cluster, run_on_ray
from stb_training._benchmark.local import run_locally
from stb_training._benchmark.suite import Job, read_suite
from stb_training._files import held
from stb_training._report.write import report


def benchmark(
    suite: str | os.PathLike[str] | Mapping[str, Any] = "quick",
    *,
    out: str | os.PathLike[str] | None = None,
    algorithms: Sequence[str] | Mapping[str, Any] | None = None,
    games: Sequence[str] | None = None,
    seeds: int | Sequence[int] | None = None,
    steps: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Runs what `out` does not hold yet, writes the report, and returns its summary.

    Workers are spawned, so a script calls this under `if __name__ == "__main__":`.

    Args:
        suite: `"quick"`, `"full"`, a YAML file's path, or a dict.
        out: the results' folder; by default `runs/SUITE`.
        algorithms: instead of the suite's: configs, or `"module:function"`.
        games: only these games of the suite.
        seeds: how many, or which.
        steps: one budget for all games.
        workers: how many local processes; by default one a core.
        ray: a Ray cluster's address, to run there instead.
        progress: whether to show progress on standard error.

    Returns:
        What `report` returns. A run that fails is listed under `"failures"`.

    Raises:
        StbError: before anything runs, for a bad suite, cluster or folder.
    """
    require_extra("train", "a benchmark")
    wanted = read_suite(suite, algorithms, games, seeds, steps)
    if ray is not None:
        if workers is not None:
            raise StbError("workers counts local processes; on Ray, each free CPU takes a run")
        check_cluster(ray)
    workers = thread_count() if workers is None else whole("workers", workers, 1, 1024)
    folder = Path("runs", wanted.name) if out is None else Path(out).expanduser()
    store.merged_plan(folder, wanted)  # refuses before the folder is made
    with held(folder):
        store.write_plan(folder, store.merged_plan(folder, wanted))
        # Long runs first, so that no worker is left with one at the end.
        jobs = sorted(wanted.jobs, key=lambda job: -job.config["steps"])
        jobs = [*(store.baseline_job(wanted, game) for game in wanted.games), *jobs]
        due = [job for job in jobs if "error" in (store.read_result(folder, job) or {"error": ""})]
        kept = sum(bool(job.algorithm) for job in jobs) - sum(bool(job.algorithm) for job in due)
        if kept and progress:
            print(f"benchmark: keeping {kept} finished runs from {folder}", file=sys.stderr)
        try:
            _run_jobs(folder, due, len(jobs), workers, ray, progress)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("finished runs are kept, and the same command goes on")
            raise
    return report(folder)


def _run_jobs(
    folder: Path, due: list[Job], planned: int, workers: int, ray: str | None, progress: bool
) -> None:
    if not due:
        return
    tasks = [("run" if job.algorithm else "baselines", job.config) for job in due]
    results = run_locally(tasks, workers) if ray is None else run_on_ray(tasks, ray)
    with closing(results), Progress("benchmark", planned, progress, planned - len(due)) as bar:
        for index, result in results:
            job = due[index]
            store.write_result(folder, job, result)
            verdict = "failed" if "error" in result else "done"
            bar.advance(note=f"{job.algorithm or 'baselines'} on {job.game}: {verdict}")
