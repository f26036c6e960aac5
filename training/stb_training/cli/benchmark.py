"""The subcommand `stb benchmark`."""

from pathlib import Path
from typing import Annotated

import typer

import stb_training
from stb_env import StbError
from stb_training.cli.options import Json, option
from stb_training.cli.report import print_summary
from stb_training.common.parsing import read_assignment, read_scalar
from stb_training.common.redirection import stdout_to_stderr

SOME_RUNS_FAILED = 1


def benchmark(
    suite: Annotated[str, typer.Argument(help="core, quick, full, or a suite's YAML file.")],
    command: Annotated[
        list[str] | None, typer.Argument(help="After --, a script to run instead of the suite's.")
    ] = None,
    *,
    name: Annotated[str | None, option("NAME", "The name of the command's row.", "--name")] = None,
    replace: Annotated[
        list[str] | None, option("ID", "An id in the command's script that stands for the game.")
    ] = None,
    actions: Annotated[
        str | None, option("KIND", "discrete or continuous, for a command or an SB3 class.")
    ] = None,
    out: Annotated[Path | None, option("DIR", "The results folder; by default runs/SUITE.")] = None,
    algorithm: Annotated[
        list[str] | None,
        option("[NAME=]ALGORITHM", "A config, module:function or SB3 class to run instead."),
    ] = None,
    settings: Annotated[
        list[str] | None, option("KEY=VALUE", "A setting for each --algorithm.", "--set")
    ] = None,
    game: Annotated[list[str] | None, option("NAME", "Run only this game of the suite.")] = None,
    seeds: Annotated[int | None, option("N", "Run seeds 0 to N - 1.")] = None,
    steps: Annotated[str | None, option("N", "Use this step budget in every game.")] = None,
    workers: Annotated[int | None, option("N", "Local processes; by default one per core.")] = None,
    ray: Annotated[str | None, option("ADDRESS", "Run on a Ray cluster.")] = None,
    timeout: Annotated[float | None, option("SECONDS", "Fail any run that takes longer.")] = None,
    as_json: Json = False,
) -> None:
    """Run algorithms on a suite of games, and rank them by regret.

    --algorithm, --game and --set may be repeated. Setting one key several times runs a grid.
    In a script's command, {env} becomes an id for gym.make; {steps}, {seed} and {gamma} are
    optional. Running it again does only what the results folder does not have yet.

    Examples:
      stb benchmark core --name "my PPO" -- python ppo.py --env-id "{env}" --steps "{steps}"
      stb benchmark core --algorithm stable_baselines3:A2C
      stb benchmark core --algorithm "my DQN=my_module:train" --game classic --seeds 5
      stb benchmark quick --algorithm dqn --set n_envs=64 --set n_envs=256
    """
    entries = _suite_entries(algorithm or [], settings or [])
    if command:
        name = _default_name(command) if name is None else name
        if name in entries:
            raise StbError(f"the name {name!r} is given twice")
        entries[name] = {"command": command, "replace": replace or []}
    elif name is not None or replace:
        raise StbError("--name and --replace are for a command, which goes after --")
    if actions is not None:
        if not entries:
            raise StbError("--actions needs a command or an --algorithm to apply to")
        for entry in [entries[name]] if name else entries.values():
            entry["actions"] = actions
    with stdout_to_stderr():  # A user's module may print while it is imported.
        summary = stb_training.benchmark(
            suite,
            out=out,
            algorithms=entries or None,
            games=game or None,
            seeds=seeds,
            steps=None if steps is None else read_scalar(steps),
            workers=workers,
            ray=ray,
            timeout=timeout,
        )
    print_summary(summary, as_json)
    if summary["failures"]:
        raise typer.Exit(SOME_RUNS_FAILED)


def _default_name(command: list[str]) -> str:
    """Returns the name of the command's script, or else of its program."""
    scripts = [word for word in command if word.endswith((".py", ".sh"))]
    return Path(scripts[0] if scripts else command[0]).name


def _suite_entries(algorithms: list[str], settings: list[str]) -> dict[str, dict[str, object]]:
    """Returns a suite entry for each algorithm, with the values of `--set` as its grid."""
    if settings and not algorithms:
        raise StbError("--set needs an --algorithm to apply to")
    grid: dict[str, list[object]] = {}
    for key, text in map(read_assignment, settings):
        grid.setdefault(key, []).append(read_scalar(text))
    entries: dict[str, dict[str, object]] = {}
    for given in algorithms:
        # A file's own name may contain "=", and so may a row's name.
        named = "=" in given and not Path(given).is_file()
        name, source = map(str.strip, given.rsplit("=", 1) if named else (given, given))
        if name in entries:
            raise StbError(f"--algorithm has the name {name!r} twice")
        if not source:
            raise StbError(f"--algorithm takes ALGORITHM or NAME=ALGORITHM, not {given!r}")
        entries[name] = {"config": source, "grid": grid}
    return entries
