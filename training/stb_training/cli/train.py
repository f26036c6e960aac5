"""`stb train`."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import stb_training
from stb_env.errors import StbError
from stb_training.cli.options import Json, option, with_game
from stb_training.cli.output import number, print_json, print_table
from stb_training.common.parsing import read_assignment, read_setting

if TYPE_CHECKING:
    from stb_training.runs.folder import Run

_NOT_CONFIG_KEYS = ("config", "out", "overwrite", "progress", "callback")


def settings_as_set(words: list[str], flags: Collection[str]) -> list[str]:
    """Rewrites `--learning-rate 3e-4`, which the parser does not know, as a `--set`."""
    rewritten: list[str] = []
    waiting = list(words)
    while waiting:
        word = waiting.pop(0)
        flag, equals, value = word.partition("=")
        known = flag in flags or flag.replace("--no-", "--") in flags or flag == "--help"
        if known or not word.startswith("--") or word == "--":
            rewritten.append(word)
            continue
        key = flag.removeprefix("--")
        if key.startswith("no-") and not equals:
            key, value = key.removeprefix("no-"), "false"
        elif not equals:
            has_value = bool(waiting) and not waiting[0].startswith("--")
            value = waiting.pop(0) if has_value else "true"
        rewritten += ["--set", f"{key}={value}"]
    return rewritten


@with_game
def train(
    config: Annotated[
        str | None,
        typer.Argument(help="ppo, dqn, qlearning, another shipped name, or a YAML file."),
    ] = None,
    *,
    rules: dict[str, Any],
    out: Annotated[Path | None, option("DIR", "The run folder; by default under runs/.")] = None,
    seed: Annotated[str | None, option("N", "The run's seed.")] = None,
    steps: Annotated[str | None, option("N", "The budget, such as 1e6.")] = None,
    device: Annotated[str | None, option("DEVICE", "cpu (the default), cuda, ...")] = None,
    opponents: Annotated[str | None, option("AGENT", "The opponents; self for self-play.")] = None,
    init: Annotated[str | None, option("AGENT", "Start from a pretrained agent or a run.")] = None,
    settings: Annotated[
        list[str] | None, option("KEY=VALUE", "Any config key; --KEY VALUE works too.", "--set")
    ] = None,
    resume: Annotated[Path | None, option("DIR", "Continue a stopped run.")] = None,
    overwrite: Annotated[bool, option(None, "Replace a run in --out.", "--overwrite")] = False,
    as_json: Json = False,
) -> None:
    """Train an agent and grade it against perfect play.

    Examples:
      stb train ppo
      stb train dqn --env ShutTheBoxMatch-v0 --opponents lowest-score --steps 1e6
      stb train dqn --init dqn --scoring count --steps 1e6
    """
    overrides = dict(rules)
    named = {"seed": seed, "steps": steps, "device": device, "opponents": opponents, "init": init}
    given = [(key, text) for key, text in named.items() if text is not None]
    given += [read_assignment(setting, _NOT_CONFIG_KEYS) for setting in settings or []]
    for key, text in given:
        if key in overrides:
            raise StbError(f"the key {key!r} is given twice")
        overrides[key] = read_setting(key, text)
    if resume is not None:
        if config or out or overwrite or overrides.keys() - {"device"}:
            raise StbError(
                "--resume uses the run's own config and folder; only --device may change. "
                f'For more steps or other settings, start a new run with --init "{resume}"'
            )
        run = stb_training.resume(resume, device=overrides.get("device"))
    elif config is None:
        raise StbError("name a config, as in: stb train ppo")
    else:
        run = stb_training.train(config, out=out, overwrite=overwrite, **overrides)
    _print_run(run, as_json)


def _cells(grade: dict[str, Any], result: dict[str, Any]) -> dict[str, str]:
    """Returns a grade's row by its headers, which depend on what the run's `result` has."""
    value, regret = number(grade["value"], grade["exact"]), number(grade["regret"], grade["exact"])
    if "value_interval" in result:
        ends = " to ".join(f"{end:.4f}" for end in grade.get("value_interval", ()))
        return {"value": value, "95% interval": ends or "-"}
    if "train_regret" in result:
        own = number(grade.get("train_regret"), grade["exact"])
        return {"test value": value, "test regret": regret, "training regret": own}
    return {"value": value, "regret": regret}


def _print_run(run: Run, as_json: bool) -> None:
    from stb_training.learners.config import game_of, notes_of

    game, result = game_of(run.config), run.result
    notes = notes_of(run.config)
    if as_json:
        paths = {"out": str(run.path), "plot": str(run.plot)}
        head = {key: run.config[key] for key in ("algorithm", "seed")}
        print_json(game, {**head, "notes": notes, **result, **paths})
        return
    own_name = f"{run.config['algorithm']} ({', '.join(['this run', *notes])})"
    grades = {**result["baselines"], own_name: result}
    if (best := result["optimal_value"]) is not None:
        grades["optimal"] = {"value": best, "regret": 0.0, "train_regret": 0.0, "exact": True}
    against = f" against {result['against']}" if "against" in result else ""
    print(f"{game}{against}: {result['steps']:,} steps in {result['seconds']:.0f} s")
    ranked = sorted(grades, key=lambda name: grades[name]["value"])
    rows = [(name, *_cells(grades[name], result).values()) for name in ranked]
    print_table(("policy", *_cells(result, result)), rows)
    if game.levels and "train_regret" in result:
        tested = len(game.TEST_LEVELS)
        own = game.levels.drawn[:tested]
        print(
            f"test: {tested:,} levels that it never met; training: levels {own[0]:,} to {own[-1]:,}"
        )
    if not all(grade["exact"] for grade in grades.values()):
        print("~ estimated from sampled episodes")
    if "exploitability" in result:
        print(f"exploitability: {number(result['exploitability'])}")
    print(f"run:  {run.path}\nplot: {run.plot}")
