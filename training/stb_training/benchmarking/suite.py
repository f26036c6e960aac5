"""Reads a suite's file into the jobs that it comes to."""

from __future__ import annotations

import inspect
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import stb_env
from stb_agents import ALGORITHMS
from stb_env import StbError
from stb_env.utils.checks import check_int, check_ints, is_list, short_repr, unknown_name
from stb_env.utils.references import is_reference
from stb_training.benchmarking.jobs import STOCK, find_function
from stb_training.benchmarking.plan import Job, Suite
from stb_training.common.parsing import read_yaml
from stb_training.common.players import SELF_PLAY
from stb_training.learners import sources
from stb_training.learners.config import (
    SHIPPED,
    find_file,
    game_of,
    parsed,
    read_config,
    run_settings,
    shipped_names,
)

SUITES = SHIPPED / "suites"
MAX_SEEDS = 1_000
MAX_GRID = 100

_SUITE_KEYS = ("algorithms", "games", "seeds", "version")
_GAME_KEYS = ("kind", "steps", "evaluations", "env", "opponents", "seat", *stb_env.Game.KEYWORDS)

Entry = dict[str, Any]


def read_suite(
    source: str | os.PathLike[str] | Mapping[str, object],
    algorithms: object = None,
    games: Sequence[str] | None = None,
    seeds: object = None,
    steps: int | None = None,
) -> Suite:
    """The arguments after `source` narrow or replace what the suite says."""
    if isinstance(source, Mapping):
        name, values, folder = "benchmark", dict(source), Path()
    else:
        path = find_file(source, "suite", SUITES)
        name, values, folder = path.stem, read_yaml(path), path.parent
    for key in values.keys() - _SUITE_KEYS:
        raise unknown_name("suite key", key, _SUITE_KEYS)
    listed = _by_name("games", values.get("games"), "env")
    games = [games] if isinstance(games, str) else games
    for wanted in games or ():
        if wanted not in listed:
            raise unknown_name("game of this suite", wanted, listed)
    settled = {
        n: _game_entry(n, entry, steps) for n, entry in listed.items() if n in (games or [n])
    }
    entries = _by_name("algorithms", algorithms or values.get("algorithms"), "config")
    chosen = _seeds(values.get("seeds", 3) if seeds is None else seeds)
    jobs: dict[str, list[Job]] = {}
    for given, entry in entries.items():
        try:
            for row, variant in _grid(given, entry):
                if row in jobs:
                    raise StbError(f"the name {row!r} comes up twice")
                jobs[row] = [
                    *_jobs(row, variant, settled, chosen, Path() if algorithms else folder)
                ]
        except StbError as error:
            raise StbError(f"algorithm {given!r}: {error}") from error
    version = check_int("version", values["version"], 1) if "version" in values else None
    by_game = [job for game in settled for own in jobs.values() for job in own if job.game == game]
    opponents = {n: sources.opponent_digest(game.get("opponents")) for n, game in settled.items()}
    return Suite(
        name, settled, by_game, version, {n: code for n, code in opponents.items() if code}
    )


def _by_name(what: str, entries: object, key: str) -> dict[str, Entry]:
    """From a list of names, or a mapping of names to a `key` or to settings."""
    if isinstance(entries, str) or callable(entries):
        entries = [entries]
    if isinstance(entries, list | tuple):
        names = [sources.reference_to(entry) if callable(entry) else entry for entry in entries]
        if all(isinstance(name, str) for name in names):
            if len(set(names)) < len(names):
                raise StbError(f"{what} lists a name twice: {short_repr(names)}")
            entries = dict.fromkeys(names)
    if not isinstance(entries, Mapping) or not entries:
        raise StbError(f"a suite needs {what}: a list of names, or names with their settings")
    if not all(str(name).strip() for name in entries):
        raise StbError(f"one of the {what} has an empty name")
    return {
        str(name): dict(entry) if isinstance(entry, Mapping) else {key: entry or name}
        for name, entry in entries.items()
    }


