"""`train` and `resume`."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import stb_agents
from stb_env.errors import StbError
from stb_env.utils.checks import short_repr
from stb_env.utils.extras import require_extra
from stb_env.utils.progress import ProgressBar
from stb_env.utils.storage import AGENT_FILE, WriteError, load_arrays, save_arrays
from stb_env.utils.warn import warn
from stb_training.common.files import lock_directory, write_csv, write_json
from stb_training.learners.config import Config, read_config
from stb_training.learners.kinds import require_config
from stb_training.learners.loop import learn_with_pauses, learner_for, torch_threads
from stb_training.runs import folder as files
from stb_training.runs.folder import Run
from stb_training.runs.grader import BASELINES
from stb_training.runs.records import CurvePoint, RunProgress, RunResult, RunStart

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback

    from stb_agents import Learner
    from stb_training.runs.grader import Grader

_CHECKPOINT_SECONDS = 30.0
_PROGRESS_PARTS = 200

AtPoint: TypeAlias = Callable[[dict[str, Any]], object]
Callback: TypeAlias = "AtPoint | BaseCallback | list[BaseCallback] | None"


def train(
    config: str | os.PathLike[str] | Mapping[str, object] = "ppo",
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    callback: Callback = None,
    **overrides: object,
) -> Run:
    """Trains an agent, grades it, and leaves a run folder.

    Args:
        config: a shipped config's name, a YAML file's path, or a dict. An algorithm's name picks
            the config tuned for the game that `overrides` describe.
        out: the run folder; by default a new one under `runs/`.
        overwrite: whether to replace a run that is already there, once the new one has finished.
        progress: whether to show progress on standard error.
        callback: a function that gets each point of the curve, a dict with `steps` and `regret`,
            and ends the run early by returning False. PPO and DQN also take SB3's callbacks.
        **overrides: any config keys, such as `seed`, `steps`, `env`, `tiles` or `learning_rate`.
            `init` names a pretrained agent or a run whose weights are the starting point.

    Returns:
        The finished run.

    Raises:
        StbError: for a bad config, or a folder that is in use. Nothing has been written then.

    Examples:
        >>> import stb_training
        >>> run = stb_training.train("qlearning", tiles=4, steps=50_000, progress=False)
        >>> run.result["regret"] < 0.1
        True
    """
    require_config(config)
    settled = read_config(config, overrides)
    require_extra("train", "training")
    name = settled.algorithm if isinstance(config, Mapping) else Path(config).stem
    folder = files.free_folder(name) if out is None else Path(out).expanduser()
    files.check_can_start(folder, settled, overwrite)
    with torch_threads(settled.run.threads):
        # Whatever can refuse the config does so before the folder is touched.
        learner, grader = learner_for(settled), files.grader_for(settled, progress)
        start = RunStart(config=settled.flat(), digests=files.digests_of(settled))
        if settled.run.init is not None:
            origin = stb_agents.load(settled.run.init)
            learner.start_from(origin)
            start.origin = origin.config
        with _calling(learner, callback) as at_point, lock_directory(folder):
            files.check_can_start(folder, settled, overwrite)
            files.start_folder(folder, start)
            return _finish(folder, settled, learner, grader, _fresh(), progress, at_point)


def resume(
    path: str | os.PathLike[str],
    *,
    device: str | None = None,
    progress: bool = True,
    callback: Callback = None,
) -> Run:
    """Continues a stopped run from its last checkpoint, to the same end as without the stop.

    Args:
        path: the run folder. A finished run is only opened.
        device: instead of the run's own.
        progress: whether to show progress on standard error.
        callback: as for `train`.

    Returns:
        The finished run.

    Raises:
        StbError: if the folder is not a run, is damaged or is in use, or if an opponent has been
            edited or replaced.
    """
    folder = Path(path).expanduser()
    if (folder / files.NEW_RUN_FOLDER).exists():
        with lock_directory(folder):
            files.finish_replacing(folder)
    latest = files.latest_run(folder)
    config, digests = files.read_start(latest)
    if (latest / files.RESULT_FILE).exists():
        return files.load_run(folder)
    require_extra("train", "training")
    if device is not None:
        config = Config.from_flat(config.flat() | {"device": device})
    with torch_threads(config.run.threads), lock_directory(folder):
        files.check_opponents(latest, f'start a new run with --init "{latest}"')
        learner, grader = learner_for(config), files.grader_for(config, progress)
        if (latest / files.CHECKPOINT_FILE).exists() or (latest / AGENT_FILE).exists():
            state = _restore(learner, config, latest / files.CHECKPOINT_FILE)
        else:
            state = _restart(learner, config, digests)
        with _calling(learner, callback) as at_point:
            return _finish(folder, config, learner, grader, state, progress, at_point)


@contextmanager
def _calling(learner: Learner, callback: Callback) -> Iterator[AtPoint]:
    """Gives the function to call at each point. An SB3 callback goes to the learner instead."""
    if callback is None or callable(callback):
        yield callback or (lambda point: None)
        return
    for one in callback if isinstance(callback, list) else [callback]:
        if not hasattr(one, "on_step"):
            raise StbError(
                f"callback must be a function or SB3's callbacks, not {short_repr(callback)}"
            )
    with learner.calling(callback):
        yield lambda point: None


def _fresh() -> RunProgress:
    return RunProgress.model_construct(curve=[], seconds=0.0)


def _restart(learner: Learner, config: Config, digests: dict[str, str]) -> RunProgress:
    """Prepares a run that was stopped before its first checkpoint."""
    if config.run.init is not None:
        if "init" in digests and digests != files.digests_of(config):
            raise StbError(f"{config.run.init} has changed since the run started; start it again")
        learner.start_from(stb_agents.load(config.run.init))
    return _fresh()


def _restore(learner: Learner, config: Config, checkpoint: Path) -> RunProgress:
    header, arrays = load_arrays(checkpoint)
    state = RunProgress.read(header, checkpoint)
    try:
        # Unlike run.json, the checkpoint has a checksum. Older ones hold no config.
        now = config.flat()
        for key, value in {**header.get("config", {})}.items():
            if key not in ("device", "threads") and now[key] != value:
                raise ValueError(f"it was made with {key}={short_repr(value)}")
        learner.restore(arrays)
    except (LookupError, ValueError, TypeError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:200]
        raise StbError(
            f"{checkpoint} is damaged, or does not fit the config in {files.RUN_FILE} ({reason})"
        ) from error
    return state


def _learn(
    folder: Path,
    config: Config,
    learner: Learner,
    grader: Grader,
    state: RunProgress,
    progress: bool,
    at_point: AtPoint,
) -> float:
    """Adds to the curve until the budget is spent or the run is stopped; returns all its seconds.

    It saves the run at each point, and in between if they are far apart.
    """
    from stb_training.runs.tensorboard import CurveLog

    log = CurveLog(folder / files.TENSORBOARD_FOLDER)
    curve = state.curve
    saved = time.perf_counter()
    started = saved - state.seconds
    last_point = curve[-1].steps if curve else None
    with ProgressBar(config.algorithm, config.run.steps, progress, done=learner.steps) as bar:
        for pause in learn_with_pauses(learner, config, last_point, _PROGRESS_PARTS):
            is_new = pause.at_point and (not curve or curve[-1].steps < learner.steps)
            if is_new:
                point = grader.point(learner.agent, learner.steps, time.perf_counter() - started)
                grader.add_train_regret(point, learner.agent)
                curve.append(CurvePoint.model_validate(point.to_dict() | pause.statistics))
            if pause.at_point or time.perf_counter() - saved > _CHECKPOINT_SECONDS:
                rows = [point.to_dict() for point in curve]
                seconds = time.perf_counter() - started
                header = {"curve": rows, "seconds": seconds, "config": config.flat()}
                save_arrays(folder / files.CHECKPOINT_FILE, header, learner.snapshot())
                learner.agent.save(folder / AGENT_FILE)
                write_csv(folder / files.METRICS_FILE, rows)
                log.catch_up(rows)
                saved = time.perf_counter()
            bar.move_to(learner.steps, _describe(curve[-1]))
            answer = at_point(curve[-1].to_dict()) if is_new else None
            if answer is not None and not answer:
                break
    return time.perf_counter() - started


def _describe(point: CurvePoint) -> str:
    if point.regret is None:
        return f"mean return {point.value:.4f}"
    text = f"{'exact' if point.exact else 'estimated'} regret {point.regret:.4f}"
    if point.train_regret is not None:
        text += f", on its own levels {point.train_regret:.4f}"
    return text


def _finish(
    folder: Path,
    config: Config,
    learner: Learner,
    grader: Grader,
    state: RunProgress,
    progress: bool,
    at_point: AtPoint,
) -> Run:
    from stb_training.runs.plot import plot_run

    agent = learner.agent
    latest = files.latest_run(folder)
    to_go_on = f'stb train --resume "{folder}"'
    try:
        seconds = _learn(latest, config, learner, grader, state, progress, at_point)
        started = time.perf_counter()
        final, report = grader.final(agent)
        spent: dict[str, Any] = {"steps": learner.steps, "seconds": round(seconds, 3)}
        result = RunResult(**final.to_dict(), **spent, baselines=grader.baselines())
        grader.add_train_grade(result, agent)
        for name, grade in result.baselines.items():
            grader.add_train_grade(grade, name)
        if config.game.players > 1:
            result.against = grader.opponent_names or config.run.opponents
        result.grading_seconds = round(time.perf_counter() - started, 3)
        if learner.steps < config.run.steps:
            result.stopped_early = True
        elif hint := _hint(config, result):
            result.hint = hint
        rows = [point.to_dict() for point in state.curve]
        plot_run(latest / files.PLOT_FILE, config, rows, result.to_dict())
        write_json(latest / files.RESULT_FILE, {**result.to_dict(), "curve": rows})
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"to continue: {to_go_on}")
        raise
    except WriteError as error:
        raise WriteError(f"{error}; once that is fixed, continue with: {to_go_on}") from error
    (latest / files.CHECKPOINT_FILE).unlink()
    files.finish_replacing(folder)
    run = files.load_run(folder)
    run.policy = stb_agents.load(folder)  # now, in case a later run replaces the file
    run.report = report
    if result.hint:
        warn(result.hint)
    return run


def _hint(config: Config, result: RunResult) -> str | None:
    """What to try, for a run that the best rule of thumb beats."""
    thumb = max(BASELINES, key=lambda name: result.baselines[name].value)
    grade = result.baselines[thumb]
    best_case = result.value_interval[1] if result.value_interval else result.value
    worst_case = grade.value_interval[0] if grade.value_interval else grade.value
    if best_case >= worst_case - 1e-9:
        return None
    advice = f"more steps than {config.run.steps:,}"
    if config.game.levels:
        advice += ", or more levels"
    return (
        f"this run ends at a value of {result.value:.4g}, worse than the rule of thumb "
        f"{thumb} at {grade.value:.4g}; try {advice}"
    )
