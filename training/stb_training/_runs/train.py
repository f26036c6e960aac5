"""`train` and `resume`."""

from __future__ import annotations

import os
import shutil
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stb_env._support.extras import require_extra
from stb_env._support.storage import AGENT_FILE, load_arrays, save_arrays
from stb_env.errors import StbError
from stb_training._files import held, write_csv, write_json
from stb_training._runs import folder as files
from stb_training._runs.config import Config, read_config
from stb_training._runs.folder import Run

if TYPE_CHECKING:
    from stb_agents import Learner
    from stb_training._runs.grader import Grader


def train(
    config: str | os.PathLike[str] | Mapping[str, Any] = "ppo",
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **overrides: Any,
) -> Run:
    """Trains an agent, grades it, and leaves a run folder.

    Args:
        config: a shipped config's name, a YAML file's path, or a dict. An algorithm's name picks
            the config tuned for the game that `overrides` describe.
        out: the run folder; by default a new one under `runs/`.
        overwrite: whether a run that is already there may be replaced.
        progress: whether to show progress on standard error.
        overrides: any config keys, such as `seed`, `steps`, `env`, `tiles` or `learning_rate`.

    Returns:
        The finished run.

    Raises:
        StbError: for a bad config, or a folder that is in use. Nothing has been written then.
    """
    settled = read_config(config, overrides)
    require_extra("train", "training")
    name = settled.algorithm if isinstance(config, Mapping) else Path(config).stem
    folder = files.free_folder(name) if out is None else Path(out).expanduser()
    files.check_can_start(folder, overwrite)
    from stb_training._runs.loop import learner_for, torch_threads

    with torch_threads(settled.run.threads):
        # Whatever can refuse the config does so before the folder is touched.
        learner, grader = learner_for(settled), files.grader_for(settled, progress)
        with held(folder):
            files.check_can_start(folder, overwrite)
            files.start_folder(folder, settled)
            return _finish(
                folder, settled, learner, grader, {"curve": [], "seconds": 0.0}, progress
            )


def resume(
    path: str | os.PathLike[str], *, device: str | None = None, progress: bool = True
) -> Run:
    """Goes on with a stopped run from its last checkpoint, to the same end as without the stop.

    Args:
        path: the run folder. A finished run is only opened.
        device: instead of the run's own.
        progress: whether to show progress on standard error.

    Returns:
        The finished run.

    Raises:
        StbError: if the folder is not a run, is damaged, or is in use.
    """
    folder = Path(path).expanduser()
    config = files.stored_config(folder)
    if (folder / files.RESULT_FILE).exists():
        return files.load_run(folder)
    require_extra("train", "training")
    from stb_training._runs.loop import learner_for, torch_threads

    if device is not None:
        config = Config.from_flat(config.flat() | {"device": device})
    with torch_threads(config.run.threads), held(folder):
        learner = learner_for(config)
        state = _restore(learner, folder)
        return _finish(folder, config, learner, files.grader_for(config, progress), state, progress)


def _restore(learner: Learner, folder: Path) -> dict[str, Any]:
    checkpoint = folder / files.CHECKPOINT_FILE
    if not checkpoint.exists() and not (folder / AGENT_FILE).exists():
        return {"curve": [], "seconds": 0.0}  # it was stopped before its first checkpoint
    header, arrays = load_arrays(checkpoint)
    try:
        learner.restore(arrays)
        return {"curve": header["curve"], "seconds": header["seconds"]}
    except (KeyError, ValueError, RuntimeError) as error:
        raise StbError(f"{checkpoint} does not fit the config in {files.RUN_FILE}") from error


def _finish(
    folder: Path,
    config: Config,
    learner: Learner,
    grader: Grader,
    state: dict[str, Any],
    progress: bool,
) -> Run:
    from torch.utils.tensorboard import SummaryWriter

    from stb_training._runs.loop import run_learner
    from stb_training._runs.plot import plot_run

    curve, logged = state["curve"], 0
    # Events from after the checkpoint would show twice, so the log is written anew.
    shutil.rmtree(folder / files.TENSORBOARD_FOLDER, ignore_errors=True)
    board: Any = SummaryWriter(str(folder / files.TENSORBOARD_FOLDER))

    def save(seconds: float) -> None:
        nonlocal logged
        header = {"curve": curve, "seconds": seconds}
        save_arrays(folder / files.CHECKPOINT_FILE, header, learner.snapshot())
        learner.agent.save(folder / AGENT_FILE)
        write_csv(folder / files.METRICS_FILE, curve)
        for point in curve[logged:]:
            for name, number in point.items():
                if number is not None and name not in ("steps", "exact"):
                    group = "grade" if name in ("value", "regret") else "train"
                    board.add_scalar(f"{group}/{name}", number, point["steps"])
        logged = len(curve)
        board.flush()

    try:
        with board:
            seconds = run_learner(learner, config, grader, curve, state["seconds"], save, progress)
        started = time.perf_counter()
        final, baselines = grader.final(learner.agent), grader.baselines()
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f'to go on: stb train --resume "{folder}"')
        raise
    result = final.summary | {
        "steps": learner.steps,
        "seconds": round(seconds, 3),
        "grading_seconds": round(time.perf_counter() - started, 3),
        "baselines": {name: grade._asdict() for name, grade in baselines.items()},
    }
    if hint := _hint(config, result):
        result["hint"] = hint
    plot_run(folder / files.PLOT_FILE, config, curve, baselines)
    write_json(folder / files.RESULT_FILE, result | {"curve": curve})
    (folder / files.CHECKPOINT_FILE).unlink()
    run = files.load_run(folder)
    run.report = final.report
    if hint:
        warnings.warn(hint, stacklevel=3)
    return run


def _hint(config: Config, result: dict[str, Any]) -> str | None:
    """What to try, for a run that the best rule of thumb beats."""
    thumb, grade = max(result["baselines"].items(), key=lambda item: item[1]["value"])
    if result["value"] >= grade["value"] - 1e-9:
        return None
    advice = f"try more steps than {config.run.steps:,}"
    if getattr(config.hyperparameters, "policy", None) == "mlp":
        advice += ", or policy: afterstate"
    return (
        f"this run ends at a value of {result['value']:.4g}, worse than the rule of thumb "
        f"{thumb} at {grade['value']:.4g}; {advice}, and leave out settings of your own"
    )