def _seeds(seeds: object) -> list[int]:
    if isinstance(seeds, list | tuple | range) and seeds:
        return list(dict.fromkeys(check_ints("seeds", seeds, 0, 2**32 - 1)))
    return list(range(check_int("seeds", seeds, 1, MAX_SEEDS)))


def _game_entry(name: str, entry: Entry, steps: object) -> Entry:
    try:
        entry = parsed(entry)
        for key in entry.keys() - _GAME_KEYS:
            raise unknown_name("key", key, _GAME_KEYS)
        game = game_of(entry)
        run = run_settings(entry if steps is None else entry | {"steps": steps}, game)
        if game.players > 2 or run.opponents == SELF_PLAY:
            raise StbError(
                "a benchmark needs an exact regret: one player, or two with a fixed opponent"
            )
        stb_env.policies.make("optimal", game)  # refuses a game that cannot be solved
    except StbError as error:
        raise StbError(f"game {name!r}: {error}") from error
    keys = {"steps", "evaluations", *(("opponents", "seat") if game.players > 1 else ())}
    head = {"kind": str(entry.get("kind", name)), "env": game.id}
    return head | game.keywords() | run.model_dump(include=keys)


def _grid(name: str, entry: Entry) -> Iterator[tuple[str, Entry]]:
    """A name and an entry for each combination of the values under `grid`."""
    entry = dict(entry)
    if "function" in entry and "config" in entry:
        raise StbError("it has both a function and a config")
    entry.setdefault("config", entry.pop("function", name))
    grid = entry.pop("grid", {})
    if not isinstance(grid, Mapping) or not all(is_list(v) and len(v) for v in grid.values()):
        raise StbError(f"grid takes a list of values for each setting, not {short_repr(grid)}")
    for key in grid.keys() & entry.keys():
        raise StbError(f"{key} is both set and in the grid")
    check_int("the grid's size", math.prod(map(len, grid.values())), 1, MAX_GRID)
    for values in product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        label = ", ".join(f"{key}={value}" for key, value in point.items())
        yield f"{name} ({label})" if point else name, entry | point


def _jobs(
    name: str, entry: Entry, games: dict[str, Entry], seeds: list[int], folder: Path
) -> Iterator[Job]:
    settings = dict(entry)
    given = settings.pop("config")
    source = sources.reference_to(given) if callable(given) else str(given).strip()
    function, digest = None, ""
    if source in STOCK or is_reference(source):
        function = _function_config(source, settings)
        digest = "" if source in STOCK else sources.digest(source)
    else:
        settings = parsed(settings)
        for key in settings.keys() & {*_GAME_KEYS, "seed", "threads"}:
            raise StbError(f"{key} is the suite's to set, so that every algorithm gets the same")
    # An algorithm's name picks a config by the game, where it has several.
    tuned = source in ALGORITHMS and any(one.startswith(f"{source}-") for one in shipped_names())
    for game_name, game in games.items():
        task = {key: value for key, value in game.items() if key != "kind"}
        chosen = None
        if function:
            config = function | task
        else:
            overrides = settings | task | {"threads": 1}
            learner = read_config(source, overrides, folder, own_game=False)
            if learner.run.init:
                raise StbError("a benchmark trains from scratch, so it takes no init")
            config, chosen = learner.flat(), learner.chosen
        for seed in seeds:
            yield Job(name, game_name, seed, config | {"seed": seed}, digest, tuned, chosen)


def _function_config(name: str, settings: Entry) -> Entry:
    function = find_function(name)
    for key in settings.keys() & {"steps", "seed"}:
        raise StbError(f"{key} is the suite's to set, so that every algorithm gets the same")
    try:
        inspect.signature(function).bind("make_env", "steps", "seed", "checkpoint", **settings)
    except TypeError as error:
        raise StbError(
            f"it cannot be called as fn(make_env, steps, seed, checkpoint, **settings): {error}"
        ) from None
    try:
        settings = json.loads(json.dumps(settings, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise StbError(f"settings must be plain numbers, text and lists: {error}") from None
    return {"function": name} | ({"settings": settings} if settings else {})
